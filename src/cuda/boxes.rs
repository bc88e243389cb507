//! Copies between strided boxes on a device, which pack, unpack and permute.

use smallvec::SmallVec;

use super::{Module, Queue};
use crate::Result;

/// As in the kernels.
const THREADS: usize = 256;
const TILE: usize = 32;

/// One axis of a copy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sweep {
    pub len: usize,
    /// In elements, on the source's side and the target's.
    pub steps: [isize; 2],
}

const SINGLE: Sweep = Sweep {
    len: 1,
    steps: [1, 1],
};

impl Queue {
    /// Copies elements of 1, 2, 4, 8 or 16 bytes, which are aligned to their size.
    ///
    /// # Safety
    /// The source can be read, the target can be written, and they share no element.
    pub unsafe fn copy_box(
        &self,
        [from, to]: [u64; 2],
        element_bytes: usize,
        axes: impl Iterator<Item = Sweep>,
    ) -> Result<()> {
        let mut axes: SmallVec<[Sweep; 6]> = axes.filter(|axis| axis.len != 1).collect();
        if axes.iter().any(|axis| axis.len == 0) {
            return Ok(());
        }
        axes.sort_unstable_by_key(|axis| axis.steps[1].unsigned_abs());
        axes.dedup_by(|outer, inner| {
            let continues = outer.steps == inner.steps.map(|step| step * inner.len as isize);
            inner.len *= if continues { outer.len } else { 1 };
            continues
        });
        if let [Sweep { len, steps: [1, 1] }] = axes[..] {
            // SAFETY: the caller's promise.
            return unsafe { self.copy(from, to, len * element_bytes) };
        }
        let fastest = (0..axes.len()).min_by_key(|&axis| axes[axis].steps[0].unsigned_abs());
        let turns = fastest
            .filter(|&axis| axis > 0)
            .map(|axis| axes.swap(1, axis))
            .is_some();
        axes.resize(axes.len().max(3), SINGLE);
        let (names, blocks) = match turns {
            true => (
                [c"tiles_1", c"tiles_2", c"tiles_4", c"tiles_8", c"tiles_16"],
                axes[0].len.div_ceil(TILE) * axes[1].len.div_ceil(TILE) * axes[2].len,
            ),
            false => (
                [c"rows_1", c"rows_2", c"rows_4", c"rows_8", c"rows_16"],
                (axes[0].len * axes[1].len * axes[2].len).div_ceil(THREADS),
            ),
        };
        let kernel = Module::lasting(self, include_str!("boxes.cu"))?
            .kernel(names[element_bytes.ilog2() as usize])?;
        let mut arguments = [0; 11];
        for (words, Sweep { len, steps }) in arguments[2..].chunks_exact_mut(3).zip(&axes) {
            words.copy_from_slice(&[*len as u64, steps[0] as u64, steps[1] as u64]);
        }
        // Each place along any further axes gets a launch of its own.
        for mut place in 0..axes[3..].iter().map(|axis| axis.len).product() {
            arguments[..2].copy_from_slice(&[from, to]);
            for Sweep { len, steps } in &axes[3..] {
                for (address, step) in arguments.iter_mut().zip(steps) {
                    *address = address
                        .wrapping_add_signed((place % len * element_bytes) as i64 * *step as i64);
                }
                place /= len;
            }
            // SAFETY: the caller's promise, and the kernel visits just the box.
            unsafe { kernel.launch(self, [blocks, THREADS], arguments) }?;
        }
        Ok(())
    }
}
