//! The sparse method: a periodic model of hexahedra, its assembled matrix, and PETSc's default solver.

use halofem::Result;
use halofem::comm::{Comm, InPlace};
use halofem::expr::{Scalar, Tensor, Vector, derivative};
use halofem::fem::{Assembler, Expression, Model, Parameter, Point, Region, ScalarField};
use halofem::mesh::{CellType, Entities, Mesh};
use halofem::petsc::{Criteria, Mat, NonlinearReport, NonlinearSystem, Snes, rigid_body_modes};
use halofem::plan::{Plan, PlanKind};

use crate::image::Image;
use crate::material::{Gradient, Material, gradient};
use crate::method::{Equations, Method};

/// The most entries of a mean gradient.
const ENTRIES: usize = 6;

pub struct Sparse<'a> {
    image: &'a Image,
    assembler: Assembler,
    components: Vec<ScalarField>,
    /// Each adds that much of one entry of the flux to the energy, and so of its response to the residual.
    probes: Vec<Parameter>,
    flux: Expression<Vector<ENTRIES>>,
    stiffness: Expression<Tensor<ENTRIES>>,
    is_linear: bool,
    /// The state of the latest Jacobian.
    state: Option<Vec<f64>>,
    /// Of the residual and of the mean flux to each entry, at that state, once they are needed.
    responses: Vec<(Vec<f64>, Vec<f64>)>,
}

impl<'a> Sparse<'a> {
    /// Collective.
    pub fn new(
        comm: &Comm,
        image: &'a Image,
        material: &Material,
        mean: Gradient,
        is_linear: bool,
    ) -> Result<Self> {
        let mesh = Mesh::grid(
            comm,
            CellType::Hex8,
            &image.dims,
            &image.dims.map(|len| len as f64),
        )?;
        let mesh = mesh.with_group("origin", Entities::Nodes, |x| x.iter().all(|&x| x < 0.5))?;
        let mut model = Model::new(&mesh)?;
        let (components, directions) = (material.add_field(&mut model), material.directions());
        let phase = model.per_cell(|_, centre| f64::from(image.phase(centre.map(|x| x as usize))));
        let probes = Vec::from_iter(
            (0..directions.len()).map(|entry| model.parameter(&format!("probe {entry}"))),
        );

        // All three are functions of a change in the mean gradient.
        let energy = |p: &Point<3>, change: Vector<ENTRIES>| {
            let change = directions
                .iter()
                .enumerate()
                .map(|(entry, &unit)| change[entry] * Tensor::from(unit));
            (material.energy)(
                p.cell(phase),
                Tensor::from(mean) + gradient(p, &components) + change.sum::<Tensor<3>>(),
            )
        };
        let flux =
            |p: &Point<3>, change: Vector<ENTRIES>| derivative(|change| energy(p, change), change);
        let stiffness = |p: &Point<3>| {
            let rows: [_; ENTRIES] = std::array::from_fn(|row| {
                derivative(|change| flux(p, change)[row], Vector::zeros())
            });
            Tensor::from_fn(|row, column| rows[row][column])
        };
        model.energy(Region::ALL, |p| {
            let flux = flux(p, Vector::zeros());
            let probed = probes
                .iter()
                .enumerate()
                .map(|(entry, &probe)| p.parameter(probe) * flux[entry]);
            energy(p, Vector::zeros()) + probed.sum::<Scalar>()
        })?;
        for &component in &components {
            model.periodic(
                component,
                &[["xmin", "xmax"], ["ymin", "ymax"], ["zmin", "zmax"]],
            )?;
            model.fix(component, "origin", 0.0)?;
        }
        Ok(Self {
            image,
            flux: model.expression(Region::ALL, |p| flux(p, Vector::zeros()))?,
            stiffness: model.expression(Region::ALL, stiffness)?,
            assembler: Assembler::new(&model, PlanKind::Exchange)?,
            components,
            probes,
            is_linear,
            state: None,
            responses: Vec::new(),
        })
    }

