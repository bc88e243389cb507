//! Effective properties of periodic cells.

use halofem::Result;
use halofem::expr::{Tensor, Vector};
use halofem::fem::{Assembler, Model, Region};
use halofem::mechanics::{Conduction, LinearElastic, Solid};
use halofem::mesh::CellType::{self, Hex8, Quad4, Quad9};
use halofem::mesh::{Entities, Mesh, MeshData, Partition};
use halofem::plan::Plan;
use nalgebra::Matrix6;

use super::figures::Tolerance::{Absolute, PercentAbove};
use super::figures::{Run, verify, verify_on, verify_with_both_plans};
use super::{is_at, largest};
use crate::fem::unit_box;
use crate::mesh::support::{from_all_ranks, spread};
use crate::plan::PLANS;

const PAIRS: [[&str; 2]; 3] = [["xmin", "xmax"], ["ymin", "ymax"], ["zmin", "zmax"]];
const VOIGT: [(usize, usize); 6] = [(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)];

/// Where the laminate's layers meet, along x.
const SEAM: f64 = 0.4;

/// One node is the group "pin", which stops the rigid motion.
fn laminate(run: &Run<'_>, partition: Partition<'_>, pin: [f64; 3]) -> Result<Mesh> {
    let cube = || MeshData::grid(Hex8, &[5, 2, 2], &[1.0; 3]);
    Mesh::distribute(run.comm, cube, partition)?
        .with_group("stiff", Entities::Cells, |[x, ..]| x < SEAM)?
        .with_group("soft", Entities::Cells, |[x, ..]| x > SEAM)?
        .with_group("pin", Entities::Nodes, is_at(pin))
}

/// Young's modulus, which is the conductivity too, and Poisson's ratio.
const LAYERS: [(&str, f64, f64); 2] = [("stiff", 10.0, 0.3), ("soft", 1.0, 0.2)];

/// Backus's averages.
fn exact_stiffness() -> Matrix6<f64> {
    let mean = |of: fn(f64, f64) -> f64| {
        let [stiff, soft] = LAYERS.map(|(_, young, nu)| {
            let shear = young / (2.0 + 2.0 * nu);
            of(2.0 * shear * nu / (1.0 - 2.0 * nu), shear)
        });
        SEAM * stiff + (1.0 - SEAM) * soft
    };
    let c11 = mean(|l, g| (l + 2.0 * g).recip()).recip();
    let c12 = c11 * mean(|l, g| l / (l + 2.0 * g));
    Matrix6::from_fn(|i, j| match (i.min(j), i.max(j)) {
        (0, 0) => c11,
        (0, 1 | 2) => c12,
        (1, 1) | (2, 2) => mean(|l, g| 4.0 * g * (l + g) / (l + 2.0 * g)) + c12 * c12 / c11,
        (1, 2) => mean(|l, g| 2.0 * g * l / (l + 2.0 * g)) + c12 * c12 / c11,
        (3, 3) => mean(|_, g| g),
        (4, 4) | (5, 5) => mean(|_, g| g.recip()).recip(),
        _ => 0.0,
    })
}

fn compare_stiffness(run: &Run<'_>, mesh: &Mesh) -> Result<()> {
    let mut model = Model::<3>::new(mesh)?;
    let u = model.vector_field("u");
    let strains = VOIGT.map(|(i, j)| model.parameter(&format!("strain {i}{j}")));
    let [stiff, soft] = LAYERS.map(|(layer, young, poisson)| {
        Solid::new(u).add(&mut model, layer, |_| LinearElastic::new(young, poisson))
    });
    let stress = stiff?.and(soft?);
    model.periodic_with(u, &PAIRS, |p| {
        let mut gradient = Tensor::<3>::zeros();
        for (place, strain) in VOIGT.into_iter().zip(strains) {
            gradient[place] = p.parameter(strain);
        }
        gradient.symmetric() * p.position()
    })?;
    model.fix(u, "pin", [0.0; 3])?;

    let (mut solver, mut stiffness) = (run.solver(&model)?, Matrix6::zeros());
    for (column, strain) in strains.into_iter().enumerate() {
        solver.set_parameter(strain, 1.0)?;
        solver.solve()?;
        let mean = solver.state()?.integral(&stress)?;
        stiffness.set_column(column, &VOIGT.map(|place| mean[place]).into());
        solver.set_parameter(strain, 0.0)?;
    }
    let exact = exact_stiffness();
    for place @ (i, j) in [(0, 0), (0, 1), (1, 1), (1, 2), (3, 3), (4, 4)] {
        let name = format!("C{}{}", i + 1, j + 1);
        run.figure(&name, stiffness[place], exact[place], Absolute(1e-9));
    }
    let error = (stiffness - exact).norm();
    run.figure("error in all 36", error, 0.0, Absolute(1e-9));
    Ok(())
}

