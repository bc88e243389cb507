//! What is checked of a whole model, by all ranks together, before it is assembled.

use super::Model;
use super::model::Output;
use super::support::Context;
use crate::Result;
use crate::error::ModelError;
use crate::mesh::Mesh;

/// Collective.
pub(super) fn check<const D: usize>(model: &Model<D>) -> Result<()> {
    let mesh = model.mesh();
    mesh.comm().confirm(&outline(model), Ok(()))?;
    check_names(model)?;
    if D == 1 {
        check_along_x(mesh)?;
    }
    Ok(())
}

/// Words for all that decides which messages a rank will send.
fn outline<const D: usize>(model: &Model<D>) -> String {
    let names = &model.names;
    let fields = names.fields.iter().map(|field| &field.name);
    let histories = names.histories.iter().map(|history| &history.name);
    let terms = model.laws.iter().map(|law| match law.has_energy {
        true => format!("an energy on {}", law.formula.region),
        false => format!("a flux on {}", law.formula.region),
    });
    let counted = [
        ("stored", &model.counted.stored),
        ("dissipated", &model.counted.dissipated),
    ];
    let counted = counted.into_iter().flat_map(|(account, all)| {
        (all.iter()).map(move |formula| format!("energy {account} on {}", formula.region))
    });
    let mut unordered: Vec<_> = terms
        .chain(counted)
        .chain(model.plain_laws.iter().map(|law| format!("{law:?}")))
        .chain(
            model
                .fixes
                .iter()
                .map(|fix| format!("a value on {}", fix.place)),
        )
        .chain(
            model
                .ties
                .iter()
                .map(|tie| format!("a tie on \"{}\"", tie.group)),
        )
        .chain(
            model
                .outputs
                .iter()
                .map(|output| format!("output \"{}\"", output.name)),
        )
        .collect();
    #[cfg(feature = "cuda")]
    unordered.extend(model.device.iter().map(|_| "a GPU".into()));
    unordered.sort();
    let declared: Vec<_> = fields.chain(&names.parameters).chain(histories).collect();
    format!(
        "assembling a model of {declared:?} with {}",
        unordered.join(", ")
    )
}

/// Files and checkpoints go by name.
fn check_names<const D: usize>(model: &Model<D>) -> Result<()> {
    let names = &model.names;
    let fields = names
        .fields
        .iter()
        .map(|field| format!("fields are called \"{}\"", field.name));
    let parameters = names
        .parameters
        .iter()
        .map(|name| format!("parameters are called \"{name}\""));
    let histories = names
        .histories
        .iter()
        .map(|history| (&history.name, &history.region.place));
    let kept = histories.chain(model.plain_laws.iter().map(|law| (&law.name, &law.place)));
    let kept =
        kept.map(|(name, place)| format!("histories or kernels on {place} are called \"{name}\""));
    let mut all: Vec<_> = fields.chain(parameters).chain(kept).collect();
    all.sort();
    match all.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(ModelError::invalid(format!("two {}", pair[0]))),
        None => Ok(()),
    }
}

/// Fails if an output could not be written, or if two would claim one cell.
pub(super) fn check_outputs(outputs: &[Output], context: &Context) -> Result<()> {
    let names = &context.names;
    let cell_count = names.mesh.blocks().iter().map(|block| block.len()).sum();
    for same in outputs.chunk_by(Output::shares_array_with) {
        let Output { name, is_nodal, .. } = &same[0];
        if *is_nodal && names.fields.iter().any(|field| field.name == *name) {
            return Err(ModelError::invalid(format!(
                "a field and an output are both called \"{name}\""
            )));
        }
        let mut claims = vec![None; if same.len() > 1 { cell_count } else { 0 }];
        for Output { formula, .. } in same.iter().filter(|output| !output.formula.needs_cell) {
            for piece in context.pieces(&formula.region.place)? {
                context.check(formula, &piece)?;
                let count = if same.len() > 1 && piece.is_of_cells() {
                    piece.len()
                } else {
                    0
                };
                for cell in 0..count as u32 {
                    if let Some(other) =
                        claims[piece.position_in_mesh(cell)].replace(&formula.region)
                    {
                        return Err(ModelError::invalid(format!(
                            "{other} and {} share cells, and both have an output \"{name}\", as two materials would",
                            formula.region
                        )));
                    }
                }
            }
        }
    }
    Ok(())
}

/// Fails if a line's length is not that of its shadow on the x axis. Collective.
fn check_along_x(mesh: &Mesh) -> Result<()> {
    /// The two lengths differ by half the square of the slope, which is then rounding.
    const STEEPEST: f64 = 1e-8;
    let is_askew = |nodes: &[u32]| {
        let [x0, y0, z0] = mesh.coordinates()[nodes[0] as usize];
        nodes[1..].iter().any(|&node| {
            let [x, y, z] = mesh.coordinates()[node as usize];
            (y - y0).hypot(z - z0) > STEEPEST * (x - x0).abs()
        })
    };
    let cells = mesh.blocks().iter().flat_map(|block| {
        let nodes = block.connectivity().chunks(block.cell_type().node_count());
        nodes.zip(block.ids())
    });
    let lowest = cells
        .filter(|(nodes, _)| is_askew(nodes))
        .map(|(_, &id)| id)
        .min();
    let fault = lowest.map(|cell| (cell, ModelError::NotAlongX { cell }.into()));
    super::agree_by_id(mesh.comm(), fault)
}