    fn responses(&mut self) -> Result<&[(Vec<f64>, Vec<f64>)]> {
        if let (Some(x), true) = (&self.state, self.responses.is_empty()) {
            let (mut plain, state) = (x.clone(), self.assembler.at(x)?);
            state.residual(&mut plain)?;
            let stiffness = state.integral(&self.stiffness)?;
            for (entry, &probe) in self.probes.iter().enumerate() {
                let mut load = x.clone();
                self.assembler.set_parameter(probe, 1.0)?;
                self.assembler.at(x)?.residual(&mut load)?;
                self.assembler.set_parameter(probe, 0.0)?;
                load.iter_mut()
                    .zip(&plain)
                    .for_each(|(load, plain)| *load -= plain);
                let direct =
                    (0..self.probes.len()).map(|row| stiffness[(row, entry)] / self.image.volume());
                self.responses.push((load, direct.collect()));
            }
        }
        Ok(&self.responses)
    }
}

impl NonlinearSystem for Sparse<'_> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.assembler.at(x)?.residual(f)
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        self.responses.clear();
        // A matrix that is left alone keeps its preconditioner.
        if self.state.replace(x.into()).is_some() && self.is_linear {
            return Ok(());
        }
        matrix.assemble(|values| self.assembler.at(x)?.jacobian(values))
    }
}

impl Method for Sparse<'_> {
    fn len(&self) -> usize {
        self.assembler.plan().owned_len()
    }

    fn matrix(&mut self) -> Result<Mat> {
        let mut matrix = Mat::from_plan(self.assembler.plan())?;
        matrix.set_symmetric(true)?;
        if self.components.len() > 1 {
            let mut rows = Vec::new();
            self.visit_unknowns(|node, component| rows.push((node.map(|x| x as f64), component)))?;
            matrix.set_near_null_space(&rigid_body_modes(
                self.assembler.plan().comm(),
                3,
                rows,
            )?)?;
        }
        Ok(matrix)
    }

    fn solve(
        snes: &mut Snes,
        system: &mut Equations<Self>,
        x: &mut [f64],
        until: Criteria,
    ) -> Result<NonlinearReport> {
        snes.solve_until(system, x, until)
    }

    fn mean_flux(&mut self, x: &[f64]) -> Result<Vec<f64>> {
        let total = self.assembler.at(x)?.integral(&self.flux)?;
        Ok((0..self.probes.len())
            .map(|entry| total[entry] / self.image.volume())
            .collect())
    }

    fn visit_unknowns(&mut self, mut visit: impl FnMut([usize; 3], usize)) -> Result<()> {
        let (dims, mut codes) = (self.image.dims, vec![0.0; self.len()]);
        for (index, &component) in self.components.iter().enumerate() {
            let code = |position: [f64; 3]| {
                let [x, y, z] = [0, 1, 2].map(|axis| position[axis].round() as usize % dims[axis]);
                (index + 3 * (x + dims[0] * (y + dims[1] * z))) as f64
            };
            self.assembler.interpolate(component, code, &mut codes)?;
        }
        for (node, component) in codes
            .into_iter()
            .map(|code| (code as usize / 3, code as usize % 3))
        {
            visit(
                [
                    node % dims[0],
                    node / dims[0] % dims[1],
                    node / dims[0] / dims[1],
                ],
                component,
            );
        }
        Ok(())
    }

    fn multiply(&mut self, change: &[f64], product: &mut [f64]) -> Result<()> {
        self.assembler
            .at(self.state.as_deref().unwrap_or_default())?
            .jacobian_product(change, product)
    }

    fn response(&mut self, entry: usize) -> Result<(Vec<f64>, Vec<f64>)> {
        Ok(self.responses()?[entry].clone())
    }

    /// Both are second derivatives of one energy, so this is the transpose of the residual's response.
    fn flux_change(&mut self, change: &[f64]) -> Result<Vec<f64>> {
        let volume = self.image.volume();
        let work = |(load, _): &(Vec<f64>, _)| {
            load.iter().zip(change).map(|(a, b)| a * b).sum::<f64>() / volume
        };
        let mut changes = Vec::from_iter(self.responses()?.iter().map(work));
        self.assembler
            .plan()
            .comm()
            .all_reduce(InPlace, &mut changes)
            .run()?;
        Ok(changes)
    }
}
