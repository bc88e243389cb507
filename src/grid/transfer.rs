//! The back ends of a transpose.
//!
//! Along a line of ranks, each sends every other one box. A box travels in the output's memory
//! order. If it is one run in that order, MPI gets its own memory, and otherwise a packed copy.

use super::block::Block;
use super::carrier::{Carrier, Channel};
use super::decomposition::Decomposition;
use super::handle::Shared;
use super::scratch::Scratch;
use super::{Axis, GridElement, TransposeBackend};
use crate::Result;
use crate::comm::{Comm, Ranges};

/// This rank's input or output.
#[derive(Clone, Copy)]
pub(super) struct Side<T> {
    pub axis: Axis,
    /// The same on all ranks. Copies are fastest if the strides follow it.
    pub order: [Axis; 3],
    pub interior: Block<T>,
}

struct Transfer<'a, T> {
    decomposition: &'a Decomposition,
    /// The coordinate of the process grid along which the line runs.
    cut: usize,
    line: &'a Comm,
    input: Side<T>,
    output: Side<T>,
    /// Where the boxes to send lie one after another, if they have been packed already.
    packed: Option<*mut T>,
}

impl Shared {
    /// The coordinate of the process grid along which ranks have something to exchange, if any have.
    pub fn cut_between(&self, from: Axis, to: Axis) -> Option<usize> {
        from.cut_of(to)
            .filter(|&cut| self.decomposition.parts[cut] > 1)
    }

    /// Collective.
    ///
    /// # Safety
    /// The sides have the extents of this rank's pencils, whose axes are not X and Z. They are in the carrier's
    /// memory, the input can be read and the output written, and they are apart unless the transfer is in place.
    pub unsafe fn transfer<T: GridElement>(
        &self,
        mut scratch: Scratch<impl Carrier>,
        [input, output]: [Side<T>; 2],
        is_in_place: bool,
    ) -> Result<()> {
        let carrier = &mut scratch.carrier;
        let Some(cut) = self.cut_between(input.axis, output.axis) else {
            let mut source = input.interior;
            if is_in_place {
                let room = carrier.room(source.len())?;
                source = Block::dense(room, source.extents, output.order);
                // SAFETY: the caller's promise, and the room is ours.
                unsafe { carrier.copy(input.interior, source) }?;
            }
            // SAFETY: as above.
            unsafe { carrier.copy(source, output.interior) }?;
            self.return_scratch(scratch);
            return Ok(());
        };
        let transfer = Transfer {
            decomposition: &self.decomposition,
            cut,
            line: &self.lines[cut],
            input,
            output,
            packed: None,
        };
        // SAFETY: the caller's promise. After an error, dropping the scratch waits for its messages.
        unsafe {
            match self.config.transpose_backend {
                TransposeBackend::MpiAllToAll => transfer.all_to_all(&mut scratch, is_in_place),
                TransposeBackend::MpiPipelined => transfer.pipelined(carrier, is_in_place),
                _ => transfer.pairwise(carrier, is_in_place),
            }
        }?;
        self.return_scratch(scratch);
        Ok(())
    }
}

