//! The FFT method: the same hexahedra on a pencil grid, with no mesh and no matrix.
//!
//! Each voxel has the node at its lowest corner. A rank also computes the voxels in its low halos, so
//! that its own nodes get all their forces and nothing has to be sent back.

use halofem::Result;
use halofem::comm::{Comm, InPlace};
use halofem::grid::{Axis, Grid, GridConfig, Margins, Pencil};
use halofem::petsc::{Criteria, Mat, NonlinearReport, NonlinearSystem, Shell, Snes};

use crate::image::Image;
use crate::material::{Gradient, Material};
use crate::method::{Equations, Method};
use crate::reference::Reference;
use crate::voxels::{BATCH, Voxels, affine, corner};

/// Vectors hold one X pencil for each component. The solver's have no halos, and those here have.
pub struct Pencils<'a> {
    comm: Comm,
    grid: Grid,
    pencil: Pencil,
    voxels: &'a mut Voxels,
    reference: Reference,
    volume: f64,
    /// The voxel's vector of the mean gradient, and of each direction.
    mean: Vec<f64>,
    units: Vec<Vec<f64>>,
    /// The Hessian of a voxel of each phase, if that never changes.
    matrices: Option<[Vec<f64>; 2]>,
    phases: Vec<u8>,
    /// From a voxel's node to each entry of its vector.
    offsets: Vec<usize>,
    /// That of the latest Jacobian.
    state: Vec<f64>,
    input: Vec<f64>,
    forces: Vec<f64>,
}

impl<'a> Pencils<'a> {
    /// Collective.
    pub fn new(
        comm: &Comm,
        image: &Image,
        material: &Material,
        mean: Gradient,
        voxels: &'a mut Voxels,
    ) -> Result<Self> {
        let grid = Grid::new(
            comm,
            GridConfig::new(image.dims).with_process_grid(process_grid(comm.size(), image.dims)),
        )?;
        let pencil = grid.pencil(Axis::X).with_margins(Margins::halo([1; 3]))?;
        let ([nx, ny, _], ranges, size) = (pencil.extents(), pencil.ranges(), voxels.size);
        let phase = |at: usize| {
            let local = [at % nx, at / nx % ny, at / nx / ny];
            image.phase(
                [0, 1, 2].map(|axis| ranges[axis].start + local[axis] + image.dims[axis] - 1),
            )
        };
        let offset = |entry: usize| {
            let [x, y, z] = corner(entry);
            entry / 8 * pencil.size() + x + nx * (y + ny * z)
        };
        let (mean, len) = (affine(&mean, size), material.components * pencil.size());
        let matrices = [voxels.matrix(0, &mean)?, voxels.matrix(1, &mean)?];
        let between = Vec::from_iter(
            matrices[0]
                .iter()
                .zip(&matrices[1])
                .map(|(a, b)| (a + b) / 2.0),
        );
        let is_linear = voxels.is_linear()?;
        Ok(Self {
            comm: comm.clone(),
            reference: Reference::new(&grid, &between, material.components)?,
            volume: image.volume(),
            mean,
            units: material
                .directions()
                .iter()
                .map(|unit| affine(unit, size))
                .collect(),
            matrices: is_linear.then_some(matrices),
            phases: (0..pencil.size()).map(phase).collect(),
            offsets: (0..size).map(offset).collect(),
            state: vec![0.0; if is_linear { 0 } else { len }],
            input: vec![0.0; len],
            forces: vec![0.0; len],
            grid,
            pencil,
            voxels,
        })
    }

    /// Sets the input, and fetches its halos. Collective.
    fn load(&mut self, vector: &[f64]) -> Result<()> {
        let (pencil, own) = (&self.pencil, self.grid.pencil(Axis::X));
        for (component, input) in self.input.chunks_mut(pencil.size()).enumerate() {
            let mut input = pencil.view_mut(input)?;
            self.grid.transpose(
                &own,
                &own.view(&vector[component * own.size()..])?,
                pencil,
                &mut input,
            )?;
            self.grid.update_halos(pencil, &mut input, [true; 3])?;
        }
        Ok(())
    }

