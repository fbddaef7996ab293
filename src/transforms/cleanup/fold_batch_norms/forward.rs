//! A batch norm after an activation folds into the layer after it: `W(s * x + t)` is `(W s) x + W t`.

use super::{is_affine_step, scales_and_shifts_before};
use crate::graph::{Node, NodeId, Port};
use crate::ops::{Attr, Class, Operation, Padding, Window};
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View};
use crate::tensor::{Constant, DType, Shape, Tensor};
use crate::transforms::shared::affine::Affine;
use crate::transforms::shared::copies::shared_at;
use crate::transforms::shared::joining::Range;
use crate::transforms::shared::linear_layer::{Grouping, with_addend, with_bias};

/// A norm's results are about 1. Its shift cancels only after the layer's sums now, at the cost of this factor in precision.
const LARGEST_SHIFT: f64 = 64.0;

pub(super) fn rule() -> Rule<'static> {
    let is_layer = |op: &Operation| op.is_a(Class::Convolution) || op.is_a(Class::MatrixProduct);
    Rule::new("batch norms before a layer", Pattern::op_that(is_layer), |view, found| fold(view, found.root()))
}

fn fold(view: View, id: NodeId) -> Result<Rewrite, Skip> {
    let layer = &view[id];
    let [input, weights_port] = layer.exact_inputs().or_skip()?;
    let reshape = view.producer(input).filter(|node| node.is_a(Class::Reshapes) && view.is_single_use(input.node));
    let normalized = reshape.map_or(Some(input), |reshape| reshape.input(0)).or_skip()?;
    is_affine_step(view, normalized).or_skip()?;
    let weights = view.constant(weights_port).or_skip()?;
    let dtype = weights.dtype();
    (matches!(dtype, DType::FLOAT | DType::DOUBLE) && view.dtype(input) == Some(dtype)).or_skip()?;
    (view.dtype(id.into()) == Some(dtype) && !weights.is_empty()).or_skip()?;
    let (x, affine) = scales_and_shifts_before(view, normalized)?;
    (affine.scales() && affine.trailing.is_some() && !ends_layer_norm(view, x)).or_skip()?;

    let wiring = Wiring::of(view, layer, weights.dims())?;
    let run = channel_run(&view.shape(x), &affine, &wiring, reshape.is_some());
    let run = run.or_keep("its constants are not known to be one per channel of the layer after it")?;
    Skip::unless(
        !affine.shifts() || !wiring.pads,
        "the convolution after it pads with zeros, which it would not shift",
    )?;
    Skip::unless(
        affine.shift.iter().all(|shift| shift.abs() <= LARGEST_SHIFT),
        "folding it into the layer after it would lose precision, as its shift is large",
    )?;
    Skip::unless(
        shared_at(&view, weights_port).is_none() && weights.stored_len() >= weights.len(),
        "the weights of the layer after it are shared or stored as one value, so the file would grow",
    )?;

    let (scaled, bias) = folded_weights(&weights, &wiring, &affine, run)?;
    let input = match reshape {
        Some(reshape) => NewNode::like(reshape).input(x).inputs(reshape.inputs().skip(1)).into(),
        None => Value::from(x),
    };
    let folded =
        NewNode::like(layer).input(input).input(NewNode::constant(scaled).named(view[weights_port.node].name()));
    let bias = Affine { scale: vec![1.0; bias.len()], shift: bias, trailing: Some(wiring.trailing), rank: 1 };
    let add = if Grouping::of(view, layer) == Grouping::None { with_bias } else { with_addend };
    Ok(Rewrite::replace(id, add(folded, &bias, dtype)?))
}

/// Converters recognize a layer norm only together with its scale and shift.
fn ends_layer_norm(view: View, x: Port) -> bool {
    let is_deviation = |port| view.producer(port).is_some_and(|node| matches!(node.op(), "Rsqrt" | "Sqrt"));
    view[x.node].is_a(Class::ScalesOrShifts) && view[x.node].inputs().any(is_deviation)
}

/// Which input channel each weight of a layer reads, and which output channel it adds to.
struct Wiring {
    inputs: usize,
    outputs: usize,
    kind: Kind,
    /// How many axes follow that of the channels, in the input and the output.
    trailing: usize,
    pads: bool,
}

enum Kind {
    /// `[..., inputs / groups, outputs]`.
    Grouped { groups: usize },
    /// `[outputs, inputs]`.
    Transposed,
    /// `[..., inputs, outputs / inputs]`.
    Depthwise,
}

