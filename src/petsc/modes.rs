//! The motions of little energy that multigrid needs to know.

use std::ptr::null_mut;

use super::ffi;
use super::handle::Handle;
use super::vector::{Rows, Vector};
use crate::Result;
use crate::comm::{Comm, Op};
use crate::error::PetscError;

/// A mode that keeps less of its length than this, outside the earlier ones, is only rounding.
const DEPENDENT: f64 = 1e-9;

/// The translations and rotations of a body, for [`Mat::set_near_null_space`](super::Mat::set_near_null_space).
/// Collective.
///
/// `rows` gives, for each owned row, its node's position and which component of the displacement
/// it is. Coordinates beyond `dimension` are ignored. There are 1, 3 and 6 modes in 1, 2 and 3
/// dimensions, the translations first. Rotations are about the middle of the body, so that they
/// stay distinct from translations however far it is from the origin.
///
/// ```
/// let rows = [([0.0, 0.0, 0.0], 0), ([0.0, 0.0, 0.0], 1), ([2.0, 0.0, 0.0], 1)];
/// let modes = halofem::petsc::rigid_body_modes(&halofem::comm::Comm::serial(), 2, rows)?;
/// assert_eq!(modes, [[1.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0, -1.0, 1.0]]);
/// # Ok::<(), halofem::Error>(())
/// ```
pub fn rigid_body_modes(
    comm: &Comm,
    dimension: usize,
    rows: impl IntoIterator<Item = ([f64; 3], usize)>,
) -> Result<Vec<Vec<f64>>> {
    let rows: Vec<_> = rows.into_iter().collect();
    comm.agree(check_rows(dimension, &rows))?;
    let middle = middle(comm, &rows)?;
    let translation = |axis| {
        rows.iter()
            .map(|&(_, component)| f64::from(component == axis))
            .collect()
    };
    let rotation = |&(from, to): &(usize, usize)| {
        let entry = |&(position, component): &([f64; 3], usize)| match component {
            _ if component == from => middle[to] - position[to],
            _ if component == to => position[from] - middle[from],
            _ => 0.0,
        };
        rows.iter().map(entry).collect()
    };
    let planes = [(0, 1), (1, 2), (2, 0)];
    let planes = &planes[..dimension * (dimension - 1) / 2];
    Ok((0..dimension)
        .map(translation)
        .chain(planes.iter().map(rotation))
        .collect())
}

fn check_rows(dimension: usize, rows: &[([f64; 3], usize)]) -> Result<()> {
    if !(1..=3).contains(&dimension) {
        return Err(PetscError::invalid(
            "dimension",
            format!("{dimension} is not 1, 2 or 3"),
        ));
    }
    for (position, component) in rows {
        if *component >= dimension {
            let why = format!("there is no component {component} in {dimension} dimensions");
            return Err(PetscError::invalid("component", why));
        }
        if !position[..dimension].iter().all(|x| x.is_finite()) {
            return Err(PetscError::invalid(
                "position",
                format!("{position:?} is not finite"),
            ));
        }
    }
    Ok(())
}

/// The centre of the bounding box of all ranks' rows. Collective.
fn middle(comm: &Comm, rows: &[([f64; 3], usize)]) -> Result<[f64; 3]> {
    // The largest of each coordinate and of its negative.
    let (mut own, mut all) = ([f64::MIN; 6], [0.0; 6]);
    for (position, _) in rows {
        for (axis, x) in position.iter().enumerate() {
            own[axis] = own[axis].max(*x);
            own[axis + 3] = own[axis + 3].max(-x);
        }
    }
    comm.all_reduce(&own, &mut all).op(Op::Max).run()?;
    Ok(std::array::from_fn(|axis| {
        (all[axis] - all[axis + 3]) / 2.0
    }))
}

/// Orthonormal modes, as PETSc holds them.
pub(super) struct NearNullSpace {
    pub basis: Vec<Vector>,
    /// `None` if there are no modes.
    handle: Option<Handle<ffi::_p_MatNullSpace>>,
}

impl NearNullSpace {
    /// Collective.
    pub fn new(rows: &Rows, modes: &[Vec<f64>]) -> Result<Self> {
        let basis = orthonormalise(rows, modes)?;
        let handle = rows.team.call(|| {
            let vectors = basis.iter().map(Vector::raw).collect::<Result<Vec<_>>>()?;
            let (comm, count) = (
                rows.team.raw(),
                ffi::integer("modes", vectors.len() as u64)?,
            );
            // SAFETY: the vectors are orthonormal and alive, and PETSc takes its own references.
            let create = || unsafe {
                Handle::create(|new| {
                    ffi::MatNullSpaceCreate(comm, ffi::FALSE, count, vectors.as_ptr(), new)
                })
            };
            (count > 0).then(create).transpose()
        })?;
        Ok(Self { basis, handle })
    }

    /// Null if there are no modes.
    pub fn raw(&self) -> ffi::MatNullSpace {
        self.handle.as_ref().map_or(null_mut(), Handle::raw)
    }
}

/// An orthonormal basis of the modes' span, by Gram-Schmidt. Collective.
fn orthonormalise(rows: &Rows, modes: &[Vec<f64>]) -> Result<Vec<Vector>> {
    let team = &rows.team;
    team.agree(modes.iter().try_for_each(|mode| {
        rows.check_length("mode", mode)?;
        team.check_finite("mode", mode)
    }))?;
    let [fewest, most] = [Op::Min, Op::Max].map(|op| team.comm.all_reduce_value(modes.len(), op));
    let (fewest, most) = (fewest?, most?);
    if fewest != most {
        return Err(PetscError::invalid(
            "modes",
            format!("one rank gave {fewest} and another {most}"),
        ));
    }
    let mut basis: Vec<Vector> = Vec::new();
    for mode in modes {
        let mut vector = Vector::zeros(rows)?;
        vector.copy_from_slice(mode);
        let length = vector.norm()?;
        // The second pass removes what cancellation left in the first.
        for earlier in basis.iter().chain(&basis) {
            vector.add_scaled(-vector.dot(earlier)?, earlier)?;
        }
        let remainder = vector.norm()?;
        if remainder > DEPENDENT * length {
            vector.scale(remainder.recip())?;
            basis.push(vector);
        }
    }
    Ok(basis)
}
