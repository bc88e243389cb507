//! The ways in which values can travel. All give the same results.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::{GridError, Unsupported};

/// What a back end is built on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BackendFamily {
    /// The grid's communicator, whether its ranks are MPI processes or threads.
    Mpi,
    /// NVIDIA's collectives library, which is not built in.
    Nccl,
    /// NVIDIA's one-sided library, which is not built in.
    Nvshmem,
}

impl BackendFamily {
    /// Choosing a back end of a family that is not gives [`GridError::NotSupported`].
    pub fn is_built_in(self) -> bool {
        self == Self::Mpi
    }
}

/// Defines an enum of back ends, each with its family and display name. The first is the default.
macro_rules! backends {
    ($(#[$doc:meta])* $type:ident { $($(#[$meta:meta])* $variant:ident: $family:ident, $name:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$meta])* $variant,)*
        }

        impl $type {
            /// Every one that can be named, built in or not.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// What it is built on.
            pub fn family(self) -> BackendFamily {
                match self {
                    $(Self::$variant => BackendFamily::$family,)*
                }
            }

            pub(super) fn check(self) -> Result<()> {
                if self.family().is_built_in() {
                    return Ok(());
                }
                let name = self.to_string();
                Err(GridError::NotSupported(Unsupported::Backend { name }).into())
            }
        }

        impl Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $name,)*
                })
            }
        }
    };
}

backends! {
    /// How a transpose sends its values.
    TransposeBackend {
        /// One message for each pair of ranks, all in flight together.
        #[default]
        MpiPairwise: Mpi, "MPI_P2P";
        /// Peer after peer, in slices that are packed while the one before travels.
        MpiPipelined: Mpi, "MPI_P2P (pipelined)";
        /// One all-to-all.
        MpiAllToAll: Mpi, "MPI_A2A";
        /// NCCL's messages.
        Nccl: Nccl, "NCCL";
        /// The same, pipelined.
        NcclPipelined: Nccl, "NCCL (pipelined)";
        /// One-sided writes.
        Nvshmem: Nvshmem, "NVSHMEM";
        /// The same, pipelined.
        NvshmemPipelined: Nvshmem, "NVSHMEM (pipelined)";
        /// One-sided writes by GPU kernels.
        NvshmemSm: Nvshmem, "NVSHMEM_SM";
    }
}

backends! {
    /// How a halo update sends its values.
    HaloBackend {
        /// Both halos travel together.
        #[default]
        Mpi: Mpi, "MPI";
        /// The low halos arrive before the high ones leave.
        MpiBlocking: Mpi, "MPI (blocking)";
        /// NCCL's messages.
        Nccl: Nccl, "NCCL";
        /// One-sided writes.
        Nvshmem: Nvshmem, "NVSHMEM";
        /// The same, one peer after the other.
        NvshmemBlocking: Nvshmem, "NVSHMEM (blocking)";
    }
}