    /// Copies out the forces. Collective.
    fn store(&self, vector: &mut [f64]) -> Result<()> {
        let (pencil, own) = (&self.pencil, self.grid.pencil(Axis::X));
        for (component, forces) in self.forces.chunks(pencil.size()).enumerate() {
            let mut output = own.view_mut(&mut vector[component * own.size()..])?;
            self.grid
                .transpose(pencil, &pencil.view(forces)?, &own, &mut output)?;
        }
        Ok(())
    }

    /// Sets the forces of the input plus a uniform gradient, or their change if that is a change of the
    /// state. Returns the sum of the vectors of this rank's own voxels.
    fn sweep(&mut self, uniform: &[f64], is_change: bool) -> Result<Vec<f64>> {
        self.forces.fill(0.0);
        match (is_change && self.matrices.is_some(), self.voxels.size) {
            (true, 8) => Ok(self.sweep_by_matrices::<8>(uniform)),
            (true, _) => Ok(self.sweep_by_matrices::<24>(uniform)),
            _ => self.sweep_by_energy(uniform, is_change),
        }
    }

    fn sweep_by_energy(&mut self, uniform: &[f64], is_change: bool) -> Result<Vec<f64>> {
        let mut total = vec![0.0; self.voxels.size];
        let (mut batch, mut states, mut changes) = (Vec::new(), Vec::new(), Vec::new());
        for phase in [0, 1] {
            let mut voxels = voxels_of(&self.pencil)
                .filter(|&(node, _)| self.phases[node] == phase)
                .peekable();
            while voxels.peek().is_some() {
                batch.clear();
                batch.extend(voxels.by_ref().take(BATCH));
                let gather = |vectors: &mut Vec<f64>, field: &[f64], uniform: &[f64]| {
                    vectors.clear();
                    for &(node, _) in &batch {
                        vectors.extend(
                            self.offsets
                                .iter()
                                .zip(uniform)
                                .map(|(offset, part)| field[node + offset] + part),
                        );
                    }
                };
                if is_change {
                    gather(&mut states, &self.state, &self.mean);
                }
                gather(
                    if is_change { &mut changes } else { &mut states },
                    &self.input,
                    uniform,
                );
                self.voxels
                    .evaluate(phase, &mut states, is_change.then_some(&changes))?;
                for (&(node, is_own), forces) in batch.iter().zip(states.chunks_exact(total.len()))
                {
                    for ((force, offset), total) in forces.iter().zip(&self.offsets).zip(&mut total)
                    {
                        self.forces[node + offset] += force;
                        *total += if is_own { *force } else { 0.0 };
                    }
                }
            }
        }
        Ok(total)
    }

    /// This is several times as fast, since it needs no quadrature.
    fn sweep_by_matrices<const SIZE: usize>(&mut self, uniform: &[f64]) -> Vec<f64> {
        let (mut total, len) = ([0.0; SIZE], self.pencil.extents()[0] - 1);
        let matrices = self.matrices.iter().flatten();
        let matrices = Vec::from_iter(matrices.map(|matrix| &matrix.as_chunks::<SIZE>().0[..SIZE]));
        let mut row = vec![[0.0; SIZE]; len];
        for (first, is_own) in rows_of(&self.pencil) {
            for (entry, (offset, part)) in self.offsets[..SIZE].iter().zip(uniform).enumerate() {
                let values = &self.input[first + offset..];
                row.iter_mut()
                    .zip(values)
                    .for_each(|(voxel, value)| voxel[entry] = value + part);
            }
            for (voxel, &phase) in row.iter_mut().zip(&self.phases[first..]) {
                let mut forces = [0.0; SIZE];
                for (column, value) in matrices[usize::from(phase)].iter().zip(*voxel) {
                    (0..SIZE).for_each(|entry| forces[entry] += column[entry] * value);
                }
                *voxel = forces;
            }
            for (entry, offset) in self.offsets[..SIZE].iter().enumerate() {
                let forces = &mut self.forces[first + offset..];
                forces
                    .iter_mut()
                    .zip(&row)
                    .for_each(|(force, voxel)| *force += voxel[entry]);
            }
            for voxel in if is_own { &row[1..] } else { &[] } {
                (0..SIZE).for_each(|entry| total[entry] += voxel[entry]);
            }
        }
        total.into()
    }

