use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use super::{assert_close, build, json_lines};
use crate::launch::{Outcome, mpirun, quick_or_full};
use crate::mesh::support::msh22;
use crate::mesh::vtu::{array, names_in};

/// Arguments are separated by spaces.
fn run(ranks: usize, arguments: &str) -> Outcome {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("--example", "hyperelastic"));
    mpirun(ranks, &*PROGRAM, arguments.split_whitespace())
}

/// DOLFINx's solutions.
fn references() -> Vec<Value> {
    serde_json::from_str(include_str!("../../../meshes/solutions.json")).unwrap()
}

fn assert_matches(job: &Outcome, reference: &Value) -> Value {
    let [found] = json_lines(job).try_into().unwrap();
    for field in ["nodes", "energy", "reaction", "max_displacement"] {
        assert_close(&found, reference, field, 1e-7);
    }
    found
}

#[test]
fn all_reference_cases_match_dolfinx() {
    for (index, case) in references().iter().enumerate() {
        let all = [1, 2, 3, 5]
            .into_iter()
            .flat_map(|ranks| ["exchange", "allreduce"].map(|plan| (ranks, plan)));
        // Between them, the four cases cover every rank count and plan once.
        let runs: Vec<_> = all
            .enumerate()
            .filter(|(run, _)| quick_or_full(run % 4 == index, true))
            .collect();
        for (_, (ranks, plan)) in runs {
            let [mesh, fix, motion] =
                ["mesh", "fix", "move"].map(|field| case[field].as_str().unwrap());
            let job = run(
                ranks,
                &format!("--json --mesh meshes/{mesh} --fix {fix} --move {motion} --plan {plan}"),
            );
            let found = assert_matches(&job, case);
            assert_eq!(found["ranks"], ranks);
            // Our tolerance refers to the reactions, and is tighter than DOLFINx's.
            assert_close(&found, case, "newton_iterations", 0.13);
        }
    }
}

#[test]
fn options_reach_petsc_and_multigrid_has_its_modes() {
    let job = run(
        2,
        "--json -- -pc_type gamg -snes_monitor -snes_view -log_view",
    );
    let found = assert_matches(&job, &references()[0]);
    // Without rotations among the modes, a solve takes about three times as many.
    let per_solve =
        found["krylov_iterations"].as_f64().unwrap() / found["newton_iterations"].as_f64().unwrap();
    assert!((5.0..50.0).contains(&per_solve), "{found}");
}

#[test]
fn multigrid_saves_work_unless_options_say_otherwise() {
    let cost = |options: &str| {
        let job = run(2, &format!("--json -- -pc_type gamg -log_view {options}"));
        let found = assert_matches(&job, &references()[0]);
        let products = job
            .stderr
            .lines()
            .find_map(|line| line.strip_prefix("MatPtAPNumeric"));
        let products: f64 = products
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        (products, found["krylov_iterations"].as_f64().unwrap())
    };
    let (thrifty, plain) = (cost(""), cost("-snes_lag_preconditioner 1 -ksp_rtol 1e-5"));
    assert!(
        4.0 * thrifty.0 < plain.0 && thrifty.1 < 0.8 * plain.1,
        "{thrifty:?} and {plain:?}"
    );
}

#[test]
fn extrapolation_saves_an_iteration_a_step_unless_it_is_off() {
    let [with, without] = ["", "--no-extrapolation"].map(|flag| {
        let job = run(1, &format!("--json {flag} -- -pc_type gamg -ksp_rtol 1e-5"));
        assert_matches(&job, &references()[0])["newton_iterations"]
            .as_u64()
            .unwrap()
    });
    assert!(with + 3 <= without, "{with} and {without}");
}

#[test]
fn one_factorisation_can_serve_all_steps() {
    let job = run(
        1,
        "--json -- -snes_lag_preconditioner -2 -snes_lag_preconditioner_persists",
    );
    assert_matches(&job, &references()[0]);
}

