//! Chooses the nodes to convert: those with a `data_format`, and all that their images tie to them.

use super::conversion::{Conversion, Converter, Input, Output, is_channels_first};
use crate::analysis::View;
use crate::graph::{NodeId, Port};
use crate::support::HashMap;

pub(super) type Plan = HashMap<NodeId, Conversion>;

/// Why a node is looked at.
#[derive(Clone, Copy)]
enum Tie {
    Format,
    /// This input is an image of a converted node.
    Input(u32),
    /// A converted node takes this output as an image.
    Output(u32),
}

pub(super) fn plan(view: View) -> Plan {
    let order = view.execution_order();
    let mut plan = flooded(view, &order);
    trim(view, &order, &mut plan);
    plan
}

/// A node is looked at once for each of its edges at most.
fn flooded(view: View, order: &[NodeId]) -> Plan {
    let (mut converter, mut plan) = (Converter::new(view), Plan::default());
    let formatted = order.iter().rev().filter(|&&id| is_channels_first(&view[id]));
    let mut pending: Vec<_> = formatted.map(|&id| (id, Tie::Format)).collect();
    while let Some((id, tie)) = pending.pop() {
        if plan.contains_key(&id) {
            continue;
        }
        let Some(conversion) = converter.of(id) else { continue };
        let is_tied = match tie {
            Tie::Format => true,
            Tie::Input(index) => conversion.takes_image(index),
            Tie::Output(index) => conversion.image(index).is_some(),
        };
        if !is_tied {
            continue;
        }
        for (port, input) in view[id].inputs().zip(&conversion.inputs) {
            if let Input::Image(_) = input {
                pending.push((port.node, Tie::Output(port.index)));
            }
        }
        for &used in view[id].uses() {
            let port = view.source(used);
            if let Some(image) = conversion.image(port.index) {
                converter.ranks.insert(port, image.dims.len());
                pending.push((used.node, Tie::Input(used.input)));
            }
        }
        plan.insert(id, conversion);
    }
    plan
}

/// Leaves out the nodes before the first converted ones, such as a model's preprocessing, unless they save a transpose.
fn trim(view: View, order: &[NodeId], plan: &mut Plan) {
    let images = |id: NodeId, conversion: &Conversion| -> Vec<(Port, bool)> {
        let image = |(port, input): (Port, &Input)| match input {
            Input::Image(image) => Some((port, image.needs_transpose())),
            _ => None,
        };
        view[id].inputs().zip(&conversion.inputs).filter_map(image).collect()
    };
    let mut converted_readers = HashMap::<Port, usize>::default();
    for (port, _) in plan.iter().flat_map(|(&id, conversion)| images(id, conversion)) {
        *converted_readers.entry(port).or_default() += 1;
    }
    for &id in order {
        let Some(conversion) = plan.get(&id) else { continue };
        let inputs = images(id, conversion);
        let is_converted = |port: Port| plan.get(&port.node).is_some_and(|it| it.image(port.index).is_some());
        if is_channels_first(&view[id]) || inputs.iter().any(|&(port, _)| is_converted(port)) {
            continue;
        }
        // A constant is transposed once and for all, and two transposes become one.
        let is_free = |port: Port| matches!(view[port.node].op(), "Const" | "Transpose");
        let costs = |&&(port, moves): &&(Port, bool)| moves && !is_free(port) && converted_readers[&port] == 1;
        let moves = |output: &Output| matches!(output, Output::Image(image) if image.needs_transpose());
        let outputs = (0..).zip(&conversion.outputs).filter(|(_, output)| moves(output));
        let readers: Vec<usize> =
            outputs.filter_map(|(index, _)| converted_readers.get(&id.port(index)).copied()).collect();
        let is_read_outside = view[id].is_pinned() || view[id].uses().len() > readers.iter().sum();
        if readers.len() <= inputs.iter().filter(costs).count() + usize::from(is_read_outside) {
            inputs.iter().for_each(|&(port, _)| *converted_readers.entry(port).or_default() -= 1);
            plan.remove(&id);
        }
    }
}
