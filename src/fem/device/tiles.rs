//! How a term's element vectors and matrices are cut into tiles, and laid out on the device.
//!
//! A kernel writes all tiles of one kind, cell after cell, and then those of the next.

use crate::fem::derivatives::Programs;
use crate::fem::kernel::{Cells, Channel, Program};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::fem) enum Job {
    Energy,
    Residual,
    Product,
    Hessian,
}

impl Job {
    pub fn program(self, programs: &Programs) -> Option<&Program> {
        match self {
            Self::Energy => programs.energy.as_ref(),
            Self::Residual => Some(&programs.residual),
            Self::Product => Some(&programs.product),
            Self::Hessian => Some(&programs.tangent),
        }
    }
}

/// A field on one side of the cells.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    /// That of its first component, and its number among the channels.
    pub channel: Channel,
    pub first_channel: usize,
    pub components: usize,
    /// Among the nodes of all parts.
    pub first_node: usize,
    pub nodes: usize,
}

impl Part {
    pub fn all(cells: &Cells) -> Vec<Self> {
        let (mut parts, mut first_channel, mut first_node) = (Vec::new(), 0, 0);
        while let Some(&channel) = cells.channels.get(first_channel) {
            let (components, nodes) = (
                channel.stride,
                channel.nodes(cells.rule.cell_type.node_count()),
            );
            parts.push(Self {
                channel,
                first_channel,
                components,
                first_node,
                nodes,
            });
            (first_channel, first_node) = (first_channel + components, first_node + nodes);
        }
        parts
    }
}

/// A matrix's tiles have rows and columns, a vector's only rows, and an energy's neither.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kind {
    pub rows: Option<Part>,
    pub columns: Option<Part>,
    /// Whether tiles below the diagonal are left to their transposes.
    pub is_triangle: bool,
    /// How many values a cell has in the earlier kinds.
    pub before: usize,
}

impl Kind {
    /// Those that are not zero.
    pub fn all(cells: &Cells, programs: &Programs, job: Job) -> Vec<Self> {
        let (parts, tangent) = (Part::all(cells), &programs.tangent);
        let sides: Vec<_> = match job {
            Job::Energy => Vec::from_iter(programs.energy.iter().map(|_| [None, None])),
            Job::Residual | Job::Product => parts.iter().map(|&part| [Some(part), None]).collect(),
            Job::Hessian => (parts
                .iter()
                .flat_map(|&rows| parts.iter().map(move |&columns| [rows, columns])))
            .filter(|[rows, columns]| {
                !tangent.is_symmetric || rows.first_node <= columns.first_node
            })
            .filter(|&pair| cells.uses_means || are_coupled(cells, tangent, pair))
            .map(|pair| pair.map(Some))
            .collect(),
        };
        let mut before = 0;
        let kind = |[rows, columns]: [Option<Part>; 2]| {
            let is_diagonal = rows
                .zip(columns)
                .is_some_and(|(rows, columns)| rows.first_node == columns.first_node);
            let kind = Self {
                rows,
                columns,
                is_triangle: is_diagonal && tangent.is_symmetric,
                before,
            };
            before = kind.end();
            kind
        };
        sides.into_iter().map(kind).collect()
    }

    /// Those of its rows and its columns.
    pub fn nodes(&self) -> [usize; 2] {
        [self.rows, self.columns].map(|part| part.map_or(1, |part| part.nodes))
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns].map(|part| part.map_or(1, |part| part.components))
    }

    /// How many values a tile has.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// How many tiles a cell has.
    pub fn count(&self) -> usize {
        let [rows, columns] = self.nodes();
        if self.is_triangle {
            rows * (rows + 1) / 2
        } else {
            rows * columns
        }
    }

    /// How many values a cell has in this kind and the earlier ones.
    pub fn end(&self) -> usize {
        self.before + self.count() * self.len()
    }

    /// The nodes, among those of all parts, that each of a cell's tiles couples.
    pub fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        let ([rows, columns], is_triangle) = (self.nodes(), self.is_triangle);
        let [first_row, first_column] =
            [self.rows, self.columns].map(|part| part.map_or(0, |part| part.first_node));
        let all = (0..rows * columns).map(move |at| [at / columns, at % columns]);
        all.filter_map(move |[slow, fast]| match is_triangle {
            true => (fast <= slow).then_some([first_row + fast, first_column + slow]),
            false => Some([first_row + slow, first_column + fast]),
        })
    }

    /// Where a tile starts among the values of so many cells.
    pub fn offset(&self, cell_count: usize, cell: usize, tile: usize) -> usize {
        cell_count * self.before + (cell * self.count() + tile) * self.len()
    }
}

fn are_coupled(cells: &Cells, tangent: &Program, pair: [Part; 2]) -> bool {
    let width = 1 + cells.dim;
    let [mut rows, columns] =
        pair.map(|part| part.first_channel * width..(part.first_channel + part.components) * width);
    rows.any(|row| {
        tangent.is_zero[row * cells.channels.len() * width..][columns.clone()].contains(&false)
    })
}
