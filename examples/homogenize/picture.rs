//! A picture of the flux in the middle layer of voxels.

use std::io;
use std::path::Path;

use halofem::Result;
use halofem::comm::{Comm, InPlace};

use crate::image::Image;
use crate::material::Gradient;
use crate::method::Method;
use crate::voxels::{BATCH, Voxels, affine, corner};

/// Small images are enlarged to about so many pixels.
const SIDE: usize = 512;

/// From no flux to the largest, growing brighter all the way.
const COLOURS: [[f64; 3]; 4] = [
    [12.0, 16.0, 52.0],
    [38.0, 96.0, 160.0],
    [110.0, 190.0, 140.0],
    [252.0, 240.0, 130.0],
];

/// The periodic part on both faces of that layer, by component, face, Y and X. Collective.
pub fn gather_faces(
    comm: &Comm,
    method: &mut impl Method,
    x: &[f64],
    image: &Image,
    components: usize,
) -> Result<Vec<f64>> {
    let ([nx, ny, nz], mut values) = (image.dims, x.iter());
    let mut faces = vec![0.0; components * 2 * ny * nx];
    method.visit_unknowns(|[x, y, z], component| {
        let value = values.next().copied().unwrap_or_default();
        for face in (0..2).filter(|face| z == (nz / 2 + face) % nz) {
            faces[x + nx * (y + ny * (face + 2 * component))] = value;
        }
    })?;
    comm.all_reduce(InPlace, &mut faces).run()?;
    Ok(faces)
}

/// The norm of each voxel's mean flux or stress, with X running fastest.
pub fn magnitudes(
    voxels: &mut Voxels,
    image: &Image,
    mean: &Gradient,
    faces: &[f64],
) -> Result<Vec<f64>> {
    let ([nx, ny, nz], size, uniform) = (image.dims, voxels.size, affine(mean, voxels.size));
    let value = |voxel: usize, entry: usize| {
        let [x, y, face] = corner(entry);
        uniform[entry]
            + faces[(voxel + x) % nx + nx * ((voxel / nx + y) % ny + ny * (face + 2 * (entry / 8)))]
    };
    let mut magnitudes = vec![0.0; nx * ny];
    for phase in [0, 1] {
        let chosen = Vec::from_iter(
            (0..nx * ny).filter(|voxel| image.phase([voxel % nx, voxel / nx, nz / 2]) == phase),
        );
        for batch in chosen.chunks(BATCH) {
            let mut vectors = Vec::from_iter(
                (0..batch.len() * size).map(|at| value(batch[at / size], at % size)),
            );
            voxels.evaluate(phase, &mut vectors, None)?;
            for (&voxel, forces) in batch.iter().zip(vectors.chunks(size)) {
                // Each shear stress is two entries of the tensor.
                let squares = voxels
                    .flux(forces)
                    .into_iter()
                    .enumerate()
                    .map(|(at, flux)| (1 + at / 3) as f64 * flux * flux);
                magnitudes[voxel] = squares.sum::<f64>().sqrt();
            }
        }
    }
    Ok(magnitudes)
}

/// With X to the right and Y upwards.
pub fn write(
    path: &Path,
    magnitudes: &[f64],
    [nx, ny, _]: [usize; 3],
    largest: f64,
) -> io::Result<()> {
    let zoom = (SIDE / nx.max(ny)).max(1);
    let colour = |magnitude: f64| {
        let place = if largest > 0.0 {
            3.0 * magnitude / largest
        } else {
            0.0
        };
        let below = (place as usize).min(2);
        let (from, to) = (COLOURS[below], COLOURS[below + 1]);
        [0, 1, 2].map(|channel| {
            (from[channel] + (place - below as f64) * (to[channel] - from[channel])).round() as u8
        })
    };
    let pixels = (0..ny * zoom)
        .rev()
        .flat_map(|row| (0..nx * zoom).map(move |column| column / zoom + nx * (row / zoom)));
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, (nx * zoom) as u32, (ny * zoom) as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&Vec::from_iter(
        pixels.flat_map(|voxel| colour(magnitudes[voxel])),
    ))?;
    std::fs::write(path, bytes)
}

pub fn check_writable(path: &Path) -> io::Result<()> {
    if !path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("png"))
    {
        return Err(io::Error::other("a picture's name must end in .png"));
    }
    tempfile::tempfile_in(std::path::absolute(path)?.with_file_name("")).map(drop)
}
