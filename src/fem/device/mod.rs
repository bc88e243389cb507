//! Assembly on a GPU.
//!
//! Each traced term gets a kernel that writes its cells' vectors or matrices as tiles, and a gather sums
//! those in a fixed order. This file has what one rank does alone, and `evaluate` what all do together.

mod contraction;
mod evaluate;
mod source;
mod state;
mod term;
mod tiles;

pub(super) use evaluate::Home;
pub use state::DeviceState;
pub(super) use tiles::Job;

use super::contact::Member;
use super::derivatives::Programs;
use super::evaluate::Step;
use super::history::Memory;
use super::kernel::Cells;
use super::term::{Code, Term};
use crate::Result;
use crate::cuda::{Allocation, Device, DeviceBuffer, Gather, Gathers, Mode};
use crate::mesh::Mesh;
use crate::plan::{AnyPlan, DevicePlan, ElementMap, Plan};
use term::DeviceTerm;

/// What an assembler keeps on its device.
#[derive(Debug)]
pub(super) struct Accelerator {
    device: Device,
    terms: Vec<DeviceTerm>,
    coordinates: Allocation,
    /// Each with what it holds now.
    parameters: (Allocation, Option<Vec<f64>>),
    history: (Allocation, Option<(u64, Step)>),
    /// What the kernels write.
    tiles: Allocation,
    wired: Wired,
}

/// All that a change of plan outdates.
#[derive(Debug)]
struct Wired {
    plan: DevicePlan,
    /// Local vectors.
    unknowns: DeviceBuffer<f64>,
    direction: DeviceBuffer<f64>,
    forces: DeviceBuffer<f64>,
    /// From the tiles. That of the matrix is large, and waits for its first use.
    to_forces: Gather,
    to_values: Option<Gather>,
    /// The matrix of a caller who wants it on the host.
    values: Option<DeviceBuffer<f64>>,
    offsets: Option<Offsets>,
}

/// The constrained unknowns' offsets that are not zero, and their way to a local vector.
#[derive(Debug)]
struct Offsets {
    parameters: Vec<f64>,
    values: Allocation,
    to_unknowns: Gather,
}

/// What the kernels need of the rest of an assembler.
#[derive(Clone, Copy)]
struct Host<'a> {
    terms: &'a [Term],
    members: &'a [Member],
    map: &'a ElementMap,
    parameters: &'a [f64],
    history: &'a Memory,
    skips_loads: bool,
}

impl Term {
    /// Its cells and programs, unless it is a plain kernel or a contact.
    fn for_device(&self) -> Option<(&Cells, &Programs)> {
        match &self.code {
            Code::Traced(cells, programs) if !self.piece.place.is_contact() => {
                Some((cells, programs))
            }
            _ => None,
        }
    }
}

impl Accelerator {
    /// Takes the terms that can run on a device, and marks them. Collective.
    pub fn new(device: &Device, mesh: &Mesh, terms: &mut [Term], plan: &AnyPlan) -> Result<Self> {
        (terms.iter_mut()).for_each(|term| term.is_on_device = term.for_device().is_some());
        let on_device = DevicePlan::new(plan, device)?;
        let build = || {
            let taken = terms.iter().enumerate().filter_map(|(number, term)| {
                term.for_device()
                    .map(|(cells, programs)| DeviceTerm::new(device, number, cells, programs))
            });
            let taken = taken.collect::<Result<Vec<_>>>()?;
            Ok(Self {
                device: device.clone(),
                coordinates: Allocation::of(device, mesh.coordinates())?,
                parameters: (Allocation::new(device, 0)?, None),
                history: (Allocation::new(device, 0)?, None),
                tiles: Allocation::new(device, 0)?,
                wired: Wired::new(device, (&taken, terms), on_device, plan.local_len())?,
                terms: taken,
            })
        };
        plan.comm().agree(build())
    }

    /// Goes over to an updated plan. Collective.
    pub fn follow(&mut self, terms: &[Term], plan: &AnyPlan) -> Result<()> {
        let on_device = DevicePlan::new(plan, &self.device)?;
        (self.wired.to_values, self.wired.values) = (None, None);
        self.wired = plan.comm().agree(Wired::new(
            &self.device,
            (&self.terms, terms),
            on_device,
            plan.local_len(),
        ))?;
        Ok(())
    }

