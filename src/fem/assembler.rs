//! A model made ready to evaluate: numbered, planned and compiled.

use super::constraints::Constraints;
use super::field::{Field, Names};
use super::kernel::Worker;
use super::model::Formula;
use super::term::{Support, Term};
use super::{Model, Parameter, State};
use crate::Result;
use crate::error::{ModelError, PlanError};
use crate::mesh::Mesh;
use crate::plan::{AnyPlan, ElementMap, ExchangePlan, Layout, Pattern, Plan, PlanKind};

/// Evaluates a [`Model`]'s energy and its derivatives, in parallel.
///
/// Its vectors are the owned vectors of its [plan](Self::plan), which hold the free unknowns only.
/// It uses as many threads as the current `rayon` pool has. With the exchange plan, one partition
/// gives the same bits on every run and for any number of threads.
#[derive(Debug)]
pub struct Assembler {
    pub(super) mesh: Mesh,
    pub(super) names: Names,
    /// Of all unknowns, fixed ones too, with a plan that sums reactions.
    pub(super) whole: ExchangePlan,
    pub(super) plan: AnyPlan,
    pub(super) terms: Vec<Term>,
    pub(super) outputs: Vec<(String, Formula)>,
    pub(super) map: ElementMap,
    pub(super) constraints: Constraints,
    pub(super) parameters: Vec<f64>,
    /// The value of each fixed unknown for these parameters.
    pub(super) prescribed: Vec<f64>,
    pub(super) is_prescribed_current: bool,
    pub(super) workers: Vec<Worker>,
    /// Counts evaluations, so that workers can tell one from the next.
    pub(super) epoch: u64,
    /// Local vectors.
    pub(super) unknowns: Vec<f64>,
    pub(super) direction: Vec<f64>,
    pub(super) forces: Vec<f64>,
}

impl Assembler {
    /// Numbers the unknowns, builds the plan and compiles the derivatives. Collective.
    pub fn new<const D: usize>(model: &Model<D>, plan: PlanKind) -> Result<Self> {
        let (mesh, names) = (&model.mesh, &model.names);
        if D == 1 {
            check_along_x(mesh)?;
        }
        // The lowest rank that holds a node may do so only for a ghost cell.
        let is_owned: Vec<_> = (0..mesh.node_ids().len())
            .map(|node| node < mesh.owned_node_count())
            .collect();
        let builder = Layout::builder(mesh.comm(), mesh.node_ids()).owned(&is_owned);
        let layout = names
            .fields
            .iter()
            .fold(builder, |builder, field| {
                builder.field(field.channels.len())
            })
            .build()?;
        let fields = layout.fields();

        let compile = || {
            let mut terms = Vec::new();
            for formula in &model.energies {
                for support in Support::of(formula, mesh, names, fields)? {
                    terms.push(Term::new(&formula.function, support)?);
                }
            }
            Ok((terms, Constraints::new(&model.constraints, mesh, fields)?))
        };
        let (terms, constraints) = mesh.comm().agree(compile())?;
        let sets: Vec<_> = terms
            .iter()
            .map(|term| term.support.elements(fields))
            .collect();
        let plan = AnyPlan::new(
            plan,
            &layout.with_fixed(&constraints.unknowns)?,
            Some(&Pattern::from_elements(&sets)),
        )?;
        let parameters = vec![0.0; names.parameters.len()];
        Ok(Self {
            mesh: mesh.clone(),
            names: names.clone(),
            whole: ExchangePlan::new(&layout, None)?,
            map: ElementMap::new(&plan, &sets)?,
            plan,
            terms,
            outputs: model.outputs.clone(),
            // A formula may be undefined until the parameters are set, so this waits for first use.
            prescribed: Vec::new(),
            is_prescribed_current: false,
            constraints,
            parameters,
            workers: Vec::new(),
            epoch: 0,
            unknowns: vec![0.0; layout.local_len()],
            direction: vec![0.0; layout.local_len()],
            forces: vec![0.0; layout.local_len()],
        })
    }

    /// The plan of the free unknowns, from which vectors and matrices are made.
    pub fn plan(&self) -> &AnyPlan {
        &self.plan
    }

    /// The mesh of the model.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// A parameter's value.
    pub fn parameter(&self, parameter: Parameter) -> Result<f64> {
        Ok(self.parameters[self.names.parameter(parameter)?])
    }

    /// Changes a parameter. All ranks must give the same value. Collective.
    pub fn set_parameter(&mut self, parameter: Parameter, value: f64) -> Result<()> {
        let index = self.names.parameter(parameter)?;
        let what = format!("parameter \"{}\"", self.names.parameters[index]);
        let (comm, mut first) = (self.plan.comm(), [value]);
        comm.broadcast(&mut first).run()?;
        comm.agree(match first {
            _ if !value.is_finite() => Err(ModelError::NotFinite(what).into()),
            [first] if first != value => Err(PlanError::Disagreement {
                what,
                rank: comm.rank(),
            }
            .into()),
            _ => Ok(()),
        })?;
        self.parameters[index] = value;
        self.is_prescribed_current = false;
        Ok(())
    }

    /// The model with these free unknowns, and the prescribed values of the current parameters.
    /// Collective.
    pub fn at(&mut self, x: &[f64]) -> Result<State<'_>> {
        self.refresh_prescribed()?;
        self.plan.scatter_forward(x, &mut self.unknowns)?;
        place(&self.constraints, &self.prescribed, &mut self.unknowns);
        Ok(State::new(self))
    }

    /// Sets a field's free unknowns in `x` from a function of position. Collective.
    pub fn interpolate<F: Field>(
        &mut self,
        field: F,
        value: impl Fn([f64; 3]) -> F::Numbers,
        x: &mut [f64],
    ) -> Result<()> {
        self.plan
            .comm()
            .agree(self.plan.scatter_forward(x, &mut self.unknowns))?;
        self.set_local_values(field, value)?;
        self.plan.take_owned(&self.unknowns, x)
    }

    pub(super) fn set_local_values<F: Field>(
        &mut self,
        field: F,
        value: impl Fn([f64; 3]) -> F::Numbers,
    ) -> Result<()> {
        let selection = self.names.select(field)?;
        let layout = self.whole.layout().fields()[selection.field];
        for (node, &position) in self.mesh.coordinates().iter().enumerate() {
            let first = layout.index(node as u32, selection.components.start) as usize;
            self.unknowns[first..][..selection.components.len()]
                .copy_from_slice(bytemuck::cast_slice(&[value(position)]));
        }
        Ok(())
    }

    /// Collective.
    pub(super) fn refresh_prescribed(&mut self) -> Result<()> {
        if !self.is_prescribed_current {
            self.prescribed = self.constraints.values(
                &self.mesh,
                &self.names,
                self.whole.layout().fields(),
                &self.parameters,
            )?;
            self.is_prescribed_current = true;
        }
        Ok(())
    }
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

pub(super) fn place(constraints: &Constraints, values: &[f64], local: &mut [f64]) {
    constraints
        .unknowns
        .iter()
        .zip(values)
        .for_each(|(&unknown, &value)| local[unknown as usize] = value);
}
