//! The data lines of nodes, elements, sets, surfaces and instances.

use nalgebra::{Isometry3, Point3, Translation3, Unit, UnitQuaternion, Vector3};
use smallvec::SmallVec;

use super::deck::{Definition, Element, Entry, Item, Node, Scope, SetKind};
use super::element_type::{ElementType, Family};
use super::faces::Side;
use super::fault::{Fault, Parsed, Place};
use super::fields::{self, excerpt, is_id, split};
use crate::error::MeshError;

/// A line holds an element's id and so many nodes.
const NODES_PER_LINE: usize = 15;

pub(super) fn node(line: &[u8], place: Place, is_last_line: bool) -> Parsed<Node> {
    let mut fields = split(line);
    let id = fields::id(fields.next().unwrap_or_default(), "a node id", place)?;
    let mut position = [0.0; 3];
    let mut count = 0;
    for field in fields {
        let malformed = || place.malformed(format!("a coordinate of node {id}"), excerpt(field));
        let value = fields::real(field).ok_or_else(malformed)?;
        if let Some(coordinate) = position.get_mut(count) {
            *coordinate = value;
        }
        count += 1;
    }
    // An id alone is the origin, but it is also what a cut leaves.
    if count == 0 && is_last_line {
        return Err(place.truncated(format!("the coordinates of node {id}")));
    }
    // A normal may follow. Without a decimal point, it is more likely that commas stand for those.
    if count > 6 || (count > 3 && !line.contains(&b'.')) {
        let expected = format!("one to three coordinates of node {id}, with decimal points");
        return Err(place.malformed(expected, format!("{count} numbers")));
    }
    if !position.iter().all(|x| x.is_finite()) {
        return Err(place.fault(MeshError::NonFiniteCoordinate { node: id }));
    }
    Ok(Node {
        id,
        position,
        place,
    })
}

/// The elements under one keyword, each of which may take several lines.
pub(super) struct ElementLines {
    type_name: String,
    kind: Option<ElementType>,
    /// A third node is the middle of the line, and does not orient its section.
    is_meshio_beam: bool,
    /// An element that is not complete, and how many nodes it has.
    open: Option<(Element, usize)>,
}

impl ElementLines {
    pub fn new(type_name: String, is_from_meshio: bool) -> Self {
        Self {
            kind: ElementType::named(&type_name),
            is_meshio_beam: is_from_meshio && type_name.starts_with("B33"),
            type_name,
            open: None,
        }
    }

    /// Returns the id of the element that the line completes.
    pub fn read(&mut self, line: &[u8], place: Place, scope: &mut Scope) -> Parsed<Option<u64>> {
        let mut fields = split(line);
        let (mut element, mut count) = match self.open.take() {
            Some(open) => open,
            None => (self.start(fields.next().unwrap_or_default(), place)?, 0),
        };
        if self.is_meshio_beam && count == 0 && split(line).count() == 4 {
            element.kind = ElementType::MESHIO_LINE3;
        }
        let needed = element.kind.shape.node_count();
        for field in fields {
            let (instance, id) = node_of_element(field, element.id, place)?;
            if count < needed {
                if let Some(instance) = instance {
                    (scope.node_instances).insert(scope.connectivity.len(), instance);
                }
                scope.connectivity.push(id);
            }
            count += 1;
        }
        // CalculiX needs no comma where the nodes cannot fit on one line.
        if count < needed && (line.ends_with(b",") || needed > NODES_PER_LINE) {
            self.open = Some((element, count));
            return Ok(None);
        }
        let has_orientation = element.kind.family == Family::SpaceBeam
            && count == needed + 1
            && place.line == element.place.line;
        if count != needed && !has_orientation {
            return Err(self.wrong_count(element, count));
        }
        scope.elements.push(element);
        Ok(Some(element.id))
    }

    pub fn finish(&self, is_end_of_file: bool) -> Parsed<()> {
        match self.open {
            None => Ok(()),
            Some((Element { id, place, .. }, _)) if is_end_of_file => {
                Err(place.truncated(format!("the last node of element {id}")))
            }
            Some((element, count)) => Err(self.wrong_count(element, count)),
        }
    }

    fn start(&self, field: &[u8], place: Place) -> Parsed<Element> {
        let id = fields::id(field, "an element id", place)?;
        let kind = self.kind.ok_or_else(|| {
            let kind = self.type_name.clone();
            place.fault(MeshError::UnsupportedElement { element: id, kind })
        })?;
        Ok(Element { id, kind, place })
    }

