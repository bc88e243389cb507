use serde::{Deserialize, Serialize};

/// Why a message or a collective call failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum CommError {
    /// MPI starts once in a process.
    #[error("halofem has already been started in this process")]
    AlreadyStarted,
    /// There is no world yet.
    #[error("halofem has not been started: call `halofem::run` or `halofem::init` first")]
    NotStarted,
    /// The communicator outlived its [`World`](crate::World).
    #[error("MPI has ended: keep the value from `halofem::init` alive while communicating")]
    Ended,
    /// MPI was not started for calls from several threads.
    #[error("only the thread that started MPI may communicate: see `Runtime::mpi_from_any_thread`")]
    WrongThread,
    /// A peer or a root is not in the communicator.
    #[error("there is no rank {rank} in a communicator of {size}")]
    NoSuchRank {
        /// The rank asked for.
        rank: usize,
        /// The number of ranks.
        size: usize,
    },
    /// A buffer does not have the length that the call needs.
    #[error("the {what} has {found} elements where {expected} are needed")]
    Length {
        /// Which buffer.
        what: String,
        /// The length needed.
        expected: usize,
        /// The length given.
        found: usize,
    },
    /// One call cannot carry that many elements.
    #[error("{count} elements are too many for one transfer")]
    TooLarge {
        /// The number of elements.
        count: usize,
    },
    /// An axis is out of range.
    #[error("there is no axis {axis} in an array of {ndim} dimensions")]
    NoSuchAxis {
        /// The axis asked for.
        axis: isize,
        /// The number of dimensions.
        ndim: usize,
    },
    /// An array does not have the shape that the call needs.
    #[error("the {what} has shape {found:?} where {expected:?} is needed")]
    Shape {
        /// Which array.
        what: String,
        /// The shape needed.
        expected: Vec<usize>,
        /// The shape given.
        found: Vec<usize>,
    },
    /// Any other argument is out of range or malformed.
    #[error("invalid {what}: {why}")]
    Invalid {
        /// Which argument.
        what: String,
        /// What is wrong with it.
        why: String,
    },
    /// An element type does not have an operator.
    #[error("{op} is not defined for {element}")]
    UnsupportedOp {
        /// The operator.
        op: String,
        /// The element type.
        element: String,
    },
    /// A message is longer than the buffer that receives it.
    #[error("a message from rank {from} does not fit a buffer of {capacity} elements")]
    Truncated {
        /// The sender.
        from: usize,
        /// The length of the buffer.
        capacity: usize,
    },
    /// The arguments of a collective are wrong on one rank, and not in the same way on all.
    #[error("on rank {rank}, {cause}")]
    OnRank {
        /// The lowest rank whose arguments are wrong.
        rank: usize,
        /// What is wrong with them.
        cause: Box<super::Error>,
    },
    /// Two ranks made calls that do not belong together.
    #[error("ranks disagree: rank {} called {}, but rank {} called {}", ranks[0], calls[0], ranks[1], calls[1])]
    Mismatch {
        /// The two ranks.
        ranks: [usize; 2],
        /// What each one called.
        calls: [String; 2],
    },
    /// Every thread rank has ended or is waiting for another.
    #[error("deadlock: {}", describe_waits(waiting))]
    Deadlock {
        /// The ranks that wait, and what for.
        waiting: Vec<(usize, String)>,
    },
    /// A job or a callback waited for its own stream to get past it.
    #[error("a job cannot wait for its own stream")]
    WaitsForOwnStream,
    /// A value could not be packed for another rank, or unpacked.
    #[error("a value did not survive the trip between ranks: {0}")]
    Encoding(String),
}

impl CommError {
    pub(crate) fn invalid(what: &str, why: impl Into<String>) -> crate::Error {
        Self::Invalid {
            what: what.into(),
            why: why.into(),
        }
        .into()
    }
}

fn describe_waits(waiting: &[(usize, String)]) -> String {
    const SHOWN: usize = 8;
    let mut parts: Vec<_> = (waiting.iter().take(SHOWN))
        .map(|(rank, what)| format!("rank {rank} waits for {what}"))
        .collect();
    if waiting.len() > SHOWN {
        parts.push(format!("{} more ranks wait", waiting.len() - SHOWN));
    }
    parts.join("; ")
}
