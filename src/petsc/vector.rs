//! A distributed vector.

use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;
use std::rc::Rc;

use super::errors::check;
use super::ffi::{self, PetscInt};
use super::handle::{Handle, SharedArray, keep_alive};
use super::raw::RawVec;
use super::session::check_running;
use super::team::Team;
use crate::Result;
use crate::comm::Op;
use crate::error::PetscError;
use crate::plan::Plan;

/// How a plan's rows are spread over its ranks, in PETSc's terms.
#[derive(Clone)]
pub(super) struct Rows {
    pub team: Team,
    pub first: PetscInt,
    pub owned: PetscInt,
    pub global: PetscInt,
    pub block_size: PetscInt,
}

impl Rows {
    /// Collective.
    pub fn of(plan: &dyn Plan) -> Result<Self> {
        Ok(Self {
            team: Team::new(plan.comm())?,
            // The other counts are no larger, so all ranks fail here or none does.
            global: ffi::integer("unknowns", plan.global_size())?,
            first: ffi::integer("rows", plan.owned_range().start)?,
            owned: ffi::integer("rows", plan.owned_len() as u64)?,
            block_size: ffi::integer("components", plan.block_size() as u64)?,
        })
    }

    /// Rows that follow each other in rank order. Collective.
    pub fn new(team: Team, owned_len: usize, block_size: usize) -> Result<Self> {
        // Capped, so that no sum overflows.
        let owned = (owned_len as u64).min(u64::MAX / team.comm.size() as u64);
        Ok(Self {
            global: ffi::integer("unknowns", team.comm.all_reduce_value(owned, Op::Sum)?)?,
            first: ffi::integer("rows", team.comm.offset(owned)?)?,
            owned: ffi::integer("rows", owned)?,
            block_size: ffi::integer("components", block_size as u64)?,
            team,
        })
    }

    pub fn check_length(&self, what: &str, values: &[f64]) -> Result<()> {
        self.team
            .check_length(what, values.len(), self.owned as usize)
    }

    /// Whether `other` gives this rank the same rows. PETSc must be running.
    pub fn check_same(&self, what: &str, other: &Self) -> Result<()> {
        if !self.team.matches(&other.team) {
            return Err(PetscError::invalid(what, "it belongs to other ranks"));
        }
        self.team
            .check_length(what, other.owned as usize, self.owned as usize)
    }
}

/// A PETSc vector with one entry for each row of a plan.
///
/// It dereferences to the slice of the entries that this rank owns.
///
/// ```
/// use halofem::petsc::Vector;
/// use halofem::plan::{ExchangePlan, Layout};
///
/// let world = halofem::init()?;
/// let plan = ExchangePlan::new(&Layout::from_ids(&world, &[0, 1])?, None)?;
/// let mut x = Vector::from_plan(&plan)?;
/// x.copy_from_slice(&[3.0, 4.0]);
/// assert_eq!(x.dot(&x)?, 25.0);
/// # Ok::<(), halofem::Error>(())
/// ```
pub struct Vector {
    handle: Handle<ffi::_p_Vec>,
    entries: Rc<SharedArray<f64>>,
    rows: Rows,
}

impl Vector {
    /// A vector of zeros. Collective.
    pub fn from_plan(plan: &dyn Plan) -> Result<Self> {
        Self::zeros(&Rows::of(plan)?)
    }

    /// Collective.
    pub(super) fn zeros(rows: &Rows) -> Result<Self> {
        let entries = Rc::new(SharedArray::new(vec![0.0; rows.owned as usize]));
        let Rows {
            team,
            owned,
            global,
            block_size,
            ..
        } = rows.clone();
        let (comm, start) = (team.raw(), entries.start());
        // SAFETY: the array has `owned` entries, and lives as long as the vector.
        let handle = team.call(|| unsafe {
            let handle = Handle::create(|new| match team.comm.size() {
                1 => ffi::VecCreateSeqWithArray(comm, block_size, owned, start, new),
                _ => ffi::VecCreateMPIWithArray(comm, block_size, owned, global, start, new),
            })?;
            keep_alive(handle.raw(), entries.clone())?;
            Ok(handle)
        })?;
        Ok(Self {
            handle,
            entries,
            rows: rows.clone(),
        })
    }