    /// Queues all terms' kernels, and gives the address of their tiles.
    fn run(&mut self, host: Host<'_>, step: Step, job: Job) -> Result<u64> {
        self.refresh(host, step)?;
        self.tiles.reserve(self.tile_len(job) * size_of::<f64>())?;
        let queue = &self.device.queue();
        let common = [
            self.coordinates.on(queue)?,
            self.parameters.0.on(queue)?,
            self.wired.unknowns.memory.on(queue)?,
            self.wired.direction.memory.on(queue)?,
            self.history.0.on(queue)?,
        ];
        let mut out = self.tiles.on(queue)?;
        for term in &mut self.terms {
            let (own, bytes) = (&host.terms[term.number], term.len(job) * size_of::<f64>());
            let is_skipped = host.skips_loads && own.is_load && job != Job::Hessian;
            // SAFETY: all arrays are of this model, and there is room for each term's tiles.
            unsafe {
                match own.for_device().filter(|_| !is_skipped) {
                    Some(code) => term.run(queue, code, job, common, out),
                    None => queue.zero(out, bytes),
                }
            }?;
            out += bytes as u64;
        }
        Ok(self.tiles.address())
    }

    fn tile_len(&self, job: Job) -> usize {
        self.terms.iter().map(|term| term.len(job)).sum()
    }

    /// Copies the parameters and the history, if they have changed.
    fn refresh(&mut self, host: Host<'_>, step: Step) -> Result<()> {
        let upload = |allocation: &mut Allocation, values: &[f64]| {
            allocation.reserve(size_of_val(values))?;
            allocation.write(values)
        };
        if self.parameters.1.as_deref() != Some(host.parameters) {
            upload(&mut self.parameters.0, host.parameters)?;
            self.parameters.1 = Some(host.parameters.into());
        }
        if self.history.1 != Some((host.history.edition, step)) {
            upload(&mut self.history.0, host.history.around(step)[0])?;
            self.history.1 = Some((host.history.edition, step));
        }
        Ok(())
    }

    fn energy(&mut self, host: Host<'_>, step: Step) -> Result<f64> {
        let tiles = self.run(host, step, Job::Energy)?;
        // SAFETY: the kernels have written so many.
        unsafe { self.device.queue().sum(tiles, self.tile_len(Job::Energy)) }
    }

    /// Sets or adds to the local forces.
    fn vector(&mut self, host: Host<'_>, step: Step, job: Job, mode: Mode) -> Result<()> {
        let (tiles, queue) = (self.run(host, step, job)?, &self.device.queue());
        // SAFETY: the gather was made for these tiles and this vector.
        unsafe {
            self.wired
                .to_forces
                .run(queue, mode, tiles, self.wired.forces.memory.on(queue)?)
        }
    }

    /// Sets or adds to this rank's own terms of the matrix values.
    fn matrix(
        &mut self,
        host: Host<'_>,
        step: Step,
        mode: Mode,
        values: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        self.wired.plan.check_value_count(values.len())?;
        let (tiles, queue) = (self.run(host, step, Job::Hessian)?, &self.device.queue());
        let gather = match &mut self.wired.to_values {
            Some(gather) => gather,
            missing => missing
                .insert(matrix_gathers(&self.terms, host)?.finish(&self.device, values.len())?),
        };
        // SAFETY: the gather was made for these tiles and so many values.
        unsafe { gather.run(queue, mode, tiles, values.memory.on(queue)?) }
    }
}

impl Wired {
    fn new(
        device: &Device,
        (taken, terms): (&[DeviceTerm], &[Term]),
        plan: DevicePlan,
        local_len: usize,
    ) -> Result<Self> {
        let (mut gathers, mut first) = (Gathers::default(), 0);
        for term in taken {
            terms[term.number]
                .for_device()
                .inspect(|(cells, _)| term.place_vectors(cells, first, &mut gathers));
            first += term.len(Job::Residual);
        }
        Ok(Self {
            plan,
            unknowns: DeviceBuffer::zeros(device, local_len)?,
            direction: DeviceBuffer::zeros(device, local_len)?,
            forces: DeviceBuffer::zeros(device, local_len)?,
            to_forces: gathers.finish(device, local_len)?,
            to_values: None,
            values: None,
            offsets: None,
        })
    }
}

fn matrix_gathers(taken: &[DeviceTerm], host: Host<'_>) -> Result<Gathers> {
    let (mut gathers, mut first) = (Gathers::default(), 0);
    for term in taken {
        let set = host
            .members
            .iter()
            .position(|member| member.term == term.number);
        if let Some(((cells, programs), set)) = host.terms[term.number].for_device().zip(set) {
            term.place_matrices(
                cells,
                programs.tangent.is_symmetric,
                (host.map, set),
                first,
                &mut gathers,
            )?;
        }
        first += term.len(Job::Hessian);
    }
    Ok(gathers)
}
