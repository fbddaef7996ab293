//! Products of matrices, and convolutions, which are products whose rows are pixels and are read tap by tap.

use std::fmt::Write;

use super::chain::{Ending, lanes_left};
use super::tiles::{self, by_registers};
use super::window::{self, Axis};
use super::{Kernel, Site, product_of};
use crate::export::c::formulas::{Unit, pointer};
use crate::export::c::storage::Place;
use crate::export::c::syntax::{element_bytes, sum, times, type_name};
use crate::export::c::view::{Walk, coordinates, strides_of};
use crate::export::c::weights::{PANEL, Packing};
use crate::ops::Slide;
use crate::program::Binary;
use crate::tensor::TensorResult;

/// So many bytes stay in the second cache beside what streams through it.
const CACHED_BYTES: usize = 320 << 10;
/// Likewise in the first.
const FIRST_CACHE_BYTES: usize = 16 << 10;

/// The rows that go through the weights together, as they are cut for AVX-512.
struct Band {
    tiles: usize,
    /// Of a tile.
    vectors: usize,
    /// Whether the weights come from beyond the second cache.
    reads_weights_once: bool,
}

/// The left factor.
#[derive(Default)]
struct Rows {
    /// Statements for each tile.
    locate: String,
    /// Statements that set `rows[r]` for each tap.
    point: String,
    stride: isize,
    reads_zeros: bool,
    /// About how many elements a row adds to those that the rows before it have read.
    footprint: usize,
}

/// The right factor.
enum Columns {
    Packed(Place, Packing),
    /// With the offset of a group, and the stride of its rows.
    Plain(Place, String, isize),
}

/// What sets the groups of a product apart in its result.
#[derive(PartialEq)]
enum Grouping {
    Rows,
    Columns,
}

struct Product {
    kind: &'static str,
    groups: usize,
    grouping: Grouping,
    rows: usize,
    /// Of one group.
    columns: usize,
    taps: usize,
    depth: usize,
}

pub(in crate::export::c) fn matrices(site: &mut Site) -> TensorResult<Kernel> {
    let dims = site.output_dims();
    let (batch, inner) = (&dims[..dims.len() - 2], dims.len() - 2);
    let (rows, columns, depth) = (dims[inner], dims[inner + 1], site.dims(0).pop().unwrap_or(1));
    let left = site.view(0).broadcast(&[batch, &[rows, depth]].concat());
    let right = site.view(1).broadcast(&[batch, &[depth, columns]].concat());
    // With one right factor for all, the matrices on the left are one.
    let is_shared = right.strides[..inner].iter().all(|&stride| stride == 0);
    let grouped = if is_shared { 0 } else { inner };
    let groups = product_of(&batch[..grouped]);
    let group_offset = |strides: &[isize]| Walk::new(&batch[..grouped], strides).offset("group");
    let row_offset = Walk::new(&left.dims[grouped..=inner], &left.strides[grouped..]).offset("(first_row + r)");
    let point = format!("rows[r] = {};", pointer("x", &sum([group_offset(&left.strides), row_offset])));
    let left_rows = Rows { point, stride: left.strides[inner + 1], footprint: depth, ..Rows::default() };

    let packing = Packing { groups: 1, rows: depth, columns };
    let packed = if is_shared { site.storage.packed(site.step.inputs[1], packing) } else { None };
    let right = match packed {
        Some(place) => Columns::Packed(place, packing),
        None => Columns::Plain(site.storage.start_of(&right), group_offset(&right.strides), right.strides[inner]),
    };
    let rows = product_of(&dims[grouped..=inner]);
    let product = Product { kind: "product", groups, grouping: Grouping::Rows, rows, columns, taps: 1, depth };
    let x = site.storage.start_of(&left);
    product.kernel(site, x, &left_rows, &right)
}

pub(in crate::export::c) fn convolution(site: &mut Site, slides: &[Slide], groups: usize) -> TensorResult<Kernel> {
    let (filter, image) = (site.dims(1), site.dims(0));
    let mut axes = Axis::all(site, slides, &filter)?;
    let (mut depth, outputs) = (filter[slides.len()], filter[slides.len() + 1]);
    if depth == 1 && outputs == groups {
        return window::depthwise(site, axes);
    }
    // Taps that follow each other in memory are one.
    if let Some(last) = axes.last_mut().filter(|last| groups == 1 && last.dilation == 1 && !last.is_padded()) {
        depth *= std::mem::replace(&mut last.taps, 1);
    }
    let (taps, columns) = (axes.iter().map(|axis| axis.taps).product(), outputs / groups);
    let packing = Packing { groups, rows: taps * depth, columns };
    let right = match site.storage.packed(site.step.inputs[1], packing) {
        Some(place) => Columns::Packed(place, packing),
        None => Columns::Plain(site.input(1), times("group", columns as isize), outputs as isize),
    };
    let rows = product_of(&site.output_dims()) / outputs;
    let product = Product { kind: "convolution", groups, grouping: Grouping::Columns, rows, columns, taps, depth };
    let x = site.input(0);
    product.kernel(site, x, &pixels(&image, &axes, groups), &right)
}