    fn wrong_count(&self, Element { id, kind, place }: Element, count: usize) -> Fault {
        let (needed, name) = (kind.shape.node_count(), &self.type_name);
        let expected = format!("{needed} nodes for element {id} of type {name}");
        place.malformed(expected, count.to_string())
    }
}

/// Reads `7` or `Instance.7`.
fn node_of_element(field: &[u8], element: u64, place: Place) -> Parsed<(Option<String>, u64)> {
    let mut sides = field.rsplitn(2, |&byte| byte == b'.');
    let (id, instance) = (sides.next().unwrap_or_default(), sides.next());
    if !is_id(id) || instance.is_some_and(is_id) {
        return Err(place.malformed(format!("a node of element {element}"), excerpt(field)));
    }
    let instance = instance.map(|name| fields::name(name, place)).transpose()?;
    Ok((instance, fields::id(id, "a node id", place)?))
}

fn item(field: &[u8], place: Place) -> Parsed<Item> {
    if is_id(field) {
        fields::id(field, "an id", place).map(Item::Id)
    } else {
        fields::name(field, place).map(Item::Name)
    }
}

pub(super) fn members(line: &[u8], place: Place, set: &mut Definition) -> Parsed<()> {
    for field in split(line).filter(|field| !field.is_empty()) {
        set.push(item(field, place)?, place);
    }
    Ok(())
}

pub(super) fn range(line: &[u8], place: Place) -> Parsed<Item> {
    const EXPECTED: &str = "a first id, a last id that is no lower, and perhaps a positive step";
    let numbers = split(line).map(|field| fields::integer(field, EXPECTED, place));
    let (first, last, step) = match numbers.take(4).collect::<Parsed<Vec<_>>>()?[..] {
        [first, last] if first <= last => (first, last, 1),
        [first, last, step] if first <= last && step > 0 => (first, last, step),
        _ => return Err(place.malformed(EXPECTED, excerpt(line))),
    };
    Ok(Item::Range { first, last, step })
}

pub(super) fn surface_entry(line: &[u8], place: Place, kind: SetKind) -> Parsed<Entry> {
    let fields: SmallVec<[_; 3]> = split(line).take(3).collect();
    let (field, side) = match (kind, &fields[..]) {
        (_, &[field]) => (field, Some(Side::Unlabelled)),
        (SetKind::Surface, &[field, label]) => (field, Side::labelled(label)),
        (SetKind::NodeSurface, &[field, area]) => {
            (field, fields::real(area).map(|_| Side::Unlabelled))
        }
        _ => (line, None),
    };
    let expected = match kind {
        SetKind::Surface => "an element or a set, and a face such as S1, SPOS or E1",
        _ => "a node or a set, and perhaps an area",
    };
    let side = side.ok_or_else(|| place.malformed(expected, excerpt(line)))?;
    let item = item(field, place)?;
    Ok(Entry { item, side, place })
}

/// The motion on a line of `*Instance`, and whether it is the rotation, which comes last.
pub(super) fn motion(line: &[u8], place: Place, is_first: bool) -> Parsed<(Isometry3<f64>, bool)> {
    let malformed = || {
        let expected = match is_first {
            true => "a translation of three numbers",
            false => "a rotation: two distinct points on its axis and an angle",
        };
        place.malformed(expected, excerpt(line))
    };
    let finite = |field| fields::real(field).filter(|x| x.is_finite());
    let numbers: Option<Vec<_>> = split(line).take(8).map(finite).collect();
    match numbers.ok_or_else(malformed)?[..] {
        [_, _, _, _, _, _, 0.0] => Ok((Isometry3::identity(), true)),
        [ax, ay, az, bx, by, bz, degrees] => {
            let (a, b) = (Point3::new(ax, ay, az), Point3::new(bx, by, bz));
            let axis = Unit::try_new(b - a, 0.0).filter(|axis| axis.norm() > 0.5);
            let axis = axis.ok_or_else(malformed)?;
            let rotation = UnitQuaternion::from_axis_angle(&axis, degrees.to_radians());
            Ok((Isometry3::rotation_wrt_point(rotation, a), true))
        }
        ref shift if is_first && shift.len() <= 3 => {
            let shift = Vector3::from_fn(|k, _| shift.get(k).copied().unwrap_or(0.0));
            Ok((Translation3::from(shift).into(), false))
        }
        _ => Err(malformed()),
    }
}
