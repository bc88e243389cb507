//! Random grids, with every value checked against its global coordinates.

use std::fmt::Debug;

use halofem::comm::Comm;
use halofem::error::GridError;
use halofem::grid::{Axis, Grid, GridConfig, GridElement, Margins, Pencil, RankOrder};
use ndarray::Array3;
use num_complex::{Complex32, Complex64};
use proptest::array::{uniform2, uniform3};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{HALO_BACKENDS, TRANSPOSE_BACKENDS, cause, process_grids};
use crate::launch::{on_both, on_threads, quick_or_full};

#[derive(Clone, Debug)]
pub struct Case {
    pub config: GridConfig,
    pub margins: [Margins; 3],
    is_periodic: [bool; 3],
    is_in_place: [bool; 2],
}

/// The same on every rank and in every run.
pub fn cases(ranks: usize, longest: usize, count: usize) -> impl Iterator<Item = Case> {
    let order = Just(Axis::ALL.to_vec())
        .prop_shuffle()
        .prop_map(|order| <[Axis; 3]>::try_from(order).unwrap());
    let shape = (
        uniform3(1..=longest),
        select(process_grids(ranks)),
        any::<bool>(),
        any::<Option<[Index; 3]>>(),
    );
    let memory = (any::<[bool; 3]>(), proptest::option::of(uniform3(order)));
    let backends = (select(&TRANSPOSE_BACKENDS[..]), select(&HALO_BACKENDS[..]));
    let widths = || uniform3(select(&[0, 0, 1, 1, 2][..]));
    let margins = prop_oneof![
        Just(Margins::default()),
        (widths(), widths()).prop_map(|(halo, padding)| Margins { halo, padding })
    ];
    let rest = (
        uniform3(margins),
        any::<[bool; 3]>(),
        uniform2(any::<bool>()),
    );
    let cases = (shape, memory, backends, rest).prop_map(|(shape, memory, backends, rest)| {
        let ((dims, parts, by_columns, cut), (margins, is_periodic, is_in_place)) = (shape, rest);
        let mut config = GridConfig::new(dims).with_process_grid(parts);
        config.rank_order = if by_columns {
            RankOrder::ColumnMajor
        } else {
            RankOrder::RowMajor
        };
        config.distribution_dims =
            cut.map(|cut| [0, 1, 2].map(|axis| 1 + cut[axis].index(dims[axis])));
        (config.axis_contiguous, config.memory_order) = memory;
        (config.transpose_backend, config.halo_backend) = backends;
        Case {
            config,
            margins,
            is_periodic,
            is_in_place,
        }
    });
    let mut runner = TestRunner::deterministic();
    (0..count).map(move |_| cases.new_tree(&mut runner).unwrap().current())
}

/// Where the pencils are while they travel.
pub trait Memory {
    fn transpose<T: GridElement>(
        &self,
        grid: &Grid,
        from: &Pencil,
        input: &mut [T],
        to: &Pencil,
        output: &mut [T],
    ) -> halofem::Result<()>;
    fn transpose_in_place<T: GridElement>(
        &self,
        grid: &Grid,
        from: &Pencil,
        to: &Pencil,
        buffer: &mut [T],
    ) -> halofem::Result<()>;
    fn update_halos<T: GridElement>(
        &self,
        grid: &Grid,
        pencil: &Pencil,
        buffer: &mut [T],
        is_periodic: [bool; 3],
        form: HaloForm,
    ) -> halofem::Result<()>;
}

#[derive(Clone, Copy)]
pub enum HaloForm {
    AllAtOnce,
    InTurn,
    Started,
}

struct Host;

impl Memory for Host {
    fn transpose<T: GridElement>(
        &self,
        grid: &Grid,
        from: &Pencil,
        input: &mut [T],
        to: &Pencil,
        output: &mut [T],
    ) -> halofem::Result<()> {
        grid.transpose(from, &from.view(input)?, to, &mut to.view_mut(output)?)
    }

    fn transpose_in_place<T: GridElement>(
        &self,
        grid: &Grid,
        from: &Pencil,
        to: &Pencil,
        buffer: &mut [T],
    ) -> halofem::Result<()> {
        grid.transpose_in_place(from, to, buffer)
    }