/// The rows of a convolution.
fn pixels(image: &[usize], axes: &[Axis], groups: usize) -> Rows {
    let (pitches, channels) = (strides_of(image), image[image.len() - 1]);
    let outputs: Vec<_> = [image[0]].into_iter().chain(axes.iter().map(|axis| axis.output)).collect();
    let steps = axes.iter().zip(&pitches[1..]).map(|(axis, pitch)| pitch * axis.stride as isize);
    let walk = Walk::new(&outputs, &[pitches[0]].into_iter().chain(steps).collect::<Vec<_>>());
    let group = if groups == 1 { "0".into() } else { times("group", (channels / groups) as isize) };
    let footprint = channels * axes.iter().map(|axis| axis.stride).product::<usize>();
    let mut rows = Rows { stride: 1, footprint, ..Rows::default() };
    if axes.iter().all(|axis| axis.taps == 1 && !axis.is_padded()) {
        rows.point = format!("rows[r] = {};", pointer("x", &sum([walk.offset("(first_row + r)"), group])));
        return rows;
    }

    let places = coordinates("(first_row + r)", &outputs);
    let taps = coordinates("tap", &axes.iter().map(|axis| axis.taps).collect::<Vec<_>>());
    let (mut arrays, mut starts) = ("corner[TILE_ROWS]".to_owned(), String::new());
    let (mut offset, mut checks) = (vec!["corner[r]".to_owned(), group], Vec::new());
    let mut corner = vec![walk.offset("(first_row + r)")];
    for (at, axis) in axes.iter().enumerate() {
        offset.push(times(&taps[at], axis.dilation as isize * pitches[1 + at]));
        corner.push((-(axis.before as isize) * pitches[1 + at]).to_string());
        if axis.is_padded() {
            let _ = write!(arrays, ", start{at}[TILE_ROWS]");
            let _ = writeln!(starts, "start{at}[r] = {};", axis.start(&places[1 + at]));
            let place = sum([format!("start{at}[r]"), times(&taps[at], axis.dilation as isize)]);
            checks.push(format!("inside({place}, {})", axis.input));
        }
    }
    rows.locate = format!(
        "ptrdiff_t {arrays};\nfor (int r = 0; r < TILE_ROWS; r++) {{\ncorner[r] = {};\n{starts}}}",
        sum(corner)
    );
    rows.reads_zeros = !checks.is_empty();
    let pixel = pointer("x", &sum(offset));
    rows.point = if rows.reads_zeros {
        format!("rows[r] = {} ? {pixel} : zeros;", checks.join(" && "))
    } else {
        format!("rows[r] = {pixel};")
    };
    rows
}

