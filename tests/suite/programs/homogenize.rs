use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{assert_close, assert_refused, build, json_lines};
use crate::launch::{Outcome, mpirun, quick_or_full};

/// Arguments are separated by spaces, and `@` stands for the folder.
fn run(ranks: usize, folder: &Path, arguments: &str) -> Outcome {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("--example", "homogenize"));
    let picture = if arguments.contains("--picture") {
        ""
    } else {
        "--picture @/flux.png"
    };
    let arguments = format!("--json {picture} {arguments}").replace('@', folder.to_str().unwrap());
    mpirun(ranks, &*PROGRAM, arguments.split_whitespace())
}

/// The result, with its matrix as one list, and the picture's width and pixels.
fn solve(ranks: usize, folder: &Path, arguments: &str) -> (Value, (usize, Vec<u8>)) {
    let job = run(ranks, folder, arguments);
    assert!(job.stderr.contains("tangent 3 of "), "{job:?}");
    let [mut found] = json_lines(&job).try_into().unwrap();
    let rows = found
        .get("conductivity")
        .or(found.get("stiffness"))
        .unwrap()
        .as_array()
        .unwrap();
    found["tangent"] = rows
        .iter()
        .flat_map(|row| row.as_array().unwrap().clone())
        .collect();
    found["flux"] = found
        .get("mean_flux")
        .or(found.get("mean_stress"))
        .unwrap()
        .clone();
    let file = std::io::Cursor::new(std::fs::read(folder.join("flux.png")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    (found, (width, pixels))
}

/// The results of the FFT and of the sparse method, each on its number of ranks. They must agree.
fn by_both(ranks: [usize; 2], folder: &Path, arguments: &str) -> [Value; 2] {
    let (fft, (_, picture)) = solve(ranks[0], folder, &format!("--method fft {arguments}"));
    let (sparse, (_, other)) = solve(ranks[1], folder, &format!("--method sparse {arguments}"));
    assert_close(&fft, &sparse, "tangent", 1e-8);
    assert_close(&fft, &sparse, "flux", 1e-8);
    assert!(
        picture.len() == other.len() && picture.iter().zip(other).all(|(a, b)| a.abs_diff(b) <= 1)
    );
    [fft, sparse]
}

/// NumPy's format 1.0. `kind` is such as `<i4`.
fn write_npy(
    path: &Path,
    kind: &str,
    is_fortran: bool,
    shape: &[usize],
    phase: impl Fn(&[usize]) -> u8,
) {
    let order = if is_fortran { "True" } else { "False" };
    let lengths = String::from_iter(shape.iter().map(|len| format!("{len}, ")));
    let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({lengths}), }}");
    let mut bytes = [
        b"\x93NUMPY\x01\x00\x76\x00",
        format!("{header:117}\n").as_bytes(),
    ]
    .concat();
    let array =
        ndarray::ArrayD::from_shape_fn(shape, |index| phase(ndarray::Dimension::slice(&index)));
    let width: usize = kind[2..].parse().unwrap();
    for &phase in if is_fortran { array.t() } else { array.view() } {
        let place = if kind.starts_with('>') { width - 1 } else { 0 };
        bytes.extend((0..width).map(|byte| if byte == place { phase } else { 0 }));
    }
    std::fs::write(path, bytes).unwrap();
}

/// Obnosov's formula. Bilinear cells are too stiff, by 0.048 % at contrast 10 and 0.102 % at 100.
#[test]
fn a_square_inclusion_conducts_as_obnosov_found() {
    let folder = tempfile::tempdir().unwrap();
    for &(contrast, most) in quick_or_full(
        &[(10.0_f64, 6e-4)][..],
        &[(10.0, 6e-4), (0.1, 6e-4), (100.0, 12e-4)],
    ) {
        let [found, _] = by_both(
            [3, 2],
            folder.path(),
            &format!("--size 64 --contrast {contrast}"),
        );
        let exact = ((1.0 + 3.0 * contrast) / (3.0 + contrast)).sqrt();
        let entry = |at: usize| found["tangent"][at].as_f64().unwrap();
        assert!(
            [0, 4]
                .iter()
                .all(|&at| (0.0..most).contains(&(entry(at) / exact - 1.0))),
            "{found}"
        );
        assert!(
            (entry(8) / (0.75 + 0.25 * contrast) - 1.0).abs() < 1e-12,
            "{found}"
        );
    }
}

