use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use approx::assert_relative_eq;
use halofem::Result;
use halofem::comm::Comm;
use halofem::mesh::CellType::{self, *};
use halofem::mesh::{DataArray, Entities, Mesh, MeshData, Partition};

use super::support::*;
use crate::launch::{on_threads, quick_or_full};

type Position = [f64; 3];

fn faces_and_solids() -> impl Iterator<Item = CellType> {
    CELL_TYPES.into_iter().filter(|one| one.dim() > 1)
}

/// Unit boxes, 4 by 4 and so many deep.
fn block(comm: &Comm, cell_type: CellType, depth: usize) -> Mesh {
    let (dim, divisions) = (cell_type.dim(), [4, 4, depth]);
    let lengths = divisions.map(|count| count as f64);
    Mesh::grid(comm, cell_type, &divisions[..dim], &lengths[..dim]).unwrap()
}

/// Along the plane y = 2, across it, and with neighbours on different ranks.
fn partitions(mesh: &Mesh) -> Vec<Mesh> {
    let size = mesh.comm().size();
    let parts: [fn(Position) -> f64; 3] = [
        |[_, y, _]| y / 2.0,
        |[x, ..]| x,
        |[x, y, z]| 13.1 * x + 29.3 * y + 47.7 * z,
    ];
    let cut = |part: &fn(Position) -> f64| {
        let partition = Partition::by_centre(|x| part(x) as usize % size);
        mesh.repartition(partition).unwrap()
    };
    let count = if size == 1 { 1 } else { 3 };
    parts[..count].iter().map(cut).collect()
}

fn with_facets(mesh: &Mesh, name: &str, is_in: impl Fn(Position) -> bool) -> Mesh {
    mesh.with_group(name, Entities::Facets, is_in).unwrap()
}

fn with_cells(mesh: &Mesh, name: &str, is_in: impl Fn(Position) -> bool) -> Mesh {
    mesh.with_group(name, Entities::Cells, is_in).unwrap()
}

fn count(mesh: &Mesh, name: &str) -> u64 {
    mesh.group(name).unwrap().global_member_count()
}

fn ids_of(mesh: &Mesh, name: &str) -> BTreeSet<u64> {
    let nodes = mesh.group(name).unwrap().nodes().iter();
    let own: Vec<_> = nodes.map(|&node| mesh.node_ids()[node as usize]).collect();
    BTreeSet::from_iter(from_all_ranks(mesh.comm(), &own).concat())
}

/// Each cell's id with each of its nodes' places and ids, from all ranks.
fn connectivity(mesh: &Mesh) -> BTreeSet<Vec<u64>> {
    let mut own = Vec::new();
    for block in mesh.blocks() {
        for (nodes, &id) in block.cells().zip(block.ids()) {
            for (place, &node) in (0..).zip(nodes) {
                own.extend([id, place, mesh.node_ids()[node as usize]]);
            }
        }
    }
    let all = from_all_ranks(mesh.comm(), &own).concat();
    all.chunks(3).map(<[_]>::to_vec).collect()
}

#[track_caller]
fn assert_copies(mesh: &Mesh, copies: impl Fn(Position) -> usize) {
    let owned = mesh.coordinates()[..mesh.owned_node_count()].as_flattened();
    let own: Vec<_> = owned.iter().map(|x| x.to_bits()).collect();
    let mut found = BTreeMap::new();
    for bits in from_all_ranks(mesh.comm(), &own).concat().chunks(3) {
        *found.entry([bits[0], bits[1], bits[2]]).or_insert(0) += 1;
    }
    for (bits, found) in found {
        let x = bits.map(f64::from_bits);
        assert_eq!(
            found,
            copies(x),
            "at {x:?} in {:?}",
            mesh.blocks()[0].cell_type()
        );
    }
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert_relative_eq!(found, expected, max_relative = 1e-11);
}

fn skin(mesh: &Mesh) -> f64 {
    let mesh = mesh.with_group("skin", Entities::BoundaryFacets, |_| true);
    group_measure(&mesh.unwrap(), "skin")
}