impl Wiring {
    fn of(view: View, layer: &Node, dims: &[usize]) -> Result<Self, Skip> {
        let &[ref taps @ .., rows, columns] = dims else { return Err(Skip::SILENTLY) };
        let is_set = |names: [&str; 2]| names.iter().any(|name| layer.attr(name).and_then(Attr::bool) == Some(true));
        if layer.is_a(Class::MatrixProduct) {
            (taps.is_empty() && !is_set(["transpose_a", "adj_x"])).or_skip()?;
            let (inputs, outputs, kind) = if is_set(["transpose_b", "adj_y"]) {
                (columns, rows, Kind::Transposed)
            } else {
                (rows, columns, Kind::Grouped { groups: 1 })
            };
            return Ok(Self { inputs, outputs, kind, trailing: 0, pads: false });
        }
        let (window, image) = (Window::of(layer.operation())?, view.shape(layer.input(0).or_skip()?));
        (image.rank() == Some(window.rank()) && taps.len() == window.slides.len()).or_skip()?;
        let pads = window.slides.iter().zip(taps).zip(window.spatial_axes()).any(|((slide, &taps), axis)| {
            match (slide.padding, image.dim(axis)) {
                (Padding::Same, None) => taps > 1,
                (_, size) => slide.pads(size.unwrap_or(1), taps) != Ok((0, 0)),
            }
        });
        let inputs = image.dim(window.channel_axis()).or_skip()?;
        let (outputs, kind) = if layer.op() == "DepthwiseConv2dNative" {
            (inputs == rows).or_skip()?;
            (rows * columns, Kind::Depthwise)
        } else {
            (inputs >= rows && inputs.is_multiple_of(rows) && columns.is_multiple_of(inputs / rows)).or_skip()?;
            (columns, Kind::Grouped { groups: inputs / rows })
        };
        Ok(Self { inputs, outputs, kind, trailing: window.rank() - 1 - window.channel_axis(), pads })
    }

    /// The input and the output of the weight at this place.
    fn ends(&self, place: usize) -> (usize, usize) {
        let (row, output) = (place / self.outputs, place % self.outputs);
        match self.kind {
            Kind::Grouped { groups } => {
                let width = self.inputs / groups;
                (output / (self.outputs / groups) * width + row % width, output)
            }
            Kind::Transposed => (place % self.inputs, place / self.inputs),
            Kind::Depthwise => (output / (self.outputs / self.inputs), output),
        }
    }
}

/// The layer's input `i` is channel `i / run % channels` of the norm, as after a `Flatten`. `x` is what the norm reads.
fn channel_run(x: &Shape, affine: &Affine, wiring: &Wiring, is_reshaped: bool) -> Option<usize> {
    let (dims, trailing, channels) = (x.dims()?, affine.trailing?, affine.scale.len());
    let (&own, after) = dims[dims.len().checked_sub(trailing + 1)?..].split_first()?;
    // Otherwise the constants would widen `x`.
    if own != Some(channels) || affine.rank > dims.len() {
        return None;
    }
    if !is_reshaped {
        return (trailing == wiring.trailing && channels == wiring.inputs).then_some(1);
    }
    let run = after.iter().try_fold(1, |run: usize, &size| run.checked_mul(size?))?;
    (wiring.trailing == 0 && wiring.inputs.is_multiple_of(run.checked_mul(channels)?)).then_some(run)
}

