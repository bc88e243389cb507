//! What an operation needs while it runs. It grows on first use and is then kept.

use std::sync::Arc;

use super::agreement::Ballot;
use super::{Axis, ElementType, GridElement};
use crate::comm::{Comm, Messages, Ranges};
use crate::huge_pages;

/// Memory for elements of any type.
#[derive(Debug, Default)]
pub(super) struct Room(Vec<u64>);

impl Room {
    /// The address of `len` elements, with whatever they last held. Earlier addresses lapse.
    pub fn for_elements<T: GridElement>(&mut self, len: usize) -> *mut T {
        let words = (len * size_of::<T>()).div_ceil(size_of::<u64>());
        if self.0.len() < words {
            // The old memory goes first.
            self.0 = Vec::new();
            self.0 = huge_pages::zeros(words);
        }
        self.0.as_mut_ptr().cast()
    }
}

#[derive(Debug)]
pub(super) struct Scratch<C> {
    pub carrier: C,
    /// On the whole grid. It is dropped before the ballots, which waits for it.
    pub vote: Messages,
    /// This rank's, and the least of all. They stay where they are when the scratch moves.
    pub ballots: Vec<Ballot>,
    pub pieces: Vec<(Route, [Arc<Ranges>; 2])>,
}

/// What the pieces of an all-to-all depend on: the axes, the type, and whether it is in place.
pub(super) type Route = ([Axis; 2], ElementType, bool);

impl<C> Scratch<C> {
    pub fn new(comm: &Comm, carrier: C) -> Self {
        Self {
            carrier,
            vote: Messages::new(comm, 1),
            ballots: vec![Ballot::default(); 2],
            pieces: Vec::new(),
        }
    }
}