#[test]
fn the_output_holds_the_stress_of_a_uniform_stretch() {
    let folder = tempfile::tempdir().unwrap();
    let (mesh, output) = (
        folder.path().join("strip.msh"),
        folder.path().join("strip.vtu"),
    );
    let nodes = ["1 0 0 0", "2 1 0 0", "3 1 1 0", "4 0 1 0"];
    std::fs::write(
        &mesh,
        msh22(
            &nodes,
            &[
                "1 1 2 7 1 1 4",
                "2 1 2 8 2 2 3",
                "3 2 2 9 1 1 2 3",
                "4 2 2 9 1 1 3 4",
            ],
        ),
    )
    .unwrap();
    let job = run(
        2,
        &format!(
            "--mesh {} --fix 7 --move 8=1,0 --output {}",
            mesh.display(),
            output.display()
        ),
    );
    assert!(
        job.success && job.stdout.matches("step ").count() == 4,
        "{job:?}"
    );

    // F = diag(2, 1, 1), and σ = (μ (F Fᵀ - I) + λ ln J I) / J.
    let (file, lateral) = (
        std::fs::read_to_string(output).unwrap(),
        1.5 * 2.0_f64.ln() / 2.0,
    );
    let stress = [
        1.5 + lateral,
        0.0,
        0.0,
        0.0,
        lateral,
        0.0,
        0.0,
        0.0,
        lateral,
    ]
    .repeat(2);
    approx::assert_abs_diff_eq!(
        array::<f64>(&file, "cauchy_stress").as_slice(),
        stress.as_slice(),
        epsilon = 1e-14
    );
    assert_eq!(
        array::<[f64; 3]>(&file, "displacement"),
        [0.0, 1.0, 1.0, 0.0].map(|x| [x, 0.0, 0.0])
    );
    assert_eq!(array::<i32>(&file, "rank").len(), 2);
}

#[test]
fn bad_input_gives_one_message_and_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, contents: &[u8]| {
        std::fs::write(folder.path().join(name), contents).unwrap();
        folder.path().join(name).display().to_string()
    };
    let cut = write(
        "cut.msh",
        &std::fs::read("meshes/bracket-tet4.msh").unwrap()[..100_000],
    );
    let flat = write(
        "flat.msh",
        msh22(
            &["1 0 0 0", "2 1 0 0", "3 0 1 0", "4 2 0 0"],
            &["5 2 2 1 1 1 2 3", "66 2 2 1 1 1 4 2"],
        )
        .as_bytes(),
    );
    let cases = [
        ("--mesh nowhere.msh", &["nowhere.msh", "No such file"][..]),
        (&format!("--mesh {cut}"), &["cut.msh", "truncated"]),
        (&format!("--mesh {flat}"), &["flat.msh", "66"]),
        ("--fix bolt", &["bolt", "clamp", "load", "solid"]),
        (
            "--move load=0,0,-40 --steps 1 --no-cutback",
            &["did not converge", "inverted"],
        ),
        (
            "--no-cutback -- -snes_max_it 1",
            &["did not converge", "DIVERGED_MAX_IT"],
        ),
        ("--move clamp=0,0,1", &["clamp", "prescribe"]),
        ("--move load=1,2", &["3 components"]),
        ("--plan best", &["exchange or allreduce"]),
        ("-- -pc_type magic", &["magic"]),
        ("-- snes_monitor", &["snes_monitor", "hyphen"]),
        ("-- -options_file nowhere", &["nowhere", "No such file"]),
    ];
    let outputs = tempfile::tempdir().unwrap();
    let output = outputs.path().join("out.vtu");
    for &ranks in quick_or_full(&[3][..], &[1, 2, 3, 7]) {
        for (arguments, words) in cases {
            let job = run(
                ranks,
                &format!("--json --output {} {arguments}", output.display()),
            );
            let messages: Vec<_> = job
                .stderr
                .lines()
                .filter(|line| line.starts_with("error"))
                .collect();
            assert!(
                !job.success && job.stdout.is_empty() && messages.len() == 1,
                "{arguments}: {job:?}"
            );
            assert!(
                words.iter().all(|word| messages[0].contains(word)),
                "{arguments}: {}",
                messages[0]
            );
            assert_eq!(names_in(outputs.path()), [""; 0]);
        }
    }
}

#[test]
#[ignore = "needs Gmsh, and takes a minute"]
fn the_same_load_converges_on_a_fine_bracket() {
    let folder = tempfile::tempdir().unwrap();
    let mesh = folder.path().join("fine.msh");
    let mut gmsh = std::process::Command::new("gmsh");
    gmsh.args(["-3", "-setnumber", "h", "0.035", "-bin", "-o"])
        .args([&mesh, Path::new("meshes/bracket.geo")]);
    assert!(gmsh.output().expect("Gmsh is installed").status.success());
    let [found] = json_lines(&run(2, &format!("--json --mesh {}", mesh.display())))
        .try_into()
        .unwrap();
    // Linear tetrahedra are too stiff, and less so as they get smaller.
    let [coarse, quadratic] = [0, 1].map(|case| references()[case]["energy"].as_f64().unwrap());
    assert!(
        (quadratic..0.8 * coarse).contains(&found["energy"].as_f64().unwrap()),
        "{found}"
    );
    assert!(
        found["nodes"].as_u64() > Some(15_000) && found["newton_iterations"].as_u64() <= Some(20),
        "{found}"
    );
}
