//! Batch norm in any spelling is a scale and a shift per channel, and so is absorbed by a layer next to it.

mod forward;
mod mixed_precision;

use smallvec::SmallVec;

use super::simplify_arithmetic::permutation;
use crate::graph::{Node, NodeId, Port};
use crate::ops::Class;
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View, apply_rules};
use crate::support::limits;
use crate::tensor::{DType, Dim};
use crate::transforms::Transform;
use crate::transforms::shared::affine::Affine;
use crate::transforms::shared::copies::SHARED_WEIGHTS;
use crate::transforms::shared::copies::{CopyAllowance, shared_at};
use crate::transforms::shared::joining::{Operand, join};
use crate::transforms::shared::linear_layer::{Grouping, LinearLayer, NOT_CONSTANT, with_addend, with_bias};

pub(super) const UNFUSED: Transform = Transform::new(
    "fold_batch_norms",
    "Folds multiplies, divides, adds and subtracts by a constant per channel into the convolution or matrix product \
     before them, leaving at most one BiasAdd, also through the casts of mixed precision. A batch norm after an \
     activation folds into the product or unpadded convolution after it. Constants that would lose precision when \
     joined stay apart.",
    |graph, _, log| apply_rules(graph, &unfused_rules(), log),
);

pub(super) const FUSED: Transform = Transform::new(
    "fold_old_batch_norms",
    "Folds FusedBatchNorm, V2, V3 and BatchNormWithGlobalNormalization into the convolution or matrix product before \
     them, leaving one BiasAdd. Never in training mode, nor where something else reads the layer.",
    |graph, _, log| apply_rules(graph, &[fused_rule()], log),
);

/// How many nodes may stand between a batch norm and its layer.
const LONGEST_PATH: usize = 8;
/// How many layers with the same weights may each get a scaled copy of them for a while.
const MOST_TOWERS: usize = 64;
const NO_LAYER: &str = "no convolution or matrix product comes before it";
const SHARED_OUTPUT: &str = "something else reads the layer's output";

pub(super) fn fused_rule() -> Rule<'static> {
    let copies = CopyAllowance::default();
    Rule::new("batch norms", Pattern::class(Class::BatchNorm), move |view, found| fold(view, found.root(), &copies))
}

pub(super) fn unfused_rules() -> [Rule<'static>; 3] {
    [arithmetic_rule(), mixed_precision::rule(), forward::rule()]
}

fn arithmetic_rule() -> Rule<'static> {
    let copies = CopyAllowance::default();
    Rule::new("scales and shifts", Pattern::class(Class::ScalesOrShifts), move |view, found| {
        is_worth_folding(view, &view[found.root()]).or_skip()?;
        let outcome = fold(view, found.root(), &copies);
        outcome.map_err(|skip| if is_worth_telling(view, found.root(), &skip) { skip } else { Skip::SILENTLY })
    })
}

/// Activations, attention and layer norms scale and shift too, and nobody expects those to fold.
fn is_worth_telling(view: View, id: NodeId, skip: &Skip) -> bool {
    let is = |reason: &'static str| *skip == Skip::because(reason);
    let Ok((x, affine)) = Affine::of(view, id) else { return !is(SHARED_OUTPUT) && !is(NOT_CONSTANT) && !is(NO_LAYER) };
    if is(SHARED_OUTPUT) || is(NOT_CONSTANT) || (is(SHARED_WEIGHTS) && !view.is_single_use(x.node)) {
        return affine.scales() && affine.trailing.is_some();
    }
    !is(NO_LAYER)
}

/// A quick look at whether a tensor may be a scale or a shift of another, and has one reader.
fn is_affine_step(view: View, port: Port) -> bool {
    let is_affine = |node: &Node| node.is_a(Class::ScalesOrShifts) || node.is_a(Class::BatchNorm);
    view.producer(port).is_some_and(is_affine) && view.is_single_use(port.node)
}

/// `result` as a function of an earlier tensor, through one step or more that nothing else needs.
fn scales_and_shifts_before(view: View, result: Port) -> Result<(Port, Affine), Skip> {
    let step = |port: Port| if is_affine_step(view, port) { Affine::of(view, port.node).ok() } else { None };
    let (mut x, mut affine) = step(result).or_skip()?;
    let dtype = view.dtype(result).or_skip()?;
    for _ in 1..LONGEST_PATH {
        let Some((earlier, inner)) = step(x) else { break };
        (x, affine) = (earlier, join(&affine, &inner, dtype, Operand::LayerOutput)?);
    }
    Ok((x, affine))
}

