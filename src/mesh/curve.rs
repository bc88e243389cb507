//! Orders points along a Hilbert curve.

use super::check::bounds;

/// Halvings of the bounding cube: as many as fit three axes into 64 bits.
const LEVELS: u32 = 21;

/// The positions of the points in the order of the curve through their first `dim` coordinates.
/// Points that the curve cannot tell apart keep their order.
pub(super) fn hilbert_order(points: &[[f64; 3]], dim: usize) -> Vec<u32> {
    let [low, high] = bounds(points.iter().copied());
    let side = (0..dim)
        .map(|axis| high[axis] - low[axis])
        .fold(0.0, f64::max);
    let scale = f64::from((1 << LEVELS) - 1) / side;
    let curve = Hilbert::new(dim as u32);
    let key = |x: &[f64; 3]| {
        curve.key([0, 1, 2].map(|k| {
            if k < dim {
                ((x[k] - low[k]) * scale) as u32
            } else {
                0
            }
        }))
    };
    let mut keyed: Vec<u128> = points
        .iter()
        .zip(0..)
        .map(|(x, position)| u128::from(key(x)) << 32 | position)
        .collect();
    keyed.sort_unstable();
    keyed.into_iter().map(|keyed| keyed as u32).collect()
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
