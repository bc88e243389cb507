//! A model made ready to evaluate: numbered, planned and compiled.

use std::sync::Arc;

use super::accounts::Accounts;
use super::constraints::Constraints;
use super::contact::{Contacts, Member, Wiring};
use super::evaluate::Step;
use super::history::{Memory, Store};
use super::interface::Interfaces;
use super::model::Output;
use super::support::Context;
use super::term::{Term, Worker};
use super::{Field, Model, Parameter, State};
use crate::comm::Op;
use crate::error::{ModelError, PlanError};
use crate::mesh::Mesh;
use crate::plan::{AnyPlan, ElementMap, ExchangePlan, Layout, Pattern, Plan, PlanKind};
use crate::{Result, huge_pages};

/// Evaluates a [`Model`]'s energy and its derivatives, in parallel.
///
/// Its vectors are the owned vectors of its [plan](Self::plan), which hold the free unknowns only.
/// It uses as many threads as the current `rayon` pool has. With the exchange plan, one partition
/// gives the same bits on every run and for any number of threads. Dropping it is collective.
///
/// ```
/// use halofem::fem::{Assembler, Model, Region};
/// use halofem::mesh::{CellType, Mesh};
/// use halofem::plan::{Plan, PlanKind};
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     let mesh = Mesh::grid(comm, CellType::Quad4, &[4, 4], &[1.0, 1.0])?;
///     let mut model = Model::<2>::new(&mesh)?;
///     let heat = model.scalar_field("temperature");
///     model.energy(Region::ALL, |p| 0.5 * p.grad(heat).norm_squared())?;
///     let mut assembler = Assembler::new(&model, PlanKind::Exchange)?;
///     let uniform = vec![7.0; assembler.plan().owned_len()];
///     let mut residual = uniform.clone();
///     assembler.at(&uniform)?.residual(&mut residual)?;
///     assert!(residual.iter().all(|flow| flow.abs() < 1e-12));
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Debug)]
pub struct Assembler {
    pub(super) context: Context,
    /// Of all unknowns, with none fixed or tied. It sums reactions.
    pub(super) whole: ExchangePlan,
    pub(super) plan: AnyPlan,
    pub(super) terms: Vec<Term>,
    is_symmetric: bool,
    pub(super) history: Memory,
    pub(super) outputs: Vec<Output>,
    pub(super) accounts: Arc<Accounts>,
    pub(super) skips_loads: bool,
    pub(super) map: ElementMap,
    /// What each of the map's sets is of.
    pub(super) members: Vec<Member>,
    pub(super) contacts: Contacts,
    pub(super) constraints: Constraints,
    pub(super) parameters: Vec<f64>,
    /// Of each constrained unknown, for these parameters.
    pub(super) offsets: Vec<f64>,
    pub(super) are_offsets_current: bool,
    pub(super) workers: Vec<Worker>,
    /// Counts evaluations, so that workers can tell one from the next.
    pub(super) epoch: u64,
    /// Local vectors.
    pub(super) unknowns: Vec<f64>,
    pub(super) direction: Vec<f64>,
    pub(super) forces: Vec<f64>,
    /// The lock only keeps the assembler `Sync`, and is never taken.
    #[cfg(feature = "cuda")]
    pub(super) accelerator: Option<std::sync::Mutex<super::device::Accelerator>>,
}

impl Assembler {
    /// Numbers the unknowns, builds the plan and compiles the derivatives. Collective.
    pub fn new<const D: usize>(model: &Model<D>, plan: PlanKind) -> Result<Self> {
        super::admission::check(model)?;
        let (names, comm) = (&model.names, model.mesh().comm());
        let (interfaces, whole) = Interfaces::new(model, whole_layout(model)?)?;
        let (constraints, free) = Constraints::new(names, &whole, &model.fixes, &model.ties)?;
        let has_nodes = !model.mesh().node_ids().is_empty();
        let host =
            comm.all_reduce_value(if has_nodes { comm.rank() } else { comm.size() }, Op::Min)?;
        let (context, terms, history) =
            comm.agree(compile(model, &whole, interfaces, host == comm.rank()))?;

        let mut contacts = Contacts::new(&context, [whole, free])?;
        let Wiring {
            layouts: [whole, free],
            sets,
            members,
        } = contacts.wire(&context, &terms)?;
        contacts.integrate(&context, &[]);
        let plan = AnyPlan::new(plan, &free, Some(&Pattern::from_elements(&sets)))?;
        let mut outputs = model.outputs.clone();
        outputs.sort_by_cached_key(|output| {
            (
                output.name.clone(),
                output.is_nodal,
                output.formula.region.place.name(),
            )
        });
        comm.agree(super::admission::check_outputs(&outputs, &context))?;
        #[cfg(feature = "cuda")]
        let mut terms = terms;
        Ok(Self {
            #[cfg(feature = "cuda")]
            accelerator: (model.device.as_ref())
                .map(|device| {
                    super::device::Accelerator::new(device, model.mesh(), &mut terms, &plan)
                        .map(Into::into)
                })
                .transpose()?,
            accounts: Arc::new(comm.agree(Accounts::new(model, &context))?),
            skips_loads: false,
            context,
            whole: ExchangePlan::new(&whole, None)?,
            map: ElementMap::new(&plan, &sets)?,
            members,
            contacts,
            plan,
            terms,
            is_symmetric: model.laws.iter().all(|law| law.has_energy)
                && model.plain_laws.iter().all(|law| law.kernel.is_symmetric()),
            history,
            outputs,
            constraints,
            parameters: vec![0.0; names.parameters.len()],
            // A formula may be undefined until the parameters are set, so this waits for first use.
            offsets: Vec::new(),
            are_offsets_current: false,
            workers: Vec::new(),
            epoch: 0,
            unknowns: huge_pages::zeros(whole.local_len()),
            direction: huge_pages::zeros(whole.local_len()),
            forces: huge_pages::zeros(whole.local_len()),
        })
    }

