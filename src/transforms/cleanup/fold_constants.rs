mod budget;

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::analysis::unpacks_weights;
use crate::graph::{Graph, Node, NodeId};
use crate::ops::{Class, Fact, Purity};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, View, apply_rules};
use crate::support::{HashSet, limits};
use crate::tensor::{Constant, DType, Tensor};
use crate::transforms::shared::copies::{CopyAllowance, folding_copies};
use crate::transforms::shared::tables::keep_initializers;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};
use budget::Budget;

pub(super) const TRANSFORM: Transform = Transform::new(
    "fold_constants",
    "Replaces whatever follows from constants and known shapes with its value, and drops what the outputs do not \
     need. It never folds through a stateful op, through a random one unless a constant seed fixes its result, or \
     through anything that can be fed, and stores no large weights twice.",
    run,
)
.with_params(&[
    Param::new("clear_output_shapes", Kind::Bool, "Remove `_output_shapes` attributes, which may be stale.")
        .default("true"),
    Param::new(
        "max_constant_size_in_bytes",
        Kind::Count,
        "Leave a result that is larger than this and than its inputs.",
    )
    .default("10485760"),
    Param::new("exclude_op", Kind::Text, "An op not to fold.").repeatable(),
    Param::new("exclude_node", Kind::Text, "A node not to fold.").repeatable(),
]);

const OUTPUT_SHAPES: &str = "_output_shapes";
/// Of values that follow from shapes or pass through a `Switch`, only short ones are worth a constant of their own.
const LONGEST_INFERRED: usize = 512;
const TOO_LARGE: &str = "the result would be larger than its inputs and than max_constant_size_in_bytes";

/// What may be folded, and the ops met that could have been with a kernel.
#[derive(Default)]
pub(crate) struct Folding<'a> {
    max_bytes: usize,
    excluded_ops: HashSet<&'a str>,
    excluded_nodes: HashSet<&'a str>,
    /// Whether to spell out what the graph holds in less room: quantized weights, and the numbers behind a seed.
    unpacks: bool,
    budget: Budget,
    copies: CopyAllowance,
    lacking_kernels: RefCell<BTreeSet<String>>,
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let folding = Folding::new(args)?;
    if !graph.outputs().is_empty() {
        let called_before = graph.called_functions();
        keep_initializers(graph, log)?;
        graph.retain_needed([]);
        graph.remove_uncalled_functions(|name| called_before.contains(name));
    }
    apply_rules(graph, &folding.rules(), log)?;
    folding.report(log);
    if args.flag("clear_output_shapes") { clear_output_shapes(graph) } else { Ok(()) }
}

pub(crate) fn clear_output_shapes(graph: &mut Graph) -> Result<()> {
    graph.edit_with_bodies(|body| {
        for id in body.ids() {
            if body[id].operation().attrs().get(OUTPUT_SHAPES).is_some() {
                body.operation_mut(id).attrs_mut().remove(OUTPUT_SHAPES);
            }
        }
        Ok(())
    })
}

