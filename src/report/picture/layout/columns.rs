//! Gives each vertex its `x`. Vertices are first stacked into columns, so that chains and long lines are straight.

use std::collections::BTreeMap;

use super::Vertex;

const SWEEPS: usize = 30;

/// A column is known by its top vertex.
#[derive(Clone, Default)]
struct Column {
    /// The columns beside it, each with the least distance between their axes.
    left: Vec<(usize, i32)>,
    right: Vec<(usize, i32)>,
    /// The columns that lines lead to.
    linked: Vec<usize>,
}

/// Everything lies to the right of 0.
pub(super) fn place(vertices: &[Vertex], layers: &[Vec<usize>]) -> Vec<i32> {
    let tops = stack(vertices, layers);
    let mut columns = vec![Column::default(); vertices.len()];
    for pair in layers.iter().flat_map(|layer| layer.windows(2)) {
        let distance = vertices[pair[0]].right + vertices[pair[1]].left;
        columns[tops[pair[1]]].left.push((tops[pair[0]], distance));
        columns[tops[pair[0]]].right.push((tops[pair[1]], distance));
    }
    for (vertex, &top) in vertices.iter().zip(&tops) {
        let linked = vertex.above.iter().chain(&vertex.below).map(|&other| tops[other]);
        columns[top].linked.extend(linked.filter(|&other| other != top));
    }

    // Start halfway between all packed to the left and all packed to the right.
    let order = left_to_right(&columns, &tops);
    let (mut from_left, mut from_right) = (vec![0; vertices.len()], vec![0; vertices.len()]);
    for &top in &order {
        from_left[top] = columns[top].left.iter().map(|&(it, distance)| from_left[it] + distance).max().unwrap_or(0);
    }
    for &top in order.iter().rev() {
        from_right[top] = columns[top].right.iter().map(|&(it, distance)| from_right[it] + distance).max().unwrap_or(0);
    }
    let mut xs: Vec<i32> = from_left.iter().zip(from_right).map(|(left, right)| (left - right).div_euclid(2)).collect();
    for _ in 0..SWEEPS {
        for &top in order.iter().chain(order.iter().rev()) {
            xs[top] = columns[top].best_place(xs[top], &xs);
        }
    }
    let leftmost = vertices.iter().zip(&tops).map(|(vertex, &top)| xs[top] - vertex.left).min().unwrap_or(0);
    tops.iter().map(|&top| xs[top] - leftmost).collect()
}

impl Column {
    /// As near to the columns that it is linked with as those beside it allow.
    fn best_place(&self, now: i32, xs: &[i32]) -> i32 {
        let mut pulls: Vec<_> = self.linked.iter().map(|&other| xs[other]).collect();
        pulls.sort_unstable();
        let least = self.left.iter().map(|&(other, distance)| xs[other] + distance).max();
        let most = self.right.iter().map(|&(other, distance)| xs[other] - distance).min();
        let wanted = match pulls.len() {
            0 => least.or(most).unwrap_or(now),
            count => pulls[(count - 1) / 2].midpoint(pulls[count / 2]),
        };
        wanted.max(least.unwrap_or(i32::MIN)).min(most.unwrap_or(i32::MAX))
    }
}

/// The top of each vertex's column. No two columns cross.
fn stack(vertices: &[Vertex], layers: &[Vec<usize>]) -> Vec<usize> {
    let mut places = vec![0; vertices.len()];
    for layer in layers {
        layer.iter().enumerate().for_each(|(place, &number)| places[number] = place);
    }
    let off_centre = |number: usize, siblings: &[usize]| {
        let before = siblings.iter().filter(|&&sibling| places[sibling] < places[number]).count();
        (2 * before + 1).abs_diff(siblings.len())
    };
    let is_long_line = |number: usize| !vertices[number].is_box && !vertices[vertices[number].above[0]].is_box;
    let mut tops: Vec<_> = (0..vertices.len()).collect();
    for layer in layers {
        let mut pairs: Vec<_> =
            layer.iter().flat_map(|&lower| vertices[lower].above.iter().map(move |&upper| (upper, lower))).collect();
        // A long line keeps straight. At its ends it gives way to the boxes that it bypasses.
        pairs.sort_by_cached_key(|&(upper, lower)| {
            let long_ends = usize::from(is_long_line(upper)) + usize::from(is_long_line(lower));
            let aside = off_centre(upper, &vertices[lower].above) + off_centre(lower, &vertices[upper].below);
            ([1, 2, 0][long_ends], aside)
        });
        let mut taken = BTreeMap::new();
        for (upper, lower) in pairs {
            let (above, below) = (places[upper], places[lower]);
            let is_clear = taken.range(..=above).next_back().is_none_or(|(&it, &end)| it < above && end < below)
                && taken.range(above..).next().is_none_or(|(_, &end)| end > below);
            if is_clear {
                taken.insert(above, below);
                tops[lower] = tops[upper];
            }
        }
    }
    tops
}

/// Each column after all that are to its left.
fn left_to_right(columns: &[Column], tops: &[usize]) -> Vec<usize> {
    let mut waiting: Vec<_> = columns.iter().map(|column| column.left.len()).collect();
    let mut order: Vec<_> = (0..columns.len()).filter(|&it| tops[it] == it && waiting[it] == 0).collect();
    let mut done = 0;
    while let Some(&top) = order.get(done) {
        for &(other, _) in &columns[top].right {
            waiting[other] -= 1;
            if waiting[other] == 0 {
                order.push(other);
            }
        }
        done += 1;
    }
    order
}
