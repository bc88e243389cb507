//! Three-dimensional grids, cut into pencils over the ranks: transposes, halos, tuning and FFTs.
//!
//! A rank's [`Pencil`] for an axis spans that axis completely. Its values are an `ndarray` array
//! that is indexed by `[x, y, z]`, whatever its memory order.
//!
//! ```
//! use halofem::comm::Threads;
//! use halofem::grid::{Axis, Grid, GridConfig};
//!
//! let outcomes = Threads::new(4).run(|comm| -> halofem::Result<()> {
//!     let grid = Grid::new(comm, GridConfig::new([8, 6, 4]).with_process_grid([2, 2]))?;
//!     let (along_x, along_y) = (grid.pencil(Axis::X), grid.pencil(Axis::Y));
//!     let value = |[x, y, z]: [usize; 3]| (x + 10 * y + 100 * z) as f64;
//!
//!     let transposed = grid.transposed(&along_x, &along_x.sample(value), &along_y)?;
//!     assert_eq!(transposed, along_y.sample(value));
//!     Ok(())
//! });
//! assert!(outcomes.iter().all(Result::is_ok));
//! ```

mod agreement;
mod backend;
mod block;
mod carrier;
mod config;
mod decomposition;
#[cfg(feature = "cuda")]
mod device;
mod element;
mod fft;
mod halo;
mod halo_exchange;
mod handle;
mod pencil;
mod scratch;
mod streaming;
mod transfer;
mod transpose;
mod tuning;

pub use backend::{BackendFamily, HaloBackend, TransposeBackend};
pub use config::{Axis, GridConfig, RankOrder};
#[cfg(feature = "cuda")]
pub use device::{DeviceGrid, DeviceHaloUpdate};
pub use element::{ElementType, GridElement};
pub use fft::{Fft, Real, RealFft};
pub use halo::HaloUpdate;
pub use handle::Grid;
pub use pencil::{Margins, Pencil, PencilLayout};
pub use tuning::{Candidate, HaloTrial, Outcome, Stage, TransposeTrial, Tuning, TuningReport};

#[cfg(doctest)]
#[doc = include_str!("../../docs/grids.md")]
struct GridsManual;
