//! Who owns each unknown, and how contributions reach their owners.
//!
//! A [`Layout`] numbers the unknowns that each rank holds, and a [`Pattern`] says which are
//! coupled. From the two, an [`ExchangePlan`] or an [`AllreducePlan`] works out every message and
//! every position once. Both implement [`Plan`], so changing plan is one line.
//!
//! | To | Use |
//! |---|---|
//! | run a kernel of one element at a time | [`ElementLoop`] |
//! | run a kernel on batches, with scratch space or SIMD | [`ElementMap`] |
//! | keep a loop of your own, and overlap it with messages | [`Ghosted`] |
//! | get a Jacobian with no tangent | [`Colouring`] |
//! | fetch or set values in the order of their ids | [`NaturalOrder`] |
//!
//! Three kinds of array appear throughout:
//!
//! | Array | Length | Holds |
//! |---|---|---|
//! | local vector | [`Plan::local_len`] | every unknown of this rank, owned, ghost or fixed, in the caller's order |
//! | owned vector | [`Plan::owned_len`] | this rank's rows of the global vector, as a solver sees them |
//! | matrix values | [`Sparsity::value_count`] | the owned rows as PETSc stores them, then the ghost rows |
//!
//! Global indices are `u64` and local ones `u32`.
//!
//! ```
//! use halofem::comm::Threads;
//! use halofem::plan::{ExchangePlan, Layout, Plan};
//!
//! // Two bar elements, one on each rank, that share node 20.
//! let sums = Threads::new(2).run(|comm| -> halofem::Result<_> {
//!     let layout = Layout::from_ids(comm, [&[10, 20], &[20, 30]][comm.rank()])?;
//!     let plan = ExchangePlan::new(&layout, None)?;
//!     let mut owned = vec![0.0; plan.owned_len()];
//!     plan.reverse_add(&[0.5, 0.5], &mut owned)?;
//!     Ok(owned)
//! });
//! assert_eq!(sums, [Ok(vec![0.5, 1.0]), Ok(vec![0.5])]);
//! ```

mod allreduce;
mod check;
mod colouring;
#[cfg(feature = "cuda")]
mod device;
mod element_loop;
mod element_map;
mod elements;
mod exchange;
mod ghosted;
mod incidence;
mod interface;
mod layout;
mod natural_order;
mod numbering;
mod pattern;
mod placement;
mod route;
mod shared;
mod slots;
mod spans;
mod sparsity;
mod update;
mod windows;

pub use allreduce::{AllreducePlan, GivenRows};
pub use colouring::Colouring;
#[cfg(feature = "cuda")]
pub use device::DevicePlan;
pub use element_loop::{ElementIndex, ElementLoop};
pub use element_map::{Batch, ElementMap, MatrixSink, VectorSink};
pub use elements::Elements;
pub use exchange::ExchangePlan;
pub use ghosted::{Fresh, Ghosted, Sending, Sum, Updating};
pub use interface::{AnyPlan, Plan, PlanKind};
pub use layout::{FieldLayout, Layout, LayoutBuilder, NaturalId};
pub use natural_order::NaturalOrder;
pub use pattern::Pattern;
pub use sparsity::{RowBlock, Sparsity};
