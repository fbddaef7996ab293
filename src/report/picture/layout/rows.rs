//! Chooses each box's row, and the order within each layer.

use super::{Extent, Link, Vertex};

/// Boxes that would make a row wider than this go further down, so that the picture scrolls one way only.
const WIDEST_ROW: i32 = 1000;
const SWEEPS: usize = 12;

/// The two ends of a link never share a row.
pub(super) fn assign(boxes: &[Extent], links: &[Link]) -> Vec<usize> {
    let order = topological_order(boxes.len(), links);
    let mut rank = vec![0; boxes.len()];
    order.iter().enumerate().for_each(|(place, &number)| rank[number] = place);
    let (mut above, mut below) = (vec![Vec::new(); boxes.len()], vec![Vec::new(); boxes.len()]);
    for link in links {
        let (upper, lower) = if rank[link.from] < rank[link.to] { (link.from, link.to) } else { (link.to, link.from) };
        above[lower].push(upper);
        below[upper].push(lower);
    }

    // First as low as its readers allow, so that a constant stands by its reader and not at the top.
    let mut wanted = vec![0; boxes.len()];
    for &number in &order {
        wanted[number] = above[number].iter().map(|&upper| wanted[upper] + 1).max().unwrap_or(0);
    }
    for &number in order.iter().rev().filter(|&&number| below[number].len() >= above[number].len()) {
        wanted[number] = below[number].iter().map(|&lower| wanted[lower] - 1).min().unwrap_or(wanted[number]);
    }

    let (mut rows, mut widths) = (vec![0; boxes.len()], vec![0; 2 * boxes.len()]);
    for number in order {
        let mut row = above[number].iter().map(|&upper| rows[upper] + 1).fold(wanted[number], usize::max);
        while widths[row] > 0 && widths[row] + boxes[number].width > WIDEST_ROW {
            row += 1;
        }
        rows[number] = row;
        widths[row] += boxes[number].width;
    }
    rows
}

/// Each box after its sources, as far as cycles allow.
fn topological_order(count: usize, links: &[Link]) -> Vec<usize> {
    let mut waiting = vec![0; count];
    links.iter().for_each(|link| waiting[link.to] += 1);
    let (mut left, mut order): (Vec<_>, _) = ((0..count).collect(), Vec::new());
    while !left.is_empty() {
        let next = left.remove(left.iter().position(|&number| waiting[number] == 0).unwrap_or(0));
        links.iter().filter(|link| link.from == next).for_each(|link| waiting[link.to] -= 1);
        order.push(next);
    }
    order
}

/// The vertices of each layer from left to right. Each sweep moves them towards their neighbours in the layer before,
/// and the order with the fewest crossings is kept.
pub(super) fn order(vertices: &[Vertex]) -> Vec<Vec<usize>> {
    let mut layers = vec![Vec::new(); vertices.iter().map(|vertex| vertex.layer + 1).max().unwrap_or(0)];
    vertices.iter().enumerate().for_each(|(number, vertex)| layers[vertex.layer].push(number));
    let mut places = vec![0.0; vertices.len()];
    layers.iter().for_each(|layer| spread(layer, &mut places));
    let mut best = (usize::MAX, Vec::new());
    for sweep in 0..SWEEPS {
        let is_downward = sweep % 2 == 0;
        for step in 0..layers.len() {
            let index = if is_downward { step } else { layers.len() - 1 - step };
            for &number in &layers[index] {
                let neighbours = if is_downward { &vertices[number].above } else { &vertices[number].below };
                if !neighbours.is_empty() {
                    places[number] = neighbours.iter().map(|&it| places[it]).sum::<f64>() / neighbours.len() as f64;
                }
            }
            layers[index].sort_by(|&a, &b| places[a].total_cmp(&places[b]));
            spread(&layers[index], &mut places);
        }
        let crossings = layers.iter().map(|layer| crossings_below(layer, vertices, &places)).sum();
        if crossings < best.0 {
            best = (crossings, layers.clone());
        }
    }
    best.1
}

/// Spaces a layer evenly between 0 and 1.
fn spread(layer: &[usize], places: &mut [f64]) {
    for (place, &number) in layer.iter().enumerate() {
        places[number] = (place as f64 + 0.5) / layer.len() as f64;
    }
}

fn crossings_below(layer: &[usize], vertices: &[Vertex], places: &[f64]) -> usize {
    let (mut earlier_ends, mut crossings) = (Vec::<f64>::new(), 0);
    for &number in layer {
        let ends = || vertices[number].below.iter().map(|&lower| places[lower]);
        crossings +=
            ends().map(|end| earlier_ends.len() - earlier_ends.partition_point(|&it| it <= end)).sum::<usize>();
        for end in ends() {
            earlier_ends.insert(earlier_ends.partition_point(|&it| it <= end), end);
        }
    }
    crossings
}
