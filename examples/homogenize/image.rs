//! Periodic images of two phases.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use npyz::{DType, Deserialize, NpyFile, Order, TypeChar};

pub struct Image {
    pub dims: [usize; 3],
    /// With X running fastest.
    phases: Vec<u8>,
}

impl Image {
    /// Phase 1 fills the middle half of each side that has more than one voxel.
    pub fn inclusion(dims: [usize; 3]) -> Self {
        let is_inside = |axis: usize, at: usize| {
            dims[axis] == 1 || (dims[axis] / 4..dims[axis] / 4 + dims[axis] / 2).contains(&at)
        };
        let phase = |index: usize| {
            let voxel = [
                index % dims[0],
                index / dims[0] % dims[1],
                index / dims[0] / dims[1],
            ];
            u8::from((0..3).all(|axis| is_inside(axis, voxel[axis])))
        };
        Self {
            dims,
            phases: (0..dims.iter().product()).map(phase).collect(),
        }
    }

    /// Element `[i, j, k]` of the array is the voxel at x = i, y = j, z = k. Missing axes have one layer.
    pub fn read(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let bytes = file.metadata()?.len();
        let file = NpyFile::new(BufReader::new(file))
            .map_err(|cause| refusal(format!("it is no .npy file: {cause}")))?;
        let shape = file.shape();
        if !(1..=3).contains(&shape.len()) || shape.contains(&0) {
            return Err(refusal(format!(
                "its shape is {shape:?}, but an image has 1 to 3 axes and is not empty"
            )));
        }
        if shape
            .iter()
            .try_fold(1_u64, |count, &len| count.checked_mul(len))
            .is_none_or(|count| count > bytes)
        {
            return Err(refusal(format!("it is too short for its shape {shape:?}")));
        }
        let dims = std::array::from_fn(|axis| shape.get(axis).map_or(1, |&len| len as usize));
        let kind = match file.dtype() {
            DType::Plain(kind) => Some((kind.type_char(), kind.size_field())),
            _ => None,
        };
        match kind {
            Some((TypeChar::Bool, 1)) => Self::read_as::<bool>(file, dims),
            Some((TypeChar::Uint, 1)) => Self::read_as::<u8>(file, dims),
            Some((TypeChar::Uint, 2)) => Self::read_as::<u16>(file, dims),
            Some((TypeChar::Uint, 4)) => Self::read_as::<u32>(file, dims),
            Some((TypeChar::Uint, 8)) => Self::read_as::<u64>(file, dims),
            Some((TypeChar::Int, 1)) => Self::read_as::<i8>(file, dims),
            Some((TypeChar::Int, 2)) => Self::read_as::<i16>(file, dims),
            Some((TypeChar::Int, 4)) => Self::read_as::<i32>(file, dims),
            Some((TypeChar::Int, 8)) => Self::read_as::<i64>(file, dims),
            _ => Err(refusal(format!(
                "its type is {}, not an integer or a boolean",
                file.dtype().descr()
            ))),
        }
    }

    fn read_as<T: Deserialize + Into<i128>>(
        file: NpyFile<impl io::Read>,
        dims: [usize; 3],
    ) -> io::Result<Self> {
        let (order, [nx, ny, nz]) = (file.order(), dims);
        let mut phases = vec![0; nx * ny * nz];
        for (index, value) in file.data::<T>().map_err(io::Error::other)?.enumerate() {
            let [x, y, z] = match order {
                Order::Fortran => [index % nx, index / nx % ny, index / nx / ny],
                Order::C => [index / nz / ny, index / nz % ny, index % nz],
            };
            let value = value.map_err(|cause| {
                refusal(format!("voxel {:?} cannot be read: {cause}", [x, y, z]))
            })?;
            phases[x + nx * (y + ny * z)] = match value.into() {
                phase @ 0..=1 => phase as u8,
                other => {
                    return Err(refusal(format!(
                        "voxel {:?} is {other}, but the phases are 0 and 1",
                        [x, y, z]
                    )));
                }
            };
        }
        Ok(Self { dims, phases })
    }

    /// Coordinates past the end wrap around.
    pub fn phase(&self, [x, y, z]: [usize; 3]) -> u8 {
        let [nx, ny, nz] = self.dims;
        self.phases[x % nx + nx * (y % ny + ny * (z % nz))]
    }

    pub fn volume(&self) -> f64 {
        self.phases.len() as f64
    }

    /// That of phase 1.
    pub fn fraction(&self) -> f64 {
        self.phases.iter().filter(|&&phase| phase == 1).count() as f64 / self.volume()
    }
}

fn refusal(why: String) -> io::Error {
    io::Error::other(why)
}
