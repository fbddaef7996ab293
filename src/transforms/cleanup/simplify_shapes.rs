//! Removes arithmetic on sizes that are only known at run time, where their symbols show it to be idle.

use crate::graph::{Graph, NodeId, Port};
use crate::ops::{Attr, Size, Sizes};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::support::IndexSet;
use crate::tensor::DType;
use crate::transforms::Transform;
use crate::transforms::shared::affine::{at_most_shifts, may_scale};

pub(super) const TRANSFORM: Transform = Transform::new(
    "simplify_shapes",
    "Removes shape arithmetic that gives what an earlier node does. A MatMul between two reshapes that only join and \
     part sizes known at run time, as tensordot writes it, becomes one Einsum.",
    |graph, _, log| apply_rules(graph, &rules(), log),
);

/// The graph version of TensorFlow 1.15, which brought `Einsum`.
const FIRST_PRODUCER_WITH_EINSUM: i32 = 134;
/// The labels of the axes that are joined. TFLite's product takes no more.
const LEADING_LABELS: &str = "abc";
/// How many nodes are searched for the shape that a computed one was taken from.
const SHAPE_SEARCH: usize = 16;
/// How many nodes are searched for an earlier `Reshape` to the same sizes: a few layers of a transformer.
const LAYER_SEARCH: usize = 192;

pub(super) fn rules() -> [Rule<'static>; 3] {
    let flat = Pattern::op("Reshape").inputs([Pattern::any().capture("x"), Pattern::any()]).capture("flat");
    let product =
        Pattern::op("MatMul").inputs([flat, Pattern::any().capture("weights")]).single_use().capture("product");
    let biased = Pattern::op("BiasAdd").inputs([product.clone(), Pattern::any().capture("bias")]).single_use();
    let reshape = |input: Pattern| Pattern::op("Reshape").inputs([input, Pattern::any().capture("target")]);
    [
        Rule::new("reshapes round a product", reshape(Pattern::either([product, biased])), batched_product),
        Rule::new(
            "computed shapes",
            Pattern::ops(&["Pack", "ConcatV2", "StridedSlice", "GatherV2", "Cast"]),
            rebuilt_shape,
        ),
        Rule::new("reshapes", reshape(Pattern::any().capture("x")), shared_target),
    ]
}

/// Where the target is a constant, there is no arithmetic to save, and more consumers take the `MatMul`. A
/// `BatchMatMulV2` would do too, but TensorFlow runs it as one product for each item of the batch, several times slower.
fn batched_product(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (x, product) = (found.port("x"), &view[found.node("product")]);
    view.constant(found.port("target")).is_none().or_skip()?;
    (product.attr("transpose_a").and_then(Attr::bool) == Some(false)).or_skip()?;
    let dtype = view.dtype(x).filter(|dtype| dtype.is_float()).or_skip()?;

    let sizes = view.sizes(x);
    let (depth, leading) = sizes.axes().and_then(<[Size]>::split_last).or_skip()?;
    let columns = view.sizes(found.port("product")).size(1);
    let restores_leading_sizes = (2..=LEADING_LABELS.len()).contains(&leading.len())
        && depth.known().is_some_and(|depth| depth > 0)
        && view.sizes(found.port("flat")).size(1) == *depth
        && view.sizes(found.root().into()).is_same(&Sizes::joined(&[leading, &[columns]]));
    Skip::unless(restores_leading_sizes, "the second is not known to undo the first")?;
    Skip::unless(
        view.is_function_body() || Graph::producer(&view) >= FIRST_PRODUCER_WITH_EINSUM,
        "the graph's version of TensorFlow has no Einsum",
    )?;

    Skip::unless(!is_scaled_next(view, found.root()), "a batch norm may yet fold into the MatMul")?;

    let transposes = product.attr("transpose_b").and_then(Attr::bool).or_skip()?;
    let (rows, weights) = (&LEADING_LABELS[..leading.len()], if transposes { "nk" } else { "kn" });
    let equation = format!("{rows}k,{weights}->{rows}n");
    let batched = NewNode::new("Einsum").attr("T", dtype).attr("N", 2).attr("equation", equation.as_str());
    let batched = batched.inputs([x, found.port("weights")]);
    let replacement = match found.get("bias") {
        Some(bias) => NewNode::new("BiasAdd").attr("T", dtype).attr("data_format", "NHWC").input(batched).input(bias),
        None => batched,
    };
    Ok(Rewrite::replace(found.root(), replacement))
}

/// Whether a node's only reader, past any biases, scales it by something that is known.
fn is_scaled_next(view: View, id: NodeId) -> bool {
    let only_reader = |id: NodeId| if let [used] = view[id].uses() { Some(used.node) } else { None };
    let shifts = |id: NodeId| at_most_shifts(&view[id]);
    let mut readers = std::iter::successors(only_reader(id), |&id| only_reader(id)).take(SHAPE_SEARCH);
    readers.find(|&id| !shifts(id)).is_some_and(|id| {
        let scales = may_scale(&view[id]);
        scales && view[id].inputs().any(|port| view.constant(port).is_some())
    })
}

/// A shape that is taken apart and put together again.
fn rebuilt_shape(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let own = found.root().into();
    matches!(view.dtype(own), Some(DType::INT32 | DType::INT64)).or_skip()?;
    let value = Formulas::of(view, own).or_skip()?;
    let mut earlier = upstream(view, found.root(), SHAPE_SEARCH).into_iter().skip(1).map(Port::from);
    let same = earlier.find(|&port| Formulas::of(view, port).as_ref() == Some(&value)).or_skip()?;
    Ok(Rewrite::forward(found.root(), same))
}

