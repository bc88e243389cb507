//! Values at a point that is given by its position.

use nalgebra::{Matrix3, Vector3};

use crate::Result;
use crate::comm::{Comm, InPlace, Op};
use crate::error::ModelError;
use crate::fem::piece::Piece;
use crate::fem::quantity::sealed::Numbers;
use crate::fem::support::Context;
use crate::fem::{Expression, Field, Quantity, State};
use crate::mesh::CellType;
use crate::plan::Plan;

/// Distances as shares of a cell's size: up to the first, a point is in the cell, and up to the second
/// it is near enough, as a point of a curved boundary is to its quadratic cell.
const INSIDE: f64 = 1e-9;
const NEAR: f64 = 1e-2;

/// A place in a cell.
#[derive(Clone, Copy)]
struct Location {
    /// The bits of the relative distance, or 0 inside, and the cell's id: the lowest is the best.
    rank: [u64; 2],
    /// Among the pieces that were searched.
    piece: usize,
    cell: u32,
    xi: [f64; 3],
}

impl State<'_> {
    /// A field's value at a position in the undeformed mesh, on all ranks. Collective.
    pub fn value_at<F: Field, const N: usize>(
        &self,
        field: F,
        position: [f64; N],
    ) -> Result<F::Numbers> {
        let nodal = self.values(field)?;
        let context = &self.assembler.borrow().context;
        let selection = context.names.select(field)?;
        let pieces = context.pieces(&context.names.fields[selection.field].place)?;
        let mut value = [bytemuck::Zeroable::zeroed()];
        let sums = bytemuck::cast_slice_mut::<_, f64>(&mut value);
        if let Some(Location {
            piece, cell, xi, ..
        }) = locate(context, &pieces, &position)?
        {
            let shapes = pieces[piece].cell_type.shape_values(xi);
            for (shape, &node) in shapes.iter().zip(pieces[piece].nodes(cell)) {
                let values: &[f64] = bytemuck::cast_slice(&nodal[node as usize..][..1]);
                sums.iter_mut()
                    .zip(values)
                    .for_each(|(sum, value)| *sum += shape * value);
            }
        }
        context.names.mesh.comm().all_reduce(InPlace, sums).run()?;
        Ok(value[0])
    }

    /// An expression's value at a position in the undeformed mesh, on all ranks. Collective.
    ///
    /// Between cells, that of the lowest id counts. An expression of history or of cell means is
    /// extrapolated from the quadrature points.
    pub fn evaluate_at<Q: Quantity, const N: usize>(
        &self,
        expression: &Expression<Q>,
        position: [f64; N],
    ) -> Result<Q::Numbers> {
        let assembler = &mut **self.assembler.borrow_mut();
        let (formulas, mut pieces) = (expression.formulas(&assembler.context.names)?, Vec::new());
        for formula in &formulas {
            pieces.extend(assembler.context.pieces(&formula.region.place)?);
        }
        let found = locate(&assembler.context, &pieces, &position)?;
        let (mut values, mut numbers) = (vec![0.0; Q::LEN], 0..);
        assembler.for_each_piece(self.step, &formulas, |sampler| {
            let number = numbers.next();
            found
                .filter(|found| Some(found.piece) == number)
                .map_or(Ok(()), |found| {
                    sampler.at(&[found.xi], &[found.cell], |_, _, own| {
                        values.copy_from_slice(own)
                    })
                })
        })?;
        assembler
            .plan
            .comm()
            .all_reduce(InPlace, &mut values)
            .run()?;
        Ok(Numbers::from_entries(&values))
    }
}

