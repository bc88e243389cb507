//! Every Rust sample in the manual is compiled somewhere.

mod samples;

use std::path::Path;

/// Their pages are doc tests, but for the samples marked `ignore`.
const DOC_TESTED: [&str; 5] = ["collectives", "formulas", "gpu", "grids", "plans"];

const QUOTED: &str = include_str!("../../../examples/own_elements.rs");

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn each_sample_has_a_compiled_copy() {
    let compiled = without_spaces(include_str!("samples.rs"));
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let mut count = 0;
    for path in docs.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if path.extension().is_none_or(|kind| kind != "md") {
            continue;
        }
        let page = std::fs::read_to_string(&path).unwrap();
        let fence = match DOC_TESTED.contains(&name) {
            true => "```rust,ignore",
            false => "```rust",
        };
        for rest in page.split(fence).skip(1) {
            let sample = rest.split("```").next().unwrap();
            if name == "plans" && sample.lines().all(|line| QUOTED.contains(line)) {
                continue;
            }
            assert!(
                compiled.contains(&without_spaces(sample)),
                "{name}: {sample}"
            );
            count += 1;
        }
    }
    assert_eq!(
        count,
        compiled.matches("#[rustfmt::skip]").count(),
        "a copy has no sample"
    );
}