impl Product {
    fn kernel(&self, site: &mut Site, x: Place, left: &Rows, right: &Columns) -> TensorResult<Kernel> {
        let (unit, ty) = (Unit::widest(site.dtype()), type_name(site.dtype()));
        let lanes = unit.lanes();
        let mut column = format!("(first_vector + v) * {lanes}");
        let (mut declaration, mut count) = lanes_left(unit, self.columns);
        let (w, panel, factor) = match right {
            Columns::Packed(place, packing) => {
                let (width, group) = (packing.panel(), if self.groups == 1 { 0 } else { packing.group_len() });
                let within = format!("column / {PANEL} * {} + column % {PANEL}", packing.rows * PANEL);
                let factor = unit.load("panels[v]", &times("(tap * DEPTH + k)", width as isize), lanes);
                (*place, sum([times("group", group as isize), within]), factor)
            }
            Columns::Plain(place, group, stride) => {
                // Nothing may be read past a row's end, so the last vector is moved back.
                if !declaration.is_empty() {
                    column = format!("least({column}, COLUMNS - least(COLUMNS, LANES))");
                    (declaration, count) = ("", "least(COLUMNS, LANES)");
                }
                (*place, sum([group, "column"]), unit.load("panels[v]", &times("(tap * DEPTH + k)", *stride), count))
            }
        };
        let (mut row, mut result_column, mut row_len) = ("first_row + r".to_owned(), column.clone(), self.columns);
        if self.groups > 1 && self.grouping == Grouping::Rows {
            row = format!("group * ROWS + {row}");
        } else if self.groups > 1 {
            (result_column, row_len) = (format!("group * COLUMNS + {column}"), self.groups * self.columns);
            if !declaration.is_empty() {
                declaration = "const ptrdiff_t count = least(LANES, (group + 1) * COLUMNS - column);";
            }
        }
        let ending = Ending::new(site, Some("results[r][v]"), row_len, count)?;
        let zeros = if left.reads_zeros { format!("static const {ty} zeros[DEPTH] = {{0}};") } else { String::new() };
        let term = format!("({})", unit.binary(Binary::Mul, "element", "factors[v]"));
        let kernel = ending.given_to(Kernel::new(self.kind).reading("x", x).reading("w", w));
        let (kernel, band) = self.sized(kernel, unit, left);
        let prefetch = match right {
            Columns::Packed(_, packing) if packing.panel() == PANEL => self.prefetch(band),
            _ => String::new(),
        };
        Ok(kernel.body(
            include_str!("product.c"),
            &[
                ("type", ty),
                ("unit", unit.type_name()),
                ("zeros", &zeros),
                ("column", &column),
                ("panel", &pointer("w", &panel)),
                ("locate", &left.locate),
                ("zero", &unit.number(0.0)),
                ("point", &left.point),
                ("prefetch", &prefetch),
                ("factor", &factor),
                ("element", &unit.splat(&format!("rows[r][{}]", times("k", left.stride)))),
                ("sum", &unit.binary(Binary::Add, "sums[r][v]", &term)),
                ("result_row", &row),
                ("result_column", &result_column),
                ("declaration", declaration),
                ("ending", &ending.code),
            ],
        ))
    }

    /// Statements that fetch weights ahead: those of the next steps from the second cache, and those of the next block
    /// from memory. Each tile of a band asks for its share of that block.
    fn prefetch(&self, band: Band) -> String {
        const LINE: usize = PANEL * size_of::<f32>();
        const STEPS_AHEAD: usize = 8;
        let mut text = String::new();
        if self.taps * self.depth * self.columns * size_of::<f32>() > FIRST_CACHE_BYTES {
            let near = format!("(tap * DEPTH + k + {STEPS_AHEAD}) * {LINE}");
            let _ = writeln!(text, "UNROLLED for (int v = 0; v < TILE_VECTORS; v++) PREFETCH(panels[v], {near}, 3);");
        }
        if band.reads_weights_once {
            let share = (band.vectors * LINE).div_ceil(band.tiles);
            let step = "((tile - band) / TILE_ROWS * TAPS + tap) * DEPTH + k";
            let far = format!("TAPS * DEPTH * {} + ({step}) * {share}", band.vectors * LINE);
            let _ = writeln!(
                text,
                "UNROLLED for (int at = 0; at < {share}; at += {LINE}) PREFETCH(panels[0], {far} + at, 2);"
            );
        }
        text
    }

    /// The tiles of a band go through one block of columns after another, so the band's rows should stay in the cache.
    /// If the weights do, and are less than the image and the result, a band is one tile.
    fn sized(&self, kernel: Kernel, unit: Unit, left: &Rows) -> (Kernel, Band) {
        let Self { groups, rows, columns, taps, depth, .. } = *self;
        let narrow = tiles::narrow(rows);
        let wide = if unit == Unit::Vector { tiles::wide(rows, columns, !left.locate.is_empty()) } else { narrow };
        let cached = CACHED_BYTES / element_bytes(unit.dtype());
        let (weights, image) = (taps * depth * columns, rows * left.footprint);
        let is_by_tiles = weights <= cached && weights < image + rows * columns;
        let band = if is_by_tiles { 1 } else { rows.div_ceil(image.div_ceil(cached)).div_ceil(wide.rows) };
        let kernel = kernel
            .sizes([("GROUPS", groups), ("ROWS", rows), ("COLUMNS", columns), ("TAPS", taps), ("DEPTH", depth)])
            .sizes([
                ("VECTORS", format!("(COLUMNS - 1) / {} + 1", unit.lanes())),
                ("TILE_ROWS", by_registers(wide.rows, narrow.rows)),
                ("BAND", format!("{band} * TILE_ROWS")),
                ("TILE_VECTORS", format!("LEAST({}, VECTORS)", by_registers(wide.vectors, narrow.vectors))),
            ]);
        (kernel, Band { tiles: band, vectors: wide.vectors, reads_weights_once: !is_by_tiles })
    }
}
