//! Every Rust sample in the manual is compiled somewhere.

mod samples;

use std::path::Path;

/// Their pages are doc tests.
const DOC_TESTED: [&str; 5] = ["collectives", "formulas", "gpu", "grids", "plans"];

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
        if path.extension().is_none_or(|kind| kind != "md") || DOC_TESTED.contains(&name) {
            continue;
        }
        let page = std::fs::read_to_string(&path).unwrap();
        for rest in page.split("```rust").skip(1) {
            let sample = rest.split("```").next().unwrap();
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