/// Each layer of a stack works out the same target from its own input. The first layer's will do for all.
fn shared_target(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let target = found.port("target");
    let value = Formulas::of(view, target).or_skip()?;
    let earlier = upstream(view, found.node("x"), LAYER_SEARCH).into_iter().map(|id| &view[id]);
    let mut targets = earlier.filter(|node| node.op() == "Reshape").filter_map(|reshape| reshape.input(1));
    let same = targets.find(|&port| Formulas::of(view, port).as_ref() == Some(&value)).or_skip()?;
    (same != target).or_skip()?;
    Ok(Rewrite::replace(found.root(), NewNode::like(&view[found.root()]).inputs([found.port("x"), same])))
}

/// The whole value of an integer tensor that is not a constant.
#[derive(PartialEq)]
struct Formulas {
    dtype: DType,
    dims: Vec<usize>,
    elements: Vec<Size>,
}

impl Formulas {
    fn of(view: View, port: Port) -> Option<Self> {
        let fact = view.fact(port);
        if fact.value().is_some() {
            return None;
        }
        let elements = fact.symbolic_elements().filter(|elements| !elements.iter().any(Size::is_unknown))?;
        Some(Self { dtype: fact.dtype?, dims: fact.shape.sizes()?, elements })
    }
}

/// `start` and the nearest nodes that it is computed from. Only pure ones count, so that all are in its branch or loop.
fn upstream(view: View, start: NodeId, most: usize) -> IndexSet<NodeId> {
    let is_plain = |&id: &NodeId| view[id].operation().is_pure() && !view[id].is_fed() && view[id].op() != "Const";
    let mut found: IndexSet<_> = [start].into_iter().filter(is_plain).collect();
    for next in 0..most {
        let Some(&id) = found.get_index(next) else { break };
        found.extend(view[id].inputs().take(most).map(|port| port.node).filter(is_plain));
    }
    found.truncate(most);
    found
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_same_values, ops, run};

    /// `product` gives `rows` from `flat`, and `order` picks the leading sizes of the result.
    fn tensordot(product: &str, order: &str) -> String {
        format!(
            "x = Placeholder() dtype=float shape=shape[?,?,4]
            w = float[4,3]
            matrix = int32[2] {{-1, 4}}
            flat = Reshape(x, matrix)
            {product}
            shape = Shape(x)
            free = int32[2] {{{order}}}
            zero = int32[] {{0}}
            leading = GatherV2(shape, free, zero)
            last = int32[1] {{3}}
            target = ConcatV2(leading, last, zero)
            y = Reshape(rows, target)"
        )
    }

    #[test]
    fn a_tensordot_becomes_one_product() {
        let simplified = |product| ops(&assert_same_values("simplify_shapes", &tensordot(product, "0, 1")));
        assert_eq!(simplified("rows = MatMul(flat, w)"), "Einsum");
        let biased =
            "v = float[3,4]\nproduct = MatMul(flat, v) transpose_b=true\nb = float[3]\nrows = BiasAdd(product, b)";
        assert_eq!(simplified(biased), "Einsum BiasAdd");
    }

    #[test]
    fn a_scale_folds_into_the_weights_first() {
        let text = tensordot("rows = MatMul(flat, w)", "0, 1").replace("y = ", "dense = ")
            + "\ns = float[3]\ny = Mul(dense, s)";
        assert_eq!(ops(&assert_same_values("optimize_for_inference", &text)), "Einsum");
    }

    #[test]
    fn reshapes_that_swap_sizes_stay() {
        assert!(assert_leaves("simplify_shapes", &tensordot("rows = MatMul(flat, w)", "1, 0")).contains("undo"));
    }

    const SIZES: &str = "
        x = Placeholder() dtype=float shape=shape[?,?]
        shape = Shape(x)
        sizes = Unpack(shape) num=2";

    #[test]
    fn a_shape_that_is_put_together_again_is_the_shape() {
        assert_eq!(ops(&run("simplify_shapes", &format!("{SIZES}\ny = Pack(sizes, sizes:1)")).0), "Shape Identity");
        assert_leaves("simplify_shapes", &format!("{SIZES}\ny = Pack(sizes:1, sizes)"));
    }

    #[test]
    fn later_layers_take_the_first_ones_target() {
        let text = format!(
            "{SIZES}
            swapped = Pack(sizes:1, sizes)
            first = Reshape(x, swapped)
            layer = Tanh(first)
            again = Shape(layer)
            y = Reshape(layer, again)"
        );
        assert_eq!(ops(&assert_same_values("simplify_shapes", &text)), "Shape Unpack Pack Reshape Tanh Reshape");
    }

    #[test]
    fn a_check_that_sizes_are_equal_folds_only_if_they_must_be() {
        let check =
            |size| format!("{SIZES}\nz = Tanh(x)\nagain = Shape(z)\nown = Unpack(again) num=2\ny = Equal(own, {size})");
        assert_eq!(ops(&run("optimize_for_inference", &check("sizes")).0), "");
        assert!(ops(&run("optimize_for_inference", &check("sizes:1")).0).contains("Equal"));
    }
}
