//! Solves on parts of the world.

use halofem::Error;
use halofem::petsc::{Ksp, Snes};

use super::line::Line;
use super::problems::{with_both_plans, with_options};

#[test]
fn two_groups_solve_different_problems_different_numbers_of_times() {
    with_both_plans(|world, kind| {
        // A solver of all ranks, dropped while the groups make theirs.
        let whole = Line::new(world, kind, 12, &[1]);
        let solve_together = || {
            let mut x = whole.zeros();
            Ksp::new(whole.matrix())
                .unwrap()
                .solve(&whole.forces(), &mut x)
                .unwrap();
            whole.assert_solved(&x);
        };
        solve_together();

        let group = world.split(world.rank() as u32 % 2, 0).unwrap();
        if world.rank().is_multiple_of(2) {
            for (load, options) in [(1.0, ""), (2.0, "-pc_type=hypre"), (-3.0, "-pc_type=gamg")] {
                let mut line = Line::nonlinear(&group, kind, 30, &[2]);
                line.load = load;
                let mut x = line.zeros();
                with_options(options, || {
                    Snes::new(line.matrix())?.solve(&mut line, &mut x)
                })
                .unwrap();
                line.assert_solved(&x);
            }
        } else {
            let line = Line::new(&group, kind, 17, &[1]);
            let (mut snes, mut x) = (Snes::new(line.matrix()).unwrap(), line.zeros());
            let failure = Error::other("this group alone fails");
            let failed = snes.solve_with(&mut x, |_, _| Err(failure.clone()), |_, _| Ok(()));
            assert_eq!(failed, Err(failure));
            Ksp::new(line.matrix())
                .unwrap()
                .solve(&line.forces(), &mut x)
                .unwrap();
            line.assert_solved(&x);
        }
        solve_together();
    });
}