/// The unsafe methods all rest on the promise made to [`Shared::transfer`].
impl<T: GridElement> Transfer<'_, T> {
    fn outgoing(&self, peer: usize) -> Block<T> {
        let (whole, across) = (self.input.interior, self.input.axis as usize);
        let layers = self
            .decomposition
            .part(self.output.axis, self.input.axis, peer);
        let Some(packed) = self.packed else {
            return whole.layers(across, layers);
        };
        let before = whole.layers(across, 0..layers.start).len();
        self.dense(packed.wrapping_add(before), whole.layers(across, layers))
    }

    fn incoming(&self, peer: usize) -> Block<T> {
        let layers = self
            .decomposition
            .part(self.input.axis, self.output.axis, peer);
        self.output
            .interior
            .layers(self.output.axis as usize, layers)
    }

    /// A packed box of the same extents.
    fn dense(&self, first: *mut T, like: Block<T>) -> Block<T> {
        Block::dense(first, like.extents, self.output.order)
    }

    /// The room that a box needs to travel.
    fn room_for(&self, block: Block<T>) -> usize {
        block.run(self.output.order).map_or(block.len(), |_| 0)
    }

    /// For each step, the rank to send to and the one to receive from.
    fn peers(&self) -> impl Iterator<Item = (usize, usize)> + use<T> {
        let (rank, size) = (self.line.rank(), self.line.size());
        (1..size).map(move |step| ((rank + step) % size, (rank + size - step) % size))
    }

    fn channel(&self, turn: usize) -> Channel {
        Channel {
            cut: self.cut,
            turn,
        }
    }

    unsafe fn pack_all(&mut self, carrier: &mut impl Carrier, room: *mut T) -> Result<()> {
        let packed = Self {
            packed: Some(room),
            ..*self
        };
        for peer in 0..self.line.size() {
            // SAFETY: see above, and the room holds the input.
            unsafe { carrier.copy(self.outgoing(peer), packed.outgoing(peer)) }?;
        }
        *self = packed;
        Ok(())
    }

    unsafe fn keep_own(&self, carrier: &mut impl Carrier) -> Result<()> {
        let rank = self.line.rank();
        // SAFETY: see above. In place, the input has been packed.
        unsafe { carrier.copy(self.outgoing(rank), self.incoming(rank)) }
    }

    /// Uses as much `room` as the box needs.
    unsafe fn send(
        &self,
        (carrier, turn): (&mut impl Carrier, usize),
        block: Block<T>,
        room: *mut T,
        to: usize,
    ) -> Result<()> {
        if block.len() == 0 {
            return Ok(());
        }
        // SAFETY: see above. Neither the input nor the room changes until the wait.
        unsafe {
            let run = match block.run(self.output.order) {
                Some(run) => run,
                None => {
                    carrier.copy(block, self.dense(room, block))?;
                    std::ptr::slice_from_raw_parts_mut(room, block.len())
                }
            };
            carrier.send(self.channel(turn), run, to)
        }
    }

    unsafe fn receive(
        &self,
        (carrier, turn): (&mut impl Carrier, usize),
        block: Block<T>,
        room: *mut T,
        from: usize,
    ) -> Result<()> {
        if block.len() == 0 {
            return Ok(());
        }
        let run = (block.run(self.output.order))
            .unwrap_or(std::ptr::slice_from_raw_parts_mut(room, block.len()));
        // SAFETY: see above. Nothing else uses that run until the wait.
        unsafe { carrier.receive(self.channel(turn), run, from) }
    }

    /// After the wait.
    unsafe fn unpack(
        &self,
        carrier: &mut impl Carrier,
        block: Block<T>,
        room: *mut T,
    ) -> Result<()> {
        match self.room_for(block) {
            0 => Ok(()),
            // SAFETY: see above.
            _ => unsafe { carrier.copy(self.dense(room, block), block) },
        }
    }

    unsafe fn pairwise(mut self, carrier: &mut impl Carrier, is_in_place: bool) -> Result<()> {
        let to_receive: usize = self
            .peers()
            .map(|(_, from)| self.room_for(self.incoming(from)))
            .sum();
        let to_send = match is_in_place {
            true => self.input.interior.len(),
            false => self
                .peers()
                .map(|(to, _)| self.room_for(self.outgoing(to)))
                .sum(),
        };
        let room = carrier.room::<T>(to_receive + to_send)?;
        // SAFETY: see above. Each box has a part of the room to itself.
        unsafe {
            if is_in_place {
                self.pack_all(carrier, room.wrapping_add(to_receive))?;
            }
            let mut next = room;
            for (_, from) in self.peers() {
                let block = self.incoming(from);
                self.receive(
                    (carrier, 0),
                    block,
                    take(&mut next, self.room_for(block)),
                    from,
                )?;
            }
            for (to, _) in self.peers() {
                let block = self.outgoing(to);
                self.send(
                    (carrier, 0),
                    block,
                    take(&mut next, self.room_for(block)),
                    to,
                )?;
            }
            self.keep_own(carrier)?;
            carrier.wait(self.channel(0))?;
            next = room;
            for block in self.peers().map(|(_, from)| self.incoming(from)) {
                self.unpack(carrier, block, take(&mut next, self.room_for(block)))?;
            }
        }
        Ok(())
    }

    /// Sender and receiver cut a box alike, along the slowest axis on which it has several layers.
    fn slices(&self, block: Block<T>, bytes: usize) -> impl Iterator<Item = Block<T>> + use<T> {
        let mut axes = self.output.order.into_iter().map(|axis| axis as usize);
        let axis = axes.rfind(|&axis| block.extents[axis] > 1).unwrap_or(0);
        let count = if block.len() == 0 {
            0
        } else {
            block.extents[axis]
        };
        let step = (bytes / size_of::<T>() * count / block.len().max(1)).max(1);
        (0..count)
            .step_by(step)
            .map(move |start| block.layers(axis, start..count.min(start + step)))
    }

    /// The steps of a pipeline: a slice to send and one to receive, either of which may be missing, each
    /// with its peer.
    fn steps(&self, bytes: usize) -> impl Iterator<Item = [Option<(Block<T>, usize)>; 2]> {
        self.peers().flat_map(move |(to, from)| {
            let (mut outgoing, mut incoming) = (
                self.slices(self.outgoing(to), bytes),
                self.slices(self.incoming(from), bytes),
            );
            let step = move || {
                [
                    outgoing.next().zip(Some(to)),
                    incoming.next().zip(Some(from)),
                ]
            };
            std::iter::repeat_with(step).take_while(|step| step.iter().any(Option::is_some))
        })
    }

    unsafe fn pipelined<C: Carrier>(mut self, carrier: &mut C, is_in_place: bool) -> Result<()> {
        // Steps take two turns, each with a room to send from and one to receive in.
        let mut sizes = [[0; 2]; 2];
        for (number, step) in self.steps(C::SLICE_BYTES).enumerate() {
            for way in usize::from(is_in_place)..2 {
                let size = step[way].map_or(0, |(slice, _)| self.room_for(slice));
                sizes[number % 2][way] = size.max(sizes[number % 2][way]);
            }
        }
        let held = if is_in_place {
            self.input.interior.len()
        } else {
            0
        };
        let mut next = carrier.room::<T>(sizes.as_flattened().iter().sum::<usize>() + held)?;
        let rooms = sizes.map(|sizes| sizes.map(|size| take(&mut next, size)));
        let (mut turn, mut arriving) = (0, None);
        // SAFETY: see above. A turn's rooms are used again only after its wait and its unpacking, and
        // slices of a packed input need none.
        unsafe {
            if is_in_place {
                self.pack_all(carrier, next)?;
            }
            self.keep_own(carrier)?;
            for [outgoing, incoming] in self.steps(C::SLICE_BYTES) {
                if let Some((slice, from)) = incoming {
                    self.receive((carrier, turn), slice, rooms[turn][1], from)?;
                }
                if let Some((slice, to)) = outgoing {
                    self.send((carrier, turn), slice, rooms[turn][0], to)?;
                }
                turn = 1 - turn;
                carrier.wait(self.channel(turn))?;
                if let Some((slice, _)) = std::mem::replace(&mut arriving, incoming) {
                    self.unpack(carrier, slice, rooms[turn][1])?;
                }
            }
            carrier.wait(self.channel(1 - turn))?;
            if let Some((slice, _)) = arriving {
                self.unpack(carrier, slice, rooms[1 - turn][1])?;
            }
        }
        Ok(())
    }

    unsafe fn all_to_all(
        self,
        scratch: &mut Scratch<impl Carrier>,
        is_in_place: bool,
    ) -> Result<()> {
        let (rank, size) = (self.line.rank(), self.line.size());
        let (axes, pieces) = ([self.input.axis, self.output.axis], &mut scratch.pieces);
        let travels = |peer: &usize| is_in_place || *peer != rank;
        let route = (axes, T::TYPE, is_in_place);
        let known = pieces
            .iter()
            .position(|(known, _)| *known == route)
            .unwrap_or_else(|| {
                let lengths = |of: &dyn Fn(usize) -> Block<T>| {
                    Ranges::consecutive(
                        (0..size).map(|peer| if travels(&peer) { of(peer).len() } else { 0 }),
                    )
                };
                pieces.push((
                    route,
                    [
                        lengths(&|peer| self.outgoing(peer)),
                        lengths(&|peer| self.incoming(peer)),
                    ],
                ));
                pieces.len() - 1
            });
        let (ranges @ [sent, received], carrier) = (&pieces[known].1, &mut scratch.carrier);
        let outgoing = carrier.room::<T>(sent.end() + received.end())?;
        let incoming = outgoing.wrapping_add(sent.end());
        let most = axes.map(|axis| self.decomposition.largest_len(axis));
        // SAFETY: see above. The ranges tile the two parts of the room.
        unsafe {
            for peer in (0..size).filter(travels) {
                let block = self.outgoing(peer);
                carrier.copy(
                    block,
                    self.dense(outgoing.wrapping_add(sent.of(peer).start), block),
                )?;
            }
            let runs = [(outgoing, sent), (incoming, received)]
                .map(|(first, ranges)| std::ptr::slice_from_raw_parts_mut(first, ranges.end()));
            carrier.all_to_all((self.cut, self.line), runs, ranges, most[0].max(most[1]))?;
            for peer in (0..size).filter(travels) {
                let block = self.incoming(peer);
                carrier.copy(
                    self.dense(incoming.wrapping_add(received.of(peer).start), block),
                    block,
                )?;
            }
            if !is_in_place {
                self.keep_own(carrier)?;
            }
        }
        Ok(())
    }
}

/// The next so many elements of a room.
fn take<T>(next: &mut *mut T, len: usize) -> *mut T {
    std::mem::replace(next, next.wrapping_add(len))
}