/// A quick look: most arithmetic has nothing to do with a layer, and most biases are where they should be.
fn is_worth_folding(view: View, node: &Node) -> bool {
    node.inputs().any(|operand| {
        let Some(path) = path_to_layer(view, operand) else { return false };
        let (first, layer) = (path[0], path[path.len() - 1]);
        let grouping = || if path.len() == 1 { Grouping::of(view, layer) } else { Grouping::None };
        match node.op() {
            "BiasAdd" if first.op() == "BatchToSpaceND" => false,
            "BiasAdd" => path.iter().any(|it| it.is_a(Class::ScalesOrShifts)) || grouping() == Grouping::Grouped,
            _ if node.is_a(Class::Adds) => grouping() == Grouping::None,
            _ => true,
        }
    })
}

/// The nodes from `port` back to a layer, along first inputs, if only such as a scale can pass stand between.
fn path_to_layer(view: View<'_>, port: Port) -> Option<SmallVec<[&Node; LONGEST_PATH]>> {
    let (mut node, mut path) = (view.producer(port)?, SmallVec::new());
    while path.len() < LONGEST_PATH {
        path.push(node);
        if LinearLayer::is_one(node) {
            return Some(path);
        }
        let lets_scale_pass = node.is_a(Class::ScalesOrShifts)
            || node.is_a(Class::Reshapes)
            || node.is_a(Class::Concatenates)
            || matches!(node.op(), "Identity" | "Transpose" | "BatchToSpaceND");
        if !lets_scale_pass {
            return None;
        }
        node = node.inputs().take(2).filter_map(|input| view.producer(input)).find(|input| input.op() != "Const")?;
    }
    None
}

fn fold(view: View, root: NodeId, copies: &CopyAllowance) -> Result<Rewrite, Skip> {
    let (x, affine) = Affine::of(view, root)?;
    let dtype = view.dtype(x).or_skip()?;
    check_rank(view, x, &affine)?;
    Ok(Rewrite::replace(root, Absorber { view, root, dtype, copies }.absorb(x, &affine, 0)?))
}

/// Constants of a higher rank than `x` add axes to it, which scaled weights would not.
fn check_rank(view: View, x: Port, affine: &Affine) -> Result<(), Skip> {
    if let Some(rank) = view.shape(x).rank() {
        return Skip::unless(affine.rank <= rank, "its constants add axes");
    }
    // Every layer gives two axes at least, and only a reshape can take them away.
    let keeps_axes = path_to_layer(view, x).is_some_and(|path| path.iter().all(|it| !it.is_a(Class::Reshapes)));
    let least_rank = if keeps_axes { 2 } else { 0 };
    Skip::unless(affine.rank <= least_rank, "its constants may add axes, as the rank is not known")
}

/// Whether TensorFlow fuses this node with a `Conv2D` that it reads.
fn fuses_with_convolution(node: &Node) -> bool {
    node.is_a(Class::AddsBias) || node.is_a(Class::FusedBatchNorm)
}

struct Absorber<'a> {
    view: View<'a>,
    /// The node that is being folded.
    root: NodeId,
    dtype: DType,
    copies: &'a CopyAllowance,
}

