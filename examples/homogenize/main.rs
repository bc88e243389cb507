//! The effective conductivity or stiffness of a periodic voxel image, by FFT or by a sparse matrix.
//! Both methods solve the same equations. See `docs/homogenisation.md`.
//!
//!     mpirun -n 2 homogenize --image sample.npy --contrast 10 --physics elasticity

mod image;
#[path = "../common/launch.rs"]
mod launch;
mod material;
mod method;
mod pencils;
mod picture;
mod reference;
mod sparse;
mod voxels;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use halofem::comm::{Comm, Op};
use halofem::{Error, Result};
use serde_json::json;

use image::Image;
use material::Material;
use method::{Effective, Method, homogenise};
use pencils::Pencils;
use sparse::Sparse;
use voxels::Voxels;

/// Finds the mean flux or stress and the effective tangent of a periodic image of two phases. By default
/// that is one layer of voxels with a square of phase 1 in its middle. Runs alone or under mpirun.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// Voxels along a side, an even number
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = even)]
    size: usize,
    /// A centred cube of side N/2 in N³ voxels
    #[arg(long)]
    cube: bool,
    /// A NumPy array of phases 0 and 1, indexed by [x, y, z], of any integer or boolean type
    #[arg(long, value_name = "FILE.npy", conflicts_with_all = ["size", "cube"])]
    image: Option<PathBuf>,
    /// The conductivity or Young's modulus of phase 1. That of phase 0 is 1
    #[arg(long, value_name = "K", default_value_t = 10.0, value_parser = contrast)]
    contrast: f64,
    #[arg(long, value_enum, default_value = "fft")]
    method: MethodName,
    #[arg(long, value_enum, default_value = "conduction")]
    physics: Physics,
    /// Poisson's ratio of both phases, or of each [default: 0.3]
    #[arg(
        long,
        value_name = "NU[,NU]",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    poisson: Vec<f64>,
    /// Adds B/4 times the fourth power of the gradient or strain to the energy of phase 1
    #[arg(long, value_name = "B", value_parser = positive)]
    stiffening: Option<f64>,
    /// The mean gradient X,Y,Z, or the engineering strains XX,YY,ZZ,YZ,XZ,XY [default: 1, then zeros]
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    mean: Vec<f64>,
    /// Draw the norm of the flux or stress in the middle layer in this .png file
    #[arg(long, value_name = "FILE", default_value = "homogenize.png")]
    picture: PathBuf,
    /// Print one JSON object; progress then goes to standard error
    #[arg(long)]
    json: bool,
    /// Options for PETSc, such as -ksp_monitor
    #[arg(last = true)]
    petsc_options: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum MethodName {
    Fft,
    Sparse,
}

#[derive(Clone, Copy, ValueEnum)]
enum Physics {
    Conduction,
    Elasticity,
}

fn even(text: &str) -> Result<usize, &'static str> {
    let size = text
        .parse()
        .ok()
        .filter(|size: &usize| (2..=4096).contains(size) && size.is_multiple_of(2));
    size.ok_or("it must be an even number from 2 to 4096")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|x: &f64| x.is_normal() && *x > 0.0);
    number.ok_or("it must be a positive number")
}

/// Rounding in the stiffer phase costs the other as many digits as the contrast has.
fn contrast(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|x: &f64| (1e-8..=1e8).contains(x));
    number.ok_or("it must be a positive number from 1e-8 to 1e8")
}

impl Arguments {
    fn material(&self) -> Result<Material> {
        let (moduli, stiffening) = ([1.0, self.contrast], self.stiffening.unwrap_or(0.0));
        let is_stable = self
            .poisson
            .iter()
            .all(|&ratio| ratio > -1.0 && ratio < 0.5);
        match (self.physics, self.poisson.as_slice()) {
            (Physics::Conduction, []) => Ok(Material::conduction(moduli, stiffening)),
            (Physics::Conduction, _) => Err(Error::other("--poisson needs --physics elasticity")),
            (_, []) => Ok(Material::elasticity(moduli, [0.3; 2], stiffening)),
            (_, &[both]) if is_stable => Ok(Material::elasticity(moduli, [both; 2], stiffening)),
            (_, &[first, second]) if is_stable => {
                Ok(Material::elasticity(moduli, [first, second], stiffening))
            }
            _ => Err(Error::other(
                "--poisson takes one or two numbers above -1 and below 0.5",
            )),
        }
    }

    fn mean(&self, count: usize) -> Result<Vec<f64>> {
        // Far beyond these, squares overflow and PETSc's absolute tolerance takes over.
        let is_moderate = |entry: &f64| *entry == 0.0 || (1e-20..=1e20).contains(&entry.abs());
        match self.mean.len() {
            0 => Ok((0..count).map(|entry| f64::from(entry == 0)).collect()),
            len if len == count && self.mean.iter().all(is_moderate) => Ok(self.mean.clone()),
            _ => Err(Error::other(format!(
                "--mean takes {count} finite numbers for this physics, each 0 or of a size from 1e-20 to 1e20"
            ))),
        }
    }

