//! The kinds of [`Call`](super::Call). Each is made by a method of [`Comm`](super::Comm), and their
//! names are needed only to store a [`Request`](super::Request).

mod all_to_all;
mod broadcast;
mod cut;
mod gather;
mod messages;
mod reduce;

pub use all_to_all::{AllToAll, AllToAllBoxes};
pub use broadcast::{Barrier, Broadcast};
pub use gather::{Gather, Scatter};
pub use messages::{Receive, Send, SendReceive};
pub use reduce::Reduce;
pub use variants::{Everywhere, Rooted, Scattered};

mod variants {
    /// Marks a gather or a reduction whose result is on one rank.
    #[derive(Debug)]
    pub struct Rooted(pub(super) usize);

    /// Marks a gather or a reduction that has a result on every rank.
    #[derive(Debug)]
    pub struct Everywhere(pub(super) super::super::backend::Reach);

    /// Marks a reduction of which each rank gets a piece.
    #[derive(Debug)]
    pub struct Scattered(pub(super) super::cut::Cut);
}

/// Implements [`Operation`](super::Operation) for a type with the fields `send` and `receive`.
macro_rules! gives_both_buffers {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> crate::comm::Operation for $type
        where
            Self: crate::comm::call::sealed::Prepare,
        {
            type Output = (S, R);
            type Report = ();

            fn into_output(self, _: crate::comm::Status) -> (S, R) {
                (self.send, self.receive)
            }
        }
    )*};
}

use gives_both_buffers;