impl Absorber<'_> {
    /// `affine(value)` as new nodes in which only layers and biases do arithmetic. Recursive up to [`LONGEST_PATH`].
    fn absorb(&self, value: Port, affine: &Affine, depth: usize) -> Result<NewNode, Skip> {
        let view = self.view;
        Skip::unless(depth < LONGEST_PATH, NO_LAYER)?;
        let node = view.producer(value).or_keep(NO_LAYER)?;
        let first = || node.input(0).or_skip();
        let before = |affine: &Affine| self.absorb(first()?, affine, depth + 1);
        let around = |inner: NewNode| NewNode::like(node).input(inner).inputs(node.inputs().skip(1));
        let absorbed = match node.op() {
            _ if LinearLayer::is_one(node) => self.absorb_in_layer(value, affine)?,
            _ if node.is_a(Class::ScalesOrShifts) => {
                let (x, inner) = Affine::of(view, value.node).map_err(|_| Skip::because(NO_LAYER))?;
                check_rank(view, x, &inner)?;
                self.absorb(x, &join(affine, &inner, self.dtype, Operand::LayerOutput)?, depth + 1)?
            }
            "Identity" => before(affine)?,
            _ if node.is_a(Class::Reshapes) => around(before(&self.before_reshape(first()?, value, affine)?)?),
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
            _ if node.is_a(Class::Concatenates) => self.absorb_concat(node, value, affine, depth)?,
            _ => return Err(Skip::because(NO_LAYER)),
        };
        Skip::unless(view.is_single_use(value.node), SHARED_OUTPUT)?;
        Ok(absorbed)
    }

    fn absorb_in_layer(&self, output: Port, affine: &Affine) -> Result<NewNode, Skip> {
        let view = self.view;
        let (node, layer) = (&view[output.node], LinearLayer::giving(view, output)?);
        let affine = layer.per_channel(affine)?;
        Skip::unless(view.is_single_use(output.node), SHARED_OUTPUT)?;
        if affine.scales() {
            self.check_growth(node, layer.weights)?;
        }
        let scaled = layer.scaled(view, &affine, self.dtype)?;
        let is_fused_by_tensorflow = |node: &Node| node.uses().iter().any(|it| fuses_with_convolution(&view[it.node]));
        match Grouping::of(view, node) {
            Grouping::None => with_bias(scaled, &affine, self.dtype),
            // With groups, the graph would have failed as it was.
            Grouping::Unknown if is_fused_by_tensorflow(node) => with_bias(scaled, &affine, self.dtype),
            Grouping::Unknown | Grouping::Grouped => {
                Skip::unless(
                    affine.shifts() || !is_fused_by_tensorflow(&view[self.root]),
                    "TensorFlow would fuse what follows with a convolution that may be grouped, and fail",
                )?;
                with_addend(scaled, &affine, self.dtype)
            }
        }
    }

    /// Refuses to make the file much larger with scaled weights.
    fn check_growth(&self, layer: &Node, port: Port) -> Result<(), Skip> {
        let view = self.view;
        let Some(weights) = view.constant(port).filter(|it| it.len() > limits::COPIED_ELEMENTS) else { return Ok(()) };
        let is_short_list = weights.stored_len() < weights.len() && weights.len() > limits::SPELT_OUT_ELEMENTS;
        Skip::unless(!is_short_list, "the layer's weights are stored as one value, and would be spelt out")?;
        let Some(shared) = shared_at(&view, port) else { return Ok(()) };
        // Towers that share their layers share their batch norms too, so all copies are equal, and are merged.
        let towers = shared.uses().len();
        let is_shared_alike = |input: Port| {
            view.constant(input).is_some() && shared_at(&view, input).is_some_and(|it| it.uses().len() == towers)
        };
        let has_twins = towers <= MOST_TOWERS
            && shared.uses().iter().all(|used| view[used.node].op() == layer.op())
            && view[self.root].inputs().any(is_shared_alike);
        if has_twins { Ok(()) } else { self.copies.spend(&view, weights.stored_len()) }
    }

    /// The same channels before a reshape: an axis of their size with as many elements after it.
    fn before_reshape(&self, input: Port, output: Port, affine: &Affine) -> Result<Affine, Skip> {
        const MIXES: &str = "a reshape before it may mix the channels";
        let Some(trailing) = affine.trailing else { return Ok(affine.clone()) };
        let (from, to) = (self.view.shape(input), self.view.shape(output));
        let layout = |dims: &[Dim], trailing: usize| {
            let (channels, after) = dims.get(dims.len().checked_sub(trailing + 1)?..)?.split_first()?;
            Some(((*channels)?, after.iter().try_fold(1, |count: usize, &dim| count.checked_mul(dim?))?))
        };
        let wanted =
            to.dims().and_then(|dims| layout(dims, trailing)).filter(|&(channels, _)| channels == affine.scale.len());
        let (wanted, dims) = wanted.zip(from.dims()).or_keep(MIXES)?;
        let trailing = (0..dims.len()).find(|&trailing| layout(dims, trailing) == Some(wanted)).or_keep(MIXES)?;
        Ok(Affine { trailing: Some(trailing), ..affine.clone() })
    }

    /// `affine` for each channel of the last axis, if `BatchToSpaceND` leaves that axis alone.
    fn past_blocks(&self, node: &Node, output: Port, affine: &Affine) -> Option<Affine> {
        let shape = self.view.shape(output);
        let last = shape.rank()?.checked_sub(1)?;
        if self.view.shape(node.input(1)?).dim(0)? >= last {
            return None;
        }
        affine.along(Some(0), shape.dim(last)?)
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
