//! Tells the calls that run only as calls.
//!
//! XLA runs ops, types and layouts for which TensorFlow has no ordinary CPU kernel. And a default session fuses a
//! `Conv2D` with the `BiasAdd` after it, which fails if the convolution is grouped: a call keeps the two apart.

use crate::Log;
use crate::analysis::Analysis;
use crate::graph::{Graph, Node, NodeId};
use crate::ops::{Attr, Class, Impact, Operation, channels_first};
use crate::pattern::{OrSkip, Skip, View, sweep};
use crate::tensor::DType;
use crate::transforms::shared::linear_layer::Grouping;

/// The types for which TensorFlow registers nearly every kernel.
const COMMON_TYPES: [DType; 6] =
    [DType::FLOAT, DType::DOUBLE, DType::INT32, DType::INT64, DType::BOOL, DType::RESOURCE];

/// The layout in which the inlined ops will run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    AsItIs,
    /// The caller converts them. Keras 3 has XLA compile each convolution that has its channels first.
    ChannelsLast,
}

pub(super) fn check_runs_inlined(view: View, id: NodeId, layout: Layout) -> Result<(), Skip> {
    let call = &view[id];
    let function = view.library().callee(call).and_then(|callee| view.library().get(&callee.name));
    let is_marked = |mark: &str| {
        let attr = call.attr(mark).cloned().or_else(|| function?.attr(mark));
        attr.and_then(|attr| attr.bool()) == Some(true)
    };
    let is_compiled = is_marked("_XlaMustCompile");
    if !is_compiled && !is_marked("_noinline") {
        return Ok(());
    }
    let trial = inlined_alone(view, id).or_keep("it must not be inlined, as far as can be told")?;
    let analysis = Analysis::default();
    let view = analysis.view(&trial);
    for (_, node) in trial.nodes() {
        if is_compiled && !has_ordinary_kernel(view, node, layout) {
            return Err(Skip::because(format!("its {} may run only under XLA, which compiles the call", node.op())));
        }
        let is_ungrouped = Grouping::of(view, node) == Grouping::None;
        Skip::unless(is_ungrouped, "it keeps a grouped Conv2D from being fused with a BiasAdd, which would fail")?;
    }
    Ok(())
}

/// A graph of nothing but the call, inlined to the last level, on inputs like its own.
fn inlined_alone(view: View, id: NodeId) -> Option<Graph> {
    let mut trial = view.with_same_library();
    let mut inputs = Vec::new();
    for input in view[id].inputs() {
        let stand_in = match view.constant(input) {
            Some(value) => Operation::constant(value),
            None => Operation::new("Placeholder").with("dtype", view.dtype(input)?).with("shape", view.shape(input)),
        };
        inputs.push(trial.add("input", stand_in, []).into());
    }
    let call = trial.add("call", view[id].operation().clone(), inputs);
    let outputs = trial.output_count(call)?.max(1) as u32;
    trial.set_fetched((0..outputs).map(|index| call.port(index)));
    sweep(&mut trial, &[super::rule_for_all()], &mut Log::default()).ok()?;
    Some(trial)
}

/// TensorFlow has a kernel for each pure op that we have one for, but not in every type and layout.
fn has_ordinary_kernel(view: View, node: &Node, layout: Layout) -> bool {
    let operation = node.operation();
    let reads_state = operation.impact() == Impact::Reads;
    if node.is_placeholder() || node.op() == "Const" || operation.is_alias() || reads_state {
        return true;
    }
    // There is an ordinary kernel, but it draws other numbers.
    if operation.is_a(Class::SeededDraw) {
        return false;
    }
    let dtypes = operation.input_dtypes().into_iter().chain(operation.output_dtypes()).flatten();
    let has_common_types = dtypes.flatten().all(|dtype| COMMON_TYPES.contains(&dtype));
    let is_channels_last = channels_first(operation).is_ok_and(|first| !first || layout == Layout::ChannelsLast);
    let fits_kernel = match node.attr("dilations").and_then(Attr::ints) {
        Some(dilations) => is_ordinary_convolution(view, node, &dilations),
        None => true,
    };
    operation.is_pure() && operation.has_kernel() && has_common_types && is_channels_last && fits_kernel
}

fn is_ordinary_convolution(view: View, node: &Node, dilations: &[i64]) -> bool {
    let is_dilated = dilations.iter().any(|&rate| rate != 1);
    let is_float = node.attr("T").and_then(Attr::dtype) == Some(DType::FLOAT);
    match node.op() {
        "Conv2D" => is_float && Grouping::of(view, node) == Grouping::None,
        "DepthwiseConv2dNative" => is_float && !is_dilated,
        _ => false,
    }
}
