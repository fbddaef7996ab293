//! For an image of unknown size, TensorFlow pads it to a multiple of the block and later crops as much again. That
//! amount is not known, but it can be shown to cancel.

use crate::graph::Port;
use crate::ops::{Attr, Class};
use crate::pattern::View;

/// TensorFlow's own arithmetic is half as long.
const LONGEST_TRACE: usize = 16;

/// One element of an integer tensor, in row-major order.
type Element = (Port, usize);

/// An element as a number plus, perhaps, an element that we cannot see behind.
fn trace(view: View, mut element: Element) -> Option<(i64, Option<Element>)> {
    let known = |(port, index): Element| *view.fact(port).elements()?.get(index)?;
    let mut sum = 0_i64;
    for _ in 0..LONGEST_TRACE {
        if let Some(value) = known(element) {
            return Some((sum.checked_add(value)?, None));
        }
        let Some((source, added)) = source(view, element, &known) else { break };
        (element, sum) = (source, sum.checked_add(added)?);
    }
    Some((sum, Some(element)))
}

/// The element that this one is copied from, and what is added to it on the way.
fn source(view: View, (port, index): Element, known: &dyn Fn(Element) -> Option<i64>) -> Option<(Element, i64)> {
    let node = view.producer(port)?;
    let len = |port| view.shape(port).element_count();
    let is_zero = |name| node.attr(name).and_then(Attr::int) == Some(0);
    let among = |parts: &mut dyn Iterator<Item = Port>| {
        let mut rest = index;
        for part in parts {
            match rest.checked_sub(len(part)?) {
                Some(later) => rest = later,
                None => return Some(((part, rest), 0)),
            }
        }
        None
    };
    match node.op() {
        "Identity" => among(&mut node.inputs()),
        "Pack" if is_zero("axis") => among(&mut node.inputs()),
        "ConcatV2" if view.fact(node.inputs().next_back()?).int() == Some(0) => among(&mut node.inputs()),
        "StridedSlice" if ["begin_mask", "ellipsis_mask", "new_axis_mask"].into_iter().all(is_zero) => {
            let [whole, begin, _, stride] = node.exact_inputs()?;
            if view.fact(stride).int() != Some(1) {
                return None;
            }
            let first = usize::try_from(view.fact(begin).int()?).ok()?;
            let row_len = len(whole)?.checked_div(view.shape(whole).dim(0)?)?;
            Some(((whole, first.checked_mul(row_len)?.checked_add(index)?), 0))
        }
        _ if node.is_a(Class::Adds) => {
            let [a, b] = node.exact_inputs().filter(|inputs| inputs.iter().all(|&it| len(it) == len(port)))?;
            [(a, b), (b, a)].into_iter().find_map(|(open, fixed)| Some(((open, index), known((fixed, index))?)))
        }
        _ => None,
    }
}

/// How much more is padded than cropped, before and after each of `axes` axes.
pub(crate) fn net_padding(view: View, paddings: Port, crops: Port, axes: usize) -> Option<Vec<i64>> {
    let difference = |index| {
        let ((padded, with), (cropped, without)) = (trace(view, (paddings, index))?, trace(view, (crops, index))?);
        if with == without { padded.checked_sub(cropped) } else { None }
    };
    if [paddings, crops].iter().any(|&port| view.shape(port).element_count() != Some(2 * axes)) {
        return None;
    }
    (0..2 * axes).map(difference).collect()
}
