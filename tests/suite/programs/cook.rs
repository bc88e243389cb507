use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use approx::assert_abs_diff_eq;

use super::{assert_refused, build, json_lines, run_plotting};
use crate::launch::{Outcome, mpirun, quick_or_full};
use crate::mesh::vtu::array;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("--example", "cook"));

fn run(ranks: usize, folder: &Path, arguments: &str) -> Outcome {
    run_plotting(&PROGRAM, ranks, folder, arguments)
}

#[test]
fn the_deflections_are_the_published_ones() {
    let runs = [(2, "allreduce"), (1, "exchange"), (3, "exchange")];
    for (ranks, plan) in &runs[..quick_or_full(1, 3)] {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("cook.vtu");
        let arguments = format!(
            "--json --size 16 --plan {plan} --output {}",
            output.display()
        );
        let [found] = json_lines(&run(*ranks, folder.path(), &arguments))
            .try_into()
            .unwrap();
        assert_eq!(found["ranks"], *ranks);
        for (study, cells, deflection) in [
            ("Plane stress", "quad4", 23.43),
            ("Plane stress", "quad9", 23.95),
            ("Nearly incompressible", "quad4", 5.79),
            ("Nearly incompressible", "quad9", 18.20),
        ] {
            let finest = &found["deflections"][study][cells][4];
            assert_eq!(finest[0], 16.0);
            assert_abs_diff_eq!(finest[1].as_f64().unwrap(), deflection, epsilon = 0.006);
        }
        assert_abs_diff_eq!(
            found["finite_strain"].as_f64().unwrap(),
            14.73,
            epsilon = 0.006
        );

        let plot = std::fs::read_to_string(folder.path().join("plot.svg")).unwrap();
        assert_eq!(
            plot.matches("<circle").count(),
            5 * 5 + 6,
            "a dot for each solve"
        );
        let file = std::fs::read_to_string(output).unwrap();
        assert_eq!(array::<[f64; 3]>(&file, "displacement").len(), 33 * 33);
        assert!(file.contains("von Mises stress"));
    }
}

#[test]
fn a_coarse_mesh_fails_the_check() {
    let folder = tempfile::tempdir().unwrap();
    // deal.II finds 14.30 on this mesh.
    assert_refused(
        &run(1, folder.path(), "--json --size 2"),
        "finite_strain is 14.30",
    );
    assert!(folder.path().join("plot.svg").exists());
}

#[test]
fn bad_input_is_refused_before_any_work() {
    let cases = [
        ("--plot cook.png", "must end in .svg"),
        ("--plot nowhere/cook.svg", "nowhere/cook.svg: No such file"),
        ("--output nowhere/cook.vtu", "nowhere/cook.vtu"),
        ("--size 0", "--size"),
        ("-snes_monitor", "Options for PETSc go last"),
    ];
    for (arguments, words) in &cases[..quick_or_full(2, cases.len())] {
        let job = mpirun(2, &*PROGRAM, arguments.split_whitespace());
        assert_refused(&job, words);
        assert_eq!(job.stdout, "");
    }
}