fn laminate() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    write_npy(
        &folder.path().join("layers.npy"),
        "|u1",
        false,
        &[5, 2, 2],
        |at| u8::from(at[0] < 2),
    );
    folder
}

#[test]
fn a_laminate_has_its_closed_forms() {
    let folder = laminate();
    let (across, along, coupled, sideways) =
        (1.7552657974, 5.2019520099, 0.5641925777, 1.6250289330);
    let stiffness = [
        [across, coupled, coupled, 0.0, 0.0, 0.0],
        [coupled, along, sideways, 0.0, 0.0, 0.0],
        [coupled, sideways, along, 0.0, 0.0, 0.0],
        [0.0, 0.0, 0.0, 1.7884615385, 0.0, 0.0],
        [0.0, 0.0, 0.0, 0.0, 0.6476683938, 0.0],
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.6476683938],
    ];
    let elastic = json!({ "tangent": stiffness.as_flattened(), "flux": stiffness[0] });
    let thermal =
        json!({ "tangent": [1.5625, 0, 0, 0, 4.6, 0, 0, 0, 4.6], "flux": [-3.125, 4.6, 0] });
    for (flags, expected) in [
        ("--physics elasticity --poisson 0.2,0.3", elastic),
        ("--mean -2,1,0", thermal),
    ] {
        for found in by_both(
            [3, 2],
            folder.path(),
            &format!("--image @/layers.npy {flags}"),
        ) {
            assert_close(&found, &expected, "tangent", 1e-9);
            assert_close(&found, &expected, "flux", 1e-9);
        }
    }
}

/// A gradient of 1 in phase 1 carries 10 + 5, which takes a gradient of 15 in phase 0.
#[test]
fn a_stiffening_laminate_has_its_flux_and_tangent() {
    let folder = laminate();
    let (across, along) = (1.0 / (0.4 / 25.0 + 0.6), 0.4 * 15.0 + 0.6);
    let expected =
        json!({ "tangent": [across, 0, 0, 0, along, 0, 0, 0, along], "flux": [15, 0, 0] });
    for found in by_both(
        [2, 1],
        folder.path(),
        "--image @/layers.npy --stiffening 5 --mean 9.4,0,0 -- -snes_rtol 1e-12",
    ) {
        assert_close(&found, &expected, "tangent", 1e-9);
        assert_close(&found, &expected, "flux", 1e-9);
    }
}

/// A uniform gradient's flux is then far larger than the answer. In the laminate, a gradient of 100 in
/// phase 1 carries 1000 + 100³.
#[test]
fn very_stiff_phases_cost_no_accuracy() {
    let folder = laminate();
    by_both([2, 1], folder.path(), "--cube --size 8 --contrast 1e6");
    let mean = 0.4 * 100.0 + 0.6 * 1_001_000.0;
    for found in by_both(
        [1, 1],
        folder.path(),
        &format!("--image @/layers.npy --stiffening 1 --mean {mean},0,0"),
    ) {
        assert_close(&found, &json!({ "flux": [1_001_000, 0, 0] }), "flux", 1e-8);
    }
}