    /// The plan of the free unknowns, from which vectors and matrices are made.
    pub fn plan(&self) -> &AnyPlan {
        &self.plan
    }

    /// The mesh of the model.
    pub fn mesh(&self) -> &Mesh {
        &self.context.names.mesh
    }

    /// Whether the Jacobian always is symmetric, as it is if every term has an energy.
    pub fn is_symmetric(&self) -> bool {
        self.is_symmetric
    }

    /// A parameter's value.
    pub fn parameter(&self, parameter: Parameter) -> Result<f64> {
        Ok(self.parameters[self.context.names.parameter(parameter)?])
    }

    /// Changes a parameter. All ranks must give the same value. Collective.
    pub fn set_parameter(&mut self, parameter: Parameter, value: f64) -> Result<()> {
        let index = self.context.names.parameter(parameter)?;
        let what = format!("parameter \"{}\"", self.context.names.parameters[index]);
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
        self.are_offsets_current = false;
        Ok(())
    }

    /// The model with these free unknowns, the prescribed values of the current parameters, and the
    /// history as it was last [committed](Self::commit). Collective.
    pub fn at(&mut self, x: &[f64]) -> Result<State<'_>> {
        self.refresh_offsets()?;
        self.load(x, None)?;
        Ok(State::new(self, Step::Trial))
    }

    /// The same, but a bad `x` on any rank is an error on all. Collective.
    pub(super) fn load_together(&mut self, x: &[f64]) -> Result<()> {
        let loaded = self.at(x).map(drop);
        self.plan.comm().agree(loaded)
    }

    /// Sets a field's free unknowns in `x` from a function of position. Collective.
    pub fn interpolate<F: Field>(
        &mut self,
        field: F,
        value: impl Fn([f64; 3]) -> F::Numbers,
        x: &mut [f64],
    ) -> Result<()> {
        self.load_together(x)?;
        self.set_local_values(field, value)?;
        self.constraints
            .shift(&self.offsets, -1.0, &mut self.unknowns);
        self.plan.take_owned(&self.unknowns, x)
    }

    /// A global unknown takes the value at the origin.
    pub(super) fn set_local_values<F: Field>(
        &mut self,
        field: F,
        value: impl Fn([f64; 3]) -> F::Numbers,
    ) -> Result<()> {
        let names = &self.context.names;
        let selection = names.select(field)?;
        let positions = match names.fields[selection.field].is_global() {
            true => &[[0.0; 3]],
            false => names.mesh.coordinates(),
        };
        let layout = self.context.layouts[selection.field];
        for (node, &position) in positions.iter().enumerate() {
            let first = layout.index(node as u32, selection.components.start) as usize;
            self.unknowns[first..][..selection.components.len()]
                .copy_from_slice(bytemuck::cast_slice(&[value(position)]));
        }
        // One of them may be what keeps the row.
        for unknown in self.constraints.followers(selection.field) {
            self.unknowns[unknown as usize] = self.unknowns[layout.range().start];
        }
        Ok(())
    }

    /// Collective.
    pub(super) fn refresh_offsets(&mut self) -> Result<()> {
        if !self.are_offsets_current {
            self.offsets = self.constraints.offsets(&self.context, &self.parameters)?;
            self.are_offsets_current = true;
        }
        Ok(())
    }

    /// Sets the local unknowns, with these offsets or the current ones. Collective.
    pub(super) fn load(&mut self, free: &[f64], offsets: Option<&[f64]>) -> Result<()> {
        let scattered = self.plan.scatter_forward(free, &mut self.unknowns);
        self.constraints
            .shift(offsets.unwrap_or(&self.offsets), 1.0, &mut self.unknowns);
        // Copies for interfaces and contacts have no offsets of their own.
        if self.whole.layout().fields().len() > self.context.layouts.len() {
            match offsets {
                Some(_) => super::refresh_copies(&self.whole, &mut self.unknowns)?,
                None => self.shift_copies()?,
            }
        }
        scattered
    }
}

/// Every field at every node. Collective.
pub(super) fn whole_layout<const D: usize>(model: &Model<D>) -> Result<Layout> {
    let mesh = model.mesh();
    // The lowest rank that holds a node may do so only for a ghost cell.
    let is_owned: Vec<_> = (0..mesh.node_ids().len())
        .map(|node| node < mesh.owned_node_count())
        .collect();
    let mut builder = Layout::builder(mesh.comm(), mesh.node_ids()).owned(&is_owned);
    for field in &model.names.fields {
        builder = match field.is_global() {
            true => builder.shared(1),
            false => builder.field(field.components),
        };
    }
    builder.build()
}

pub(super) fn compile<const D: usize>(
    model: &Model<D>,
    whole: &Layout,
    interfaces: Interfaces,
    hosts_globals: bool,
) -> Result<(Context, Vec<Term>, Memory)> {
    let (names, mut history_len, mut terms) = (&model.names, 0, Vec::new());
    let context = Context {
        names: names.clone(),
        layouts: whole.fields()[..names.fields.len()].into(),
        interfaces,
        contacts: Contacts::places(model),
        stores: Store::all(names, &model.history_rules, hosts_globals, &mut history_len)?,
        hosts_globals,
    };
    for law in &model.laws {
        terms.extend(Term::all_of(law, &context)?);
    }
    for law in &model.plain_laws {
        terms.extend(Term::all_of_plain(law, &context, &mut history_len)?);
    }
    let history = Memory::new(&model.history_rules, &context, history_len)?;
    Ok((context, terms, history))
}