    /// From the sums of all ranks' voxels. Collective.
    fn mean_of(&self, total: &[f64]) -> Result<Vec<f64>> {
        let mut flux = self.voxels.flux(total);
        self.comm.all_reduce(InPlace, &mut flux).run()?;
        Ok(flux.iter().map(|flux| flux / self.volume).collect())
    }
}

/// Slabs need the fewest transposes, so Y is cut only where Z has too few layers.
fn process_grid(ranks: usize, [_, _, layers]: [usize; 3]) -> [usize; 2] {
    let columns = (1..=ranks.min(layers))
        .rfind(|columns| ranks.is_multiple_of(*columns))
        .unwrap_or(1);
    [ranks / columns, columns]
}

/// The first node of each row of voxels that touches the interior, and whether it is this rank's.
fn rows_of(pencil: &Pencil) -> impl Iterator<Item = (usize, bool)> + use<> {
    let [nx, ny, nz] = pencil.extents();
    let layers = if pencil.ranges().iter().any(|range| range.is_empty()) {
        0
    } else {
        nz - 1
    };
    (0..layers).flat_map(move |z| (0..ny - 1).map(move |y| (nx * (y + ny * z), y > 0 && z > 0)))
}

/// The same for each of their voxels. The first of a row is in the halo.
fn voxels_of(pencil: &Pencil) -> impl Iterator<Item = (usize, bool)> + use<> {
    let len = pencil.extents()[0] - 1;
    rows_of(pencil)
        .flat_map(move |(first, is_own)| (0..len).map(move |x| (first + x, is_own && x > 0)))
}

impl NonlinearSystem for Pencils<'_> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.load(x)?;
        self.sweep(&self.mean.clone(), false)?;
        self.store(f)
    }

    fn jacobian(&mut self, x: &[f64], _: &mut Mat) -> Result<()> {
        if self.matrices.is_none() {
            self.load(x)?;
            self.state.copy_from_slice(&self.input);
        }
        Ok(())
    }
}

impl Method for Pencils<'_> {
    fn len(&self) -> usize {
        self.voxels.size / 8 * self.grid.pencil(Axis::X).size()
    }

    fn matrix(&mut self) -> Result<Mat> {
        Mat::without_entries(&self.comm, self.len())
    }

    fn solve(
        snes: &mut Snes,
        system: &mut Equations<Self>,
        x: &mut [f64],
        until: Criteria,
    ) -> Result<NonlinearReport> {
        let shell = Shell::new(system)
            .operator(|system, change, product| system.method.multiply(change, product))
            .preconditioner(
                |_, _| Ok(()),
                |system, forces, values| system.method.reference.solve(forces, values),
            )
            .positive_definite();
        snes.solve_shell(shell, x, until)
    }

    fn mean_flux(&mut self, x: &[f64]) -> Result<Vec<f64>> {
        self.load(x)?;
        let total = self.sweep(&self.mean.clone(), false)?;
        self.mean_of(&total)
    }

    fn visit_unknowns(&mut self, mut visit: impl FnMut([usize; 3], usize)) -> Result<()> {
        let [xs, ys, zs] = self.pencil.ranges();
        for component in 0..self.voxels.size / 8 {
            for (y, z) in zs.clone().flat_map(|z| ys.clone().map(move |y| (y, z))) {
                xs.clone().for_each(|x| visit([x, y, z], component));
            }
        }
        Ok(())
    }

    fn multiply(&mut self, change: &[f64], product: &mut [f64]) -> Result<()> {
        self.load(change)?;
        self.sweep(&vec![0.0; self.voxels.size], true)?;
        self.store(product)
    }

    fn response(&mut self, entry: usize) -> Result<(Vec<f64>, Vec<f64>)> {
        self.input.fill(0.0);
        let (total, mut load) = (
            self.sweep(&self.units[entry].clone(), true)?,
            vec![0.0; self.len()],
        );
        self.store(&mut load)?;
        Ok((load, self.mean_of(&total)?))
    }

    fn flux_change(&mut self, change: &[f64]) -> Result<Vec<f64>> {
        self.load(change)?;
        let total = self.sweep(&vec![0.0; self.voxels.size], true)?;
        self.mean_of(&total)
    }
}
