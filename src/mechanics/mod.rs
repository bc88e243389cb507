//! Materials, loads, contact and cohesive bonds for solids, and heat conduction.
//!
//! All of it is written on the public API of [`fem`](crate::fem) and [`expr`](crate::expr), so a
//! material of your own is no different.
//!
//! ```
//! use halofem::comm::Comm;
//! use halofem::fem::{Model, Region};
//! use halofem::mechanics::{NeoHookean, Solid};
//! use halofem::mesh::{CellType, Mesh};
//!
//! let mesh = Mesh::grid(&Comm::serial(), CellType::Quad4, &[8, 4], &[2.0, 1.0])?;
//! let mut model = Model::<2>::new(&mesh)?;
//! let (u, load) = (model.vector_field("u"), model.parameter("load"));
//! let solid = Solid::new(u).locking_free();
//! let stress = solid.add(&mut model, Region::ALL, |_| NeoHookean::new(1.0, 5000.0))?;
//! solid.add_following_pressure(&mut model, "ymax", |p| p.parameter(load))?;
//! model.fix(u, "xmin", [0.0; 2])?;
//! # Ok::<(), halofem::Error>(())
//! ```

mod cohesion;
mod cohesive_laws;
mod conduction;
mod contact;
mod coulomb;
mod elastic;
mod hyperelastic;
mod material;
mod obstacle;
mod plastic;
mod solid;

pub use cohesion::Cohesion;
pub use cohesive_laws::{Bilinear, Broken, CohesiveLaw, Exponential, Opening};
pub use conduction::Conduction;
pub use contact::{Contact, Touch};
pub use elastic::{LinearElastic, Orthotropic};
pub use hyperelastic::{MooneyRivlin, NeoHookean, Ogden, StVenantKirchhoff};
pub use material::{Material, Theory};
pub use obstacle::Obstacle;
pub use plastic::{J2Plasticity, Plastic};
pub use solid::{Solid, von_mises};