fn compare_conductivities(run: &Run<'_>, mesh: &Mesh) -> Result<()> {
    for (axis, reference) in [1.5625, 4.6, 4.6].into_iter().enumerate() {
        let mut model = Model::<3>::new(mesh)?;
        let t = model.scalar_field("temperature");
        for (layer, conductivity, _) in LAYERS {
            model.energy(layer, |p| {
                Conduction::isotropic(conductivity).energy(p.grad(t))
            })?;
        }
        model.periodic_with(t, &PAIRS, |p| p.position()[axis])?;
        model.fix(t, "pin", 0.0)?;
        let effective = 2.0 * run.solver(&model)?.solve()?.energy;
        let name = format!("conductivity {}", axis + 1);
        run.figure(&name, effective, reference, Absolute(1e-9));
    }
    Ok(())
}

#[test]
fn a_laminate_has_its_exact_stiffness_and_conductivity() {
    verify_with_both_plans(|run| {
        let mesh = laminate(run, Partition::default(), [0.0; 3])?;
        compare_stiffness(run, &mesh)?;
        compare_conductivities(run, &mesh)
    });
}

/// Gives each free unknown its own number, and reads that at the one corner that each rank has.
fn compare_corners(run: &Run<'_>, mesh: &Mesh) -> Result<()> {
    let mut model = Model::<3>::new(mesh)?;
    let u = model.vector_field("u");
    model.periodic(u, &PAIRS)?;
    let mut assembler = Assembler::new(&model, run.plan)?;
    let free = assembler.plan().global_size() as f64;
    run.figure("free unknowns", free, 3.0 * 20.0, Absolute(0.0));

    let rows = assembler.plan().owned_range();
    let numbers: Vec<_> = rows.map(|row| row as f64 + 1.0).collect();
    let values = assembler.at(&numbers)?.values(u)?;
    let corners = (mesh.coordinates().iter().zip(values))
        .filter(|(x, _)| x.iter().all(|&x| x == 0.0 || x == 1.0));
    let own: Vec<_> = corners.flat_map(|(_, u)| u.map(|n| n as u64)).collect();
    let all = from_all_ranks(run.comm, &own);
    assert!(own.len() == 3 && own[0] > 0 && own.is_sorted_by(|a, b| a < b));
    assert_eq!(all, vec![own; 8]);
    Ok(())
}

#[test]
fn eight_corners_on_eight_ranks_are_one_unknown() {
    verify_on(&[8], &PLANS, |run| {
        let octants = Partition::by_centre(|[x, y, z]| {
            usize::from(x > SEAM) + 2 * usize::from(y > 0.5) + 4 * usize::from(z > 0.5)
        });
        let mesh = laminate(run, octants, [SEAM, 0.5, 0.5])?;
        compare_corners(run, &mesh)?;
        compare_stiffness(run, &mesh)?;
        compare_conductivities(run, &mesh)
    });
}

/// Of a unit square that has this conductivity in its middle quarter, and 1 around that.
fn effective_conductivity(run: &Run<'_>, cell_type: CellType, n: usize, inner: f64) -> Result<f64> {
    let mesh = spread(run.comm, || unit_box(cell_type, n))?;
    let mesh = mesh.with_group("pin", Entities::Nodes, is_at([0.0; 2]))?;
    let mut model = Model::<2>::new(&mesh)?;
    let t = model.scalar_field("temperature");
    let conductivity = model.per_cell(|_, [x, y, _]| match (x - 0.5).abs().max((y - 0.5).abs()) {
        ..0.25 => inner,
        _ => 1.0,
    });
    model.energy(Region::ALL, |p| {
        Conduction::isotropic(p.cell(conductivity)).energy(p.grad(t))
    })?;
    model.periodic_with(t, &PAIRS[..2], |p| p.position()[0])?;
    model.fix(t, "pin", 0.0)?;
    let flux = model.expression::<Vector<2>>(Region::ALL, |p| {
        Conduction::isotropic(p.cell(conductivity)).heat_flux(p.grad(t))
    })?;

    let mut solver = run.solved(&model)?;
    let state = solver.state()?;
    let (effective, mean_flux) = (2.0 * state.energy()?, state.integral(&flux)?);
    assert!(largest(run.comm, [mean_flux[0] + effective, mean_flux[1]])? < 1e-9);
    Ok(effective)
}

#[test]
fn a_square_inclusion_approaches_obnosovs_conductivity_from_above() {
    let exact = |inner: f64| ((1.0 + 3.0 * inner) / (3.0 + inner)).sqrt();
    verify(|run| {
        for (inner, percent) in [(10.0, 0.06), (0.1, 0.06), (100.0, 0.12)] {
            let found = effective_conductivity(run, Quad4, 64, inner)?;
            let name = format!("inclusion of {inner}, quad4 64");
            run.figure(&name, found, exact(inner), PercentAbove(percent));
        }
        // Another code's errors, in percent.
        for (cell_type, n, error) in [(Quad4, 16, 0.359), (Quad4, 32, 0.131), (Quad9, 32, 0.020)] {
            let found = effective_conductivity(run, cell_type, n, 10.0)?;
            let reference = exact(10.0) * (1.0 + error / 100.0);
            let name = format!("inclusion of 10, {cell_type} {n}");
            run.figure(&name, found, reference, Absolute(2e-5));
        }
        Ok(())
    });
}
