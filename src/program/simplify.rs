//! Steps that do nothing, and pairs that are one. A lowering can therefore spell the general case alone.

use super::{Axes, Binary, Combine, Primitive, Sequence, Size, Term, Type, Unary};
use crate::tensor::DType;

/// Packed weights are unpacked in a step or three.
const DEEPEST_UNPACKING: usize = 4;

/// What a step with a result of type `ty` equals, if that is simpler.
pub(super) fn simpler<'b>(primitive: &Primitive, inputs: &[Term<'b>], ty: &Type) -> Option<Term<'b>> {
    let &x = inputs.first()?;
    let keeps_sizes = || x.dims() == ty.dims;
    match primitive {
        Primitive::Cast(dtype) => cast(x, *dtype),
        Primitive::Unary(Unary::Not) => match x.definition()? {
            (Primitive::Unary(Unary::Not), inner) => Some(inner[0]),
            _ => None,
        },
        Primitive::Binary(kind) => without_neutral(*kind, x, inputs[1]).filter(|rest| rest.dims() == ty.dims),
        Primitive::Select => Some(inputs[if x.bool()? { 1 } else { 2 }]).filter(|chosen| chosen.dims() == ty.dims),
        Primitive::Reduce { axes, .. } if axes.iter().all(|&axis| x.known(axis) == Some(1)) => {
            x.plainly_reshaped(&ty.dims)
        }
        Primitive::Transpose(order) => transposed(x, order, ty),
        Primitive::Reshape { .. } | Primitive::Squeeze(_) | Primitive::Unsqueeze(_) => reshaped(primitive, inputs, ty),
        Primitive::Sequence(Sequence::Stack) => match x.definition()? {
            (Primitive::Sequence(Sequence::Unstack), inner) => Some(inner[0]),
            _ => None,
        },
        Primitive::Gather(axis) if x.known(*axis) == Some(1) && inputs[1].int() == Some(0) => {
            x.plainly_reshaped(&ty.dims)
        }
        Primitive::ScatterNd(Combine::Replace) if x.known(0) == Some(1) && inputs[1].int() == Some(0) => {
            (inputs[1].rank() == 1 && inputs[2].dims()[..] == ty.dims[1..]).then(|| inputs[2].unsqueeze(&[0]))
        }
        Primitive::Gather(axis) if inputs[1].dtype() == DType::INT32 => match inputs[1].definition()? {
            (Primitive::Cast(_), wide) if wide[0].dtype() == DType::INT64 && wide[0].is_never_negative() => {
                Some(x.gather(*axis, wide[0]))
            }
            _ => None,
        },
        Primitive::Concat(axis) => concatenated(inputs, *axis),
        Primitive::Slice { steps, .. } => (keeps_sizes() && steps.iter().all(|&step| step > 0)).then_some(x),
        Primitive::Split { .. } | Primitive::Pad(_) | Primitive::Expand | Primitive::Tile => keeps_sizes().then_some(x),
        _ => None,
    }
}

fn cast(x: Term, dtype: DType) -> Option<Term> {
    if x.dtype() == dtype {
        return Some(x);
    }
    if let Some((Primitive::Cast(_), inner)) = x.definition()
        && inner[0].dtype() == dtype
        && holds_all_of(x.dtype(), dtype)
    {
        return Some(inner[0]);
    }
    // TensorFlow works sizes out in `int32`. Taken from their tensors again, they need none of those steps.
    if dtype == DType::INT64 && x.rank() <= 1 {
        return x.builder.sizes(&x.elements()?)?.plainly_reshaped(&x.dims());
    }
    None
}

fn holds_all_of(wide: DType, narrow: DType) -> bool {
    let is_wider = wide.size() > narrow.size();
    let keeps_sign = narrow.is_unsigned() || !wide.is_unsigned();
    narrow == DType::BOOL
        || (is_wider && wide.is_float() && narrow.is_float())
        || (is_wider && wide.is_integer() && narrow.is_integer() && keeps_sign)
}

fn without_neutral<'b>(kind: Binary, a: Term<'b>, b: Term<'b>) -> Option<Term<'b>> {
    let is_single = |term: Term| term.constant().is_some_and(|constant| constant.len() == 1);
    let is = |term: Term, number: f64| is_single(term) && term.uniform() == Some(number);
    // Adding a float zero changes the sign of a zero.
    let is_zero = |term: Term| term.dtype().is_integer() && is(term, 0.0);
    match kind {
        Binary::Add | Binary::Sub if is_zero(b) => Some(a),
        Binary::Add if is_zero(a) => Some(b),
        Binary::Mul | Binary::Div if is(b, 1.0) => Some(a),
        Binary::Mul if is(a, 1.0) => Some(b),
        Binary::And if b.bool() == Some(true) || a == b => Some(a),
        Binary::And if a.bool() == Some(true) => Some(b),
        _ => None,
    }
}

fn concatenated<'b>(parts: &[Term<'b>], axis: usize) -> Option<Term<'b>> {
    let filled: Vec<_> = parts.iter().copied().filter(|part| part.known(axis) != Some(0)).collect();
    match filled[..] {
        [] => Some(parts[0]),
        [only] => Some(only),
        _ => (filled.len() < parts.len()).then(|| parts[0].builder.concat(&filled, axis)),
    }
}

