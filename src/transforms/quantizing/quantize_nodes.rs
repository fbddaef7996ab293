mod kernels;
mod operands;
#[cfg(test)]
mod tests;

use self::kernels::Kernel;
use self::operands::{Operands, quantize};
use super::quantize_weights::{STEPS, dequantize, dequantize_op};
use crate::graph::{Graph, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::pattern::{Editor, NewNode, OrSkip, Rewrite, Skip, Value, View};
use crate::support::{HashSet, interrupt};
use crate::tensor::{DType, Tensor};
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "quantize_nodes",
    "Computes Add, AvgPool, BiasAdd, Concat, Conv2D, MatMul, MaxPool, Mul, Relu, Relu6, Reshape and ResizeBilinear in \
     eight bits, on the CPU, which changes results. Ranges come from FakeQuantWithMinMaxVars nodes where there are \
     any, and are otherwise measured as the graph runs.",
    run,
)
.with_params(&[
    Param::new("input_min", Kind::Float, "Make float placeholders quint8, whose level 0 stands for this."),
    Param::new("input_max", Kind::Float, "What their level 255 stands for."),
    Param::new("fallback_min", Kind::Float, "Measure no 32-bit result, but take it to be at least this."),
    Param::new("fallback_max", Kind::Float, "And at most this."),
    Param::new("ignore_op", Kind::Text, "An op to leave in float.").repeatable(),
])
.changes("precision is lost");

/// Rounding before one of these gives what rounding after it does.
const ORDER_KEEPING: [&str; 5] = ["Identity", "MaxPool", "Relu", "Relu6", "Reshape"];
const MOST_OPS_BEFORE_FAKE_QUANT: usize = 4;

type Range = [f32; 2];

