//! Taking fixed unknowns out of the global system.

use super::Layout;
use crate::Result;
use crate::plan::check;
use crate::plan::numbering::{ABSENT, GhostBlock, Numbering};

const FIXED: u64 = u64::MAX;

impl Layout {
    /// The same local vector, with these local unknowns fixed and the rest numbered again.
    ///
    /// An unknown that any rank fixes is fixed on all. It keeps its place in the local vector,
    /// reads as 0 in a forward scatter, and adds to no row or column. Collective.
    pub fn with_fixed(&self, unknowns: &[u32]) -> Result<Self> {
        let (comm, old) = (&self.comm, &*self.numbering);
        comm.agree(check::indices(
            comm,
            "local unknown",
            unknowns,
            self.local_len(),
        ))?;
        let mut is_fixed = vec![false; old.row_count()];
        for row in unknowns
            .iter()
            .map(|&unknown| old.row_of[unknown as usize])
            .filter(|&row| row != ABSENT)
        {
            is_fixed[row as usize] = true;
        }
        let owned_len = old.owned_len();
        for (_, rows) in old.notify_owners(comm, |ghost| is_fixed[owned_len + ghost])? {
            rows.into_iter()
                .for_each(|row| is_fixed[row as usize] = true);
        }

        let free_count = is_fixed[..owned_len]
            .iter()
            .filter(|fixed| !**fixed)
            .count();
        let first_owned = comm.offset(free_count as u64)?;
        let mut numbers = first_owned..;
        let mut new_index: Vec<_> = is_fixed[..owned_len]
            .iter()
            .map(|&fixed| {
                if fixed {
                    FIXED
                } else {
                    numbers.next().unwrap_or(FIXED)
                }
            })
            .collect();
        new_index.extend(old.ask_owners(comm, |row| new_index[row as usize])?);

        let (mut owned_widths, mut ghost_blocks) = (Vec::new(), Vec::new());
        for block in 0..old.blocks.len() {
            let rows = old.blocks.rows(block);
            let mut free = rows
                .clone()
                .map(|row| new_index[row as usize])
                .filter(|&index| index != FIXED);
            let Some(start) = free.next() else { continue };
            let width = 1 + free.count() as u32;
            match (rows.start as usize).checked_sub(owned_len) {
                Some(ghost) => ghost_blocks.push(GhostBlock {
                    start,
                    width,
                    owner: old.owner_of_ghost(ghost),
                }),
                None => owned_widths.push(width),
            }
        }
        let globals = old.row_of.iter().map(|&row| {
            new_index
                .get(row as usize)
                .copied()
                .filter(|&index| index != FIXED)
        });
        let mut numbering =
            Numbering::new(comm, first_owned, &owned_widths, ghost_blocks, globals)?;
        // Rollers on every node leave blocks of one width that are not the same components.
        if numbering.block_size != old.block_size {
            numbering.block_size = 1;
        }
        Ok(Self {
            numbering: numbering.into(),
            ..self.clone()
        })
    }
}