    fn update_halos<T: GridElement>(
        &self,
        grid: &Grid,
        pencil: &Pencil,
        buffer: &mut [T],
        is_periodic: [bool; 3],
        form: HaloForm,
    ) -> halofem::Result<()> {
        let (array, mut directions) = (
            &mut pencil.view_mut(buffer)?,
            Axis::ALL.into_iter().zip(is_periodic),
        );
        match form {
            HaloForm::AllAtOnce => grid.update_halos(pencil, array, is_periodic),
            HaloForm::InTurn => directions
                .try_for_each(|(axis, wraps)| grid.update_halo(pencil, array, axis, wraps)),
            HaloForm::Started => directions.try_for_each(|(axis, wraps)| {
                grid.start_halo_update(pencil, array, axis, wraps)?.finish()
            }),
        }
    }
}

fn flat<T>(array: &mut Array3<T>) -> &mut [T] {
    array.as_slice_memory_order_mut().unwrap_or_default()
}

fn code([x, y, z]: [usize; 3]) -> f32 {
    (1 + y + 81 * (z + 72 * x)) as f32
}

/// What a cell of the buffer is along one axis: its global coordinate, unless it is padding.
fn coordinate(pencil: &Pencil, axis: usize, index: usize) -> Option<isize> {
    let (range, halo) = (&pencil.ranges()[axis], pencil.margins().halo[axis]);
    (index < range.len() + 2 * halo).then(|| (range.start + index) as isize - halo as isize)
}

/// The interior has its codes, and the margins have -1.
fn filled<T: GridElement>(pencil: &Pencil, convert: fn(f32) -> T) -> Array3<T> {
    let (mut array, start) = (pencil.zeros(), pencil.ranges().map(|range| range.start));
    array.fill(convert(-1.0));
    for ((x, y, z), value) in pencil.interior_mut(&mut array).unwrap().indexed_iter_mut() {
        *value = convert(code([start[0] + x, start[1] + y, start[2] + z]));
    }
    array
}

fn check_transposes<T: GridElement + PartialEq + Debug>(
    memory: &impl Memory,
    grid: &Grid,
    case: &Case,
    convert: fn(f32) -> T,
) {
    for (step, [from, to]) in [[0, 1], [1, 2], [2, 1], [1, 0], [1, 1]]
        .into_iter()
        .enumerate()
    {
        let [from, to] = [(from, step), (to, step + 1)].map(|(axis, turn)| {
            grid.pencil(Axis::ALL[axis])
                .with_margins(case.margins[turn % 3])
                .unwrap()
        });
        let (mut input, mut output) = (filled(&from, convert), to.zeros());
        if case.is_in_place[step % 2] {
            let mut buffer = vec![T::default(); from.size().max(to.size())];
            from.view_mut(&mut buffer).unwrap().assign(&input);
            memory
                .transpose_in_place(grid, &from, &to, &mut buffer)
                .unwrap();
            output.assign(&to.view(&buffer).unwrap());
        } else {
            memory
                .transpose(grid, &from, flat(&mut input), &to, flat(&mut output))
                .unwrap();
            assert!(input == filled(&from, convert), "{case:?}");
        }
        assert!(
            to.interior(&output) == to.interior(&filled(&to, convert)),
            "step {step} of {case:?}"
        );
    }
}

/// Returns whether the halos fit.
fn check_halos<T: GridElement + PartialEq + Debug>(
    (comm, memory): (&Comm, &impl Memory),
    grid: &Grid,
    case: &Case,
    axis: usize,
    convert: fn(f32) -> T,
) -> bool {
    let pencil = grid
        .pencil(Axis::ALL[axis])
        .with_margins(case.margins[axis])
        .unwrap();
    let (mut array, dims) = (filled(&pencil, convert), case.config.global_dims);
    let lengths = comm
        .all_gather_vec(&pencil.ranges().map(|range| range.len()))
        .unwrap();
    let shortest = |axis: usize| {
        lengths
            .iter()
            .skip(axis)
            .step_by(3)
            .copied()
            .filter(|&len| len > 0)
            .min()
            .unwrap()
    };
    let form = match case.is_in_place {
        [true, true] => HaloForm::AllAtOnce,
        [true, false] => HaloForm::InTurn,
        _ => HaloForm::Started,
    };
    let update = |array: &mut Array3<T>| {
        memory.update_halos(grid, &pencil, flat(array), case.is_periodic, form)
    };
    if let Some(at) = (0..3).find(|&at| pencil.margins().halo[at] > shortest(at)) {
        let (direction, width, length) = (Axis::ALL[at], pencil.margins().halo[at], shortest(at));
        assert_eq!(
            cause(update(&mut array)),
            GridError::HaloTooWide {
                direction,
                width,
                length
            },
            "{case:?}"
        );
        return false;
    }
    update(&mut array).unwrap();
    let is_empty = pencil.ranges().iter().any(|range| range.is_empty());
    for (index, found) in array.indexed_iter() {
        let source = |axis: usize| {
            let (at, len) = (
                coordinate(&pencil, axis, <[usize; 3]>::from(index)[axis])?,
                dims[axis] as isize,
            );
            (case.is_periodic[axis] || (0..len).contains(&at))
                .then_some(at.rem_euclid(len) as usize)
        };
        let expected =
            (|| Some(code([source(0)?, source(1)?, source(2)?])))().filter(|_| !is_empty);
        assert_eq!(
            *found,
            convert(expected.unwrap_or(-1.0)),
            "at {index:?} of {case:?}"
        );
    }
    true
}

