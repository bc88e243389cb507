//! Orders points along a Hilbert curve.

/// Halvings of the bounding cube: as many as fit three axes into 64 bits.
const LEVELS: u32 = 21;

/// A curve through the first `dim` coordinates of a cube.
pub(super) struct Curve {
    hilbert: Hilbert,
    low: [f64; 3],
    scale: f64,
}

impl Curve {
    pub fn around([low, high]: [[f64; 3]; 2], dim: usize) -> Self {
        let side = (0..dim)
            .map(|axis| high[axis] - low[axis])
            .fold(0.0, f64::max);
        Self {
            hilbert: Hilbert::new(dim as u32),
            low,
            scale: f64::from((1 << LEVELS) - 1) / side,
        }
    }

    /// How far along the curve a point is.
    #[inline]
    pub fn key(&self, x: [f64; 3]) -> u64 {
        let step = |k: usize| ((x[k] - self.low[k]) * self.scale) as u32;
        let dim = self.hilbert.dim as usize;
        self.hilbert
            .key([0, 1, 2].map(|k| if k < dim { step(k) } else { 0 }))
    }

    /// The positions of the points in the order of the curve. Ids order those that it cannot.
    pub fn order(&self, points: &[[f64; 3]], ids: &[u64]) -> Vec<u32> {
        let mut keyed: Vec<_> = points
            .iter()
            .zip(0..)
            .map(|(&x, position)| (self.key(x), position))
            .collect();
        keyed.sort_unstable_by_key(|&(key, _)| key);
        for alike in keyed
            .chunk_by_mut(|a, b| a.0 == b.0)
            .filter(|alike| alike.len() > 1)
        {
            alike.sort_unstable_by_key(|&(_, position)| ids[position as usize]);
        }
        keyed.into_iter().map(|(_, position)| position).collect()
    }
}

/// The curve as a state machine. A state is the corner at which the curve enters a cube and the
/// axis along which it leaves.
struct Hilbert {
    dim: u32,
    /// At `8 * state + octant`: 8 times the state of that octant, plus its place along the curve.
    steps: [u8; 256],
}

impl Hilbert {
    fn new(dim: u32) -> Self {
        let corners = 1_u32 << dim;
        let gray = |place: u32| place ^ place >> 1;
        let rotate = |bits: u32, by: u32| (bits << by | bits >> (dim - by)) % corners;
        let mut steps = [0; 256];
        for (entry, axis) in (0..corners).flat_map(|entry| (0..dim).map(move |axis| (entry, axis)))
        {
            let turn = (axis + 1) % dim;
            for place in 0..corners {
                let (inner_entry, inner_axis) = match place {
                    0 => (0, 0),
                    _ => (gray((place - 1) & !1), ((place - 1) | 1).trailing_ones()),
                };
                let octant = rotate(gray(place), turn) ^ entry;
                let next = (entry ^ rotate(inner_entry, turn)) * dim + (turn + inner_axis) % dim;
                steps[(8 * (entry * dim + axis) + octant) as usize] = (8 * next + place) as u8;
            }
        }
        Self { dim, steps }
    }

    #[inline]
    fn key(&self, [x, y, z]: [u32; 3]) -> u64 {
        let (mut key, mut step) = (0, 0_u8);
        for level in (0..LEVELS).rev() {
            let octant = (x >> level & 1) | (y >> level & 1) << 1 | (z >> level & 1) << 2;
            step = self.steps[usize::from(step & !7 | octant as u8)];
            key = key << self.dim | u64::from(step & 7);
        }
        key
    }
}
