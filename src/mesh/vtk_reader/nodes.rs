//! Joins the points of the pieces into nodes: by id, or by position where there are no ids.

use std::collections::HashMap;

use super::piece::{Origin, Piece};
use crate::error::MeshError;

/// Points of different pieces that are closer than about this fraction of the shortest edge are in
/// one place.
const SAME_PLACE: f64 = 1e-4;
const WRITE_IDS: &str = "write GlobalIds, or merge the points that coincide";

#[derive(Default)]
pub(super) struct Nodes {
    pub coordinates: Vec<[f64; 3]>,
    pub ids: Vec<u64>,
    /// The point that gives each node its data: the first that is no ghost.
    pub origins: Vec<Origin>,
    /// For each piece, the node of each point that its own cells use.
    pub of_points: Vec<Vec<u32>>,
}

impl Nodes {
    pub fn join(pieces: &[Piece]) -> Result<Self, MeshError> {
        let has_ids = pieces.iter().any(|p| p.point_rows.has_ids());
        if let [piece] = pieces
            && !has_ids
            && piece.point_rows.has_ghosts()
        {
            return Self::join_ghosts(piece, SAME_PLACE * shortest_edge(pieces));
        }
        let is_joined = has_ids || pieces.len() > 1;
        let tolerance = is_joined.then(|| SAME_PLACE * shortest_edge(pieces));
        let mut by_id = HashMap::new();
        let mut by_place = HashMap::new();
        let mut nodes = Self::default();
        for (number, piece) in pieces.iter().enumerate() {
            let mut is_kept = vec![pieces.len() == 1; piece.coordinates.len()];
            for &point in piece.own_cells().flat_map(|cell| piece.points_of(cell)) {
                is_kept[point as usize] = true;
            }
            let mut of_points = vec![u32::MAX; is_kept.len()];
            for point in (0..is_kept.len()).filter(|&point| is_kept[point]) {
                let origin = Origin::new(number, point);
                let node = match tolerance {
                    Some(tolerance) if has_ids => {
                        nodes.by_id(&mut by_id, pieces, origin, tolerance)?
                    }
                    Some(tolerance) => nodes.by_place(&mut by_place, piece, origin, tolerance)?,
                    None => nodes.push(piece, origin),
                };
                let giver = &mut nodes.origins[node as usize];
                if is_ghost(pieces, *giver) && !is_ghost(pieces, origin) {
                    *giver = origin;
                }
                of_points[point] = node;
            }
            nodes.of_points.push(of_points);
        }
        Ok(nodes)
    }

    /// For pieces that were appended to one: a ghost point is the unmarked point in its place.
    fn join_ghosts(piece: &Piece, tolerance: f64) -> Result<Self, MeshError> {
        let (rows, points) = (&piece.point_rows, 0..piece.coordinates.len());
        let boxes = |point: usize| boxes_near(piece.coordinates[point], tolerance);
        // The first point in each box, and whether there are more.
        let mut unmarked = HashMap::new();
        for point in points.clone().filter(|&point| !rows.is_ghost(point)) {
            let entry = unmarked.entry(boxes(point)[0]);
            entry
                .and_modify(|(_, is_crowded)| *is_crowded = true)
                .or_insert((point, false));
        }
        let mut nodes = Self::default();
        let mut of_points = vec![u32::MAX; points.len()];
        let mut twins = Vec::new();
        for point in points {
            let keys = rows.is_ghost(point).then(|| boxes(point));
            let mut found = keys.iter().flatten().filter_map(|key| unmarked.get(key));
            match found.next() {
                None => of_points[point] = nodes.push(piece, Origin::new(0, point)),
                Some(&(twin, false)) if found.all(|other| other.0 == twin) => {
                    twins.push((point, twin))
                }
                Some(_) => {
                    let fault = MeshError::UnsupportedFeature {
                        feature: format!(
                            "joining ghost point {point} without ids, where several points are unmarked,"
                        ),
                        cure: WRITE_IDS.to_owned(),
                    };
                    return Err(piece.point_error(point, fault));
                }
            }
        }
        for (ghost, twin) in twins {
            of_points[ghost] = of_points[twin];
        }
        nodes.of_points.push(of_points);
        Ok(nodes)
    }