#[test]
fn tips_stay_closed_and_junctions_open_with_the_same_ids_on_any_partition() {
    type Copies = fn(Position) -> usize;
    let cuts: [(&[&str], Copies); 3] = [
        (&["west"], |[x, y, _]| 1 + usize::from(y == 2.0 && x < 2.0)),
        (&["west", "east", "north"], |[x, y, _]| {
            1 + usize::from(y == 2.0) + usize::from(x == 2.0 && y >= 2.0)
        }),
        (&["west", "east", "north", "south"], |[x, y, _]| {
            (1 + usize::from(y == 2.0)) * (1 + usize::from(x == 2.0))
        }),
    ];
    for cell_type in faces_and_solids() {
        let on_one_rank = [const { OnceLock::new() }; 3];
        let is_typical = matches!(cell_type, Tri6 | Tet4);
        let all: &[usize] = &[1, 2, 3, 7];
        let sizes = quick_or_full(if is_typical { all } else { &[1, 3] }, all);
        on_threads(sizes, |comm| {
            let mesh = block(comm, cell_type, 1);
            let mesh = with_facets(&mesh, "west", |[x, y, _]| y == 2.0 && x <= 2.0);
            let mesh = with_facets(&mesh, "east", |[x, y, _]| y == 2.0 && x >= 2.0);
            let mesh = with_facets(&mesh, "north", |[x, y, _]| x == 2.0 && y >= 2.0);
            let mesh = with_facets(&mesh, "south", |[x, y, _]| x == 2.0 && y <= 2.0);
            for mesh in partitions(&mesh) {
                for ((names, copies), first) in cuts.iter().zip(&on_one_rank) {
                    let split = mesh.split_along(names).unwrap();
                    assert_copies(&split, copies);
                    let found = connectivity(&split);
                    assert_eq!(first.get_or_init(|| found.clone()), &found);
                    assert_close(split.measure().unwrap(), 16.0);
                    assert!(split.group("west").is_err());
                    assert_eq!(count(&split, "west-"), count(&mesh, "west"));
                    assert_eq!(count(&split, "west+"), count(&mesh, "west"));
                    // The area is 2, at y = 2, and the lower face looks up.
                    assert_close(flux_of_position(&split, "west-"), 4.0);
                    assert_close(flux_of_position(&split, "west+"), -4.0);
                }
            }
        });
    }
}