    /// Prints a line of progress, once.
    fn say(&self, world: &Comm, line: impl std::fmt::Display) {
        match (world.rank(), self.json) {
            (0, true) => eprintln!("{line}"),
            (0, false) => println!("{line}"),
            _ => {}
        }
    }
}

/// Names the file in any error. Collective.
fn agree_on_file<T>(world: &Comm, path: &Path, outcome: std::io::Result<T>) -> Result<T> {
    world.agree(outcome.map_err(|cause| Error::other(format!("{}: {cause}", path.display()))))
}

/// The most memory that this process has had, where the system tells.
fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(1024 * line.split_whitespace().next()?.parse::<u64>().ok()?)
}

struct Job<'a> {
    world: &'a Comm,
    arguments: &'a Arguments,
    image: &'a Image,
    components: usize,
    mean: &'a [f64],
    start: Instant,
    /// Newton's and Krylov's, in all solves.
    iterations: [usize; 2],
}

impl Job<'_> {
    /// Also returns the faces of the picture's layer.
    fn run(&mut self, mut method: impl Method) -> Result<(Effective, Vec<f64>)> {
        let effective = homogenise(
            &mut method,
            self.mean,
            self.image.dims,
            |what, [newton, krylov]| {
                self.iterations = [self.iterations[0] + newton, self.iterations[1] + krylov];
                let seconds = self.start.elapsed().as_secs_f64();
                self.arguments.say(
                    self.world,
                    format!(
                        "{what}: {newton} Newton and {krylov} Krylov iterations, at {seconds:.2} s"
                    ),
                );
            },
        )?;
        let faces = picture::gather_faces(
            self.world,
            &mut method,
            &effective.periodic_part,
            self.image,
            self.components,
        )?;
        Ok((effective, faces))
    }
}

fn program(world: &Comm, arguments: Arguments) -> Result<()> {
    let (material, is_first, path) = (arguments.material()?, world.rank() == 0, &arguments.picture);
    let mean = arguments.mean(material.directions().len())?;
    if arguments.json {
        halofem::petsc::print_to_stderr()?;
    }
    agree_on_file(
        world,
        path,
        if is_first {
            picture::check_writable(path)
        } else {
            Ok(())
        },
    )?;
    let image = match (&arguments.image, arguments.size) {
        (Some(path), _) => agree_on_file(world, path, Image::read(path))?,
        (None, 1025..) if arguments.cube => {
            return Err(Error::other("with --cube, --size can be at most 1024"));
        }
        (None, n) => Image::inclusion([n, n, if arguments.cube { n } else { 1 }]),
    };
    let [nx, ny, nz] = image.dims;
    arguments.say(
        world,
        format!(
            "{nx} x {ny} x {nz} voxels, {:.2} % of them of phase 1",
            100.0 * image.fraction()
        ),
    );

    let (components, start) = (material.components, Instant::now());
    let mut job = Job {
        world,
        arguments: &arguments,
        image: &image,
        components,
        mean: &mean,
        start,
        iterations: [0; 2],
    };
    let (gradient, mut voxels) = (material.gradient_of(&mean), Voxels::new(&material)?);
    let (effective, faces) = match arguments.method {
        MethodName::Fft => job.run(Pencils::new(
            world,
            &image,
            &material,
            gradient,
            &mut voxels,
        )?),
        MethodName::Sparse => job.run(Sparse::new(
            world,
            &image,
            &material,
            gradient,
            voxels.is_linear()?,
        )?),
    }?;
    let seconds = world.all_reduce_value(start.elapsed().as_secs_f64(), Op::Max)?;
    let peak_bytes = world.all_reduce_value(peak_bytes().unwrap_or(0), Op::Sum)?;

    let (flux, tangent) = match arguments.physics {
        Physics::Conduction => ("flux", "conductivity"),
        Physics::Elasticity => ("stress", "stiffness"),
    };
    let row =
        |entries: &[f64]| String::from_iter(entries.iter().map(|entry| format!("{entry:17.8e}")));
    arguments.say(
        world,
        format!("mean {flux}\n{}\n{tangent}", row(&effective.mean_flux)),
    );
    effective
        .tangent
        .iter()
        .for_each(|column| arguments.say(world, row(column)));
    if arguments.json && is_first {
        let fields = json!({
            tangent: effective.tangent,
            format!("mean_{flux}"): effective.mean_flux,
            "iterations": job.iterations[1],
            "newton_iterations": job.iterations[0],
            "voxels": image.dims,
            "ranks": world.size(),
            "solve_s": seconds,
            "peak_bytes": (peak_bytes > 0).then_some(peak_bytes),
        });
        println!("{fields}");
    }

    let magnitudes = picture::magnitudes(&mut voxels, &image, &gradient, &faces)?;
    let largest = magnitudes.iter().copied().fold(0.0, f64::max);
    agree_on_file(
        world,
        path,
        if is_first {
            picture::write(path, &magnitudes, image.dims, largest)
        } else {
            Ok(())
        },
    )?;
    arguments.say(
        world,
        format!(
            "{}: the {flux} at z = {}, from 0 (dark) to {largest:.4e} (bright)",
            path.display(),
            nz / 2
        ),
    );
    Ok(())
}

fn main() -> ExitCode {
    launch::run(program)
}
