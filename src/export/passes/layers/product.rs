//! Dense layers on tensors of a higher rank than 2.

use crate::export::passes::terms::{either_way, name_after, redone, unreshaped};
use crate::program::{Binary, Primitive, Size, Term};
use crate::tensor::DType;

/// `tensordot` and `einsum` flatten the leading axes for a product and restore them after it, which it needs not.
pub(super) fn unflattened(result: Term) -> Option<Term> {
    let (reshape, reshaped) = result.definition()?;
    if !reshape.is_reshape() || !reshaped[0].is_single_use() {
        return None;
    }
    let (Primitive::MatMul, factors) = reshaped[0].definition()? else { return None };
    let &[flat, weights] = &factors[..] else { return None };
    if flat.rank() != 2 || weights.rank() != 2 {
        return None;
    }
    let (source, dims) = (unreshaped(flat), result.dims());
    let (depth, columns) = (weights.known(0)?, weights.known(1)?);
    let ending = |dims: &[Size], count: usize| (2..dims.len()).rfind(|&at| Size::product(&dims[at..]) == count.into());
    let leading = &dims[..ending(&dims, columns)?];
    if source.dims().get(..ending(&source.dims(), depth)?) != Some(leading) {
        return None;
    }
    name_after(flat);
    let rows = source.plainly_reshaped(&[leading, &[depth.into()]].concat())?;
    name_after(reshaped[0]);
    let product = rows.matmul(weights);
    name_after(result);
    product.plainly_reshaped(&dims)
}

/// A dense layer that is split into heads takes the number that attention scales it by into its weights.
pub(super) fn with_factor(result: Term) -> Option<Term> {
    let (heads, factor) = either_way(result, Binary::Mul).into_iter().find(|(_, factor)| factor.rank() == 0)?;
    let (factor, (reshape, reshaped)) = (factor.uniform()?, heads.definition()?);
    // In a narrower type, small weights would lose digits.
    if !(reshape.is_reshape() && heads.dtype() == DType::FLOAT && heads.is_single_use() && factor.is_normal()) {
        return None;
    }
    let scaled = scaled_layer(reshaped[0], factor)?;
    name_after(heads);
    redone(heads, scaled)
}

fn scaled_layer(layer: Term, factor: f64) -> Option<Term> {
    let (product, bias) = match layer.definition()? {
        (Primitive::Binary(Binary::Add), sides) => (sides[0], Some(sides[1])),
        _ => (layer, None),
    };
    let (Primitive::MatMul, inputs) = product.definition()? else { return None };
    let is_own = |weights: &Term| weights.constant().is_some() && (weights.rank() < 2 || weights.is_single_use());
    if !(layer.is_single_use() && product.is_single_use() && inputs[1..].iter().chain(&bias).all(is_own)) {
        return None;
    }
    let scaled = |weights: &Term| Some(layer.builder.checked(weights.constant()?.scaled(&[factor], usize::MAX)));
    name_after(product);
    let product = inputs[0].apply(Primitive::MatMul, &inputs[1..].iter().map(scaled).collect::<Option<Vec<_>>>()?);
    name_after(layer);
    bias.map_or(Some(product), |bias| Some(product + scaled(&bias)?))
}