#[test]
fn groups_data_and_ghosts_follow_their_cells() {
    on_threads(&[1, 3], |comm| {
        // Node (i, j, k) has the id i + 3 j + 15 k, and cell (i, j, k) has i + 2 j + 8 k.
        let data = || {
            let numbers =
                |name, count| DataArray::new(name, 1, (0..count).map(f64::from).collect());
            Ok(MeshData::grid(Hex8, &[2, 4, 1], &[2.0, 4.0, 1.0])?
                .with_point_data(numbers("node", 30))
                .with_cell_data(numbers("cell", 8)))
        };
        let add = |mesh: Mesh, name, entities, is_in: fn(Position) -> bool| {
            mesh.with_group(name, entities, is_in).unwrap()
        };
        let mesh = spread(comm, data).unwrap().with_ghost_layers(1).unwrap();
        let mesh = add(mesh, "cut", Entities::Facets, |[_, y, _]| y == 2.0);
        let mesh = add(mesh, "twin", Entities::Facets, |[_, y, _]| y == 2.0);
        let mesh = add(mesh, "wall", Entities::Facets, |[x, ..]| x == 1.0);
        let mesh = add(mesh, "arm", Entities::BoundaryFacets, |[x, y, _]| {
            x == 0.0 && y >= 2.0
        });
        let mesh = add(mesh, "lip", Entities::Edges, |[x, y, _]| {
            x == 0.0 && y == 2.0
        });
        let mesh = add(mesh, "stem", Entities::Edges, |[x, y, z]| {
            x + z == 0.0 && y <= 2.0
        });
        let mesh = add(mesh, "pin", Entities::Nodes, |x| x == [0.0, 2.0, 0.0]);
        let mesh = add(mesh, "upper", Entities::Cells, |[_, y, _]| y > 2.0);
        for mesh in partitions(&mesh) {
            let split = mesh.split_along(&["cut"]).unwrap();
            let has = |name, members, ids: &[u64]| {
                assert_eq!(count(&split, name), members, "{name}");
                assert_eq!(Vec::from_iter(ids_of(&split, name)), ids, "{name}");
            };
            has("cut-", 2, &[6, 7, 8, 21, 22, 23]);
            has("cut+", 2, &[36, 37, 38, 51, 52, 53]);
            has("twin", 4, &[6, 7, 8, 21, 22, 23, 36, 37, 38, 51, 52, 53]);
            has("arm", 2, &[9, 12, 24, 27, 36, 51]);
            has("lip", 2, &[6, 21, 36, 51]);
            has("stem", 2, &[0, 3, 6]);
            has("pin", 2, &[6, 36]);
            assert!(ids_of(&split, "upper").is_superset(&ids_of(&split, "cut+")));
            assert!(ids_of(&split, "upper").is_disjoint(&ids_of(&split, "cut-")));
            assert_close(flux_of_position(&split, "wall"), 4.0);

            let origins = split.node_ids().iter().map(|id| (id % 30) as f64);
            assert_eq!(
                split.point_data(),
                [DataArray::new("node", 1, origins.collect())]
            );
            let ids = split.blocks()[0].ids().iter().map(|&id| id as f64);
            assert_eq!(
                split.cell_data(),
                [DataArray::new("cell", 1, ids.collect())]
            );
            let ghosts = |mesh: &Mesh| BTreeSet::from_iter(mesh.ghost_blocks()[0].ids().to_vec());
            assert_eq!(ghosts(&split), ghosts(&split.with_ghost_layers(1).unwrap()));
            let moved = split.repartition(Partition::curve()).unwrap();
            assert_eq!(connectivity(&moved), connectivity(&split));
            assert_eq!(ids_of(&moved, "arm"), ids_of(&split, "arm"));
        }
    });
}

#[test]
fn a_buried_crack_keeps_its_front_closed_and_is_never_welded() {
    let all = Vec::from_iter(faces_and_solids());
    for cell_type in quick_or_full(vec![Tri3, Quad8, Tet4, Tet10, Hex8], all) {
        on_threads(quick_or_full(&[1, 3][..], &[1, 2, 3, 7]), |comm| {
            let is_flat = cell_type.dim() == 2;
            let reach = |[x, _, z]: Position| {
                (x - 2.0)
                    .abs()
                    .max(if is_flat { 0.0 } else { (z - 2.0).abs() })
            };
            let copies = |x: Position| 1 + usize::from(x[1] == 2.0 && reach(x) < 1.0);
            let mesh = block(comm, cell_type, 4);
            let mesh = with_facets(&mesh, "crack", |x| x[1] == 2.0 && reach(x) <= 1.0);
            let split = mesh.split_along(&["crack"]).unwrap();
            assert_copies(&split, copies);
            let (outside, area) = if is_flat { (16.0, 2.0) } else { (96.0, 4.0) };
            assert_close(flux_of_position(&split, "crack-"), 2.0 * area);
            assert_close(flux_of_position(&split, "crack+"), -2.0 * area);
            if cell_type == Tet4 {
                // The triangles in two corners have all their nodes on the front.
                assert_close(skin(&split), outside + 2.0 * (area - 1.0));
                let moved = split.repartition(Partition::curve()).unwrap();
                let error = moved.refine().unwrap_err().to_string();
                assert!(error.ends_with("refine before splitting"), "{error}");
                return;
            }
            assert_close(skin(&split), outside + 2.0 * area);
            let fine = split.refine().unwrap();
            assert_copies(&fine, copies);
            assert_close(flux_of_position(&fine, "crack+"), -2.0 * area);
        });
    }
}