impl<'a> Folding<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        Ok(Self {
            max_bytes: args.get("max_constant_size_in_bytes")?,
            excluded_ops: args.all("exclude_op").collect(),
            excluded_nodes: args.all("exclude_node").collect(),
            unpacks: true,
            ..Self::default()
        })
    }

    /// The default settings, except that quantized weights stay quantized and seeded draws stay draws.
    pub fn keeping_quantized() -> Result<Self> {
        let max_bytes = Args::new(TRANSFORM.params(), Vec::new()).get("max_constant_size_in_bytes")?;
        Ok(Self { max_bytes, ..Self::default() })
    }

    pub fn rules(&self) -> [Rule<'_>; 2] {
        let reshape = Pattern::op("Reshape").inputs([Pattern::any().capture("x"), Pattern::any().capture("target")]);
        [
            Rule::new("constant expressions", Pattern::any(), |view, found| self.fold(view, found.root())),
            Rule::new("reshapes", reshape, constant_target),
        ]
    }

    pub fn report(&self, log: &mut Log) {
        let ops: Vec<_> = self.lacking_kernels.take().into_iter().collect();
        if !ops.is_empty() {
            log.note(format!("not folded, for lack of a kernel: {}", ops.join(", ")));
        }
        self.budget.report(log);
    }

    fn fold(&self, view: View, id: NodeId) -> Result<Rewrite, Skip> {
        let node = &view[id];
        let operation = node.operation();
        let is_candidate = operation.purity() == Purity::Pure
            || (operation.info().is_none() && view.library().get(node.op()).is_none());
        let is_excluded = self.excluded_ops.contains(node.op()) || self.excluded_nodes.contains(node.name());
        (is_candidate && node.input(0).is_some() && !is_excluded).or_skip()?;
        let passes_on = node.is_a(Class::PassesOn);
        let is_constant = |id: NodeId| view[id].op() == "Const" && !view[id].is_fed();
        let values = match (node.inputs().all(|input| is_constant(input.node)), passes_on) {
            // Not copied: other nodes may read the same constant.
            (true, true) if !node.is_pinned() || node.inputs().len() > 1 => {
                return Ok(Rewrite::forward_each(id, node.inputs().map(|input| Some(input.into()))));
            }
            (true, _) => self.evaluate(view, id)?,
            (false, true) => return Err(Skip::SILENTLY),
            (false, false) => inferred(view, id)?,
        };
        let reads_others = needed_outputs(&view, id).any(|index| index > 0);
        match values.first() {
            Some(Some(first)) if !reads_others => Ok(Rewrite::replace(id, NewNode::constant(first.clone()))),
            _ => Ok(Rewrite::forward_each(id, values.into_iter().map(|value| value.map(Into::into)))),
        }
    }

    /// The outputs of a node that reads only `Const` nodes.
    fn evaluate(&self, view: View, id: NodeId) -> Result<Vec<Option<Constant>>, Skip> {
        let node = &view[id];
        let inputs = node.inputs().map(|input| view.constant(input)).collect::<Option<Vec<_>>>().or_skip()?;
        let is_packed = unpacks_weights(node.operation(), &inputs[0]);
        Skip::unless(self.unpacks || !is_packed, "quantized weights stay quantized")?;
        if node.is_a(Class::SeededDraw) {
            Skip::unless(self.unpacks, "only fold_constants stores random numbers in place of their seed")?;
            Skip::unless(!view.is_function_body(), "XLA may compile the function, and draws other numbers")?;
        }
        let output_count = view.output_count(id).unwrap_or(0);
        self.budget.spend_on_outputs(&view, output_count)?;
        let facts: Vec<_> = (0..output_count).map(|index| view.fact(id.port(index as u32))).collect();
        let is_large = facts.iter().map(element_count).fold(0, usize::saturating_add) > limits::COPIED_ELEMENTS;
        if is_large && node.inputs().any(|input| folding_copies(view, input.node)) {
            self.copies.spend(&view, facts.iter().map(dense_bytes).fold(0, usize::saturating_add))?;
        }
        let values = match reshaped(node, &inputs[0], &facts) {
            Some(reshaped) => vec![reshaped],
            None => self.computed(view, node, &inputs, &facts)?,
        };
        let added = values.iter().map(Constant::stored_len).sum();
        self.budget.store(&view, added, freed_bytes(view, id), self.max_bytes)?;
        Ok(values.into_iter().map(Some).collect())
    }

    fn computed(&self, view: View, node: &Node, inputs: &[Constant], facts: &[Fact]) -> Result<Vec<Constant>, Skip> {
        let allowed = self.max_bytes.max(inputs.iter().map(Constant::stored_len).sum());
        let known = facts.iter().map(|fact| fact.value().cloned()).collect::<Option<Vec<_>>>();
        let values = match known {
            Some(known) if !known.is_empty() => known,
            _ => self.run_kernel(view, node, inputs, facts, allowed)?,
        };
        Skip::unless(values.iter().map(Constant::stored_len).sum::<usize>() <= allowed, TOO_LARGE)?;
        Ok(values)
    }

    fn run_kernel(
        &self,
        view: View,
        node: &Node,
        inputs: &[Constant],
        outputs: &[Fact],
        allowed: usize,
    ) -> Result<Vec<Constant>, Skip> {
        let operation = node.operation();
        if !operation.has_kernel() {
            // No constant could hold a list or another such object.
            outputs.iter().all(|fact| fact.dtype != Some(DType::VARIANT)).or_skip()?;
            self.lacking_kernels.borrow_mut().insert(node.op().to_owned());
            return Err(Skip::because(format!("there is no kernel for {}", node.op())));
        }
        let given: Vec<_> = inputs.iter().cloned().map(Fact::constant).collect();
        // A short list may stand for more elements than there is memory for.
        let expanded = given.iter().map(dense_bytes).fold(0, usize::saturating_add);
        let fits = given.iter().all(|input| dense_bytes(input) <= allowed);
        Skip::unless(fits && expanded <= limits::FOLDED_BYTES.max(allowed), TOO_LARGE)?;
        let result_bytes = outputs.iter().map(dense_bytes).fold(0, usize::saturating_add);
        Skip::unless(result_bytes <= allowed, TOO_LARGE)?;
        self.budget.check_room(&view, result_bytes.saturating_sub(expanded), self.max_bytes)?;
        self.budget.spend(&view, operation.work(&given, outputs))?;

        let tensors = inputs.iter().map(Constant::to_tensor).collect::<Result<Vec<_>, _>>()?;
        let results = operation.evaluate(&tensors).map_err(|error| Skip::because(format!("it would fail: {error}")))?;
        // Some sizes are known only now, and equal strings share their bytes only until they are stored.
        let result_bytes = results.iter().map(Tensor::byte_len).fold(0, usize::saturating_add);
        if outputs.iter().any(|fact| fact.shape.sizes().is_none()) {
            self.budget.spend(&view, result_bytes as u64)?;
        }
        Skip::unless(result_bytes <= allowed, TOO_LARGE)?;
        Ok(results.into_iter().map(Constant::from).collect())
    }
}