/// The place, on the one rank that has the best. Collective.
fn locate(context: &Context, pieces: &[Piece], position: &[f64]) -> Result<Option<Location>> {
    let (mesh, dim) = (&context.names.mesh, context.names.dim);
    mesh.comm()
        .confirm(&format!("evaluating at {position:?}"), Ok(()))?;
    if !(dim..=3).contains(&position.len()) {
        return Err(ModelError::invalid(format!(
            "{position:?} is no position in a {dim}-D model"
        )));
    }
    let project = |x: &[f64]| Vector3::from_fn(|axis, _| if axis < dim { x[axis] } else { 0.0 });
    let (target, mut nodes, mut best) = (project(position), Vec::new(), None::<Location>);
    for (number, piece) in pieces.iter().enumerate() {
        for cell in piece.all() {
            nodes.clear();
            nodes.extend(
                piece
                    .nodes(cell)
                    .iter()
                    .map(|&node| project(&mesh.coordinates()[node as usize])),
            );
            let size = nodes
                .iter()
                .map(|node| (node - nodes[0]).norm())
                .fold(0.0, f64::max);
            if (target - nodes[0]).norm() > 2.0 * size {
                continue;
            }
            let (xi, distance) = nearest(piece.cell_type, &nodes, target);
            let outside = if distance <= INSIDE * size {
                0.0
            } else {
                distance / size
            };
            let rank = [outside.to_bits(), piece.id(cell)];
            if outside <= NEAR && best.is_none_or(|best| rank < best.rank) {
                best = Some(Location {
                    rank,
                    piece: number,
                    cell,
                    xi,
                });
            }
        }
    }
    match holder_of_least(mesh.comm(), best.map(|best| best.rank))? {
        Some(holder) => Ok(best.filter(|_| holder == mesh.comm().rank())),
        None => Err(ModelError::NoCellAt(position.into()).into()),
    }
}

/// Collective.
fn holder_of_least(comm: &Comm, key: Option<[u64; 2]>) -> Result<Option<usize>> {
    let mut own = key.map(|[first, second]| [first, second, comm.rank() as u64]);
    let mut least = u64::MAX;
    for part in 0..3 {
        least = comm.all_reduce_value(own.map_or(u64::MAX, |own| own[part]), Op::Min)?;
        own = own.filter(|own| own[part] == least);
    }
    Ok((least != u64::MAX).then_some(least as usize))
}

/// A reference point of the cell close to the target, by Gauss-Newton steps, and its distance.
fn nearest(cell_type: CellType, nodes: &[Vector3<f64>], target: Vector3<f64>) -> ([f64; 3], f64) {
    let gap = |xi| {
        let shapes = cell_type.shape_values(xi).into_iter().zip(nodes);
        target
            - nodes[0]
            - shapes
                .map(|(shape, node)| shape * (node - nodes[0]))
                .sum::<Vector3<f64>>()
    };
    let reference = cell_type.reference_nodes();
    let mut xi = reference
        .iter()
        .map(|&node| Vector3::from(node))
        .sum::<Vector3<f64>>()
        / reference.len() as f64;
    for _ in 0..30 {
        let slopes = cell_type.shape_gradients(xi.into()).into_iter().zip(nodes);
        let jacobian: Matrix3<f64> = slopes
            .map(|(slope, node)| (node - nodes[0]) * Vector3::from(slope).transpose())
            .sum();
        let mut metric = jacobian.transpose() * jacobian;
        (cell_type.dim()..3).for_each(|unused| metric[(unused, unused)] = 1.0);
        let Some(inverse) = metric.try_inverse() else {
            break;
        };
        let next = clamp(
            cell_type,
            xi + inverse * jacobian.transpose() * gap(xi.into()),
        );
        if (std::mem::replace(&mut xi, next) - next).norm() < 1e-14 {
            break;
        }
    }
    (xi.into(), gap(xi.into()).norm())
}

/// A point of the reference cell near `xi`.
fn clamp(cell_type: CellType, xi: Vector3<f64>) -> Vector3<f64> {
    let simplex_dim = cell_type.simplex_dim();
    let sum: f64 = xi.iter().take(simplex_dim).map(|x| x.max(0.0)).sum();
    Vector3::from_fn(|axis, _| match axis < simplex_dim {
        true => xi[axis].max(0.0) / sum.max(1.0),
        false => xi[axis].clamp(-1.0, 1.0),
    })
}
