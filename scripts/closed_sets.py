"""Prints, from rustdoc's JSON, the lists that break programs by growing.

They are a trait's required items, and the variants or fields of an exhaustive type.
"""

import json
import sys
from pathlib import Path
from typing import Any

Item = dict[str, Any]


def is_required(item: Item) -> bool:
    """Whether each implementation of the trait must give it."""
    [(kind, inner)] = item["inner"].items()
    default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}
    return not inner[default[kind]]


def members(item: Item, path: str, index: dict[str, Item]) -> list[Item] | None:
    """None if the list may grow."""
    [(kind, inner)] = item["inner"].items()
    if "non_exhaustive" in item["attrs"]:
        return None
    if kind == "trait":
        listed = [index[str(number)] for number in inner["items"]]
        is_sealed = "sealed" in (path + json.dumps(inner["bounds"])).lower()
        return None if is_sealed else [member for member in listed if is_required(member)]
    if kind == "enum":
        numbers = inner["variants"]
    elif kind in ("struct", "variant") and isinstance(inner["kind"], dict):
        [fields] = inner["kind"].values()
        if isinstance(fields, dict):
            numbers = [None] if fields["has_stripped_fields"] else fields["fields"]
        else:
            numbers = fields
    else:
        return None
    return None if None in numbers else [index[str(number)] for number in numbers]


def main() -> None:
    crate = json.loads(Path(sys.argv[1]).read_text())
    index: dict[str, Item] = crate["index"]
    enums = {
        variant: item["name"] + "::"
        for item in index.values()
        for variant in item["inner"].get("enum", {}).get("variants", [])
    }
    for number, item in index.items():
        path = "::".join(crate["paths"].get(number, {}).get("path", []))
        if item["crate_id"] == 0 and (found := members(item, path, index)) is not None:
            names = ", ".join(sorted(member["name"] for member in found))
            print(f"closed {enums.get(item['id'], '')}{item['name']} {{{names}}}")


if __name__ == "__main__":
    main()
