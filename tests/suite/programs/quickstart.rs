use super::build;
use crate::launch::mpirun;

#[test]
fn the_quick_start_finds_its_answer() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(
        concat!(env!("CARGO_MANIFEST_DIR"), "/meshes"),
        folder.path().join("meshes"),
    )
    .unwrap();
    let program = build("--example", "quickstart");
    let job = mpirun(2, "-wdir", [folder.path(), &program]);
    assert!(job.success && job.stdout.contains("step 4/4"), "{job:?}");
    assert!(folder.path().join("bracket.vtu").exists());
}

#[test]
fn the_readme_shows_the_quick_start() {
    let source = include_str!("../../../examples/quickstart.rs");
    let (_, code) = source.split_once("\n\n").unwrap();
    assert!(include_str!("../../../README.md").contains(code));
}