fn transposed<'b>(x: Term<'b>, order: &[usize], ty: &Type) -> Option<Term<'b>> {
    if order.is_sorted() {
        return Some(x);
    }
    if let Some((Primitive::Transpose(first), inner)) = x.definition() {
        return Some(inner[0].transpose(&order.iter().map(|&axis| first[axis]).collect::<Axes>()));
    }
    if x.is_packed_weights(DEEPEST_UNPACKING) {
        return Some(transposed_weights(x, order));
    }
    if !order.iter().filter(|&&axis| x.known(axis) != Some(1)).is_sorted() {
        return None;
    }
    // Only axes of size 1 move.
    let units = |dims: &[Size]| (0..dims.len()).filter(|&axis| dims[axis] == Size::ONE).collect::<Axes>();
    x.plainly_reshaped(&ty.dims).or_else(|| Some(x.squeeze(&units(&x.dims())).unsqueeze(&units(&ty.dims))))
}

/// Transposes the constants behind packed weights, so that the runtime need not.
fn transposed_weights<'b>(x: Term<'b>, order: &[usize]) -> Term<'b> {
    match x.definition() {
        Some((Primitive::Dequantize { axis }, inputs)) => {
            let axis = order.iter().position(|&from| from == axis).unwrap_or_default();
            inputs[0].transpose(order).apply(Primitive::Dequantize { axis }, &inputs[1..])
        }
        Some((primitive, inputs)) => {
            let inputs: Vec<_> = inputs.into_iter().map(|input| input.transposed_operand(order)).collect();
            x.builder.apply(primitive, &inputs)
        }
        None => x.transpose(order),
    }
}

fn reshaped<'b>(primitive: &Primitive, inputs: &[Term<'b>], ty: &Type) -> Option<Term<'b>> {
    let x = inputs[0];
    if x.dims() == ty.dims {
        return Some(x);
    }
    if let Some((earlier, inner)) = x.definition()
        && earlier.is_reshape()
        && let Some(direct) = inner[0].plainly_reshaped(&ty.dims)
    {
        return Some(direct);
    }
    let &[_, sizes] = inputs else { return None };
    let (plain, numbers) = plain_reshape(&x.dims(), &ty.dims)?;
    // With constant sizes there is nothing to gain, but for a squeeze, which says more, or -1 beside 0.
    let is_plainer =
        sizes.constant().is_none() || numbers.is_none() || (ty.dims.contains(&Size::ZERO) && sizes.ints() != numbers);
    if is_plainer && (plain != *primitive || sizes.constant().is_none()) { x.plainly_reshaped(&ty.dims) } else { None }
}

/// A step that reshapes with no sizes worked out at run time, and the constant sizes that it takes.
fn plain_reshape(from: &[Size], to: &[Size]) -> Option<(Primitive, Option<Vec<i64>>)> {
    if let Some(axes) = extra_unit_axes(from, to) {
        return Some((Primitive::Squeeze(axes), None));
    }
    if let Some(axes) = extra_unit_axes(to, from) {
        return Some((Primitive::Unsqueeze(axes), None));
    }
    let unknown = |sizes: &[Size]| sizes.iter().filter(|size| size.known().is_none()).count();
    let common = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    let kept = if unknown(to) <= 1 { 0 } else { common };
    let has_zero = to.iter().any(|size| size.known() == Some(0));
    // Beside a size that is or may be 0, nothing tells what -1 stands for.
    let is_determined = match unknown(&to[kept..]) {
        0 => kept == 0 || !has_zero,
        1 => kept == 0 && !has_zero,
        _ => false,
    };
    let numbers = to[kept..].iter().map(|size| size.known().map_or(-1, |size| size as i64)).collect();
    is_determined.then_some((Primitive::Reshape { kept }, Some(numbers)))
}

/// The axes of `long` that `short` lacks, if all of them have size 1.
fn extra_unit_axes(long: &[Size], short: &[Size]) -> Option<Axes> {
    let (mut extra, mut rest) = (Axes::new(), short);
    for (axis, size) in long.iter().enumerate() {
        match rest {
            [next, later @ ..] if next == size => rest = later,
            _ if size.known() == Some(1) => extra.push(axis),
            _ => return None,
        }
    }
    rest.is_empty().then_some(extra)
}

impl Term<'_> {
    /// Under sizes that are known to cover its elements, if one step on constants can do that.
    pub fn plainly_reshaped(self, dims: &[Size]) -> Option<Self> {
        if self.dims()[..] == *dims {
            return Some(self);
        }
        let (primitive, numbers) = plain_reshape(&self.dims(), dims)?;
        let sizes: Vec<_> = numbers.iter().map(|numbers| self.builder.ints(numbers)).collect();
        Some(self.apply(primitive, &sizes))
    }

    /// Under sizes that are known to cover its elements, if each can be had.
    pub fn reshaped_as(self, dims: &[Size]) -> Option<Self> {
        self.plainly_reshaped(dims).or_else(|| Some(self.reshape(self.builder.sizes(dims)?)))
    }

    /// An operand of an element-wise step whose result is transposed by `order`. It may have a lower rank.
    pub fn transposed_operand(self, order: &[usize]) -> Self {
        if self.dims().iter().all(|size| size.known() == Some(1)) {
            return self;
        }
        self.unsqueeze(&(0..order.len().saturating_sub(self.rank())).collect::<Axes>()).transpose(order)
    }

    /// Whether the value is a constant, or one that the runtime unpacks.
    pub fn is_weights(self) -> bool {
        self.constant().is_some() || self.is_packed_weights(DEEPEST_UNPACKING)
    }

    fn is_packed_weights(self, depth: usize) -> bool {
        let Some((primitive, inputs)) = self.definition() else { return false };
        let is_stored = |input: &Self| input.constant().is_some() || (depth > 0 && input.is_packed_weights(depth - 1));
        (primitive.is_elementwise() || matches!(primitive, Primitive::Dequantize { .. }))
            && inputs.iter().all(is_stored)
    }
}