fn check(comm: &Comm, memory: &impl Memory, case: &Case, number: usize) -> bool {
    let grid = Grid::new(comm, case.config.clone()).unwrap();
    macro_rules! with {
        ($convert:expr) => {{
            check_transposes(memory, &grid, case, $convert);
            check_halos((comm, memory), &grid, case, number % 3, $convert)
        }};
    }
    match number % 4 {
        0 => with!(|code| code),
        1 => with!(f64::from),
        2 => with!(|code| Complex32::new(code, -code)),
        _ => with!(|code| Complex64::new(code.into(), (2.0 * code).into())),
    }
}

pub fn check_many(comm: &Comm, memory: &impl Memory, count: usize) {
    let unchecked = comm.with_checking(false).unwrap();
    let comms = [
        comm.clone(),
        unchecked.with_count_limit(7).unwrap(),
        unchecked,
    ];
    let cases = cases(comm.size(), 20, count).enumerate();
    let fitting = cases
        .filter(|(number, case)| check(&comms[number / 4 % 3], memory, case, *number))
        .count();
    assert!(2 * fitting > count);
}

#[test]
fn every_value_reaches_its_coordinates() {
    on_both(quick_or_full(&[1, 2, 4], &[1, 2, 3, 4, 6, 12]), |comm| {
        check_many(comm, &Host, quick_or_full(60, 240))
    });
}

#[test]
fn every_value_reaches_its_coordinates_on_many_ranks() {
    on_threads(quick_or_full(&[3, 6, 12], &[5, 7, 8, 9, 10, 11]), |comm| {
        check_many(comm, &Host, quick_or_full(16, 60))
    });
}

/// On three ranks, with boxes of several slices whose numbers differ between the ranks and the directions.
pub fn check_large(comm: &Comm, memory: &impl Memory, count: usize, stretch: usize) {
    let comm = comm.with_checking(false).unwrap();
    for (number, mut case) in cases(3, 1, count).enumerate() {
        (case.config.global_dims, case.config.distribution_dims) =
            ([67 * stretch, 80, 71], Some([40 * stretch, 80, 62]));
        case.config.transpose_backend = TRANSPOSE_BACKENDS[[1, 1, 0, 2][number % 4]];
        case.is_in_place = [false, true];
        check(&comm, memory, &case, 3);
    }
}

#[test]
fn large_pencils_travel_whole() {
    on_both(&[3], |comm| {
        check_large(comm, &Host, quick_or_full(3, 9), 1)
    });
}

/// MPI's own allocations are not counted, but thread ranks' copies of their messages would be.
#[cfg(feature = "mpi")]
#[test]
fn scratch_is_at_most_the_two_pencils_and_later_calls_allocate_nothing() {
    crate::launch::on_mpi(&[2], |comm| {
        let comm = comm.with_checking(false).unwrap();
        for case in cases(2, 40, 40) {
            let grid = Grid::new(&comm, case.config.clone()).unwrap();
            let axes = [
                Axis::Y,
                if case.is_periodic[0] {
                    Axis::X
                } else {
                    Axis::Z
                },
            ];
            let [from, to] = axes.map(|axis| grid.pencil(axis));
            let (mut input, mut output) = (vec![0.0_f64; from.size().max(to.size())], to.zeros());
            let mut transpose = || match case.is_in_place[0] {
                true => grid.transpose_in_place(&from, &to, &mut input),
                false => grid.transpose(&from, &from.view(&input)?, &to, &mut output),
            };
            let [first, later] =
                [(); 2].map(|()| crate::allocator::measure(|| transpose().unwrap()).1);
            assert!(
                first.peak as usize <= 8 * (from.size() + to.size()) + 4096,
                "{first:?} for {case:?}"
            );
            assert_eq!(later.allocations, 0, "{case:?}");
        }
    });
}
