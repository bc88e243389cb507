//! Where a term, a constraint or a result holds.

use std::fmt;

use super::VectorField;
use super::field::Handle;
use crate::Result;
use crate::error::ModelError;
use crate::mesh::{CellBlock, Group, Mesh};

/// A part of a mesh, and how to integrate over it. A `&str` converts to a group.
///
/// A group may hold cells, facets, edges or nodes. Over nodes, an integral is a sum.
///
/// ```
/// use halofem::fem::{Model, Region};
/// use halofem::mesh::{CellType, Mesh};
///
/// let plate = Mesh::grid(&halofem::comm::Comm::serial(), CellType::Quad4, &[4, 4], &[1.0, 1.0])?;
/// let mut model = Model::<2>::new(&plate)?;
/// let heat = model.scalar_field("temperature");
/// model.energy(Region::ALL, |p| p.grad(heat).norm_squared() / 2.0)?;
/// model.energy(Region::group("xmax").at_nodes(), |p| p.value(heat).powi(2))?;
/// assert!(model.energy("no such group", |p| p.value(heat)).is_err());
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub(super) place: Place,
    pub(super) quadrature: Option<Quadrature>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    All,
    Global,
    Group(String),
    /// An interface, which has the facets of its first side.
    Between([String; 2]),
    /// The nodes of a surface that a displacement may bring up against another.
    Facing(Handle, [String; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quadrature {
    /// Enough for the stiffness of an undistorted cell.
    Stiffness,
    /// Enough for its mass too.
    Mass,
    Degree(usize),
    Nodes,
}

impl Region {
    /// Every cell.
    pub const ALL: Self = Self::at(Place::All);

    /// No part of the mesh: a formula of global unknowns and parameters, which counts once.
    pub const GLOBAL: Self = Self::at(Place::Global);

    const fn at(place: Place) -> Self {
        Self {
            place,
            quadrature: None,
        }
    }

    /// The group of this name.
    pub fn group(name: &str) -> Self {
        Self::at(Place::Group(name.into()))
    }

    /// The interface between two groups of facets that coincide node for node, and may be on any ranks.
    ///
    /// Formulas see the first group, with its normal, and each field's [jump](super::Point::jump) to
    /// the second. The second may have further facets.
    pub fn between(first: &str, second: &str) -> Self {
        Self::at(Place::Between([first, second].map(Into::into)))
    }

    /// Where one group of linear facets lies opposite another, as a displacement moves them.
    ///
    /// Its points are the nodes of the first, each with its share of the undeformed area that is
    /// opposite the second. Formulas see the displacement's [jump](super::Point::jump) to the second,
    /// as a mean over that share, and the deformed [normal](super::Point::normal). Shares and normals
    /// are frozen between calls of [`Assembler::pair_at`](super::Assembler::pair_at). A result that reads
    /// none of these, such as a history, is integrated over the whole area.
    pub fn facing<const D: usize>(displacement: VectorField<D>, first: &str, second: &str) -> Self {
        Self::at(Place::Facing(
            displacement.0.field,
            [first, second].map(Into::into),
        ))
    }

    /// With a Gauss rule that is exact for polynomials of this degree, which is at most 15.
    #[must_use]
    pub fn degree(self, degree: usize) -> Self {
        self.with(Quadrature::Degree(degree))
    }

    /// With the nodes as quadrature points, which lumps a mass matrix. Their weights are in the
    /// ratio of that matrix's diagonal, so all are positive.
    #[must_use]
    pub fn at_nodes(self) -> Self {
        self.with(Quadrature::Nodes)
    }

    pub(super) fn with(self, quadrature: Quadrature) -> Self {
        Self {
            quadrature: Some(quadrature),
            ..self
        }
    }
}

impl<T: AsRef<str>> From<T> for Region {
    fn from(name: T) -> Self {
        Self::group(name.as_ref())
    }
}

impl From<&Region> for Region {
    fn from(region: &Region) -> Self {
        region.clone()
    }
}

/// The group's name in quotes, or words for the others.
impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("the whole mesh"),
            Self::Global => f.write_str("the global region"),
            Self::Group(name) => write!(f, "\"{name}\""),
            Self::Facing(_, [first, second]) => {
                write!(f, "the contact of \"{first}\" with \"{second}\"")
            }
            Self::Between([first, second]) => {
                write!(f, "the interface between \"{first}\" and \"{second}\"")
            }
        }
    }
}

impl Place {
    pub fn first_group(&self) -> Option<&str> {
        match self {
            Self::Group(name) | Self::Between([name, _]) | Self::Facing(_, [name, _]) => Some(name),
            Self::All | Self::Global => None,
        }
    }

    pub fn group<'a>(&self, mesh: &'a Mesh) -> Result<Option<&'a Group>> {
        self.first_group().map(|name| mesh.group(name)).transpose()
    }

    pub fn is_contact(&self) -> bool {
        matches!(self, Self::Facing(..))
    }

    pub fn is_interface(&self) -> bool {
        matches!(self, Self::Between(_))
    }

    /// The name that errors list it under.
    pub fn name(&self) -> String {
        match self {
            Self::Group(name) => name.clone(),
            other => other.to_string(),
        }
    }

    /// Fails unless it exists, and has all its members.
    pub fn checked_dim(&self, mesh: &Mesh) -> Result<usize> {
        if let Self::Between(sides) | Self::Facing(_, sides) = self {
            for side in sides {
                let dim = Self::Group(side.clone()).checked_dim(mesh)?;
                if dim + 1 != mesh.dim() || sides[0] == sides[1] {
                    return Err(ModelError::invalid(format!(
                        "{self} needs two different groups of facets"
                    )));
                }
                let mut types = mesh.group(side)?.blocks().iter().map(CellBlock::cell_type);
                if let Some(other) =
                    types.find(|it| self.is_contact() && (it.order() > 1 || it.dim() == 0))
                {
                    return Err(ModelError::invalid(format!(
                        "{self} needs linear facets, but \"{side}\" has {other}"
                    )));
                }
            }
        }
        match self.group(mesh)? {
            Some(_) if self.is_contact() => Ok(0),
            Some(group) => group.check_complete().map(|()| group.dim()),
            None if *self == Self::All => Ok(mesh.dim()),
            None => Ok(0),
        }
    }

    /// The blocks that its members are in. The global region and a contact have none.
    pub fn blocks<'a>(&self, mesh: &'a Mesh) -> Result<&'a [CellBlock]> {
        Ok(match self.group(mesh)? {
            _ if self.is_contact() => &[],
            Some(group) if group.dim() < mesh.dim() => group.blocks(),
            _ if *self == Self::Global => &[],
            _ => mesh.blocks(),
        })
    }

    /// Whether each local node belongs to it, on any rank.
    pub fn node_flags(&self, mesh: &Mesh) -> Result<Vec<bool>> {
        let mut flags = vec![*self == Self::All; mesh.node_ids().len()];
        for &node in self.group(mesh)?.map_or(&[][..], Group::nodes) {
            flags[node as usize] = true;
        }
        Ok(flags)
    }
}
