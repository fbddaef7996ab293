//! Batch norm in any spelling is a scale and a shift per channel, and so is absorbed by the layer before it.

use super::simplify_arithmetic::{RESHAPES, permutation};
use crate::graph::{Node, Port};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View, apply_rules};
use crate::tensor::{DType, Dim};
use crate::transforms::Transform;
use crate::transforms::shared::affine::{ARITHMETIC, Affine, BATCH_NORMS};
use crate::transforms::shared::linear_layer::{LinearLayer, with_bias};

pub(super) const UNFUSED: Transform = Transform::new(
    "fold_batch_norms",
    "Folds multiplies, divides, adds and subtracts by a constant per channel into the convolution or matrix product \
     before them, leaving at most one BiasAdd.",
    |graph, _, log| apply_rules(graph, &[unfused_rule()], log),
);

pub(super) const FUSED: Transform = Transform::new(
    "fold_old_batch_norms",
    "Folds FusedBatchNorm, V2, V3 and BatchNormWithGlobalNormalization into the convolution or matrix product before \
     them, leaving one BiasAdd. Never in training mode, nor where something else reads the layer.",
    |graph, _, log| apply_rules(graph, &[fused_rule()], log),
);

/// How many nodes may stand between a batch norm and its layer.
const LONGEST_PATH: usize = 8;
const NO_LAYER: &str = "no convolution or matrix product comes before it";

pub(super) fn fused_rule() -> Rule<'static> {
    Rule::new("batch norms", Pattern::ops(&BATCH_NORMS), fold)
}

pub(super) fn unfused_rule() -> Rule<'static> {
    Rule::new("scales and shifts", Pattern::ops(&ARITHMETIC), |view, found| {
        // Most arithmetic has nothing to do with a layer, and most biases are where they should be.
        let is_bias = view[found.root()].op() == "BiasAdd";
        let mut operands = view[found.root()].inputs();
        (!is_bias || operands.clone().all(|operand| view[operand.node].op() != "BatchToSpaceND")).or_skip()?;
        operands.any(|operand| leads_to_layer(view, operand).is_some_and(|has_bias| has_bias || !is_bias)).or_skip()?;
        fold(view, found)
    })
}

fn fold(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (x, affine) = Affine::of(view, found.root())?;
    let dtype = view.dtype(x).or_skip()?;
    Skip::unless(affine.rank <= view.shape(x).rank().unwrap_or(2), "its constants add axes")?;
    Ok(Rewrite::replace(found.root(), Absorber { view, dtype }.absorb(x, &affine, 0)?))
}

/// A quick look along first inputs. `Some(true)` if there is a layer with other arithmetic on the way to it.
fn leads_to_layer(view: View, port: Port) -> Option<bool> {
    let (mut node, mut has_arithmetic) = (view.producer(port)?, false);
    for _ in 0..LONGEST_PATH {
        match node.op() {
            op if LinearLayer::OPS.contains(&op) => return Some(has_arithmetic),
            op if ARITHMETIC.contains(&op) => has_arithmetic = true,
            op if RESHAPES.contains(&op) => {}
            "Identity" | "Transpose" | "BatchToSpaceND" | "ConcatV2" | "Concat" => {}
            _ => return None,
        }
        node = node.inputs().take(2).filter_map(|input| view.producer(input)).find(|input| input.op() != "Const")?;
    }
    None
}

struct Absorber<'a> {
    view: View<'a>,
    dtype: DType,
}

