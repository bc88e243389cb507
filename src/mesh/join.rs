//! Several bodies in one mesh.

use super::data::{GroupData, check_count};
use super::{DataArray, MeshData};
use crate::Result;
use crate::error::MeshError;

impl MeshData {
    /// One mesh of several named bodies, which share no nodes even where they touch.
    ///
    /// Each body's cells become a group of its name, and its groups get that name and a space in front
    /// of theirs. Its input ids are shifted past those of the bodies before it. An array of point or cell
    /// data is 0 in the bodies that lack it.
    ///
    /// ```
    /// use halofem::mesh::{CellType, MeshData};
    ///
    /// let block = MeshData::grid(CellType::Quad4, &[8, 2], &[4.0, 1.0])?;
    /// let pad = MeshData::grid(CellType::Tri3, &[3, 3], &[1.0, 1.0])?;
    /// let pad = pad.map_coordinates(|[x, y, z]| [x, y + 1.0, z]);
    /// // The groups are "block", "block ymax", "pad", "pad ymin" and so on.
    /// let both = MeshData::join([("block", block), ("pad", pad)])?;
    /// assert_eq!(both.cell_count(), 16 + 18);
    /// # Ok::<(), halofem::Error>(())
    /// ```
    pub fn join(bodies: impl IntoIterator<Item = (impl AsRef<str>, Self)>) -> Result<Self> {
        let mut whole = Self::new(Vec::new());
        for (name, body) in bodies {
            whole.add_body(name.as_ref(), body)?;
        }
        Ok(whole)
    }

    fn add_body(&mut self, name: &str, mut body: Self) -> Result<(), MeshError> {
        let refuse = |why: String| MeshError::invalid(format!("body {name:?} {why}"));
        let dim = body.dim();
        if dim == 0 {
            return Err(refuse("has no cells".into()));
        }
        if ![0, dim].contains(&self.dim()) {
            let before = self.dim();
            return Err(refuse(format!(
                "has {dim}-D cells, but those before it have {before}-D ones"
            )));
        }
        let node_counts = [&*self, &body].map(|mesh| mesh.coordinates.len());
        let cell_counts = [&*self, &body].map(Self::cell_count);
        check_count(node_counts.iter().sum(), "nodes")?;
        append_arrays(&mut self.point_data, &body.point_data, node_counts)?;
        append_arrays(&mut self.cell_data, &body.cell_data, cell_counts)?;

        for group in &mut body.groups {
            group.name = format!("{name} {}", group.name);
        }
        body.extend_group(name, dim, 0..cell_counts[1] as u32);
        for mut group in body.groups {
            let is_namesake = |it: &GroupData| (&it.name, it.dim) == (&group.name, group.dim);
            if self.groups.iter().any(is_namesake) {
                return Err(refuse(format!("makes a second group {:?}", group.name)));
            }
            let first = self.elements[group.dim].len() as u32;
            group.members.iter_mut().for_each(|member| *member += first);
            self.groups.push(group);
        }

        let too_high = || refuse("has ids that are too high to be shifted".into());
        for (all, own) in self.elements.iter_mut().zip(&body.elements) {
            check_count(all.len() + own.len(), "elements")?;
            let ids = shifted_past(all.ids(), own.ids()).ok_or_else(too_high)?;
            let mut nodes = Vec::new();
            for (element, (&cell_type, id)) in own.types().iter().zip(ids).enumerate() {
                let own_nodes = own.nodes(element).iter();
                nodes.clear();
                nodes.extend(own_nodes.map(|node| node + node_counts[0] as u32));
                all.push(cell_type, id, &nodes);
            }
        }
        let ids = shifted_past(&self.node_ids, &body.node_ids).ok_or_else(too_high)?;
        self.node_ids.extend(ids);
        self.coordinates.extend(body.coordinates);
        Ok(())
    }
}

fn shifted_past(earlier: &[u64], ids: &[u64]) -> Option<Vec<u64>> {
    let highest = earlier.iter().max();
    let shift = |&id: &u64| highest.map_or(Some(id), |it| id.checked_add(*it)?.checked_add(1));
    ids.iter().map(shift).collect()
}

/// `rows` are those of the arrays so far, and of the body's.
fn append_arrays(
    all: &mut Vec<DataArray>,
    own: &[DataArray],
    rows: [usize; 2],
) -> Result<(), MeshError> {
    DataArray::check_all(own, rows[1])?;
    for array in own {
        let (name, components) = (&array.name, array.components);
        // One that is full already has been matched with a namesake in this body.
        let is_match =
            |it: &DataArray| it.name == *name && it.values.len() == rows[0] * it.components;
        let at = all.iter().position(is_match).unwrap_or_else(|| {
            all.push(DataArray::new(
                name,
                components,
                vec![0.0; rows[0] * components],
            ));
            all.len() - 1
        });
        if all[at].components != components {
            return Err(MeshError::invalid(format!(
                "the array {name:?} has {} components in one body and {components} in another",
                all[at].components
            )));
        }
        all[at].values.extend(&array.values);
    }
    for array in all {
        array
            .values
            .resize((rows[0] + rows[1]) * array.components, 0.0);
    }
    Ok(())
}
