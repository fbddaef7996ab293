//! Common subexpression elimination, in one pass in execution order.
//!
//! Nodes with the same inputs and control edges are in the same branch and frame, so those need no check.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash, Hasher};

use bytes::Bytes;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use crate::Result;
use crate::graph::{Graph, Node, NodeId, Port};
use crate::ops::{Attr, Operation};
use crate::support::{HashMap, interrupt};
use crate::tensor::{Constant, DType};
use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform = Transform::new(
    "merge_duplicate_nodes",
    "Keeps one of any nodes that compute the same from the same inputs. Stateful ops, placeholders, new lists, inputs \
     and outputs stay.",
    |graph, _, _| graph.edit_with_bodies(merge_duplicates),
);

/// These say nothing of what a node computes.
const IGNORED_ATTRS: [&str; 2] = ["_output_shapes", "_class"];

/// The nodes seen so far. Attributes and weights are read only for nodes that agree in all that is cheap to compare.
#[derive(Default)]
pub(super) struct Seen {
    hasher: RandomState,
    /// The first node with each quick hash, until a second comes.
    by_quick_hash: HashMap<u64, Option<NodeId>>,
    by_full_hash: HashMap<u64, SmallVec<[NodeId; 1]>>,
}

pub(super) fn merge_duplicates(graph: &mut Graph) -> Result<()> {
    let (mut seen, overwritten) = (Seen::default(), graph.overwritten_nodes());
    for id in graph.execution_order() {
        interrupt::check()?;
        if !overwritten.contains(&id) {
            seen.merge(graph, id);
        }
    }
    Ok(())
}

fn can_merge(graph: &Graph, node: &Node) -> bool {
    let reads_variable = node.inputs().any(|input| graph[input.node].operation().gives_ref());
    (node.operation().is_pure() || node.op() == "Switch") && !node.is_fed() && !reads_variable
}

/// Whether the op makes a `TensorList` or the like from plain tensors. Converters such as tf2onnx take each list for the
/// own output of one loop, and fail where two loops start from the same.
fn starts_list(operation: &Operation) -> bool {
    let has_variant = |dtypes: Option<Vec<_>>| dtypes.is_some_and(|dtypes| dtypes.contains(&Some(DType::VARIANT)));
    has_variant(operation.output_dtypes()) && !has_variant(operation.input_dtypes())
}

impl Seen {
    /// Has an earlier twin take the node's place, if there is one. Nodes may change or go between calls.
    pub fn merge(&mut self, graph: &mut Graph, id: NodeId) {
        if can_merge(graph, &graph[id])
            && let Some(twin) = self.twin_of(graph, id)
            && !graph[id].is_pinned()
            && !starts_list(graph[id].operation())
        {
            for used in graph[id].uses().to_vec() {
                graph.set_source(used, twin.port(graph.source(used).index));
            }
            for user in graph[id].control_users().collect::<Vec<_>>() {
                graph.remove_control(user, id);
                graph.add_control(user, twin);
            }
            graph.remove(id);
        }
    }

    /// An earlier node that equals this one. If there is none, this one is remembered.
    fn twin_of(&mut self, graph: &Graph, id: NodeId) -> Option<NodeId> {
        let node = &graph[id];
        let start = node.constant().map(|value| (value.dtype(), value.shape(), value.first_bytes()));
        let quick = self.hasher.hash_one((wiring(node), start));
        let first = match self.by_quick_hash.entry(quick) {
            Entry::Vacant(vacant) => {
                vacant.insert(Some(id));
                return None;
            }
            Entry::Occupied(mut occupied) => occupied.get_mut().take(),
        };
        if let Some(first) = first
            && let Some(first_node) = graph.get(first)
        {
            self.by_full_hash.entry(self.full_hash(quick, first_node)).or_default().push(first);
        }
        let alike = self.by_full_hash.entry(self.full_hash(quick, node)).or_default();
        alike.retain(|&mut other| other != id && graph.get(other).is_some());
        let is_twin = |other: &Node| wiring(other) == wiring(node) && settings(other) == settings(node);
        let twin = alike.iter().copied().find(|&other| is_twin(&graph[other]));
        if twin.is_none() {
            alike.push(id);
        }
        twin
    }

    fn full_hash(&self, quick: u64, node: &Node) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        quick.hash(&mut hasher);
        for (name, attr) in settings(node) {
            name.hash(&mut hasher);
            match attr.constant() {
                Some(Ok(value)) => hash_values(&value, &mut hasher),
                _ => format!("{attr:?}").hash(&mut hasher),
            }
        }
        hasher.finish()
    }
}