    /// A second vector with the same entries. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        let mut copy = Self::zeros(&self.rows)?;
        copy.copy_from_slice(self);
        Ok(copy)
    }

    /// The number of entries on all ranks together.
    pub fn global_size(&self) -> u64 {
        self.rows.global as u64
    }

    /// The entries that this rank owns.
    pub fn as_slice(&self) -> &[f64] {
        // SAFETY: PETSc writes only during calls that borrow the vector mutably, or through `raw`,
        // whose callers hold no slice meanwhile.
        unsafe { &*self.entries.raw() }
    }

    /// The entries that this rank owns. Any one rank may change its own.
    pub fn as_mut_slice(&mut self) -> &mut [f64] {
        // SAFETY: PETSc reads and writes only during calls that borrow the vector.
        unsafe { &mut *self.entries.raw() }
    }

    /// The Euclidean norm. Collective.
    pub fn norm(&self) -> Result<f64> {
        self.norm_of_type(ffi::NORM_2)
    }

    /// The largest magnitude of an entry. Collective.
    pub fn max_norm(&self) -> Result<f64> {
        self.norm_of_type(ffi::NORM_INFINITY)
    }

    fn norm_of_type(&self, kind: ffi::NormType) -> Result<f64> {
        let mut norm = 0.0;
        self.rows.team.call(|| {
            // SAFETY: the vector is alive.
            check(unsafe { ffi::VecNorm(self.raw()?, kind, &mut norm) })
        })?;
        Ok(norm)
    }

    /// The inner product. Collective.
    pub fn dot(&self, other: &Self) -> Result<f64> {
        let mut product = 0.0;
        self.rows.team.call(|| {
            self.rows
                .team
                .agree(self.rows.check_same("other vector", &other.rows))?;
            // SAFETY: both vectors are alive and have the same rows.
            check(unsafe { ffi::VecDot(self.raw()?, other.raw()?, &mut product) })
        })?;
        Ok(product)
    }

    /// Adds `factor` times `other`. Collective.
    pub fn add_scaled(&mut self, factor: f64, other: &Self) -> Result<()> {
        self.rows.team.call(|| {
            self.rows
                .team
                .agree(self.rows.check_same("other vector", &other.rows))?;
            // SAFETY: both vectors are alive, have the same rows, and differ since one is `&mut`.
            check(unsafe { ffi::VecAXPY(self.raw()?, factor, other.raw()?) })
        })
    }

    /// Multiplies every entry by `factor`. Collective.
    pub fn scale(&mut self, factor: f64) -> Result<()> {
        self.rows.team.call(|| {
            // SAFETY: the vector is alive.
            check(unsafe { ffi::VecScale(self.raw()?, factor) })
        })
    }

    /// PETSc's vector, which stays ours and is valid while this one lives. Collective, but it
    /// sends no message.
    ///
    /// PETSc works on the same entries, so hold no slice of them during its calls, and do not give
    /// it another array. It remembers norms: ask for the handle again after writing to a slice.
    pub fn as_raw(&self) -> Result<*mut RawVec> {
        check_running()?;
        Ok(self.raw()?.cast())
    }

    pub(super) fn rows(&self) -> &Rows {
        &self.rows
    }

    /// The handle, marked as changed. PETSc must be running.
    ///
    /// PETSc remembers norms. If only the ranks that wrote to their slices forgot them, the others
    /// would skip the next reduction, so every rank forgets them before every use.
    pub(super) fn raw(&self) -> Result<ffi::Vec> {
        let (raw, mut entries) = (self.handle.raw(), null_mut());
        // SAFETY: the vector is alive, and the array is given back untouched.
        unsafe {
            check(ffi::VecGetArray(raw, &mut entries))?;
            check(ffi::VecRestoreArray(raw, &mut entries))?;
        }
        Ok(raw)
    }
}

impl Deref for Vector {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        self.as_slice()
    }
}

impl DerefMut for Vector {
    fn deref_mut(&mut self) -> &mut [f64] {
        self.as_mut_slice()
    }
}

impl std::fmt::Debug for Vector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Vector")
            .field("global_size", &self.rows.global)
            .field("owned_len", &self.rows.owned)
            .finish()
    }
}
