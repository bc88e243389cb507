//! Times collectives beside the `mpi` crate, and prints one JSON line for each size. See
//! `docs/performance.md`.
//!
//!     cargo bench --bench collectives --config "target.'cfg(all())'.runner = 'timeout 600 mpirun -n 2'"

use std::process::ExitCode;
use std::time::Instant;

use halofem::Result;
use halofem::comm::{Comm, Op};
use mpi::collective::SystemOperation;
use mpi::datatype::{MutView, UserDatatype};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{CommunicatorCollectives, Equivalence, FromRaw};
use mpi::{ffi, raw::AsRaw};
use ndarray::{ArrayView2, ArrayViewMut2};
use serde_json::json;

const ROUNDS: usize = 61;

struct Bench {
    ours: Comm,
    theirs: SimpleCommunicator,
}

impl Bench {
    /// Times both on the same buffers, in short turns so that they meet the same machine.
    fn compare(
        &self,
        mut line: serde_json::Value,
        [input_len, output_len]: [usize; 2],
        ours: impl Fn(&[f64], &mut [f64]) -> Result<()>,
        theirs: impl Fn(&[f64], &mut [f64]),
    ) -> Result<()> {
        let input: Vec<_> = (0..input_len)
            .map(|i| (i + input_len * self.ours.rank()) as f64)
            .collect();
        let (mut output, mut expected) = (vec![0.0; output_len], vec![0.0; output_len]);
        ours(&input, &mut output)?;
        theirs(&input, &mut expected);
        assert!(output == expected, "the results differ for {line}");

        let calls = (1_000_000 / (input_len + 500)).max(2);
        let mut time = |side: usize| {
            self.ours.barrier()?;
            let start = Instant::now();
            for _ in 0..calls {
                if side == 0 {
                    ours(&input, &mut output)?
                } else {
                    theirs(&input, &mut output)
                }
            }
            self.ours
                .all_reduce_value(1e6 * start.elapsed().as_secs_f64() / calls as f64, Op::Max)
        };
        let mut rounds = [[0.0; 2]; ROUNDS];
        for (number, round) in rounds.iter_mut().enumerate() {
            for side in [number % 2, 1 - number % 2] {
                round[side] = time(side)?;
            }
        }
        let median = |figure: fn([f64; 2]) -> f64| {
            let mut figures = rounds.map(figure);
            figures.sort_by(f64::total_cmp);
            (1e3 * figures[ROUNDS / 2]).round() / 1e3
        };
        line["ranks"] = json!(self.ours.size());
        line["bytes"] = json!(size_of_val(input.as_slice()));
        line["halofem_us"] = json!(median(|[ours, _]| ours));
        line["mpi_us"] = json!(median(|[_, theirs]| theirs));
        line["extra_us"] = json!(median(|[ours, theirs]| ours - theirs));
        line["ratio"] = json!(median(|[ours, theirs]| ours / theirs));
        if self.ours.rank() == 0 {
            println!("{line}");
        }
        Ok(())
    }

    fn contiguous(&self, len: usize) -> Result<()> {
        let (Self { ours, theirs }, size) = (self, self.ours.size());
        self.compare(
            json!({ "operation": "all-reduce" }),
            [len, len],
            |input, output| ours.all_reduce(input, output).run(),
            |input, output| theirs.all_reduce_into(input, output, SystemOperation::sum()),
        )?;
        self.compare(
            json!({ "operation": "all-gather" }),
            [len, len * size],
            |input, output| ours.all_gather(input, output).run(),
            |input, output| theirs.all_gather_into(input, output),
        )?;
        self.compare(
            json!({ "operation": "all-to-all" }),
            [len.next_multiple_of(size); 2],
            |input, output| ours.all_to_all(input, output).run(),
            |input, output| theirs.all_to_all_into(input, output),
        )
    }

    /// MPI's side gets its datatype ready made.
    fn along_axis_1(&self, rows: usize, columns: usize) -> Result<()> {
        let (Self { ours, theirs }, width) = (self, columns * self.ours.size());
        let block = UserDatatype::vector(
            rows as i32,
            columns as i32,
            width as i32,
            &f64::equivalent_datatype(),
        );
        // SAFETY: MPI is running, and each call gets valid handles.
        let block = unsafe {
            let mut resized = ffi::RSMPI_DATATYPE_NULL;
            ffi::MPI_Type_create_resized(
                block.as_raw(),
                0,
                (columns * size_of::<f64>()) as _,
                &mut resized,
            );
            ffi::MPI_Type_commit(&mut resized);
            UserDatatype::from_raw(resized)
        };
        self.compare(
            json!({ "operation": "all-gather along axis 1", "piece": [rows, columns] }),
            [rows * columns, rows * width],
            |input, output| {
                let input =
                    ArrayView2::from_shape((rows, columns), input).expect("the length fits");
                let output =
                    ArrayViewMut2::from_shape((rows, width), output).expect("the length fits");
                ours.all_gather(input, output).axis(1).run()
            },
            |input, output| {
                // SAFETY: one block for each rank covers exactly the output.
                let mut output =
                    unsafe { MutView::with_count_and_datatype(output, ours.size() as i32, &block) };
                theirs.all_gather_into(input, &mut output);
            },
        )
    }
}

fn main() -> ExitCode {
    halofem::run(|world| {
        let bench = Bench {
            ours: world.with_checking(false)?,
            theirs: SimpleCommunicator::world(),
        };
        for bytes in [8, 1 << 10, 1 << 14, 1 << 16, 1 << 20, 1 << 24] {
            bench.contiguous(bytes / size_of::<f64>())?;
        }
        for (rows, columns) in [
            (16, 16),
            (8192, 1),
            (128, 64),
            (32768, 4),
            (512, 256),
            (1024, 1024),
        ] {
            bench.along_axis_1(rows, columns)?;
        }
        Ok(())
    })
}
