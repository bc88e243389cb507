//! Finite elements from an energy.
//!
//! A [`Model`] lists fields, energies and constraints on a mesh. An [`Assembler`] made from it
//! gives the energy, its gradient (the residual), its Hessian and Hessian-vector products, with or
//! without PETSc.
//!
//! ```
//! use halofem::comm::Comm;
//! use halofem::fem::{Assembler, Model, Region};
//! use halofem::mesh::{CellType, Mesh, MeshData, Partition};
//! use halofem::plan::{Plan, PlanKind};
//!
//! let square = || MeshData::grid(CellType::Quad4, &[4, 4], &[1.0, 1.0]);
//! let mesh = Mesh::distribute(&Comm::serial(), square, Partition::default())?;
//! let mut model = Model::<2>::new(&mesh)?;
//! let heat = model.scalar_field("temperature");
//! model.energy(Region::All, |p| 0.5 * p.grad(heat).norm_squared())?;
//!
//! let mut assembler = Assembler::new(&model, PlanKind::Exchange)?;
//! let mut x = vec![0.0; assembler.plan().owned_len()];
//! assembler.interpolate(heat, |[x, _, _]| 2.0 * x, &mut x)?;
//! assert!((assembler.at(&x)?.energy()? - 2.0).abs() < 1e-14);
//! # Ok::<(), halofem::Error>(())
//! ```

mod assembler;
mod constraints;
mod evaluate;
mod field;
mod kernel;
mod model;
mod output;
mod parameter;
mod point;
mod quadrature;
mod state;
#[cfg(feature = "petsc")]
mod stepping;
mod term;

pub use assembler::Assembler;
pub use field::{Field, Quantity, ScalarField, VectorField};
pub use model::{Model, Region};
pub use parameter::{Amount, Parameter, Prescribed};
pub use point::Point;
pub use state::State;

#[cfg(feature = "petsc")]
pub(crate) use stepping::Snapshot;

use crate::comm::{Comm, Op};
use crate::{Error, Result};

/// Fails on all ranks with the fault of the lowest input id, so that the message does not depend
/// on the partition. Collective.
fn agree_by_id(comm: &Comm, fault: Option<(u64, Error)>) -> Result<()> {
    let lowest = comm.all_reduce_value(fault.as_ref().map_or(u64::MAX, |(id, _)| *id), Op::Min)?;
    comm.agree(
        fault
            .filter(|(id, _)| *id == lowest)
            .map_or(Ok(()), |(_, error)| Err(error)),
    )
}
