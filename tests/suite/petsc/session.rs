//! The start and end of PETSc, in jobs with a command line of their own.

use halofem::error::PetscError;
use halofem::petsc::{Ksp, Snes, Vector, print_to_stderr, set_option};
use halofem::plan::PlanKind;
use halofem::{Error, Runtime};

use super::problems::{Bars, Bratu, with_options};
use crate::launch::{Outcome, mpirun};

/// Runs `program` on two ranks, once with each of these command lines after `--`.
fn launch<const N: usize>(command_lines: [&str; N], program: impl FnOnce()) -> [Outcome; N] {
    if std::env::args().any(|argument| argument == "--") {
        program();
        std::process::exit(0);
    }
    let test = std::thread::current().name().unwrap().to_owned();
    command_lines.map(|options| {
        let arguments = [&test, "--exact", "--nocapture", "--"]
            .into_iter()
            .chain(options.split_whitespace());
        mpirun(2, std::env::current_exe().unwrap(), arguments)
    })
}

#[test]
fn the_command_line_overrides_presets_and_misspelt_options_are_reported() {
    let command_lines = [
        "-snes_view -options_view",
        "-snes_view -pc_type sor -snes_rtoll 1",
        "-options_file absent.txt",
    ];
    let [plain, overridden, unreadable] = launch(command_lines, || {
        let runtime = Runtime::new()
            .petsc_option("-pc_type", "jacobi")
            .petsc_option("-snes_monitor", "");
        let status = runtime.run(|world| {
            assert_eq!(world.size(), 2);
            let mut bratu = Bratu::new(world, PlanKind::Exchange, 10);
            let mut x = bratu.zeros();
            Ksp::with_prefix(bratu.chain.stiffness(), "other_")?
                .solve(&bratu.exact(), &mut bratu.zeros())?;
            Snes::new(bratu.chain.stiffness())?
                .solve(&mut bratu, &mut x)
                .map(drop)
        });
        std::process::exit(i32::from(status != std::process::ExitCode::SUCCESS));
    });
    let says = |outcome: &Outcome, words: &str| outcome.stdout.contains(words);
    assert!(
        plain.success && says(&plain, "type: jacobi") && says(&plain, "type: cg"),
        "{plain:?}"
    );
    assert!(
        says(&plain, "SNES Function norm") && !plain.stderr.contains("warning"),
        "{plain:?}"
    );
    assert!(
        overridden.success && says(&overridden, "type: sor"),
        "{overridden:?}"
    );
    assert_eq!(
        overridden.stderr.matches("warning").count(),
        1,
        "{overridden:?}"
    );
    assert!(
        overridden.stderr.contains("-snes_rtoll") && !says(&overridden, "rtoll"),
        "{overridden:?}"
    );
    assert!(
        !unreadable.success && unreadable.stderr.contains("absent.txt"),
        "{unreadable:?}"
    );
}

#[test]
fn an_option_that_only_another_group_reads_is_not_misspelt() {
    let [outcome] = launch(["-second_pc_type jacobi"], || {
        let world = halofem::init().unwrap();
        let alone = Bars::chain(&world.alone().unwrap(), PlanKind::Exchange, 4);
        let ksp = Ksp::with_prefix(alone.stiffness(), ["first_", "second_"][world.rank()]);
        assert_eq!(ksp.unwrap().is_direct(), world.rank() == 0);
    });
    assert!(
        outcome.success && !outcome.stderr.contains("warning"),
        "{outcome:?}"
    );
}

#[test]
fn objects_that_outlive_petsc_refuse_to_work() {
    let [outcome] = launch([""], || {
        let not_running = || Some(Error::from(PetscError::NotRunning));
        assert_eq!(set_option("-pc_type", "lu").err(), not_running());
        let world = halofem::init().unwrap();
        assert_eq!(world.size(), 2);
        let elsewhere = std::thread::spawn(|| set_option("-pc_type", "lu").err());
        assert_eq!(elsewhere.join().unwrap(), not_running());
        let net = Bars::net(&world, PlanKind::Exchange, 6);
        let (b, mut x, mut matrix) = (net.bump(), net.bump(), net.stiffness());
        let mut ksp = Ksp::new(net.stiffness()).unwrap();
        ksp.solve(&b, &mut x).unwrap();
        let solution = x.to_vec();
        drop(world);
        assert_eq!(*x, solution);
        assert_eq!(x.norm().err(), not_running());
        assert_eq!(matrix.assemble(|_| Ok(())).err(), not_running());
        assert_eq!(ksp.solve(&b, &mut x).err(), not_running());
        assert_eq!(Snes::new(matrix).err(), not_running());
        println!("all refused");
    });
    assert!(
        outcome.success && outcome.stdout.contains("all refused"),
        "{outcome:?}"
    );
}

