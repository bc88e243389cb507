//! The CUDA that turns a formula's outputs into tiles. Products with an output that is always zero are left out.

use super::tiles::{Job, Kind, Part};
use crate::fem::kernel::{Cells, Program};

/// Writes the kinds of tile of one kernel, and notes what they read of a point's record.
pub(super) struct Contraction<'a> {
    cells: &'a Cells,
    program: &'a Program,
    first_equal: &'a [Option<usize>],
    /// The outputs that follow the geometry in a record, each times the weight. `None` is the weight itself.
    kept: Vec<Option<usize>>,
}

impl<'a> Contraction<'a> {
    pub fn new(cells: &'a Cells, program: &'a Program, first_equal: &'a [Option<usize>]) -> Self {
        Self {
            cells,
            program,
            first_equal,
            kept: Vec::new(),
        }
    }

    /// An odd one keeps the threads of a warp on different banks of shared memory.
    pub fn record_len(&self) -> usize {
        (self.geometry_len() + self.kept.len()).max(2) | 1
    }

    /// The body of `keep_outputs`, once all kinds are written.
    pub fn keeping(&self, job: Job) -> String {
        let mut body = match job {
            // A density that is not finite must spoil the vector even where its derivative is finite.
            Job::Residual | Job::Product => format!("    weight += 0.0 * y[{}];\n", self.inputs()),
            Job::Energy | Job::Hessian => String::new(),
        };
        for (kept, place) in self.kept.iter().zip(self.geometry_len()..) {
            let factor = kept.map_or(String::new(), |output| format!(" * y[{output}]"));
            body += &format!("    record[{place}] = weight{factor};\n");
        }
        body
    }

    /// Defines the struct `Kind<number>`, as `deliver` takes it.
    pub fn define(&mut self, kind: &Kind, number: usize) -> String {
        let [height, width] = kind.shape();
        let mut sums: Vec<_> = (0..height * width)
            .map(|entry| self.entry(kind, [entry / width, entry % width]))
            .collect();
        let finish = match kind.rows.zip(kind.columns) {
            Some(parts) if !self.program.means.is_empty() => self.add_mean_terms(parts, &mut sums),
            _ => String::new(),
        };
        let additions = sums.iter().enumerate().flat_map(|(sum, terms)| {
            terms
                .iter()
                .map(move |term| format!("        sums[{sum}] += {term};\n"))
        });
        let [has_test, has_trial] =
            [kind.rows, kind.columns].map(|part| part.is_some_and(|part| !part.channel.is_global));
        format!(
            "struct Kind{number} {{
    static constexpr int COUNT = {}, COLUMNS = {}, LEN = {}, SUMS = {};
    static constexpr bool IS_TRIANGLE = {}, HAS_TEST = {has_test}, HAS_TRIAL = {has_trial};
    static __device__ __forceinline__ void add(const double* record, const double* test, const double* trial, double* sums) {{
{}    }}
    static __device__ __forceinline__ void finish(double* sums) {{
{finish}    }}
}};
",
            kind.count(),
            kind.nodes()[1],
            kind.len(),
            sums.len(),
            kind.is_triangle,
            additions.collect::<String>(),
        )
    }

    /// What a point adds to one entry of a tile.
    fn entry(&mut self, kind: &Kind, [i, j]: [usize; 2]) -> Vec<String> {
        let (Some(rows), Some(columns)) = (kind.rows, kind.columns) else {
            return match kind.rows {
                Some(rows) => self.against("test", rows, i, 0),
                None => Vec::from_iter(self.read(0)),
            };
        };
        let mut terms = Vec::new();
        for (k, row) in self.inputs_of(rows, i).enumerate() {
            for (l, column) in self.inputs_of(columns, j).enumerate() {
                let tangent = self.read(row * self.inputs() + column);
                terms
                    .extend(tangent.map(|tangent| format!("{tangent} * (test[{k}] * trial[{l}])")));
            }
        }
        terms
    }

    /// What a point adds to one component of the element vector whose factors start at the output `first`.
    fn against(&mut self, basis: &str, part: Part, component: usize, first: usize) -> Vec<String> {
        let inputs = self.inputs_of(part, component).enumerate();
        inputs
            .filter_map(|(k, input)| Some(format!("{} * {basis}[{k}]", self.read(first + input)?)))
            .collect()
    }

    /// For each mean, a tile gains the forces' derivative by it times its derivative by the unknowns.
    /// This appends the sums for both, and gives the code that multiplies them.
    fn add_mean_terms(
        &mut self,
        (rows, columns): (Part, Part),
        sums: &mut Vec<Vec<String>>,
    ) -> String {
        let mut sum_of = |terms| {
            sums.push(terms);
            format!("sums[{}]", sums.len() - 1)
        };
        let (inputs, means) = (self.inputs(), self.program.means.len());
        let (volume, mut code) = (sum_of(vec![self.place(None)]), String::new());
        for mean in 0..means {
            let first = inputs * inputs + mean * (2 * inputs + means);
            let by_earlier: Vec<_> = (0..mean)
                .map(|other| sum_of(Vec::from_iter(self.read(first + 2 * inputs + other))))
                .collect();
            let forces: Vec<_> = (0..rows.components)
                .map(|i| sum_of(self.against("test", rows, i, first)))
                .collect();
            for j in 0..columns.components {
                let mut slope = sum_of(self.against("trial", columns, j, first + inputs));
                for (other, factor) in by_earlier.iter().enumerate() {
                    slope += &format!(" + {factor} * slope_{other}_{j}");
                }
                code += &format!("        const double slope_{mean}_{j} = ({slope}) / {volume};\n");
                for (i, force) in forces.iter().enumerate() {
                    code += &format!(
                        "        sums[{}] += {force} * slope_{mean}_{j};\n",
                        i * columns.components + j
                    );
                }
            }
        }
        code
    }

    /// A component's value and gradient, among those of all channels. A global unknown has no gradient.
    fn inputs_of(&self, part: Part, component: usize) -> std::ops::Range<usize> {
        let first = (part.first_channel + component) * (1 + self.cells.dim);
        first
            ..first
                + if part.channel.is_global {
                    1
                } else {
                    1 + self.cells.dim
                }
    }

    fn inputs(&self) -> usize {
        self.cells.channels.len() * (1 + self.cells.dim)
    }

    fn geometry_len(&self) -> usize {
        self.cells.rule.cell_type.dim() * self.cells.dim
    }

    /// An output times the weight, unless it is zero.
    fn read(&mut self, output: usize) -> Option<String> {
        self.first_equal[output].map(|first| self.place(Some(first)))
    }

    fn place(&mut self, wanted: Option<usize>) -> String {
        let position = self
            .kept
            .iter()
            .position(|&kept| kept == wanted)
            .unwrap_or_else(|| {
                self.kept.push(wanted);
                self.kept.len() - 1
            });
        format!("record[{}]", self.geometry_len() + position)
    }
}
