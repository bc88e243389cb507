//! The host's property tests of transposes and halos, with the pencils on a device.

use halofem::cuda::{Device, DeviceBuffer};
use halofem::error::GridError;
use halofem::grid::{Axis, Grid, GridConfig, GridElement, Margins, Pencil};
use halofem::{Error, Result};

use crate::cuda::{card, upload};
use crate::grid::random::{HaloForm, Memory, check_large, check_many};
use crate::launch::{on_both, on_threads, quick_or_full};

/// Lends a job a copy of the values on a device, and copies that back.
fn via<T: GridElement>(
    device: &Device,
    values: &mut [T],
    job: impl FnOnce(&mut DeviceBuffer<T>) -> Result<()>,
) -> Result<()> {
    let mut buffer = upload(device, values);
    job(&mut buffer)?;
    buffer.copy_to_slice(values)
}

impl Memory for Device {
    fn transpose<T: GridElement>(
        &self,
        grid: &Grid,
        from: &Pencil,
        input: &mut [T],
        to: &Pencil,
        output: &mut [T],
    ) -> Result<()> {
        via(self, input, |input| {
            via(self, output, |output| {
                grid.on_device().transpose(from, input, to, output)
            })
        })
    }

    fn transpose_in_place<T: GridElement>(
        &self,
        grid: &Grid,
        from: &Pencil,
        to: &Pencil,
        buffer: &mut [T],
    ) -> Result<()> {
        via(self, buffer, |buffer| {
            grid.on_device().transpose_in_place(from, to, buffer)
        })
    }

    fn update_halos<T: GridElement>(
        &self,
        grid: &Grid,
        pencil: &Pencil,
        buffer: &mut [T],
        is_periodic: [bool; 3],
        form: HaloForm,
    ) -> Result<()> {
        let (grid, mut directions) = (grid.on_device(), Axis::ALL.into_iter().zip(is_periodic));
        via(self, buffer, |buffer| match form {
            HaloForm::AllAtOnce => grid.update_halos(pencil, buffer, is_periodic),
            HaloForm::InTurn => directions
                .try_for_each(|(axis, wraps)| grid.update_halo(pencil, buffer, axis, wraps)),
            HaloForm::Started => directions.try_for_each(|(axis, wraps)| {
                grid.start_halo_update(pencil, buffer, axis, wraps)?
                    .finish()
            }),
        })
    }
}

#[test]
#[ignore = "needs a device"]
fn every_value_reaches_its_coordinates() {
    on_both(quick_or_full(&[1, 4], &[1, 2, 3, 4, 6]), |comm| {
        check_many(comm, &comm.device().unwrap(), quick_or_full(24, 120))
    });
}

/// Only the full size has pipelines of several slices.
#[test]
#[ignore = "needs a device"]
fn large_pencils_travel_whole() {
    on_threads(&[3], |comm| {
        check_large(comm, &card(), quick_or_full(1, 2), quick_or_full(1, 18))
    });
}

#[test]
#[ignore = "needs a device"]
fn queued_work_follows_the_callers_and_is_there_for_it_afterwards() {
    on_threads(&[1, 3], |comm| {
        let mut config = GridConfig::new([9, 8, 7]).with_process_grid([comm.size(), 1]);
        config.axis_contiguous = [true; 3];
        let (grid, device) = (Grid::new(comm, config).unwrap(), card());
        let (from, to) = (
            grid.pencil(Axis::X),
            grid.pencil(Axis::Y)
                .with_margins(Margins::halo([1, 0, 0]))
                .unwrap(),
        );
        let value = |[x, y, z]: [usize; 3]| (x + 10 * y + 100 * z) as f32;
        let input = upload(&device, from.sample(value).as_slice_memory_order().unwrap());
        let mut output = DeviceBuffer::zeros(&device, to.size()).unwrap();
        let streams = [(); 2].map(|()| comm.stream().unwrap().on_device(&device).unwrap());
        let pencil = to.clone();
        let job = grid.queue(&streams[0], move |grid| {
            grid.on_device()
                .transpose(&from, &input, &pencil, &mut output)
                .map(|()| output)
        });
        let pencil = to.clone();
        let job = grid.queue(&streams[1], move |grid| {
            let mut output = job.wait()?;
            grid.on_device()
                .update_halo(&pencil, &mut output, Axis::X, true)
                .map(|()| output)
        });
        let (values, start) = (job.wait().unwrap().to_vec().unwrap(), to.ranges()[0].start);
        for ((x, y, z), &found) in to.view(&values).unwrap().indexed_iter() {
            assert_eq!(found, value([(start + x + 8) % 9, y, z]));
        }
    });
}

#[test]
#[ignore = "needs a device"]
fn a_short_buffer_or_a_rank_on_the_host_is_an_error_on_all() {
    on_threads(&[2], |comm| {
        let grid = Grid::new(comm, GridConfig::new([4, 4, 4]).with_process_grid([2, 1])).unwrap();
        let (from, to) = (grid.pencil(Axis::X), grid.pencil(Axis::Y));
        let mut buffer = upload(&card(), &vec![0.0_f64; 32 - comm.rank()]);
        let short = Err(GridError::BufferTooShort {
            rank: 1,
            needed: 32,
            found: 31,
        }
        .into());
        assert_eq!(
            grid.on_device().transpose_in_place(&from, &to, &mut buffer),
            short
        );
        assert_eq!(
            grid.on_device().update_halos(&from, &mut buffer, [true; 3]),
            short
        );
        let mixed = match comm.rank() {
            0 => grid.on_device().transpose_in_place(&from, &to, &mut buffer),
            _ => grid.transpose_in_place(&from, &to, &mut [0.0_f64; 32]),
        };
        assert!(
            matches!(&mixed, Err(cause @ Error::Comm(_)) if cause.to_string().contains("on a GPU")),
            "{mixed:?}"
        );
    });
}