#[test]
fn an_edge_from_front_to_front_stops_refinement() {
    on_threads(&[1, 3], |comm| {
        // The two halves of an hourglass meet at an edge whose ends are both on the front.
        let mesh = block(comm, Hex8, 4);
        let mesh = with_facets(&mesh, "near", |[x, y, z]| y == 2.0 && x <= 2.0 && z <= 2.0);
        let mesh = with_facets(&mesh, "far", |[x, y, z]| {
            y == 2.0 && (1.0..=3.0).contains(&x) && z >= 2.0
        });
        assert!(mesh.split_along(&["near"]).unwrap().refine().is_ok());
        let split = mesh.split_along(&["near", "far"]).unwrap();
        assert_copies(&split, |[x, y, z]| {
            1 + usize::from(y == 2.0 && ((x < 2.0 && z < 2.0) || (x == 2.0 && z > 2.0)))
        });
        // Node (1, 2, 2).
        let error = split.refine().unwrap_err().to_string();
        assert!(
            error.contains("weld the faces of the cut next to node 61"),
            "{error}"
        );
    });
}

#[test]
fn three_grains_of_mixed_cells_part_with_the_first_on_the_minus_side() {
    on_threads(&[1, 2, 3, 7], |comm| {
        // Two squares under a row of four triangles.
        let data = || {
            let points = (0..9).map(|node| [f64::from(node % 3), f64::from(node / 3), 0.0]);
            MeshData::new(points.collect())
                .with_cells(Quad4, &[0, 1, 4, 3, 1, 2, 5, 4])?
                .with_cells(Tri3, &[3, 4, 7, 3, 7, 6, 4, 5, 8, 4, 8, 7])?
                .with_cell_group("a", [0])?
                .with_cell_group("b", [1])?
                .with_cell_group("top", 2..6)
        };
        for mesh in partitions(&spread(comm, data).unwrap()) {
            let parted = (mesh.with_group_between("ba", "b", "a"))
                .and_then(|mesh| mesh.with_group_between("ta", "top", "a"))
                .and_then(|mesh| mesh.with_group_between("bt", "b", "top"))
                .and_then(|mesh| mesh.split_along(&["ba", "ta", "bt"]))
                .unwrap();
            assert_eq!(parted.global_node_count(), 4 + 4 + 6);
            for (name, ids) in [
                ("ba-", [10, 13]),
                ("ba+", [1, 4]),
                ("ta-", [12, 22]),
                ("ta+", [3, 4]),
                ("bt-", [5, 13]),
                ("bt+", [14, 22]),
            ] {
                assert_eq!(ids_of(&parted, name), ids.into(), "{name}");
            }
            let notched = mesh.split_between("notch", "top", "a").unwrap();
            assert_eq!(ids_of(&notched, "notch-"), [4, 12].into());
            assert_eq!(ids_of(&notched, "notch+"), [3, 4].into());
        }
    });
}

#[test]
fn the_faces_of_an_inclusion_belong_to_their_groups() {
    on_threads(&[3], |comm| {
        let is_inside = |[x, y, _]: Position| (x - 2.0).abs().max((y - 2.0).abs()) < 1.0;
        for cell_type in [Quad9, Wedge6, Tet10] {
            let mesh = with_cells(&block(comm, cell_type, 1), "fibre", is_inside);
            let mesh = with_cells(&mesh, "matrix", |x| !is_inside(x));
            let split = mesh.split_between("sizing", "fibre", "matrix").unwrap();
            assert!(ids_of(&split, "fibre").is_disjoint(&ids_of(&split, "matrix")));
            assert!(ids_of(&split, "fibre").is_superset(&ids_of(&split, "sizing-")));
            assert_close(flux_of_position(&split, "sizing-"), 8.0);
            assert_close(flux_of_position(&split, "sizing+"), -8.0);
        }
    });
}