enum Treatment {
    /// A range is for a 32-bit result; without one that is measured.
    Compute(&'static Kernel, Option<Range>),
    /// A fake quantization becomes a real one.
    Round(Range),
}

fn range_argument(args: &Args, stem: &str) -> Result<Option<Range>> {
    let (min, max) = (format!("{stem}_min"), format!("{stem}_max"));
    match (args.optional::<f32>(&min)?, args.optional::<f32>(&max)?) {
        (None, None) => Ok(None),
        (Some(low), Some(high)) if low < high && (high - low).is_finite() => Ok(Some([low, high])),
        _ => Err(Error::Usage(format!("give both {min} and {max}, with {min} the lower"))),
    }
}

/// The range that a fake quantization rounds to, moved as it moves it so that zero is a level.
fn trained_range(view: View, id: NodeId) -> Result<Range, Skip> {
    let node = &view[id];
    (node.op() == "FakeQuantWithMinMaxVars").or_skip()?;
    let [_, bounds @ ..] = node.exact_inputs::<3>().or_skip()?;
    let is_full_byte = node.attr("num_bits").and_then(Attr::int) == Some(8)
        && node.attr("narrow_range").and_then(Attr::bool) == Some(false);
    Skip::unless(is_full_byte, "it does not have 256 levels")?;
    let [min, max] =
        bounds.map(|port| view.constant(port).filter(|it| it.len() == 1)?.to_tensor().ok()?.item::<f32>().ok());
    let range = min.zip(max).filter(|(min, max)| min < max && (max - min).is_normal());
    let (min, max) = range.or_keep("it has no constant range")?;
    let step = (max - min) / STEPS;
    let zero = (-min / step).clamp(0.0, STEPS).round();
    Ok([(0.0 - zero) * step, (STEPS - zero) * step])
}

/// The node that alone receives a result, past ops that keep its order.
fn sole_receiver(view: View, mut id: NodeId) -> Option<NodeId> {
    for _ in 0..=MOST_OPS_BEFORE_FAKE_QUANT {
        id = view[id].uses().first().filter(|used| used.input == 0 && view.is_single_use(id))?.node;
        if !ORDER_KEEPING.contains(&view[id].op()) {
            return Some(id);
        }
    }
    None
}

/// Decided before any edit, since shapes cannot be followed through eight-bit ops.
fn plan(view: View, args: &Args, fallback: Option<Range>, log: &mut Log) -> Result<Vec<(NodeId, Treatment)>> {
    let ignored: HashSet<_> = args.all("ignore_op").collect();
    let is_wanted = |id: &NodeId| !view[*id].is_fed() && !ignored.contains(view[*id].op());
    let mut plans = Vec::new();
    for id in view.execution_order().into_iter().filter(is_wanted) {
        interrupt::check()?;
        let plan = if view[id].op() == "FakeQuantWithMinMaxVars" {
            trained_range(view, id).map(Treatment::Round)
        } else {
            Kernel::of(view, id).map(|kernel| {
                let receiver = sole_receiver(view, id).filter(is_wanted);
                Treatment::Compute(kernel, receiver.and_then(|id| trained_range(view, id).ok()).or(fallback))
            })
        };
        plans.extend(Skip::logged(plan, "nodes", view[id].name(), log).map(|plan| (id, plan)));
    }
    Ok(plans)
}

fn outputs<const N: usize>(node: NewNode) -> [Value; N] {
    let first = Value::from(node);
    std::array::from_fn(|index| first.output(index as u32))
}

fn constants(range: Range) -> [Value; 2] {
    range.map(|bound| Tensor::scalar(bound).into())
}

/// The names are those that TensorFlow's tool gives, so that logs of ranges fit the graphs of both.
fn compute(
    editor: &mut Editor,
    operands: &mut Operands,
    id: NodeId,
    kernel: &Kernel,
    range: Option<Range>,
) -> Result<Rewrite, Skip> {
    let (mut inputs, mut bounds): (Vec<Port>, _) = (editor.graph[id].inputs().collect(), Vec::new());
    for (_, input) in inputs.iter_mut().enumerate().filter(|(index, _)| kernel.plain_input != Some(*index)) {
        let [levels, min, max] = operands.of(editor, *input)?;
        *input = levels;
        bounds.push([min, max]);
    }
    if kernel.groups_its_bounds() {
        inputs.extend([0, 1].into_iter().flat_map(|side| bounds.iter().map(move |range| range[side])));
    } else {
        inputs.extend(bounds.concat());
    }
    let name = format!("{}/eightbit", editor.graph[id].name());
    let mut result = outputs::<3>(NewNode::new(kernel.operation(&editor.graph[id])).inputs(inputs).named(&name));
    if kernel.wide_output.is_some() {
        let on_result = |op, part| {
            NewNode::new(op).attr("Tinput", DType::QINT32).inputs(result.clone()).named(&format!("{name}/{part}"))
        };
        let range = range.map_or_else(|| outputs(on_result("RequantizationRange", "requant_range")), constants);
        result = outputs(on_result("Requantize", "requantize").attr("out_type", DType::QUINT8).inputs(range));
    }
    Ok(Rewrite::replace(id, dequantize(result)))
}

fn quantize_body(body: &mut Graph, args: &Args, fallback: Option<Range>, log: &mut Log) -> Result<()> {
    let mut editor = Editor::new(body);
    let (mut operands, mut already_rounded) = (Operands::default(), HashSet::default());
    for (id, plan) in plan(editor.view(), args, fallback, log)? {
        interrupt::check()?;
        let Some(input) = editor.graph.get(id).and_then(|node| node.input(0)) else { continue };
        let rewrite = match plan {
            Treatment::Round(_) if already_rounded.contains(&id) => Ok(Rewrite::forward(id, input)),
            Treatment::Round(range) => {
                let levels = NewNode::new(quantize()).input(input).inputs(constants(range));
                Ok(Rewrite::replace(id, dequantize(outputs(levels))))
            }
            Treatment::Compute(kernel, range) => compute(&mut editor, &mut operands, id, kernel, range).inspect(|_| {
                if kernel.wide_output.is_some() {
                    already_rounded.extend(sole_receiver(editor.view(), id));
                }
            }),
        };
        let name = editor.graph[id].name().to_owned();
        let outcome = rewrite.and_then(|rewrite| {
            // There are eight-bit kernels only for the CPU.
            editor.graph.set_device(id, "");
            editor.apply(rewrite)
        });
        Skip::logged(outcome, "nodes", &name, log);
    }
    body.remove_orphans(operands.added());
    Ok(())
}

fn quantize_placeholders(graph: &mut Graph, range: Range) {
    for id in graph.ids() {
        if graph[id].op() == "Placeholder" && graph[id].attr("dtype").and_then(Attr::dtype) == Some(DType::FLOAT) {
            let (name, readers) = (graph[id].name().to_owned(), graph[id].uses().to_vec());
            graph.operation_mut(id).attrs_mut().set("dtype", DType::QUINT8);
            let mut add = |part, operation, inputs: &[Port]| {
                Port::from(graph.add(&format!("{name}_eightbit/{part}"), operation, inputs.iter().copied()))
            };
            let [min, max] = [("min", range[0]), ("max", range[1])]
                .map(|(part, bound)| add(part, Operation::constant(Tensor::scalar(bound)), &[]));
            let floats = add("dequantize", dequantize_op(), &[id.into(), min, max]);
            readers.into_iter().for_each(|used| graph.set_source(used, floats));
        }
    }
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let fallback = range_argument(args, "fallback")?;
    if fallback.is_some_and(|[min, _]| min > 0.0) {
        return Err(Error::Usage("fallback_min must not be above 0, or Requantize fails as the graph runs".into()));
    }
    if let Some(range) = range_argument(args, "input")? {
        quantize_placeholders(graph, range);
    }
    graph.edit_with_bodies(|body| quantize_body(body, args, fallback, log))
}
