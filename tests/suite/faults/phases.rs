//! One rank fails while the others go on.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use halofem::comm::Comm;
use halofem::fem::{ElementKernel, ElementState, Model, Region};
use halofem::mesh::{CellType, Mesh, MeshData, Partition, Series};
use halofem::petsc::{Ksp, Mat, NonlinearSystem, Shell, Snes};
use halofem::plan::{Plan, PlanKind};
use halofem::solve::Solver;
use halofem::{Error, Result};

use crate::folder_jobs::{launch, when_launched_to_fail};
use crate::launch::quick_or_full;
use crate::petsc::problems::{Bratu, wrap};

const PHASES: [&str; 6] = [
    "reading",
    "set-up",
    "assembly",
    "a kernel",
    "linear solve",
    "output",
];
const FAULTS: [&str; 3] = ["panic", "error", "kill"];
/// The file whose age is the time since the fault.
const MARK: &str = "mark";

#[derive(Clone)]
struct Mishap {
    fault: String,
    phase: String,
    rank: usize,
    mark: PathBuf,
}

impl Mishap {
    fn reach(&self, place: &str) -> Result<()> {
        // Only rank 0 reads.
        if place != self.phase || self.rank != usize::from(place != "reading") {
            return Ok(());
        }
        std::fs::write(&self.mark, "")?;
        match self.fault.as_str() {
            "panic" => panic!("bad luck in {place}"),
            "error" => Err(Error::other(format!("bad luck in {place}"))),
            // SAFETY: it only ends this process.
            _ => unreachable!("{}", unsafe { libc::raise(libc::SIGKILL) }),
        }
    }
}

impl ElementKernel for Mishap {
    fn residual(&self, _: &ElementState, _: &mut [f64]) {}

    fn jacobian(&self, _: &ElementState, _: &mut [f64]) {
        self.reach("a kernel").unwrap();
    }
}

fn job(comm: &Comm, folder: &Path, orders: &str) -> Result<()> {
    let (fault, phase) = orders.split_once(" in ").unwrap();
    let mishap = Mishap {
        fault: fault.into(),
        phase: phase.into(),
        rank: comm.rank(),
        mark: folder.join(MARK),
    };
    let reach = |place: &str| mishap.reach(place);
    let square =
        || reach("reading").and_then(|()| MeshData::grid(CellType::Quad4, &[4, 4], &[1.0; 2]));
    let mesh = Mesh::distribute(comm, square, Partition::default())?;

    reach("set-up")?;
    let mut bratu = Bratu::new(comm, PlanKind::Exchange, 12);
    let mut x = bratu.zeros();

    let mut snes = Snes::new(Mat::from_plan(&bratu.chain.plan)?)?;
    let residual = |bratu: &mut Bratu, x: &[f64], f: &mut [f64]| {
        reach("assembly").and_then(|()| bratu.residual(x, f))
    };
    snes.solve(&mut wrap(&mut bratu, residual, Bratu::jacobian), &mut x)?;

    let (matrix, load) = (bratu.chain.stiffness(), x.clone());
    let identity = |plan: &mut &dyn Plan, r: &[f64], z: &mut [f64]| {
        z.copy_from_slice(r);
        reach("linear solve").and_then(|()| plan.comm().barrier())
    };
    let mut plan: &dyn Plan = &bratu.chain.plan;
    let shell = Shell::new(&mut plan).preconditioner(|_, _| Ok(()), identity);
    Ksp::new(matrix)?.solve_shell(shell, &load, &mut x)?;

    let mut model = Model::<2>::new(&mesh)?;
    let (height, lift) = (model.scalar_field("height"), model.parameter("lift"));
    model.energy(Region::ALL, |p| p.grad(height).norm_squared())?;
    model.kernel("mishap", Region::ALL, height, mishap.clone())?;
    model.fix(height, "xmin", 0.0)?;
    model.fix(height, "xmax", lift)?;
    let mut series = Series::create(comm, folder.join("square.pvd"))?.in_pieces();
    Solver::new(&model)?.ramp(lift, 0.0..=1.0, 2, |step| {
        step.add_to(&mut series)?;
        reach("output")?;
        step.save(folder.join("checkpoint"))
    })?;
    mesh.vtu().write(folder.join("square.vtu"))
}

#[test]
fn a_rank_that_fails_in_any_phase_ends_the_job_within_seconds() {
    when_launched_to_fail(job);
    let folder = tempfile::tempdir().unwrap();
    let unharmed = launch(3, folder.path(), "kill in no phase");
    assert!(unharmed.success, "{unharmed:?}");
    assert!(folder.path().join("square.vtu").exists());

    let every = PHASES
        .iter()
        .flat_map(|phase| FAULTS.map(|fault| (fault, *phase)));
    let some = vec![
        ("panic", "reading"),
        ("error", "set-up"),
        ("panic", "a kernel"),
        ("kill", "linear solve"),
        ("kill", "output"),
    ];
    for (fault, phase) in quick_or_full(some, every.collect()) {
        let (folder, orders) = (tempfile::tempdir().unwrap(), format!("{fault} in {phase}"));
        let outcome = launch(3, folder.path(), &orders);
        let mark = folder.path().join(MARK).metadata().expect(&orders);
        let delay = SystemTime::now().duration_since(mark.modified().unwrap());
        assert!(!outcome.success, "{orders}: {outcome:?}");
        // This tells an abort from a hang, and is no measure of speed.
        assert!(
            delay.unwrap_or_default() < Duration::from_secs(30),
            "{orders}"
        );
        let has_cause = outcome.stderr.contains(&format!("bad luck in {phase}"));
        assert!(has_cause || fault == "kill", "{orders}: {outcome:?}");
        assert!(!folder.path().join("square.vtu").exists(), "{orders}");
    }
}
