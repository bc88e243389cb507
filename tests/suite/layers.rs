//! Each folder of `src` uses those that the architecture's table gives it, and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Every layer may use these.
const COMMON: [&str; 2] = ["error", "huge_pages"];

fn stated() -> BTreeMap<&'static str, BTreeSet<String>> {
    let page = include_str!("../../docs/architecture.md");
    let table = page
        .lines()
        .skip_while(|line| !line.starts_with("| Folder of"));
    let rows = table.skip(2).take_while(|line| line.starts_with('|'));
    rows.map(|row| {
        let cells: Vec<_> = row.split('|').collect();
        let used = cells[3].split('`').skip(1).step_by(2).map(String::from);
        (cells[1].trim_matches([' ', '`']), used.collect())
    })
    .collect()
}

/// The first names of the paths that start at the crate's root, in a module so many levels below it.
fn roots(source: &str, depth: usize) -> BTreeSet<String> {
    let lines = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let code = lines
        .collect::<String>()
        .replace(&"super::".repeat(depth), "crate::");
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let first_name = |path: &str| {
        path.trim_start()
            .chars()
            .take_while(|&c| is_in_name(c))
            .collect()
    };
    let paths = code.split("crate::").skip(1);
    paths
        .flat_map(|path| match path.strip_prefix('{') {
            Some(group) => group.split(';').next().unwrap().split(',').collect(),
            None => vec![path],
        })
        .map(first_name)
        .collect()
}

fn roots_below(folder: &Path, depth: usize) -> BTreeSet<String> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let used = paths.flat_map(|path| match std::fs::read_to_string(&path) {
        Ok(source) => roots(&source, depth + usize::from(!path.ends_with("mod.rs"))),
        Err(_) => roots_below(&path, depth + 1),
    });
    used.collect()
}

#[test]
fn paths_are_found_however_they_are_written() {
    let source =
        "use crate::{Error, mesh::Mesh};\n// crate::grid\nsuper::super::plan::f(super::g());";
    assert_eq!(Vec::from_iter(roots(source, 2)), ["Error", "mesh", "plan"]);
}

#[test]
fn folders_use_what_the_architecture_says() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let paths = source
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let names = paths
        .filter(|path| path.is_dir())
        .map(|path| path.file_name().unwrap().display().to_string());
    let layers: BTreeSet<_> = names.filter(|name| !COMMON.contains(&&**name)).collect();
    let found = layers.iter().map(|layer| {
        let mut used = &roots_below(&source.join(layer), 1) & &layers;
        used.remove(layer);
        (layer.as_str(), used)
    });
    assert_eq!(found.collect::<BTreeMap<_, _>>(), stated());
}