#[test]
fn a_ragged_cut_through_tetrahedra_parts_them_wholly() {
    let first = OnceLock::new();
    on_threads(&[1, 3], |comm| {
        // Cells are dealt to the two groups as if at random, so that many touch only at a node.
        let is_red = |[x, y, z]: Position| (97.0 * x + 57.0 * y * y + 31.0 * z).sin() > 0.0;
        let mesh = with_cells(&block(comm, Tet10, 2), "red", is_red);
        let mesh = with_cells(&mesh, "blue", |x| !is_red(x));
        let mesh = mesh.with_group_between("cut", "red", "blue").unwrap();
        let split = mesh.split_along(&["cut"]).unwrap();
        assert!(ids_of(&split, "red").is_disjoint(&ids_of(&split, "blue")));
        assert_close(skin(&split), 64.0 + 2.0 * group_measure(&mesh, "cut"));
        let found = connectivity(&split);
        assert_eq!(first.get_or_init(|| found.clone()), &found);
    });
}

#[test]
fn a_cut_that_cannot_be_made_is_the_same_error_on_all_ranks() {
    #[track_caller]
    fn fails(result: Result<Mesh>, expected: &str) {
        let found = mesh_error(result).to_string();
        assert!(found.contains(expected), "{found}");
    }
    on_threads(&[1, 3], |comm| {
        let mesh = block(comm, Quad4, 1);
        let mesh = with_facets(&mesh, "short", |[x, y, _]| {
            y == 2.0 && (1.0..=2.0).contains(&x)
        });
        let mesh = with_facets(&mesh, "bent", |[x, y, _]| {
            y == 2.0 || (x == 4.0 && y >= 2.0)
        });
        let mesh = with_facets(&mesh, "taken", |[x, ..]| x == 1.0);
        let mesh = with_facets(&mesh, "taken+", |[x, ..]| x == 2.0);
        let mesh = with_cells(&mesh, "low", |[x, y, _]| x < 2.0 && y < 2.0);
        let mesh = with_cells(&mesh, "high", |[x, y, _]| x > 2.0 && y > 2.0);
        fails(mesh.split_along(&[]), "at least one group");
        fails(mesh.split_along(&["none"]), "there is no group \"none\"");
        fails(mesh.split_along(&["all"]), "\"all\" is not of facets");
        fails(mesh.split_along(&["short"]), "opens no node");
        fails(
            mesh.split_along(&["short", "bent"]),
            "\"bent\" cannot be cut: its facet 11 is on the boundary",
        );
        fails(
            mesh.split_along(&["taken"]),
            "\"taken+\" of dimension 1 already",
        );
        fails(mesh.split_between("a", "low", "high"), "share no facet");
        fails(mesh.split_between("a", "all", "high"), "both hold cell 10");
        fails(
            mesh.split_between("a", "low", "xmin"),
            "\"xmin\" is not of cells",
        );
        fails(mesh.split_between("xmin", "low", "high"), "already");

        let pair = || MeshData::grid(Quad4, &[2, 1], &[2.0, 1.0]);
        let cut = |nodes: &[u32], first_id: u64| {
            let ids = (0..6).map(|node| first_id + node).collect();
            let data = || (pair()?.with_node_ids(ids)?).with_facet_group("cut", Line2, nodes);
            spread(comm, data).unwrap().split_along(&["cut"])
        };
        fails(cut(&[], 0), "group \"cut\" is empty");
        fails(cut(&[1, 4], u64::MAX - 5), "ids are too large");
        let fin = || {
            let points = vec![
                [0., 0., 0.],
                [1., 0., 0.],
                [0., 1., 0.],
                [0., -1., 0.],
                [0., 0., 1.],
            ];
            MeshData::new(points)
                .with_cells(Tri3, &[0, 1, 2, 1, 0, 3, 0, 1, 4])?
                .with_facet_group("root", Line2, &[0, 1])
        };
        let fin = spread(comm, fin).unwrap();
        fails(fin.split_along(&["root"]), "does not lie between two cells");
        let line = Mesh::grid(comm, Line2, &[4], &[4.0]).unwrap();
        fails(line.split_along(&["xmin"]), "lines cannot be split");
    });
}
