//! Kernels that work along some axes: reductions, running sums, rankings, normalizations and determinants.

use super::chain::lanes_left;
use super::{Kernel, Site, around, product_of};
use crate::export::c::formulas::Unit;
use crate::export::c::syntax::{number, sum, type_name};
use crate::export::c::view::{Walk, strides_of};
use crate::program::{Binary, Reduction};
use crate::tensor::DType;

/// Longer sums of floats are kept in doubles, since each addition rounds.
const LONGEST_FLOAT_SUM: usize = 1 << 16;

pub(in crate::export::c) fn reduce(site: &mut Site, kind: Reduction, axes: &[usize]) -> Kernel {
    let (dims, dtype) = (site.dims(0), site.dtype());
    let strides = strides_of(&dims);
    let part = |is_reduced: bool| {
        let chosen = (0..dims.len()).filter(|axis| axes.contains(axis) == is_reduced);
        let (dims, strides): (Vec<_>, Vec<_>) = chosen.map(|axis| (dims[axis], strides[axis])).unzip();
        (product_of(&dims), Walk::new(&dims, &strides))
    };
    let ((results, kept), (terms, reduced)) = (part(false), part(true));
    let (operator, neutral) = match kind {
        Reduction::Sum | Reduction::Mean => (Binary::Add, 0.0),
        Reduction::Prod => (Binary::Mul, 1.0),
        Reduction::Max => (Binary::Max, f64::NEG_INFINITY),
        Reduction::Min => (Binary::Min, f64::INFINITY),
    };
    let is_mean = kind == Reduction::Mean;
    let divided = |total: &str, dtype: DType| match is_mean {
        true if dtype.is_float() => format!("{total} / {}", number(dtype, terms as f64)),
        true => format!("{total} / {}", terms.max(1)),
        false => total.to_owned(),
    };
    let kernel = site.kernel("reduce");
    let is_vector = dtype == DType::FLOAT && (1..=LONGEST_FLOAT_SUM).contains(&terms);
    let is_in_rows = |walk: &Walk| walk.in_rows(walk.run()).1 == 1;
    if is_vector && is_in_rows(&kept) {
        let columns = kept.run();
        let (declaration, count) = lanes_left(Unit::Vector, columns);
        let index = sum([kept.in_rows(columns).0.offset("row"), reduced.offset("term"), "column".into()]);
        return kernel.sizes([("ROWS", results / columns), ("COLUMNS", columns), ("TERMS", terms)]).body(
            include_str!("reduce_rows.c"),
            &[
                ("declaration", declaration),
                ("count", count),
                ("neutral", &Unit::Vector.number(neutral)),
                ("next", &Unit::Vector.load("x", &index, count)),
                ("combined", &Unit::Vector.binary(operator, "total", "next")),
                ("finish", if is_mean { "if (stretch + 16 >= TERMS) total /= (float)TERMS;" } else { "" }),
            ],
        );
    }
    if is_vector && operator == Binary::Add && reduced.is_contiguous() {
        let blanks = [("start", &*kept.offset("row")), ("result", &divided("vec_sum(total)", dtype))];
        return kernel.sizes([("ROWS", results), ("TERMS", terms)]).body(include_str!("sum_columns.c"), &blanks);
    }
    let wide = match dtype {
        DType::FLOAT if operator == Binary::Add => DType::DOUBLE,
        _ if is_mean && dtype.is_unsigned() => DType::UINT64,
        _ if is_mean && dtype.is_integer() => DType::INT64,
        _ => dtype,
    };
    kernel.sizes([("ROWS", results), ("TERMS", terms)]).body(
        include_str!("reduce.c"),
        &[
            ("type", type_name(dtype)),
            ("wide", type_name(wide)),
            ("neutral", &number(wide, neutral)),
            ("index", &sum([kept.offset("row"), reduced.offset("term")])),
            ("combined", &Unit::Scalar(wide).binary(operator, "total", "next")),
            ("result", &divided("total", wide)),
        ],
    )
}

pub(in crate::export::c) fn arg_max(site: &mut Site, axis: usize, smallest: bool) -> Kernel {
    let (beats, worst) = if smallest { ("<", f64::INFINITY) } else { (">", f64::NEG_INFINITY) };
    let dtype = site.input(0).dtype;
    let blanks = [("beats", beats), ("type", type_name(dtype)), ("worst", &number(dtype, worst))];
    site.kernel("arg_max").sizes(around(&site.dims(0), axis)).body(include_str!("arg_max.c"), &blanks)
}

pub(in crate::export::c) fn cum_sum(site: &mut Site, axis: usize, exclusive: bool, reverse: bool) -> Kernel {
    site.kernel("cum_sum").in_place().sizes(around(&site.dims(0), axis)).body(
        include_str!("cum_sum.c"),
        &[
            ("type", type_name(site.dtype())),
            ("place", if reverse { "SIZE - 1 - step" } else { "step" }),
            ("sum", &Unit::Scalar(site.dtype()).binary(Binary::Add, "before", "x[at]")),
            ("result", if exclusive { "before" } else { "total" }),
        ],
    )
}

pub(in crate::export::c) fn top_k(site: &mut Site) -> Kernel {
    let (dims, last) = (site.dims(0), site.dims(0).len() - 1);
    let sizes = [("ROWS", product_of(&dims[..last])), ("SIZE", dims[last]), ("KEPT", site.output_dims()[last])];
    let kernel = site.kernel("top_k").writing("places", site.output(1));
    kernel.sizes(sizes).body(include_str!("top_k.c"), &[("type", type_name(site.dtype()))])
}

fn rows_and_columns(dims: &[usize], first_column_axis: usize) -> [(&'static str, usize); 2] {
    [("ROWS", product_of(&dims[..first_column_axis])), ("COLUMNS", product_of(&dims[first_column_axis..]))]
}

/// Of floats, along the last axis.
pub(in crate::export::c) fn softmax(site: &mut Site, log: bool) -> Kernel {
    let dims = site.dims(0);
    let (kept, result) = if log { ("shifted", "kept - logf(total)") } else { ("power", "kept * (1 / total)") };
    let kernel = site.kernel("softmax").in_place().sizes(rows_and_columns(&dims, dims.len() - 1));
    kernel.body(include_str!("softmax.c"), &[("kept", kept), ("result", result)])
}

/// Of floats.
pub(in crate::export::c) fn layer_norm(site: &mut Site, axis: usize, epsilon: f32) -> Kernel {
    let mut kernel = site.kernel("layer_norm").reading("scale", site.input(1)).reading("shift", site.input(2));
    if [site.input(1).home, site.input(2).home].iter().all(|&home| home != site.input(0).home) {
        kernel = kernel.in_place();
    }
    let blanks = [("epsilon", &*number(DType::FLOAT, epsilon.into()))];
    kernel.sizes(rows_and_columns(&site.dims(0), axis)).body(include_str!("layer_norm.c"), &blanks)
}

pub(in crate::export::c) fn determinant(site: &mut Site) -> Kernel {
    let size = site.dims(0).pop().unwrap_or_default();
    let kernel = site.kernel("determinant").writing("work", site.storage.buffer(DType::DOUBLE, size * size));
    let sizes = [("MATRICES", product_of(&site.output_dims())), ("SIZE", size)];
    kernel.sizes(sizes).body(include_str!("determinant.c"), &[("type", type_name(site.dtype()))])
}
