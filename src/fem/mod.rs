//! Finite elements from an energy.
//!
//! A [`Model`] lists fields, terms and constraints on a mesh. An [`Assembler`] made from it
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
//! model.energy(Region::ALL, |p| 0.5 * p.grad(heat).norm_squared())?;
//!
//! let mut assembler = Assembler::new(&model, PlanKind::Exchange)?;
//! let mut x = vec![0.0; assembler.plan().owned_len()];
//! assembler.interpolate(heat, |[x, _, _]| 2.0 * x, &mut x)?;
//! assert!((assembler.at(&x)?.energy()? - 2.0).abs() < 1e-14);
//! # Ok::<(), halofem::Error>(())
//! ```

mod accounts;
mod admission;
mod assembler;
mod constraints;
mod contact;
mod derivatives;
#[cfg(feature = "cuda")]
mod device;
#[cfg(feature = "petsc")]
mod diagnosis;
#[cfg(feature = "petsc")]
mod effort;
mod evaluate;
mod facet;
mod field;
#[cfg(feature = "petsc")]
mod forces;
mod formula;
mod history;
mod interface;
mod jacobian_check;
mod kernel;
mod matching;
mod model;
mod names;
mod parameter;
mod piece;
mod plain;
mod point;
mod quadrature;
mod quantity;
mod region;
mod results;
mod sets;
mod state;
#[cfg(feature = "petsc")]
mod stepping;
mod stiffness;
mod support;
#[cfg(feature = "petsc")]
mod tables;
mod term;

pub use assembler::Assembler;
#[cfg(feature = "cuda")]
pub use device::DeviceState;
pub use field::{Field, Fields, History, PerCell, ScalarField, VectorField};
pub use jacobian_check::JacobianCheck;
pub use model::{Expression, Model};
pub use parameter::{Amount, Parameter, Prescribed};
pub use plain::{ElementKernel, ElementState};
pub use point::Point;
pub use quantity::{Constant, Quantity};
pub use region::Region;
pub use state::State;

#[cfg(feature = "petsc")]
pub(crate) use {
    effort::Effort,
    stepping::Snapshot,
    tables::{Signs, Table},
};

use crate::comm::{Comm, Op};
use crate::error::ModelError;
use crate::plan::{ExchangePlan, Plan};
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

/// Fails with the lowest of the ranks' cells that are not finite. Collective.
fn agree_on_cell(comm: &Comm, cell: Option<u64>) -> Result<()> {
    agree_by_id(
        comm,
        cell.map(|cell| (cell, ModelError::BadCell { cell }.into())),
    )
}

/// Gives every copy of a local vector's entries the sum of all. Collective.
fn sum_over_ranks(plan: &ExchangePlan, local: &mut [f64]) -> Result<()> {
    let mut totals = vec![0.0; plan.owned_len()];
    plan.reverse_add(local, &mut totals)?;
    plan.scatter_forward(&totals, local)
}

/// Gives every copy of a local vector's entries its owner's value. Collective.
fn refresh_copies(plan: &ExchangePlan, local: &mut [f64]) -> Result<()> {
    let mut owned = vec![0.0; plan.owned_len()];
    plan.take_owned(local, &mut owned)?;
    plan.scatter_forward(&owned, local)
}

/// Mixes some words with SplitMix64. Checkpoints depend on it.
fn scramble(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |key, word| {
        let mut bits = (key ^ word).wrapping_add(0x9E37_79B9_7F4A_7C15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    })
}
