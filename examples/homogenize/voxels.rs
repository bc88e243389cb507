//! The traced energy on single voxels, with no global mesh.
//!
//! A small model of separate unit cubes stands for any batch of voxels. A voxel's vector has the eight
//! corners of one component after another, and bit `axis` of a corner's number is its coordinate.

use halofem::Result;
use halofem::comm::Comm;
use halofem::fem::{Assembler, Model, Parameter, Region};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::{Plan, PlanKind};

use crate::material::{Gradient, Material, gradient};

pub const BATCH: usize = 512;

/// The corners in the order of a hexahedron's nodes.
const NODES: [usize; 8] = [0, 1, 3, 2, 4, 5, 7, 6];

pub fn corner(entry: usize) -> [usize; 3] {
    [0, 1, 2].map(|axis| entry >> axis & 1)
}

pub struct Voxels {
    assembler: Assembler,
    phase: Parameter,
    /// The length of a voxel's vector.
    pub size: usize,
    /// For each of the assembler's rows, its place in a batch's vectors.
    places: Vec<usize>,
    /// In the assembler's order: the state, a direction and the result.
    vectors: [Vec<f64>; 3],
    /// The vector of each of the material's directions.
    units: Vec<Vec<f64>>,
}

impl Voxels {
    pub fn new(material: &Material) -> Result<Self> {
        let position = |node: usize| {
            let [x, y, z] = corner(NODES[node % 8]);
            [2 * (node / 8) + x, y, z].map(|x| x as f64)
        };
        let cubes = MeshData::new((0..8 * BATCH).map(position).collect());
        let cubes = || cubes.with_cells(CellType::Hex8, &Vec::from_iter(0..8 * BATCH as u32));
        let mut model = Model::new(&Mesh::distribute(
            &Comm::serial(),
            cubes,
            Partition::curve(),
        )?)?;
        let (components, phase) = (material.add_field(&mut model), model.parameter("phase"));
        model.energy(Region::ALL, |p| {
            (material.energy)(p.parameter(phase), gradient(p, &components))
        })?;

        let (mut assembler, size) = (
            Assembler::new(&model, PlanKind::Exchange)?,
            8 * components.len(),
        );
        let mut places = vec![0.0; assembler.plan().owned_len()];
        for (index, &component) in components.iter().enumerate() {
            let first = |x: f64| (x / 2.0).floor() * size as f64 + 8.0 * index as f64;
            assembler.interpolate(
                component,
                |[x, y, z]| first(x) + x % 2.0 + 2.0 * y + 4.0 * z,
                &mut places,
            )?;
        }
        Ok(Self {
            assembler,
            phase,
            size,
            vectors: std::array::from_fn(|_| vec![0.0; places.len()]),
            places: places.iter().map(|&place| place as usize).collect(),
            units: material
                .directions()
                .iter()
                .map(|unit| affine(unit, size))
                .collect(),
        })
    }

    /// Replaces the states of up to a batch of voxels by their nodal forces, or with `directions` by
    /// the change of these.
    pub fn evaluate(
        &mut self,
        phase: u8,
        states: &mut [f64],
        directions: Option<&[f64]>,
    ) -> Result<()> {
        let [x, v, result] = &mut self.vectors;
        for (vector, given) in [(&mut *x, Some(&*states)), (&mut *v, directions)] {
            let Some(given) = given else { continue };
            for (entry, &place) in vector.iter_mut().zip(&self.places) {
                *entry = given.get(place).copied().unwrap_or(0.0);
            }
        }
        self.assembler.set_parameter(self.phase, phase.into())?;
        let state = self.assembler.at(x)?;
        match directions {
            Some(_) => state.jacobian_product(v, result)?,
            None => state.residual(result)?,
        }
        for (&entry, &place) in result.iter().zip(&self.places) {
            if let Some(force) = states.get_mut(place) {
                *force = entry;
            }
        }
        Ok(())
    }

    /// A voxel's Hessian, column by column.
    pub fn matrix(&mut self, phase: u8, state: &[f64]) -> Result<Vec<f64>> {
        let (size, mut columns) = (self.size, state.repeat(self.size));
        let identity = Vec::from_iter((0..size * size).map(|at| f64::from(at / size == at % size)));
        self.evaluate(phase, &mut columns, Some(&identity))?;
        Ok(columns)
    }

    /// Whether the Hessians stay the same from tiny states to huge ones, of either sign.
    pub fn is_linear(&mut self) -> Result<bool> {
        for phase in [0, 1] {
            let at_rest = self.matrix(phase, &vec![0.0; self.size])?;
            let largest = at_rest
                .iter()
                .fold(0.0, |most, entry| entry.abs().max(most));
            for scale in [1e-6, -1e-3, 1.0, -1.0, 1e6, -1e6] {
                let state =
                    Vec::from_iter((1..=self.size).map(|at| scale * ((at * at) as f64).sin()));
                let elsewhere = self.matrix(phase, &state)?;
                if !at_rest
                    .iter()
                    .zip(elsewhere)
                    .all(|(a, b)| (a - b).abs() <= 1e-13 * largest)
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The integral of the flux over a voxel with these nodal forces: their work in each direction.
    pub fn flux(&self, forces: &[f64]) -> Vec<f64> {
        let work = |unit: &Vec<f64>| unit.iter().zip(forces).map(|(a, b)| a * b).sum();
        self.units.iter().map(work).collect()
    }
}

/// The vector of a voxel with a uniform gradient.
pub fn affine(gradient: &Gradient, size: usize) -> Vec<f64> {
    let value = |entry: usize| {
        (0..3)
            .map(|axis| gradient[entry / 8][axis] * corner(entry)[axis] as f64)
            .sum()
    };
    (0..size).map(value).collect()
}
