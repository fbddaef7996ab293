//! How much of a result a kernel keeps in registers at once.
//!
//! A tile that would stick out is moved back, and computes some results again. So it pays to divide the size.

use crate::export::c::weights::PANEL;

/// The rows and vectors of a tile of a product.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub rows: usize,
    pub vectors: usize,
}

/// The largest step up to `most` with which `size` takes the least time, if each step also costs `overhead`.
pub(super) fn fitting(size: usize, most: usize, overhead: usize) -> usize {
    (1..=most.min(size)).rev().min_by_key(|&step| size.div_ceil(step) * (step + overhead)).unwrap_or(1)
}

/// A constant expression that is `wide` with AVX-512, which has 32 registers, and else `narrow`, for 16.
pub(super) fn by_registers(wide: usize, narrow: usize) -> String {
    if wide == narrow { wide.to_string() } else { format!("LANES == 16 ? {wide} : {narrow}") }
}

/// For AVX-512. Where each row has a pointer of its own, those must fit in registers too.
pub(super) fn wide(rows: usize, columns: usize, has_pointers: bool) -> Tile {
    const REGISTERS: usize = 32;
    /// So many sums must be under way to hide the latency of two multipliers.
    const SUMS_IN_FLIGHT: usize = 8;
    let (vectors, most_rows) = (columns.div_ceil(PANEL), if has_pointers { 10 } else { 14 });
    let all =
        (1..=rows.min(most_rows)).flat_map(|rows| (1..=vectors.min(8)).map(move |vectors| Tile { rows, vectors }));
    // In sixteenths of a multiplication. Weights cost more to load: they come from further away, and are not aligned.
    let cost = |tile: &Tile| {
        let (sums, loads) = (tile.rows * tile.vectors, tile.rows + 3 * tile.vectors);
        let step = 16 * sums.max(loads).max(SUMS_IN_FLIGHT) + 3 * loads;
        rows.div_ceil(tile.rows) * vectors.div_ceil(tile.vectors) * step
    };
    let fitting = all.filter(|tile| (tile.rows + 1) * tile.vectors < REGISTERS);
    fitting.min_by_key(cost).unwrap_or(Tile { rows: 1, vectors: 1 })
}

/// For 16 registers of any width. The kernel takes fewer vectors if a row has fewer.
pub(super) fn narrow(rows: usize) -> Tile {
    let rows = fitting(rows, 6, 1);
    Tile { rows, vectors: if rows <= 2 { 4 } else { 2 } }
}
