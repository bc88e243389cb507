//! A function as CUDA source.

use rustc_hash::FxHashMap;

use super::Function;
use super::graph::{Edge, Graph, Node};
use super::operation::{Binary, Unary};

/// What [`Binary::evaluate`] means by a comparison.
const HELPERS: &str = "\
__device__ __forceinline__ double if_at_least(double x, double y, double then, double otherwise) {
    return x >= y ? then : x < y ? otherwise : __longlong_as_double(0x7ff8000000000000LL);
}
";

pub(crate) struct CudaFunction {
    /// Defines `formula(inputs, parameters, outputs)`, on arrays of `double`.
    pub source: String,
    /// For each output, the first that is always equal to it, unless it is always zero.
    pub first_equal: Vec<Option<usize>>,
}

impl Function {
    pub(crate) fn to_cuda(&self) -> CudaFunction {
        let Self { graph, outputs } = &self.for_evaluation();
        let mut source = format!(
            "{HELPERS}\n__device__ __forceinline__ void formula(const double* x, const double* parameters, double* y) {{\n"
        );
        for edge in graph.reachable(outputs) {
            source += &format!(
                "    const double v{} = {};\n",
                edge.node(),
                expression(graph, edge)
            );
        }
        let (mut firsts, mut first_equal) = (FxHashMap::default(), Vec::new());
        for (number, &output) in outputs.iter().enumerate() {
            source += &format!("    y[{number}] = {};\n", operand(output));
            first_equal.push(
                (graph.value(output) != Some(0.0)).then(|| *firsts.entry(output).or_insert(number)),
            );
        }
        source += "}\n";
        CudaFunction {
            source,
            first_equal,
        }
    }
}

/// A literal with the same bits.
pub(crate) fn cuda_literal(number: f64) -> String {
    match number.is_finite() {
        true => format!("{number:e}"),
        false => format!("__longlong_as_double({}LL)", number.to_bits() as i64),
    }
}

fn operand(edge: Edge) -> String {
    format!(
        "{}v{}",
        if edge.is_negated() { "-" } else { "" },
        edge.node()
    )
}

fn expression(graph: &Graph, edge: Edge) -> String {
    match graph[edge] {
        Node::Constant(bits) => cuda_literal(f64::from_bits(bits)),
        Node::Input(index) => format!("x[{index}]"),
        Node::Parameter(index) => format!("parameters[{index}]"),
        Node::Add(x, y) => format!("{} + {}", operand(x), operand(y)),
        Node::Mul(x, y) => format!("{} * {}", operand(x), operand(y)),
        Node::Unary(function, x) => unary(function, &operand(x)),
        Node::Binary(function, x, y) => binary(function, &operand(x), &operand(y)),
        Node::Placeholder(_) | Node::Held(_) | Node::Remainder(..) => {
            unreachable!("these serve differentiation, and are gone by now")
        }
    }
}

fn unary(function: Unary, x: &str) -> String {
    let name = match function {
        Unary::Recip => return format!("1.0 / {x}"),
        Unary::IsFinite => return format!("0.0 * {x} == 0.0 ? 1.0 : -1.0"),
        Unary::Sqrt | Unary::Norm => "sqrt",
        Unary::Cbrt => "cbrt",
        Unary::Ln => "log",
        Unary::Exp => "exp",
        Unary::Sin => "sin",
        Unary::Cos => "cos",
        Unary::Tan => "tan",
        Unary::Tanh => "tanh",
        Unary::Atan => "atan",
        Unary::Abs => "fabs",
    };
    format!("{name}({x})")
}

fn binary(function: Binary, x: &str, y: &str) -> String {
    match function {
        Binary::Pow => format!("pow({x}, {y})"),
        Binary::Min => format!("if_at_least({y}, {x}, {x}, {y})"),
        Binary::Max => format!("if_at_least({x}, {y}, {x}, {y})"),
        Binary::AtLeast => format!("if_at_least({x}, {y}, 1.0, -1.0)"),
        Binary::Both => format!("{x} < 0.0 || {y} < 0.0 ? -1.0 : {x} * {y}"),
        Binary::Gate => format!("{x} < 0.0 ? 0.0 : {x} * {y}"),
    }
}
