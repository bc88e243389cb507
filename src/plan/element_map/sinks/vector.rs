//! Adding element vectors.

use super::{Lanes, Target, add_run};
use crate::plan::elements::Part;
use crate::plan::{Batch, Elements};

/// Takes the vectors of one [`Batch`].
pub struct VectorSink<'a> {
    target: *mut f64,
    set: &'a Elements,
    batch: Batch<'a>,
}

impl std::fmt::Debug for VectorSink<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("VectorSink").finish_non_exhaustive()
    }
}

impl<'a> VectorSink<'a> {
    /// # Safety
    /// The target is a local vector, whose entries of this batch nobody else uses meanwhile.
    pub(in crate::plan::element_map) unsafe fn new(
        target: Target,
        set: &'a Elements,
        batch: Batch<'a>,
    ) -> Self {
        Self {
            target: target.0,
            set,
            batch,
        }
    }

    /// Adds the vector of the batch's element number `first`.
    ///
    /// A SIMD kernel may give the vectors of several consecutive elements, interleaved: the first
    /// entry of each, then the second, and so on. Those past the end of the batch are ignored.
    ///
    /// # Panics
    /// If `values` does not hold a whole number of vectors, or `first` is past the end.
    pub fn add(&mut self, first: usize, values: &[f64]) {
        let lanes = Lanes::new(self.batch, first, self.set.unknowns_each(), values);
        let mut entry = 0;
        for part in &self.set.parts {
            // SAFETY: the promise made to `new`; the part's entries follow the earlier parts'.
            unsafe { with_shape!(part, add_vectors(part, lanes, entry, self.target)) };
            entry += part.nodes_each * part.field.components;
        }
    }
}

/// # Safety
/// The shape is the part's, its entries start at `first_entry`, and the target is as promised to the sink.
#[inline(always)]
unsafe fn add_vectors(
    nodes: usize,
    components: usize,
    part: &Part,
    lanes: Lanes<'_>,
    first_entry: usize,
    target: *mut f64,
) {
    let (connectivity, field) = (
        part.connectivity.as_ptr(),
        target.wrapping_add(part.field.first),
    );
    for (lane, &element) in lanes.elements.iter().enumerate() {
        for a in 0..nodes {
            // SAFETY: see the parent module's docs.
            unsafe {
                let node = *connectivity.add(element as usize * nodes + a) as usize;
                let terms = lanes.at(lane, first_entry + a * components);
                add_run(field.add(node * components), terms, lanes.count, components);
            }
        }
    }
}
