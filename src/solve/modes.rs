//! What the solver needs to know of the body's shape.

use crate::Result;
use crate::comm::Op;
use crate::fem::Assembler;
use crate::mesh::Mesh;
use crate::petsc::rigid_body_modes;
use crate::plan::{FieldLayout, Plan};

/// The rigid motions of each vector field and the constant of each scalar one, as owned vectors.
/// Collective.
pub(super) fn zero_energy_modes(assembler: &Assembler) -> Result<Vec<Vec<f64>>> {
    let mut modes = Vec::new();
    for field in assembler.field_layouts() {
        modes.extend(of_field(assembler, &field)?);
    }
    Ok(modes)
}

/// Those of one field, the translations first. Collective.
pub(super) fn of_field(assembler: &Assembler, field: &FieldLayout) -> Result<Vec<Vec<f64>>> {
    let (plan, positions) = (assembler.plan(), assembler.mesh().coordinates());
    let rows = positions
        .iter()
        .flat_map(|&position| (0..field.components()).map(move |component| (position, component)));
    let mut local = vec![0.0; plan.local_len()];
    let modes = rigid_body_modes(plan.comm(), field.components(), rows)?;
    let owned = modes.iter().map(|mode| {
        local[field.range()].copy_from_slice(mode);
        let mut owned = vec![0.0; plan.owned_len()];
        plan.take_owned(&local, &mut owned).map(|()| owned)
    });
    owned.collect()
}

/// The longest side of the mesh's bounding box. Collective.
pub(super) fn extent(mesh: &Mesh) -> Result<f64> {
    (0..3).try_fold(0.0, |longest: f64, axis| {
        let along = || mesh.coordinates().iter().map(|position| position[axis]);
        let low = mesh
            .comm()
            .all_reduce_value(along().fold(f64::MAX, f64::min), Op::Min)?;
        let high = mesh
            .comm()
            .all_reduce_value(along().fold(f64::MIN, f64::max), Op::Max)?;
        Ok(longest.max(high - low))
    })
}
