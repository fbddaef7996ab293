//! Weights that are added to each channel of a convolution, or to each column of a product, become its bias.

use crate::export::passes::terms::{LOOK_BACK, either_way, filled, inputs_of, name_after, redone};
use crate::program::{Binary, Image, Primitive, Size, Term};

pub(super) fn absorbed(result: Term) -> Option<Term> {
    let difference = inputs_of(result, &Primitive::Binary(Binary::Sub)).map(|it| (it[0], it[1]));
    let (x, weights) = either_way(result, Binary::Add).into_iter().chain(difference).find(|(_, b)| b.is_weights())?;
    if x.ty() != result.ty() || !x.dtype().is_float() {
        return None;
    }
    let mut bias = Bias::beside(x, weights)?;
    if difference.is_some() {
        bias.values = -bias.values;
    }
    bias.added_to(x, 0)
}

/// Element `i` of a tensor gets `values[i / run % count]`, which no reshape changes.
#[derive(Clone)]
struct Bias<'b> {
    values: Term<'b>,
    count: usize,
    run: Size,
}

impl<'b> Bias<'b> {
    /// If the weights vary along neighbouring axes of `x`, and are not repeated in between.
    fn beside(x: Term<'b>, weights: Term<'b>) -> Option<Self> {
        let (sizes, dims) = (weights.ty().sizes()?, x.dims());
        let dims = &dims[dims.len() - sizes.len()..];
        let first = sizes.iter().position(|&size| size != 1).unwrap_or(sizes.len());
        let end = sizes.iter().rposition(|&size| size != 1).map_or(first, |last| last + 1);
        let count: usize = sizes.iter().product();
        let is_dense = count > 0 && (first..end).all(|axis| dims[axis].known() == Some(sizes[axis]));
        is_dense.then(|| Self { values: weights.reshape_to(&[count as i64]), count, run: Size::product(&dims[end..]) })
    }

    fn lies_along(&self, x: Term, axis: usize) -> bool {
        self.count == 1 || (x.known(axis) == Some(self.count) && Size::product(&x.dims()[axis + 1..]) == self.run)
    }

    /// `x` plus the bias, if a step at most a few moves before takes it. `moves` counts those that were passed.
    fn added_to(&self, x: Term<'b>, moves: usize) -> Option<Term<'b>> {
        if !x.is_single_use() || moves > LOOK_BACK {
            return None;
        }
        let (primitive, inputs) = x.definition()?;
        let axis = match &primitive {
            Primitive::Image(Image::Conv { .. } | Image::ConvTranspose { .. }, layout) => layout.channel_axis(x.rank()),
            Primitive::MatMul if x.rank() == 2 => 1,
            // Runtimes join a bias to a product of a higher rank if nothing stands between them.
            Primitive::MatMul if moves > 0 && inputs[1].rank() == 2 => {
                return self.lies_along(x, x.rank() - 1).then(|| x + self.values);
            }
            Primitive::Transpose(order) => {
                let axis = order[(0..x.rank()).find(|&axis| self.lies_along(x, axis))?];
                let moved = Self { run: Size::product(&inputs[0].dims()[axis + 1..]), ..self.clone() };
                return moved.added_before(x, inputs[0], moves);
            }
            _ if primitive.is_reshape() => return self.added_before(x, inputs[0], moves),
            _ => return None,
        };
        let channels = x.known(axis)?;
        if !self.lies_along(x, axis) {
            return None;
        }
        let bias = match inputs.get(2) {
            Some(&earlier) => earlier + self.values,
            None if channels == self.count => self.values,
            None => filled(x, &[channels], 1.0)? * self.values,
        };
        name_after(x);
        Some(inputs[0].apply(primitive, &[inputs[1], bias]))
    }

    /// Adds it to the `source` that a step moves to give `x`.
    fn added_before(&self, x: Term<'b>, source: Term<'b>, moves: usize) -> Option<Term<'b>> {
        let biased = self.added_to(source, moves + 1)?;
        name_after(x);
        redone(x, biased)
    }
}
