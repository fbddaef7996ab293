//! The eight-bit form of float tensors, made once however many nodes read it.

use crate::graph::{NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::pattern::{Editor, Skip, View};
use crate::support::{HashMap, parallel};
use crate::tensor::{DType, Tensor};
use crate::transforms::quantizing::quantize_weights::EightBit;
use crate::transforms::shared::weights::with_weights;

/// Longer chains of `Identity` are not followed, so that the work for each reader is bounded.
const MOST_IDENTITIES: usize = 4;

/// Levels, minimum and maximum.
pub(super) type Quantized = [Port; 3];

/// The op that turns floats and their range into eight bits.
pub(super) fn quantize() -> Operation {
    Operation::new("QuantizeV2").with("T", DType::QUINT8).with("mode", "MIN_FIRST")
}

/// What a tensor was dequantized from, if it was, and in the way that the kernels take.
fn dequantized_from(view: View, port: Port) -> Option<Quantized> {
    let source = |port: &Port| view.producer(*port).filter(|node| node.op() == "Identity")?.input(0);
    let node = view.producer(std::iter::successors(Some(port), source).take(MOST_IDENTITIES + 1).last()?)?;
    let fits = node.op() == "Dequantize"
        && node.attr("T")?.dtype() == Some(DType::QUINT8)
        && node.attr("mode").and_then(Attr::string) == Some("MIN_FIRST");
    if fits { node.exact_inputs() } else { None }
}

#[derive(Default)]
pub(super) struct Operands(HashMap<Port, Result<Quantized, Skip>>);

impl Operands {
    pub fn of(&mut self, editor: &mut Editor, port: Port) -> Result<Quantized, Skip> {
        if let Some(quantized) = dequantized_from(editor.view(), port) {
            return Ok(quantized);
        }
        // One that was made earlier goes if its readers turn out to compute only a constant.
        let is_gone = |ports: &Quantized| ports.iter().any(|port| editor.graph.get(port.node).is_none());
        if self.0.get(&port).is_none_or(|known| known.as_ref().is_ok_and(is_gone)) {
            self.0.insert(port, add_quantized(editor, port));
        }
        self.0[&port].clone()
    }

    /// The nodes that were added. Some may have found no reader.
    pub fn added(self) -> Vec<NodeId> {
        let mut added: Vec<_> = self.0.into_values().flatten().flatten().map(|port| port.node).collect();
        added.sort_unstable();
        added
    }
}

fn add_quantized(editor: &mut Editor, port: Port) -> Result<Quantized, Skip> {
    let view = editor.view();
    let is_in_loop = view.is_in_loop(view.port_place(port).scope);
    let convert = |weights| parallel::install(|| with_weights(&weights, EightBit::of));
    let weights = view.constant(port).map(convert).transpose()?;
    let name = view.port_name(port).replace(':', "__port__");
    let mut add = |part: &str, operation, inputs: &[Port]| {
        let id = editor.graph.add(&format!("{name}_eightbit/{part}"), operation, inputs.iter().copied());
        if is_in_loop && inputs.is_empty() {
            editor.graph.add_control(id, port.node);
        }
        Port::from(id)
    };
    if !is_in_loop && let Some((weights, _)) = weights {
        return Ok(weights.parts().map(|(part, value)| add(part, Operation::constant(value), &[])));
    }
    let [flat, axis] = [("reshape_dims", -1_i32), ("reduction_dims", 0)]
        .map(|(part, size)| add(part, Operation::constant(Tensor::vector(vec![size])), &[]));
    let on_floats = |op| Operation::new(op).with("T", DType::FLOAT);
    let values = add("reshape", on_floats("Reshape"), &[port, flat]);
    let [min, max] = [("min", "Min"), ("max", "Max")].map(|(part, op)| add(part, on_floats(op), &[values, axis]));
    let quantized = add("quantize", quantize(), &[port, min, max]).node;
    Ok([0, 1, 2].map(|index| quantized.port(index)))
}
