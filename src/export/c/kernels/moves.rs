//! Kernels that copy elements, or make them from nothing.

use super::{Kernel, Site, product_of};
use crate::export::c::formulas::{Unit, pointer};
use crate::export::c::storage::{Home, Place};
use crate::export::c::syntax::{sum, times, type_name};
use crate::export::c::view::{View, Walk, common_run, strides_of};
use crate::program::Binary;
use crate::tensor::DType;

/// Copies a view to elements that are these strides apart.
fn copy(site: &mut Site, from: &View, to: Place, strides: &[isize]) -> Kernel {
    let (source, target, len) = (from.walk(), Walk::new(&from.dims, strides), product_of(&from.dims));
    let columns = common_run(len, [&source, &target]);
    let ((source_rows, source_stride), (target_rows, target_stride)) =
        (source.in_rows(columns), target.in_rows(columns));
    let (source_row, target_row) = (source_rows.offset("row"), target_rows.offset("row"));
    let row = if (source_stride, target_stride) == (1, 1) {
        format!("memcpy({}, {}, COLUMNS * sizeof *y);", pointer("y", &target_row), pointer("x", &source_row))
    } else {
        let (read, written) =
            (sum([source_row, times("at", source_stride)]), sum([target_row, times("at", target_stride)]));
        format!("for (ptrdiff_t at = 0; at < COLUMNS; at++) y[{written}] = x[{read}];")
    };
    let kernel = Kernel::new("copy").reading("x", site.storage.start_of(from)).writing("y", to);
    let sizes = [("ROWS", len / columns), ("COLUMNS", columns)];
    kernel.sizes(sizes).body("for (ptrdiff_t row = 0; row < ROWS; row++) {\n@row@\n}", &[("row", &row)])
}

/// A transposition, slice or broadcast that must be stored.
pub(in crate::export::c) fn view(site: &mut Site) -> Kernel {
    let (view, result) = (site.view(0).through(site.program, site.step), site.output(0));
    copy(site, &view, result, &strides_of(&view.dims))
}

pub(in crate::export::c) fn concat(site: &mut Site, axis: usize) -> Vec<Kernel> {
    let (mut next, strides, mut kernels) = (site.output(0), strides_of(&site.output_dims()), Vec::new());
    for input in 0..site.step.inputs.len() {
        let part = site.view(input);
        if part.dims[axis] > 0 {
            kernels.push(copy(site, &part, next, &strides));
            next = next.after(part.dims[axis] * strides[axis] as usize);
        }
    }
    kernels
}

/// With a constant, by constant amounts. Only the margins are filled.
pub(in crate::export::c) fn pad(site: &mut Site) -> Vec<Kernel> {
    let (inner, outer, result) = (site.view(0), site.output_dims(), site.output(0));
    let amounts = site.program.ints(site.step.inputs[1]).expect("other amounts have been refused");
    let (strides, filler) = (strides_of(&outer), site.view(2));
    let (mut kernels, mut dims, mut corner) = (Vec::new(), outer.clone(), result);
    for axis in 0..outer.len() {
        let (before, pitch) = (amounts[axis] as usize, strides[axis] as usize);
        let end = before + inner.dims[axis];
        for margin in [0..before, end..outer[axis]] {
            dims[axis] = margin.len();
            if !dims.contains(&0) {
                kernels.push(copy(
                    site,
                    &filler.clone().broadcast(&dims),
                    corner.after(margin.start * pitch),
                    &strides,
                ));
            }
        }
        (dims[axis], corner) = (inner.dims[axis], corner.after(before * pitch));
    }
    if !dims.contains(&0) {
        kernels.push(copy(site, &inner, corner, &strides));
    }
    kernels
}

const EACH_ELEMENT: &str = "for (ptrdiff_t at = 0; at < COUNT; at++) y[at] = (@type@)(@value@);";

fn each_element(site: &mut Site, kernel: Kernel, value: &str) -> Kernel {
    let kernel = kernel.writing("y", site.output(0)).sizes([("COUNT", product_of(&site.output_dims()))]);
    kernel.body(EACH_ELEMENT, &[("type", type_name(site.dtype())), ("value", value)])
}

pub(in crate::export::c) fn range(site: &mut Site) -> Kernel {
    let unit = Unit::Scalar(site.dtype());
    let distance = unit.binary(Binary::Mul, &format!("({})at", unit.type_name()), "step[0]");
    let kernel = Kernel::new("range").reading("start", site.input(0)).reading("step", site.input(2));
    each_element(site, kernel, &unit.binary(Binary::Add, "start[0]", &distance))
}

pub(in crate::export::c) fn random(site: &mut Site, normal: bool) -> Kernel {
    let value = match site.dtype() {
        _ if normal => "sqrt(-2 * log(1 - draw(seed, 53))) * cos(6.283185307179586 * draw(seed, 53))",
        DType::FLOAT => "draw(seed, 23)",
        _ => "draw(seed, 52)",
    };
    let seed = Place { home: Home::Seed, offset: 0, dtype: DType::UINT64 };
    each_element(site, Kernel::new("random").writing("seed", seed), value)
}
