//! The flag that moves assembly to a GPU.

use halofem::Result;
use halofem::fem::Model;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Choice {
    #[default]
    Cpu,
    Cuda,
}

impl Choice {
    /// Collective.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub fn apply<const D: usize>(self, model: &mut Model<D>) -> Result<()> {
        match self {
            Self::Cpu => Ok(()),
            #[cfg(feature = "cuda")]
            Self::Cuda => (model.mesh().comm().device()).map(|device| model.set_device(&device)),
            #[cfg(not(feature = "cuda"))]
            Self::Cuda => Err(not_built_in()),
        }
    }
}

#[cfg(not(feature = "cuda"))]
pub fn not_built_in() -> halofem::Error {
    halofem::Error::other("--device cuda needs a build with --features cuda")
}
