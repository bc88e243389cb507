use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytemuck::Pod;
use halofem::error::MeshError;
use halofem::mesh::{CellType::*, Mesh, MeshData, Partition, Vtu};

use super::arrays::mixed_strip;
use super::support::*;
use crate::launch::{on_both, on_threads};

/// Decodes the array of this name.
pub fn array<T: Pod>(xml: &str, name: &str) -> Vec<T> {
    let (_, rest) = xml.split_once(&format!(r#" Name="{name}""#)).expect(name);
    let text = rest.lines().nth(1).unwrap();
    let decode = |text: &str| BASE64_STANDARD.decode(text).unwrap();
    let words = |text: &str| bytemuck::pod_collect_to_vec::<u8, u64>(&decode(text));
    let block_count = words(&text[..32])[0] as usize;
    let (header, data) = text.split_at(((3 + block_count) * 8).div_ceil(3) * 4);
    let (header, data) = (words(header), decode(data));
    let (mut bytes, mut compressed) = (Vec::new(), &data[..]);
    for (block, &length) in header[3..].iter().enumerate() {
        let part = compressed.split_off(..length as usize).unwrap();
        let size = flate2::read::ZlibDecoder::new(part)
            .read_to_end(&mut bytes)
            .unwrap();
        let is_partial = block + 1 == block_count && header[2] != 0;
        assert_eq!(size as u64, header[if is_partial { 2 } else { 1 }]);
    }
    bytemuck::pod_collect_to_vec(&bytes)
}

/// Writes the file and returns its text on rank 0, whose path is the only one that counts.
fn written(vtu: Vtu) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.vtu");
    vtu.write(&path).unwrap();
    std::fs::read_to_string(path).ok()
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn the_file_is_in_id_order_whatever_the_partition() {
    on_both(&[1, 2, 5], |comm| {
        let ranks = [4, 1, 3].map(|part| part.min(comm.size() - 1));
        let mesh = Mesh::distribute(comm, mixed_strip, Partition::from_parts(ranks)).unwrap();
        let mut shift: Vec<_> = mesh
            .coordinates()
            .iter()
            .flat_map(|x| [x[1], -x[0]])
            .collect();
        shift[2 * mesh.owned_node_count()..].fill(f64::NAN);
        let halves: Vec<_> = mesh
            .blocks()
            .iter()
            .flat_map(|block| block.ids())
            .map(|&id| id as f64 / 2.0)
            .collect();
        let vtu = mesh
            .vtu()
            .point_data("u", 2, &shift)
            .cell_data("a<b & \"c\"\n", 1, &halves);
        let xml = written(vtu);
        assert_eq!(xml.is_some(), comm.rank() == 0);
        let Some(xml) = xml else { return };

        let points = [4, 3, 2, 1, 0, 5].map(|k| [f64::from(k % 3), f64::from(k / 3), 0.0]);
        assert!(xml.contains(r#"NumberOfPoints="6" NumberOfCells="3""#));
        assert!(xml.contains(r#"<PointData Vectors="u">"#));
        assert_eq!(array::<[f64; 3]>(&xml, "Points"), points);
        assert_eq!(
            array::<[f64; 3]>(&xml, "u"),
            Vec::from_iter(points.iter().map(|x| [x[1], -x[0], 0.0]))
        );
        assert_eq!(array::<u64>(&xml, "node_id"), [20, 30, 40, 50, 60, 1 << 60]);
        assert_eq!(
            array::<i64>(&xml, "connectivity"),
            [3, 2, 5, 4, 3, 0, 1, 3, 5, 0]
        );
        assert_eq!(array::<i64>(&xml, "offsets"), [3, 7, 10]);
        assert_eq!(array::<u8>(&xml, "types"), [5, 9, 5]);
        assert_eq!(array::<u64>(&xml, "cell_id"), [0, 1, 2]);
        assert_eq!(array::<i32>(&xml, "rank"), ranks.map(|rank| rank as i32));
        assert_eq!(
            array::<f64>(&xml, "a&lt;b &amp; &quot;c&quot;&#10;"),
            [0.0, 0.5, 1.0]
        );
    });
}

#[test]
fn long_arrays_span_several_compressed_blocks() {
    on_threads(&[3], |comm| {
        let count = 1 << 16;
        let mesh = spread(comm, || MeshData::grid(Line2, &[count], &[1.0])).unwrap();
        if let Some(xml) = written(mesh.vtu()) {
            assert!(
                array::<u64>(&xml, "cell_id")
                    .into_iter()
                    .eq(0..count as u64)
            );
            assert!(
                array::<u64>(&xml, "node_id")
                    .into_iter()
                    .eq(0..=count as u64)
            );
        }
    });
}

#[test]
fn extra_nodes_lie_between_the_corners_that_vtk_assigns_them() {
    let tetrahedron = msh22(
        &[
            "1 0 0 0",
            "2 1 0 0",
            "3 0 1 0",
            "4 0 0 1",
            "5 .5 0 0",
            "6 .5 .5 0",
            "7 0 .5 0",
            "8 0 0 .5",
            "9 0 .5 .5",
            "10 .5 0 .5",
        ],
        &["1 11 0 1 2 3 4 5 6 7 8 9 10"],
    );
    let brick = |name| std::fs::read_to_string(fixture(name)).unwrap();
    let edges = "01 12 23 30 45 56 67 74 04 15 26 37";
    let faces_and_centre = format!("{edges} 0374 1265 0154 3267 0123 4567 01234567");
    on_threads(&[1, 2], |comm| {
        for (file, code, volume, parents) in [
            (tetrahedron.clone(), 24, 1.0 / 6.0, "01 12 20 03 13 23"),
            (brick("brick-hex20.msh"), 25, 6.0, edges),
            (brick("brick-hex27.msh"), 29, 6.0, &faces_and_centre),
        ] {
            let mesh = spread(comm, || parse(&file)).unwrap();
            approx::assert_relative_eq!(
                measure(&mesh, mesh.blocks()),
                volume,
                max_relative = 1e-10
            );
            let Some(xml) = written(mesh.vtu()) else {
                continue;
            };
            assert_eq!(array::<u8>(&xml, "types"), [code]);
            let (points, nodes) = (
                array::<[f64; 3]>(&xml, "Points"),
                array::<i64>(&xml, "connectivity"),
            );
            let at = |place: usize| nalgebra::Vector3::from(points[nodes[place] as usize]);
            for (place, corners) in (0..nodes.len()).rev().zip(parents.rsplit(' ')) {
                let total: nalgebra::Vector3<f64> =
                    corners.bytes().map(|digit| at((digit - b'0').into())).sum();
                assert!(
                    (at(place) - total / corners.len() as f64).norm() < 1e-10,
                    "node {place} of type {code}"
                );
            }
        }
    });
}

#[test]
fn bad_arrays_on_one_rank_fail_everywhere_and_spare_the_earlier_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.vtu");
    std::fs::write(&path, "earlier").unwrap();
    on_threads(&[3], |comm| {
        let mesh = Mesh::distribute(comm, mixed_strip, Partition::from_parts([0, 1, 2])).unwrap();
        let is_last = comm.rank() == 2;
        let values = vec![0.0; mesh.coordinates().len() + usize::from(is_last)];
        let error = mesh_error(mesh.vtu().point_data("t", 1, &values).write(&path));
        assert!(matches!(
            error,
            MeshError::Length {
                expected: 3,
                found: 4,
                ..
            }
        ));
        for vtu in [
            mesh.vtu()
                .cell_data(if is_last { "a" } else { "b" }, 1, &[0.0]),
            mesh.vtu()
                .cell_data("a", 1, &[0.0])
                .cell_data("a", 1, &[0.0]),
            mesh.vtu().cell_data("rank", 1, &[0.0]),
            mesh.vtu().cell_data("a", 0, &[]),
        ] {
            assert!(matches!(
                mesh_error(vtu.write(&path)),
                MeshError::Invalid { .. }
            ));
        }
        Vtu::check_writable(comm, &path).unwrap();
        Vtu::check_writable(comm, folder.path().join("new.vtu")).unwrap();
    });
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "earlier");
    assert_eq!(names_in(folder.path()), ["out.vtu"]);
}

#[test]
fn a_path_that_cannot_be_written_fails_everywhere() {
    let folder = tempfile::tempdir().unwrap();
    on_threads(&[1, 3], |comm| {
        let mesh = spread(comm, mixed_strip).unwrap();
        for name in [
            "missing/out.vtu",
            "missing/",
            ".",
            "in.msh",
            &("long".repeat(100) + ".vtu"),
        ] {
            let path = folder.path().join(name);
            let error = mesh_error(Vtu::check_writable(comm, &path));
            assert!(
                matches!(&error, MeshError::Write { path: named, .. } if Path::new(named) == path)
            );
            assert_eq!(mesh_error(mesh.vtu().write(&path)), error);
        }
    });
    assert!(names_in(folder.path()).is_empty());
}

#[cfg(unix)]
#[test]
fn output_follows_a_link_and_has_ordinary_permissions() {
    let folder = tempfile::tempdir().unwrap();
    let [target, link] = ["target.vtu", "link.vtu"].map(|name| folder.path().join(name));
    std::fs::write(&target, "earlier").unwrap();
    let ordinary = target.metadata().unwrap().permissions();
    std::os::unix::fs::symlink(&target, &link).unwrap();
    on_threads(&[2], |comm| {
        spread(comm, mixed_strip)
            .unwrap()
            .vtu()
            .write(&link)
            .unwrap()
    });
    assert!(link.is_symlink());
    assert!(
        std::fs::read_to_string(&target)
            .unwrap()
            .ends_with("</VTKFile>\n")
    );
    assert_eq!(target.metadata().unwrap().permissions(), ordinary);
    assert_eq!(names_in(folder.path()).len(), 2);
}