impl Absorber<'_> {
    /// `affine(value)` as new nodes in which only layers and biases do arithmetic. Recursive up to [`LONGEST_PATH`].
    fn absorb(&self, value: Port, affine: &Affine, depth: usize) -> Result<NewNode, Skip> {
        let view = self.view;
        let node = view.producer(value).filter(|_| depth < LONGEST_PATH).or_keep(NO_LAYER)?;
        let first = || node.input(0).or_skip();
        let before = |affine: &Affine| self.absorb(first()?, affine, depth + 1);
        let around = |inner: NewNode| NewNode::like(node).input(inner).inputs(node.inputs().skip(1));
        let absorbed = match node.op() {
            op if LinearLayer::OPS.contains(&op) => {
                let layer = LinearLayer::giving(view, value)?;
                let affine = layer.per_channel(affine)?;
                with_bias(layer.scaled(view, &affine)?, &affine, self.dtype)?
            }
            op if ARITHMETIC.contains(&op) => {
                let (x, inner) = Affine::of(view, value.node).map_err(|_| Skip::because(NO_LAYER))?;
                let both = affine.after(&inner).filter(|_| inner.rank <= view.shape(x).rank().unwrap_or(2));
                self.absorb(x, &both.or_keep("its constants and the bias lie along different axes")?, depth + 1)?
            }
            "Identity" => before(affine)?,
            op if RESHAPES.contains(&op) => around(before(&self.before_reshape(first()?, value, affine)?)?),
            "Transpose" => {
                let order = permutation(view, node).or_keep(NO_LAYER)?;
                let moved = |trailing| Some(order.len() - 1 - order.get(order.len().checked_sub(trailing + 1)?)?);
                let trailing = affine.trailing.map(|trailing| moved(trailing).or_skip()).transpose()?;
                around(before(&Affine { trailing, ..affine.clone() })?)
            }
            // The bias stays outside, where runtimes that recognize a dilated convolution expect it.
            "BatchToSpaceND" => {
                let affine = self.past_blocks(node, value, affine).or_keep("its constants are not one per channel")?;
                let scale_only = Affine { shift: vec![0.0; affine.shift.len()], ..affine.clone() };
                with_bias(around(before(&scale_only)?), &affine, self.dtype)?
            }
            "ConcatV2" | "Concat" => self.absorb_concat(node, value, affine, depth)?,
            _ => return Err(Skip::because(NO_LAYER)),
        };
        Skip::unless(view.is_single_use(value.node), "something else reads the layer's output")?;
        Ok(absorbed)
    }

    /// The same channels before a reshape: an axis of their size with as many elements after it.
    fn before_reshape(&self, input: Port, output: Port, affine: &Affine) -> Result<Affine, Skip> {
        let Some(trailing) = affine.trailing else { return Ok(affine.clone()) };
        let (from, to) = (self.view.shape(input), self.view.shape(output));
        let layout = |dims: &[Dim], trailing: usize| {
            let (channels, after) = dims.get(dims.len().checked_sub(trailing + 1)?..)?.split_first()?;
            Some(((*channels)?, after.iter().try_fold(1, |count: usize, &dim| count.checked_mul(dim?))?))
        };
        let wanted =
            to.dims().and_then(|dims| layout(dims, trailing)).filter(|&(channels, _)| channels == affine.scale.len());
        let dims = from.dims().filter(|_| wanted.is_some()).unwrap_or_default();
        let trailing = (0..dims.len()).find(|&trailing| layout(dims, trailing) == wanted);
        Ok(Affine { trailing: Some(trailing.or_keep("a reshape before it may mix the channels")?), ..affine.clone() })
    }

    /// `affine` for each channel of the last axis, if `BatchToSpaceND` leaves that axis alone.
    fn past_blocks(&self, node: &Node, output: Port, affine: &Affine) -> Option<Affine> {
        let shape = self.view.shape(output);
        let last = shape.rank()?.checked_sub(1)?;
        (self.view.shape(node.input(1)?).dim(0)? < last).then(|| affine.along(Some(0), shape.dim(last)?))?
    }

    fn absorb_concat(&self, node: &Node, output: Port, affine: &Affine, depth: usize) -> Result<NewNode, Skip> {
        let view = self.view;
        let mut parts: Vec<_> = node.inputs().collect();
        let axis_input = if node.op() == "Concat" { 0 } else { parts.len().saturating_sub(1) };
        let axis = node.input(axis_input).or_skip()?;
        parts.remove(axis_input);
        let rank = view.shape(output).rank().filter(|&rank| rank > 0).or_keep(NO_LAYER)?;
        let index = view.fact(axis).int().or_keep(NO_LAYER)?.rem_euclid(rank as i64) as usize;
        let widths =
            parts.iter().map(|&part| view.shape(part).dim(index)).collect::<Option<Vec<_>>>().or_keep(NO_LAYER)?;
        let whole =
            affine.along(Some(rank - 1 - index), widths.iter().fold(0, |sum, &width| width.saturating_add(sum)));
        let whole = whole.or_keep("a concat before it joins along another axis")?;
        let (mut inputs, mut start) = (Vec::<Value>::new(), 0);
        for (part, width) in parts.into_iter().zip(widths) {
            let slice = |values: &[f64]| values[start..start + width].to_vec();
            let affine = Affine { scale: slice(&whole.scale), shift: slice(&whole.shift), ..whole };
            inputs.push(self.absorb(part, &affine, depth + 1)?.into());
            start += width;
        }
        inputs.insert(axis_input, axis.into());
        Ok(NewNode::like(node).inputs(inputs))
    }
}

#[cfg(test)]
mod tests;