#[test]
fn the_methods_agree_on_a_ragged_nonlinear_solid() {
    let folder = tempfile::tempdir().unwrap();
    let phase = |at: &[usize]| u8::from((at[0] * at[0] + 3 * at[1] + 5 * at[2] * at[0]) % 7 < 3);
    write_npy(
        &folder.path().join("ragged.npy"),
        "|b1",
        true,
        &[7, 6, 3],
        phase,
    );
    by_both(
        [4, 1],
        folder.path(),
        "--image @/ragged.npy --physics elasticity --stiffening 20 --mean 0.3,0,-0.1,0.2,0,0.4",
    );
}

#[test]
fn any_order_and_integer_type_gives_the_same_image() {
    let folder = tempfile::tempdir().unwrap();
    let kinds = ["<i8", ">u2", "|i1", ">i4", "<u8", "<i2", "<u4", "|b1"];
    for (number, kind) in kinds.into_iter().enumerate().take(quick_or_full(2, 8)) {
        write_npy(
            &folder.path().join("rows.npy"),
            kind,
            number % 2 == 1,
            &[4, 5, 3][..2 + number / 4],
            |at| u8::from(at[1] < 2),
        );
        let (found, (width, pixels)) = solve(1, folder.path(), "--image @/rows.npy");
        assert_close(
            &found,
            &json!({ "tangent": [4.6, 0, 0, 0, 1.5625, 0, 0, 0, 4.6] }),
            "tangent",
            1e-9,
        );
        // The two rows at the bottom carry ten times the flux of the others.
        let brightness = Vec::from_iter(pixels.chunks(3 * width).map(|row| row[0] > 200));
        assert_eq!(brightness, Vec::from_iter((0..510).map(|row| row >= 306)));
    }
}

#[test]
fn iterations_hardly_grow_with_the_size() {
    let folder = tempfile::tempdir().unwrap();
    let [few, many] = quick_or_full([12, 24], [16, 48])
        .map(|size| solve(2, folder.path(), &format!("--cube --size {size}")).0);
    assert_close(&many, &few, "iterations", 0.2);
    // The bounds of Hashin and Shtrikman for an eighth of phase 1.
    assert!(
        (1.0 + 9.0 / 29.0..10.0 + 0.875 / (0.125 / 30.0 - 1.0 / 9.0))
            .contains(&many["tangent"][0].as_f64().unwrap()),
        "{many}"
    );
}

#[test]
fn bad_input_is_refused_by_name() {
    let folder = laminate();
    let path = |name: &str| folder.path().join(name);
    write_npy(&path("three.npy"), "<i2", true, &[2, 3, 4], |at| {
        if at == [1, 2, 0] { 3 } else { 0 }
    });
    write_npy(&path("float.npy"), "<f8", false, &[2, 2, 2], |_| 0);
    write_npy(&path("four.npy"), "|u1", false, &[2; 4], |_| 0);
    std::fs::write(
        path("cut.npy"),
        &std::fs::read(path("layers.npy")).unwrap()[..140],
    )
    .unwrap();
    std::fs::write(path("text.npy"), "0 1 1 0 and so on").unwrap();
    let cases = [
        ("--image @/three.npy", "three.npy: voxel [1, 2, 0] is 3"),
        ("--image @/float.npy", "not an integer or a boolean"),
        ("--image @/cut.npy", "voxel [3, 0, 0] cannot be read"),
        ("--image @/four.npy", "1 to 3 axes"),
        ("--image @/text.npy", "no .npy file"),
        ("--image @/none.npy", "none.npy"),
        ("--size 7", "even number"),
        ("--contrast 0", "positive"),
        ("--contrast 1e9", "to 1e8"),
        ("--mean 1e-60,0,0", "from 1e-20"),
        ("--poisson 0.3", "needs --physics"),
        ("--cube --size 2048", "at most 1024"),
        ("--mean 1,0", "3 finite numbers"),
        ("--physics elasticity --poisson 0.5", "below 0.5"),
        ("--picture @/none/flux.png", "flux.png"),
    ];
    for (arguments, words) in &cases[..quick_or_full(3, cases.len())] {
        assert_refused(&run(2, folder.path(), arguments), words);
    }
}