/// The same for any encoding of the same values.
fn hash_values(value: &Constant, hasher: &mut impl Hasher) {
    match (value.uniform(), value.as_bytes()) {
        (Some(only), _) => only.as_bytes().ok().hash(hasher),
        (None, Some(bytes)) => bytes.hash(hasher),
        (None, None) => match value.to_tensor() {
            Ok(tensor) if tensor.dtype() == DType::STRING => tensor.values::<Bytes>().ok().hash(hasher),
            Ok(tensor) => tensor.as_bytes().unwrap_or_default().hash(hasher),
            Err(_) => {}
        },
    }
}

fn wiring(node: &Node) -> (&str, &str, SmallVec<[Port; 4]>, SmallVec<[NodeId; 2]>) {
    let (mut inputs, mut controls): (SmallVec<_>, SmallVec<_>) = (node.inputs().collect(), node.controls().collect());
    // Longer sums round differently in another order, strings do not commute, and a maximum may favour one NaN.
    let commutes = inputs.len() == 2
        && node.operation().info().is_some_and(|info| info.signature.is_commutative || node.op() == "Add")
        && !matches!(node.op(), "Maximum" | "Minimum")
        && node.attr("T").and_then(Attr::dtype) != Some(DType::STRING);
    if commutes {
        inputs.sort_unstable();
    }
    controls.sort_unstable();
    (node.op(), node.device(), inputs, controls)
}

/// The attributes that differ from the op's defaults, by name.
fn settings(node: &Node) -> Vec<(&str, &Attr)> {
    let default = |name| node.operation().info().and_then(|info| info.defaults.get(name));
    let attrs = node.operation().attrs().iter();
    let mut settings: Vec<_> =
        attrs.filter(|&(name, attr)| !IGNORED_ATTRS.contains(&name) && default(name) != Some(attr)).collect();
    settings.sort_unstable_by_key(|&(name, _)| name);
    settings
}

#[cfg(test)]
mod tests {
    use tensorflow_protos::TensorProto;
    use tensorflow_protos::attr_value::Value;

    use crate::ops::Attr;
    use crate::tensor::Shape;
    use crate::transforms::testing::{assert_leaves, assert_rewrites, try_on, with_output};

    const MERGE: &str = "merge_duplicate_nodes";
    const X: &str = "x = Placeholder() dtype=float";

    #[test]
    fn whole_expressions_merge_whatever_the_order_of_commuting_operands() {
        let before = format!(
            "{X}\na = float[] {{2}}\nb = float[] {{2}}\np = Mul(x, a)\nq = Mul(b, x)
            r = LeakyRelu(p)\ns = LeakyRelu(q) alpha=0.2\ny = Sub(r, s)"
        );
        assert_rewrites(
            MERGE,
            &before,
            &format!("{X}\na = float[] {{2.0}}\np = Mul(x, a)\nr = LeakyRelu(p)\ny = Sub(r, r)"),
        );
    }

    #[test]
    fn encodings_do_not_matter() {
        let mut graph = with_output("a = float[3] {2}\nb = float[3] {0}\ny = Sub(a, b)");
        let tensor_shape = Some(Shape::known(&[3]).to_proto());
        let short = TensorProto { dtype: 1, tensor_shape, float_val: vec![2.0], ..Default::default() };
        graph.operation_mut(graph.find("b").unwrap()).attrs_mut().set("value", Attr::from_value(Value::Tensor(short)));
        assert_eq!(try_on(graph, MERGE).unwrap().0.len(), 2);
    }

    #[test]
    fn look_alikes_stay_apart() {
        for pair in [
            "a = Sub(x, w)\nb = Sub(w, x)",
            "a = Placeholder() dtype=float\nb = Placeholder() dtype=float",
            "a = RandomUniform(w) dtype=float\nb = RandomUniform(w) dtype=float",
            "n = int32[] {2}\na = TensorListReserve(n, n) element_dtype=float\nb = TensorListReserve(n, n) element_dtype=float",
            "a = Custom(x)\nb = Custom(x)",
            "a = float[] {0}\nb = float[] {-0}",
            "a = float[] {5} (^x)\nb = float[] {5}",
            "a = LeakyRelu(x) alpha=0.1\nb = LeakyRelu(x)",
            "s = string[] {s}\nt = string[] {t}\na = Add(s, t)\nb = Add(t, s)",
        ] {
            assert_leaves(MERGE, &format!("{X}\nw = float[] {{3}}\n{pair}\ny = Custom(a, b)"));
        }
    }
}
