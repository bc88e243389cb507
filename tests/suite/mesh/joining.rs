use approx::assert_relative_eq;
use halofem::mesh::{CellType::*, DataArray, MeshData};

use super::arrays::mixed_strip;
use super::support::*;
use crate::launch::on_threads;

fn square() -> MeshData {
    MeshData::grid(Tri3, &[1, 1], &[3.0; 2]).unwrap()
}

#[test]
fn joined_bodies_keep_their_own_nodes_groups_and_data() {
    let joined = || {
        let ones = |name, count| DataArray::new(name, 1, vec![1.0; count]);
        let first = square().with_point_data(ones("heat", 4));
        let second = mixed_strip()?.with_cell_data(ones("age", 3));
        MeshData::join([("a", first.with_cell_data(ones("age", 2))), ("b", second)])
    };
    let data = joined().unwrap();
    assert_eq!(
        data.point_data()[0].values(),
        [&[1.0; 4][..], &[0.0; 6]].concat()
    );
    assert_eq!(data.cell_data(), [DataArray::new("age", 1, vec![1.0; 5])]);
    on_threads(&[1, 3], |comm| {
        let mesh = spread(comm, joined).unwrap();
        let mut ids = from_all_ranks(comm, &mesh.node_ids()[..mesh.owned_node_count()]).concat();
        ids.sort_unstable();
        assert_eq!(ids, [0, 1, 2, 3, 24, 34, 44, 54, 64, (1 << 60) + 4]);
        assert_relative_eq!(measure(&mesh, mesh.blocks()), 11.0, max_relative = 1e-14);
        for (name, length) in [("a ymin", 3.0), ("b bottom", 2.0)] {
            assert_relative_eq!(group_measure(&mesh, name), length, max_relative = 1e-14);
        }
        for (name, count) in [
            ("a", 2),
            ("a all", 2),
            ("b", 3),
            ("b last", 2),
            ("b pin", 1),
        ] {
            assert_eq!(mesh.group(name).unwrap().global_member_count(), count);
        }
    });
}

#[test]
fn bodies_that_do_not_go_together_are_named() {
    let with_array =
        |width| square().with_cell_data(DataArray::new("k", width, vec![0.0; 2 * width]));
    let cube = MeshData::grid(Hex8, &[1; 3], &[1.0; 3]).unwrap();
    let high = square().with_node_ids(vec![0, 1, 2, u64::MAX]).unwrap();
    for (second, words) in [
        (
            ("b", cube),
            "body \"b\" has 3-D cells, but those before it have 2-D ones",
        ),
        (("b", MeshData::new(Vec::new())), "body \"b\" has no cells"),
        (("a", square()), "makes a second group \"a all\""),
        (
            ("b", with_array(2)),
            "\"k\" has 1 components in one body and 2 in another",
        ),
        (("b", high), "too high"),
    ] {
        let message = mesh_error(MeshData::join([("a", with_array(1)), second])).to_string();
        assert!(message.contains(words), "{message}");
    }
}
