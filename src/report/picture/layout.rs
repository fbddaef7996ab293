//! Places boxes in rows, and leads lines between them: a layered layout after Sugiyama, in whole pixels.
//!
//! Even layers hold the boxes and odd ones the labels. A line has a vertex in each layer that it passes, so it crosses
//! no box and no label. Lines from one box with one label share their vertices until they part.

mod columns;
mod rows;

use crate::support::HashMap;

/// Half the space between two boxes, and between two lines.
const BOX_MARGIN: i32 = 9;
const LINE_MARGIN: i32 = 6;
const LABEL_HEIGHT: i32 = 10;
/// The straight end of a line, on which its head sits.
const STUB: i32 = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Extent {
    pub width: i32,
    pub height: i32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Point {
    pub x: i32,
    pub y: i32,
}

/// Joins two different boxes.
pub(super) struct Link {
    pub from: usize,
    pub to: usize,
    /// Links from one box may run together if this is the same.
    pub look: usize,
    pub label_width: i32,
}

pub(super) struct Layout {
    pub extent: Extent,
    /// The top left corner of each box.
    pub corners: Vec<Point>,
    pub routes: Vec<Route>,
}

pub(super) struct Route {
    /// From the link's start to its end. It is vertical at each of them.
    pub points: Vec<Point>,
    /// The middle of the label's left side, unless a link that runs with this one has it.
    pub label: Option<Point>,
}

/// A box, or a line's place in one layer. Boxes come first, in their order.
struct Vertex {
    layer: usize,
    is_box: bool,
    /// The room that it needs on each side of its axis.
    left: i32,
    right: i32,
    height: i32,
    above: Vec<usize>,
    below: Vec<usize>,
}

/// The vertices that a link passes, downwards.
struct Chain {
    vertices: Vec<usize>,
    is_upward: bool,
    has_label: bool,
}

impl Layout {
    /// Where links form a cycle, the earliest box in it goes on top.
    pub fn new(boxes: &[Extent], links: &[Link]) -> Self {
        let mut vertices: Vec<_> = boxes.iter().zip(rows::assign(boxes, links)).map(Vertex::of_box).collect();
        let chains = add_chains(&mut vertices, links);
        let layers = rows::order(&vertices);
        let xs = columns::place(&vertices, &layers);
        let bands = bands(&vertices, &layers, &xs);
        let corner = |(number, extent): (usize, &Extent)| {
            let (top, bottom) = bands[vertices[number].layer];
            Point { x: xs[number] - extent.width / 2, y: (top + STUB + bottom - extent.height) / 2 }
        };
        let corners: Vec<_> = boxes.iter().enumerate().map(corner).collect();

        let route = |chain: &Chain| {
            let path = &chain.vertices;
            let (upper, lower) = (path[0], path[path.len() - 1]);
            let start = port(xs[upper], boxes[upper].width, xs[path[1]]);
            let end = port(xs[lower], boxes[lower].width, xs[path[path.len() - 2]]);
            let mut points =
                vec![(start, corners[upper].y + boxes[upper].height), (start, bands[vertices[upper].layer].1)];
            for &vertex in &path[1..path.len() - 1] {
                let (top, bottom) = bands[vertices[vertex].layer];
                points.extend([(xs[vertex], top), (xs[vertex], bottom)]);
            }
            points.extend([(end, bands[vertices[lower].layer].0), (end, corners[lower].y)]);
            if chain.is_upward {
                points.reverse();
            }
            let (top, bottom) = bands[vertices[path[1]].layer];
            let label = chain.has_label.then(|| Point { x: xs[path[1]] + LINE_MARGIN, y: (top + bottom) / 2 });
            Route { points: points.into_iter().map(|(x, y)| Point { x, y }).collect(), label }
        };
        let routes = chains.iter().map(route).collect();
        let width = vertices.iter().zip(&xs).map(|(vertex, x)| x + vertex.right).max().unwrap_or(0);
        Self { extent: Extent { width, height: bands.last().map_or(0, |band| band.1) }, corners, routes }
    }
}

impl Vertex {
    fn of_box((extent, row): (&Extent, usize)) -> Self {
        let half = extent.width / 2 + BOX_MARGIN;
        let height = extent.height + STUB;
        Self { layer: 2 * row, is_box: true, left: half, right: half, height, above: Vec::new(), below: Vec::new() }
    }

    fn of_line(layer: usize, label_width: i32) -> Self {
        let (right, height) =
            if label_width > 0 { (2 * LINE_MARGIN + label_width, LABEL_HEIGHT) } else { (LINE_MARGIN, 0) };
        Self { layer, is_box: false, left: LINE_MARGIN, right, height, above: Vec::new(), below: Vec::new() }
    }
}

fn add_chains(vertices: &mut Vec<Vertex>, links: &[Link]) -> Vec<Chain> {
    let (mut shared, mut chains) = (HashMap::default(), Vec::new());
    for (number, link) in links.iter().enumerate() {
        let is_upward = vertices[link.from].layer > vertices[link.to].layer;
        let (upper, lower) = if is_upward { (link.to, link.from) } else { (link.from, link.to) };
        let trunk = (link.from, link.look, is_upward.then_some(number));
        let first_layer = vertices[upper].layer + 1;
        let has_label = link.label_width > 0 && !shared.contains_key(&(trunk, first_layer));
        let mut path = vec![upper];
        for layer in first_layer..vertices[lower].layer {
            path.push(*shared.entry((trunk, layer)).or_insert_with(|| {
                vertices.push(Vertex::of_line(layer, if layer == first_layer { link.label_width } else { 0 }));
                vertices.len() - 1
            }));
        }
        path.push(lower);
        for pair in path.windows(2) {
            if !vertices[pair[1]].above.contains(&pair[0]) {
                vertices[pair[1]].above.push(pair[0]);
                vertices[pair[0]].below.push(pair[1]);
            }
        }
        chains.push(Chain { vertices: path, is_upward, has_label });
    }
    chains
}

/// The top and bottom of each layer. Lines that go far sideways get more room to bend in.
fn bands(vertices: &[Vertex], layers: &[Vec<usize>], xs: &[i32]) -> Vec<(i32, i32)> {
    let (mut bands, mut bottom) = (Vec::new(), 0);
    for layer in layers {
        let shifts =
            layer.iter().flat_map(|&it| vertices[it].above.iter().map(move |&above| (xs[it] - xs[above]).abs()));
        let top = bottom + 6 + (shifts.max().unwrap_or(0) / 7).min(50);
        bottom = top + layer.iter().map(|&vertex| vertices[vertex].height).max().unwrap_or(0);
        bands.push((top, bottom));
    }
    bands
}

/// Where a line meets a box: the further aside it comes from, the nearer to that corner.
fn port(axis: i32, width: i32, towards: i32) -> i32 {
    let (aside, reach) = (towards - axis, width / 2 - BOX_MARGIN);
    axis + reach * aside / (aside.abs() + reach.max(1))
}