#[test]
fn petsc_has_no_memory_left_at_its_end() {
    let [outcome] = launch(["-malloc_debug -malloc_dump"], || {
        let world = halofem::init().unwrap();
        for options in ["", "-pc_type=gamg"] {
            let mut bratu = Bratu::new(&world, PlanKind::Exchange, 100);
            let (mut matrix, mut x) = (bratu.chain.stiffness(), bratu.zeros());
            matrix
                .set_near_null_space(&bratu.chain.rigid_body_modes(0.0))
                .unwrap();
            let mut snes = with_options(options, || Snes::new(matrix)).unwrap();
            snes.solve(&mut bratu, &mut x).unwrap();
            bratu.lambda = f64::NAN;
            snes.solve(&mut bratu, &mut x).unwrap_err();
        }
    });
    // The dump has a line like "[ 0] 16 bytes PetscFunction() at file" for each allocation.
    assert!(
        outcome.success && !outcome.stdout.contains(" bytes "),
        "{outcome:?}"
    );
}

#[test]
fn objects_that_outlive_the_callers_mpi_refuse_to_work() {
    let [outcome] = launch([""], || {
        let universe = mpi::initialize().unwrap();
        let world = halofem::init().unwrap();
        let x = Vector::from_plan(&Bars::chain(&world, PlanKind::Exchange, 4).plan).unwrap();
        drop(universe);
        assert_eq!(x.norm(), Err(PetscError::NotRunning.into()));
    });
    assert!(outcome.success, "{outcome:?}");
}

#[test]
fn ending_petsc_inside_a_solve_ends_the_job_with_the_cause() {
    let [outcome] = launch([""], || {
        let world = halofem::init().unwrap();
        let chain = Bars::chain(&world, PlanKind::Exchange, 4);
        let (mut world, mut x) = (Some(world), chain.bump());
        let residual = |_: &[f64], _: &mut [f64]| {
            drop(world.take());
            Ok(())
        };
        let mut snes = Snes::new(chain.stiffness()).unwrap();
        drop(snes.solve_with(&mut x, residual, |_, _| Ok(())));
    });
    assert!(
        !outcome.success && outcome.stderr.contains("dropped inside a callback"),
        "{outcome:?}"
    );
}

#[test]
fn a_panic_that_drops_a_factorisation_on_one_rank_leaves_nobody_waiting() {
    let [outcome] = launch([""], || {
        let world = halofem::init().unwrap();
        let net = Bars::net(&world, PlanKind::Exchange, 6);
        let mut inner = Ksp::new(net.stiffness()).unwrap();
        inner.solve(&net.bump(), &mut net.bump()).unwrap();
        let mut inner = Some(inner);
        let residual = |_: &[f64], _: &mut [f64]| {
            let _dropped_here = inner.take();
            assert!(world.rank() == 0, "out of luck");
            Ok(())
        };
        let mut snes = Snes::new(net.stiffness()).unwrap();
        let failure = snes.solve_with(&mut net.bump(), residual, |_, _| Ok(()));
        assert!(matches!(failure, Err(Error::Panicked { rank: 1, .. })));
        assert!(
            print_to_stderr()
                .unwrap_err()
                .to_string()
                .contains("must come before")
        );
    });
    assert!(outcome.success, "{outcome:?}");
}

#[test]
fn mpi_does_not_end_under_another_thread() {
    let [outcome] = launch([""], || {
        let world = Runtime::new().mpi_from_any_thread().init().unwrap();
        let comm = world.duplicate().unwrap();
        std::thread::spawn(move || comm.receive(&mut [0_u8][..]).run());
        std::thread::sleep(std::time::Duration::from_secs(1));
    });
    assert!(
        !outcome.success && outcome.stderr.contains("still communicating"),
        "{outcome:?}"
    );
}
