//! Finding the unknowns that make a matrix singular.

use super::Assembler;
use crate::Result;
use crate::comm::Op;
use crate::error::ModelError;
use crate::plan::Plan;

impl Assembler {
    /// An owned vector of numbers between 1 and 2 that follow no pattern of the mesh. Collective.
    pub(crate) fn arbitrary_vector(&self) -> Result<Vec<f64>> {
        let local: Vec<_> = (0..self.plan.local_len())
            .map(|unknown| 1.0 + self.noise(unknown).abs())
            .collect();
        let mut owned = vec![0.0; self.plan.owned_len()];
        self.plan.take_owned(&local, &mut owned).map(|()| owned)
    }

    /// The field and the lowest node, unless it is global, at which an owned vector has most of its
    /// largest magnitude. Collective.
    pub(crate) fn where_large(&self, owned: &[f64]) -> Result<(String, Option<u64>)> {
        let (comm, mut local) = (self.plan.comm(), vec![0.0; self.plan.local_len()]);
        self.plan.scatter_forward(owned, &mut local)?;
        let largest = owned.iter().fold(0.0, |largest, x| x.abs().max(largest));
        // No simple fraction, which rounding would tip either way on a regular grid.
        let large = 0.618 * comm.all_reduce_value(largest, Op::Max)?;
        let names: Vec<_> = (0..)
            .zip(local)
            .filter(|(_, value)| value.abs() >= large)
            .filter_map(|(unknown, _)| self.whole.layout().natural_id(unknown))
            .collect();
        let fields = &self.context.names.fields;
        let field = names.iter().map(|name| name.field).min();
        let field = comm.all_reduce_value(field.unwrap_or(fields.len() - 1), Op::Min)?;
        let nodes = names.iter().filter(|name| name.field == field);
        let node = nodes.map(|name| name.node).min().unwrap_or(u64::MAX);
        let (info, node) = (&fields[field], comm.all_reduce_value(node, Op::Min)?);
        Ok((info.name.clone(), (!info.is_global()).then_some(node)))
    }

    /// Fails if a free unknown's row of the matrix would be empty. Collective.
    pub(crate) fn check_every_unknown_has_energy(&mut self) -> Result<()> {
        let (names, layouts) = (&self.context.names, &self.context.layouts);
        let mut uses = vec![0.0; self.plan.local_len()];
        for term in self.terms.iter().filter(|term| term.piece.len() > 0) {
            let stiffened = term.stiffened(&self.context);
            let facing = self.context.interfaces.facing(&term.piece)?;
            for &field in &term.fields {
                let sides = match names.fields[field].is_global() {
                    true => [Some(&[0][..]), None],
                    false => [Some(&*term.piece.connectivity), facing.as_deref()],
                };
                for (layout, nodes) in [layouts[field], self.context.interfaces.copies[field]]
                    .iter()
                    .zip(sides)
                {
                    let is_stiffened =
                        |component: &usize| stiffened.contains(&(layout.range().start + component));
                    for component in (0..layout.components()).filter(is_stiffened) {
                        for &node in nodes.unwrap_or_default() {
                            uses[layout.index(node, component) as usize] = 1.0;
                        }
                    }
                }
            }
        }
        let mut rows = vec![0.0; self.plan.owned_len()];
        self.plan.reverse_add(&uses, &mut rows)?;
        rows.iter_mut()
            .for_each(|row| *row = f64::from(*row == 0.0));
        let mut is_idle = uses;
        self.plan.scatter_forward(&rows, &mut is_idle)?;
        let idle = (0..).zip(is_idle).filter(|&(_, is_idle)| is_idle == 1.0);
        let idle = idle.filter_map(|(unknown, _)| self.whole.layout().natural_id(unknown));
        let fault = idle.min_by_key(|name| (name.node, name.field)).map(|name| {
            let (info, node) = (&names.fields[name.field], name.node);
            let field = info.name.clone();
            let error = match info.is_global() {
                true => ModelError::invalid(format!(
                    "no term stiffens global unknown \"{field}\", and it is not fixed"
                )),
                false => ModelError::NoEnergy { field, node }.into(),
            };
            (node, error)
        });
        super::agree_by_id(self.plan.comm(), fault)
    }
}
