//! Kernels that go where their indices say. Each index is checked.

use std::fmt::Write;

use super::{Kernel, Site, around, product_of};
use crate::export::c::formulas::Unit;
use crate::export::c::storage::Place;
use crate::export::c::syntax::literals;
use crate::export::c::view::{Walk, strides_of};
use crate::program::{Binary, Combine};
use crate::tensor::{Constant, Tensor, TensorResult};

/// Statements that declare `place`: the number of the element of `dims` that the coordinates at `indices[first]` name.
fn located(first: &str, dims: &[usize]) -> String {
    let mut text = "ptrdiff_t place = 0;\n".to_owned();
    for (axis, size) in dims.iter().enumerate() {
        let index = if axis == 0 { format!("indices[{first}]") } else { format!("indices[{first} + {axis}]") };
        let _ = writeln!(text, "if ({index} < 0 || {index} >= {size}) return $$_INDEX_OUT_OF_RANGE;");
        let _ = writeln!(text, "place = place * {size} + (ptrdiff_t){index};");
    }
    text
}

/// Picks `COUNT` slices of `INNER` elements from each of `OUTER` groups of `SIZE`.
fn picking(site: &mut Site, sizes: [(&'static str, usize); 3], count: usize, locate: &str) -> Kernel {
    let kernel = site.kernel("gather").reading("indices", site.input(1));
    kernel.sizes(sizes).sizes([("COUNT", count)]).body(include_str!("gather.c"), &[("locate", locate)])
}

pub(in crate::export::c) fn gather(site: &mut Site, axis: usize) -> Kernel {
    let (dims, count) = (site.dims(0), product_of(&site.dims(1)));
    picking(site, around(&dims, axis), count, &located("at", &dims[axis..=axis]))
}

pub(in crate::export::c) fn gather_nd(site: &mut Site, batch_dims: usize) -> Kernel {
    let (dims, mut places) = (site.dims(0), site.dims(1));
    let depth = places.pop().unwrap_or_default();
    let (batch, rest) = dims.split_at(batch_dims);
    let (indexed, inner) = rest.split_at(depth);
    let sizes = [("OUTER", product_of(batch)), ("SIZE", product_of(indexed)), ("INNER", product_of(inner))];
    picking(
        site,
        sizes,
        product_of(&places[batch_dims..]),
        &located(&format!("(outer * COUNT + at) * {depth}"), indexed),
    )
}

pub(in crate::export::c) fn gather_elements(site: &mut Site, axis: usize) -> Kernel {
    let (dims, places) = (site.dims(0), site.dims(1));
    let mut strides = strides_of(&dims);
    let stride = std::mem::take(&mut strides[axis]);
    let index = format!("{} + place * {stride}", Walk::new(&places, &strides).offset("at"));
    site.kernel("gather").reading("indices", site.input(1)).sizes([("COUNT", product_of(&places))]).body(
        "for (ptrdiff_t at = 0; at < COUNT; at++) {\n@locate@y[at] = x[@index@];\n}",
        &[("locate", &located("at", &dims[axis..=axis])), ("index", &index)],
    )
}

/// Puts the updates into `result`, which holds the first input.
pub(in crate::export::c) fn scatter_nd(site: &mut Site, result: Place, combine: Combine) -> Kernel {
    let (dims, mut places) = (site.dims(0), site.dims(1));
    let depth = places.pop().unwrap_or_default();
    let (old, update) = ("y[place * INNER + inner]", "updates[at * INNER + inner]");
    let joined = |kind| Unit::Scalar(result.dtype).binary(kind, old, update);
    let value = match combine {
        Combine::Replace => update.to_owned(),
        Combine::Add => joined(Binary::Add),
        Combine::Mul => joined(Binary::Mul),
        Combine::Max => joined(Binary::Max),
        Combine::Min => joined(Binary::Min),
    };
    let kernel = Kernel::new("scatter").reading("indices", site.input(1)).reading("updates", site.input(2));
    kernel.writing("y", result).sizes([("COUNT", product_of(&places)), ("INNER", product_of(&dims[depth..]))]).body(
        include_str!("scatter.c"),
        &[("locate", &located(&format!("at * {depth}"), &dims[..depth])), ("value", &value)],
    )
}

/// Of integer keys.
pub(in crate::export::c) fn look_up(
    site: &mut Site,
    keys: &Constant,
    values: &Constant,
    default: &Constant,
) -> TensorResult<Kernel> {
    let (keys, values) = (keys.to_tensor()?.to_i64s()?, values.to_tensor()?);
    let mut order: Vec<_> = (0..keys.len()).collect();
    order.sort_by_key(|&at| keys[at]);
    let width = values.dtype().size().unwrap_or_default();
    let bytes = values.as_bytes()?;
    let sorted: Vec<_> = order.iter().flat_map(|&at| &bytes[at * width..][..width]).copied().collect();
    let values = Tensor::from_bytes(values.dtype(), &[keys.len()], &sorted)?;
    let sorted_keys = Tensor::vector(order.iter().map(|&at| keys[at]).collect());
    let kernel = site.kernel("look_up").reading("keys", site.storage.table(sorted_keys));
    let kernel = kernel.reading("values", site.storage.table(values));
    let sizes = [("COUNT", product_of(&site.dims(0))), ("KEYS", keys.len())];
    Ok(kernel.sizes(sizes).body(include_str!("look_up.c"), &[("default", &literals(&default.to_tensor()?)?[0])]))
}