/// The indices of the outputs that are read or fetched, each as often as it is.
fn needed_outputs(graph: &Graph, id: NodeId) -> impl Iterator<Item = u32> {
    let node = &graph[id];
    node.uses().iter().map(|&used| graph.source(used).index).chain(node.fetched_ports().iter().copied())
}

/// The bytes of the constants that go when this node, which reads only `Const` nodes, is folded.
fn freed_bytes(view: View, id: NodeId) -> usize {
    let own = view[id].inputs().filter(|input| view.is_single_use(input.node));
    own.filter_map(|input| view.constant(input)).map(|constant| constant.stored_len()).sum()
}

/// 0 if it is not known.
fn element_count(fact: &Fact) -> usize {
    fact.shape.sizes().map_or(0, |sizes| sizes.into_iter().fold(1, usize::saturating_mul))
}

/// The bytes of a tensor with every element spelt out; 0 if that is not known.
fn dense_bytes(fact: &Fact) -> usize {
    element_count(fact).saturating_mul(fact.dtype.and_then(|dtype| dtype.size()).unwrap_or(1))
}

/// A change of shape alone leaves the values where they are.
fn reshaped(node: &Node, input: &Constant, facts: &[Fact]) -> Option<Constant> {
    if !node.is_a(Class::Reshapes) {
        return None;
    }
    input.reshaped(&facts.first()?.shape.sizes()?).ok()
}

/// The outputs that are needed, if they are known although some input is not a `Const`.
fn inferred(view: View, id: NodeId) -> Result<Vec<Option<Constant>>, Skip> {
    let known = |index| view.constant(id.port(index)).filter(|it| it.len() <= LONGEST_INFERRED).or_skip();
    let mut values = Vec::new();
    for index in needed_outputs(&view, id) {
        let value = known(index)?;
        values.resize(values.len().max(index as usize + 1), None);
        values[index as usize] = Some(value);
    }
    if values.is_empty() {
        values.push(Some(known(0)?));
    }
    Ok(values)
}

/// A target shape that is computed, but known in all sizes save one, says no more than a constant with -1 there.
fn constant_target(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (reshape, target) = (found.root(), found.port("target"));
    (view[target.node].op() != "Const").or_skip()?;
    let shape = view.shape(reshape.into());
    let dims = shape.dims().or_skip()?;
    let unknown = dims.iter().filter(|dim| dim.is_none()).count();
    Skip::unless(
        unknown == 0 || (unknown == 1 && !dims.contains(&Some(0))),
        "more than one size is only known at run time; set_input_shape may settle them",
    )?;
    let sizes: Vec<_> = dims.iter().map(|dim| dim.map_or(-1, |size| size as i64)).collect();
    let sizes = Tensor::from_i64s(view.dtype(target).or_skip()?, &[sizes.len()], &sizes)?;
    let sizes = NewNode::constant(sizes).named(&format!("{}/shape", view[reshape].name()));
    Ok(Rewrite::replace(reshape, NewNode::like(&view[reshape]).input(found.port("x")).input(sizes)))
}

#[cfg(test)]
mod tests;