/// The scaled weights, and what the shift adds to each output.
fn folded_weights(
    weights: &Constant,
    wiring: &Wiring,
    affine: &Affine,
    run: usize,
) -> Result<(Constant, Vec<f64>), Skip> {
    let (mut values, mut bias) = (weights.to_tensor()?.to_f64s()?, vec![0.0; wiring.outputs]);
    let mut largest = 0.0_f64;
    for (place, weight) in values.iter_mut().enumerate() {
        let (input, output) = wiring.ends(place);
        let channel = input / run % affine.scale.len();
        bias[output] += *weight * affine.shift[channel];
        *weight *= affine.scale[channel];
        largest = largest.max(weight.abs());
    }
    let range = Range::of(weights.dtype())?;
    Skip::unless(
        (range.smallest..=range.largest).contains(&(largest * largest)) && bias.iter().all(|it| it.is_finite()),
        "the scaled weights of the layer after it would be too large or too small for their type",
    )?;
    Ok((Tensor::from_f64s(weights.dtype(), weights.dims(), &values)?.into(), bias))
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_same_values, ops};

    const FOLD: &str = "fold_batch_norms";
    const UNFUSED: &str = "scaled = Mul(relu, s); norm = AddV2(scaled, t)";
    const FUSED: &str = "v = float[4]; norm = FusedBatchNormV3(relu, s, t, t, v) is_training=false";
    const FIRST: &str = r#"v = float[4]; norm = FusedBatchNorm(relu, s, t, t, v) is_training=false data_format="NCHW""#;
    const FLAT: &str = "size = int32[2] {-1, 64}; flat = Reshape(norm, size); w = float[64,3]; y = MatMul(flat, w)";

    fn graph(norm: &str, layer: &str) -> String {
        let text = format!(
            "x = Placeholder() dtype=float shape=shape[?,4,4,4]; relu = Relu(x)
            s = float[4] {{1.5, -0.5, 2, 0.25}}; t = float[4] {{0.1, 0.7, -0.3, 0.4}}; {norm}; {layer}"
        );
        let window = |padding| format!("strides=[1,1,1,1] padding=\"{padding}\"");
        text.replace("; ", "\n").replace("UNPADDED", &window("VALID")).replace("PADDED", &window("SAME"))
    }

    #[test]
    fn every_unpadded_layer_takes_the_norm_before_it() {
        for (layer, expected) in [
            ("w = float[3,2,4,5]; y = Conv2D(norm, w) UNPADDED", "Relu Conv2D BiasAdd"),
            ("w = float[1,1,4,5]; y = Conv2D(norm, w) PADDED", "Relu Conv2D BiasAdd"),
            ("w = float[2,2,2,6]; y = Conv2D(norm, w) UNPADDED", "Relu Conv2D Add"),
            ("w = float[2,2,4,3]; y = DepthwiseConv2dNative(norm, w) UNPADDED", "Relu DepthwiseConv2dNative BiasAdd"),
            ("w = float[4,3]; y = BatchMatMulV2(norm, w)", "Relu BatchMatMulV2 BiasAdd"),
            ("w = float[3,4]; y = BatchMatMulV2(norm, w) adj_y=true", "Relu BatchMatMulV2 BiasAdd"),
            (
                "w = float[4,4]; z = BatchMatMulV2(norm, w); b = float[4]; y = BiasAdd(z, b)",
                "Relu BatchMatMulV2 BiasAdd",
            ),
            (FLAT, "Relu Reshape MatMul BiasAdd"),
        ] {
            for norm in [UNFUSED, FUSED] {
                assert_eq!(ops(&assert_same_values(FOLD, &graph(norm, layer))), expected, "{norm}\n{layer}");
            }
        }
    }

    #[test]
    fn channels_may_come_first() {
        let conv = r#"w = float[2,2,4,5]; y = Conv2D(norm, w) UNPADDED data_format="NCHW""#;
        assert_eq!(ops(&assert_same_values(FOLD, &graph(FIRST, conv))), "Relu Conv2D BiasAdd");
        assert_eq!(ops(&assert_same_values(FOLD, &graph(FIRST, FLAT))), "Relu Reshape MatMul BiasAdd");
        assert!(assert_leaves(FOLD, &graph(FUSED, conv)).contains("one per channel"));
    }

    #[test]
    fn padding_stops_a_shift_but_not_a_scale() {
        let conv = "w = float[3,3,4,5]; y = Conv2D(norm, w) PADDED";
        assert!(assert_leaves(FOLD, &graph(UNFUSED, conv)).contains("pads"));
        assert_eq!(ops(&assert_same_values(FOLD, &graph("norm = Mul(relu, s)", conv))), "Relu Conv2D");
    }

    #[test]
    fn what_would_be_wrong_inexact_or_larger_stays() {
        let dense = "w = float[4,4]; y = BatchMatMulV2(norm, w)";
        for (text, reason) in [
            (graph(UNFUSED, dense).replace("0.7", "500"), "precision"),
            (graph(UNFUSED, dense).replace("1.5", "1e30"), "too large"),
            (graph(UNFUSED, dense).replace("?,4,4,4", "?,4,4,1"), "one per channel"),
            (graph(UNFUSED, &FLAT.replace("64", "2")), "one per channel"),
            (graph(UNFUSED, &format!("{dense}; other = Neg(w)")), "would grow"),
        ] {
            assert!(assert_leaves(FOLD, &text).contains(reason), "{text}");
        }
        assert_leaves(FOLD, &graph(UNFUSED, &format!("{dense}; other = Neg(norm)")));
        assert_leaves(FOLD, &graph(UNFUSED, &format!("{dense} adj_x=true")));
        assert_leaves(FOLD, &graph("r = Rsqrt(x); unit = Mul(relu, r); norm = Mul(unit, s)", dense));
    }
}
