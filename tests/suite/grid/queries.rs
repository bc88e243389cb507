//! Pencils and shifted ranks. The table's confirmed entries are what cuDecomp 0.7.0's own tests expect.

use halofem::comm::Comm;
use halofem::grid::{
    Axis, ElementType, Grid, GridConfig, GridElement, HaloBackend, Margins, RankOrder,
    TransposeBackend,
};
use num_complex::{Complex32, Complex64};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::grid;
use crate::launch::on_both;

fn get<T: DeserializeOwned>(object: &Value, field: &str) -> T {
    serde_json::from_value(object[field].clone()).unwrap()
}

fn check_entry(comm: &Comm, entry: &Value) {
    let mut config =
        GridConfig::new(get(entry, "global_dims")).with_process_grid(get(entry, "process_grid"));
    config.distribution_dims = get(entry, "distribution_dims");
    config.axis_contiguous = get(entry, "axis_contiguous");
    let orders: Option<[[usize; 3]; 3]> = get(entry, "memory_order");
    config.memory_order =
        orders.map(|orders| orders.map(|order| order.map(|axis| Axis::ALL[axis])));
    if entry["rank_order"] == "col_major" {
        config.rank_order = RankOrder::ColumnMajor;
    }
    let grid = Grid::new(comm, config.clone()).unwrap();
    assert_eq!(grid.config(), config);
    let margins = Margins {
        halo: get(entry, "halo"),
        padding: get(entry, "padding"),
    };
    for (axis, name) in Axis::ALL.into_iter().zip(["x", "y", "z"]) {
        let pencil = grid.pencil(axis).with_margins(margins).unwrap();
        let layout = pencil.fastest_first();
        let found = json!({
            "rank": comm.rank(), "shape": layout.shape, "lo": layout.lo, "hi": layout.hi,
            "order": layout.order.map(|axis| axis as usize), "size": pencil.size(),
        });
        assert_eq!(
            found,
            entry["pencils"][name][comm.rank()],
            "{}",
            entry["name"]
        );
        assert_eq!((pencil.axis(), pencil.margins()), (axis, margins));
    }
    let starts = Vec::from_iter(
        (0..comm.size()).map(|rank| grid.pencil_of(rank, Axis::Y).unwrap().fastest_first().lo),
    );
    assert!(
        entry["pencils"]["y"]
            .as_array()
            .unwrap()
            .iter()
            .map(|pencil| get::<[isize; 3]>(pencil, "lo"))
            .eq(starts)
    );
    assert!(grid.pencil_of(comm.size(), Axis::Y).is_err());
    for shift in entry["shifts"].as_array().unwrap() {
        let [axis, direction] = ["axis", "dim"].map(|field| Axis::ALL[get::<usize>(shift, field)]);
        let found = grid.shifted_rank(
            axis,
            direction,
            get(shift, "displacement"),
            get(shift, "periodic"),
        );
        assert_eq!(
            json!(found),
            shift["ranks"][comm.rank()],
            "{}: {shift}",
            entry["name"]
        );
    }
}

fn check_table(ranks: usize, expected_count: usize) {
    let table: Value = serde_json::from_str(include_str!("pencils.json")).unwrap();
    let fits = |entry: &&Value| {
        get::<[usize; 2]>(entry, "process_grid")
            .iter()
            .product::<usize>()
            == ranks
    };
    let entries = Vec::from_iter(table["configs"].as_array().unwrap().iter().filter(fits));
    assert_eq!(entries.len(), expected_count);
    on_both(&[ranks], |comm| {
        entries.iter().for_each(|entry| check_entry(comm, entry))
    });
}

#[test]
fn the_table_holds_on_two_ranks() {
    check_table(2, 2);
}

#[test]
fn the_table_holds_on_four_ranks() {
    check_table(4, 4);
}

#[test]
fn the_table_holds_on_six_ranks() {
    check_table(6, 2);
}

#[test]
fn shifts_of_nothing_and_of_many_laps() {
    on_both(&[3], |comm| {
        let (grid, rank) = (grid(comm, [6; 3], [3, 1]), comm.rank());
        for direction in Axis::ALL {
            assert_eq!(grid.shifted_rank(Axis::X, direction, 0, false), Some(rank));
        }
        let shifted =
            |direction, by, is_periodic| grid.shifted_rank(Axis::X, direction, by, is_periodic);
        assert_eq!(shifted(Axis::Y, -7, true), Some((rank + 2) % 3));
        assert_eq!(
            [true, false].map(|is_periodic| shifted(Axis::X, 2, is_periodic)),
            [Some(rank), None]
        );
        // 2^63 leaves 2 when divided by 3.
        assert_eq!(
            [isize::MIN, isize::MAX].map(|by| shifted(Axis::Y, by, true)),
            [Some((rank + 1) % 3); 2]
        );
        assert_eq!(
            [isize::MIN, isize::MAX].map(|by| shifted(Axis::Y, by, false)),
            [None; 2]
        );
    });
}

#[test]
fn types_and_back_ends_have_their_sizes_and_names() {
    let types = [f32::TYPE, f64::TYPE, Complex32::TYPE, Complex64::TYPE];
    assert_eq!(types.map(ElementType::bytes), [4, 8, 8, 16]);
    let names = Vec::from_iter(TransposeBackend::ALL.iter().map(ToString::to_string)).join("; ");
    assert_eq!(
        names,
        "MPI_P2P; MPI_P2P (pipelined); MPI_A2A; NCCL; NCCL (pipelined); NVSHMEM; NVSHMEM (pipelined); NVSHMEM_SM"
    );
    let names = Vec::from_iter(HaloBackend::ALL.iter().map(ToString::to_string)).join("; ");
    assert_eq!(
        names,
        "MPI; MPI (blocking); NCCL; NVSHMEM; NVSHMEM (blocking)"
    );
    assert!(
        include_str!("../../../Cargo.toml")
            .contains(&format!("\nversion = \"{}\"", halofem::VERSION))
    );
}