    fn push(&mut self, piece: &Piece, origin: Origin) -> u32 {
        self.coordinates.push(piece.coordinates[origin.row()]);
        self.ids.push(piece.point_rows.ids[origin.row()]);
        self.origins.push(origin);
        (self.ids.len() - 1) as u32
    }

    /// `seen` has the node of each id, and the last point that had it.
    fn by_id(
        &mut self,
        seen: &mut HashMap<u64, (u32, Origin)>,
        pieces: &[Piece],
        origin: Origin,
        tolerance: f64,
    ) -> Result<u32, MeshError> {
        let (piece, point) = (&pieces[origin.piece()], origin.row());
        let id = piece.point_rows.ids[point];
        let Some((node, last)) = seen.get_mut(&id) else {
            let node = self.push(piece, origin);
            seen.insert(id, (node, origin));
            return Ok(node);
        };
        let is_copy =
            last.piece() != origin.piece() || is_ghost(pieces, *last) || is_ghost(pieces, origin);
        let gap = distance(self.coordinates[*node as usize], piece.coordinates[point]);
        if !is_copy || gap > tolerance {
            return Err(piece.point_error(point, piece.point_rows.repeated_id(point)));
        }
        *last = origin;
        Ok(*node)
    }

    /// `sites` are the occupied boxes of a lattice whose spacing is `tolerance`.
    fn by_place(
        &mut self,
        sites: &mut HashMap<[u64; 3], Site>,
        piece: &Piece,
        origin: Origin,
        tolerance: f64,
    ) -> Result<u32, MeshError> {
        let [own, corners @ ..] = boxes_near(piece.coordinates[origin.row()], tolerance);
        let mut keys = [own]
            .into_iter()
            .chain(corners.into_iter().filter(|&key| key != own));
        let found = keys.find(|key| sites.contains_key(key));
        let Some(site) = found.and_then(|key| sites.get_mut(&key)) else {
            let site = Site {
                node: self.push(piece, origin),
                last_piece: origin.piece(),
                is_shared: false,
                is_crowded: false,
            };
            return Ok(sites.entry(own).or_insert(site).node);
        };
        let is_same_piece =
            std::mem::replace(&mut site.last_piece, origin.piece()) == origin.piece();
        site.is_crowded |= is_same_piece;
        site.is_shared |= !is_same_piece;
        match (site.is_shared, site.is_crowded) {
            (true, false) => Ok(site.node),
            (false, _) => Ok(self.push(piece, origin)),
            (true, true) => {
                let node = piece.point_rows.ids[origin.row()];
                let fault = MeshError::UnsupportedFeature {
                    feature: format!(
                        "joining pieces without ids at node {node}, where one has several points,"
                    ),
                    cure: WRITE_IDS.to_owned(),
                };
                Err(piece.point_error(origin.row(), fault))
            }
        }
    }
}

struct Site {
    node: u32,
    last_piece: usize,
    /// Several pieces have a point here.
    is_shared: bool,
    /// One piece has several, as at a crack.
    is_crowded: bool,
}

/// The box of the lattice that holds `x`, and then those of eight places around it, since rounding
/// may have put a twin just across a wall.
fn boxes_near(x: [f64; 3], spacing: f64) -> [[u64; 3]; 9] {
    std::array::from_fn(|place| {
        let shift = |k: usize| match place {
            0 => 0.0,
            _ => [-0.125, 0.125][(place - 1) >> k & 1],
        };
        // Adding zero gives -0 the bits of 0.
        [0, 1, 2].map(|k| ((x[k] / spacing + shift(k)).round() + 0.0).to_bits())
    })
}

fn is_ghost(pieces: &[Piece], point: Origin) -> bool {
    pieces[point.piece()].point_rows.is_ghost(point.row())
}

fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    (0..3).map(|k| (a[k] - b[k]).abs()).fold(0.0, f64::max)
}

/// Between any two corners of a cell, unless they coincide.
fn shortest_edge(pieces: &[Piece]) -> f64 {
    let mut shortest = f64::MAX;
    for piece in pieces {
        for cell in piece.own_cells() {
            let corners = &piece.points_of(cell)[..piece.cell_types[cell].cell_type.corner_count()];
            let x = |corner: usize| piece.coordinates[corners[corner] as usize];
            let pairs = (0..corners.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
            let lengths = pairs.map(|(a, b)| distance(x(a), x(b)));
            shortest = lengths
                .filter(|&length| length > 0.0)
                .fold(shortest, f64::min);
        }
    }
    shortest
}
