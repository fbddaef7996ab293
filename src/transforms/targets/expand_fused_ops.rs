mod nodes;

use self::nodes::{FunctionNames, NewNodes};
use crate::analysis::{Analysis, View};
use crate::editor::{Editor, Reason};
use crate::graph::{Function, Graph, NodeId};
use crate::ops::composite::{Recipe, spelt_ops};
use crate::pattern::{OrSkip, Rewrite, Skip, Value};
use crate::support::{HashSet, interrupt};
use crate::transforms::cleanup::specialize_bodies::with_specialized_bodies;
use crate::transforms::targets::left::Left;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "expand_fused_ops",
    "Spells ops that many consumers lack in plain ones: LSTMBlockCell, BlockLSTM, GRUBlockCell, CudnnRNN with \
     CudnnRNNCanonicalToParams, in each version; FusedPadConv2D, FusedResizeAndPadConv2D, _FusedConv2D, _FusedConv3D, \
     _FusedDepthwiseConv2dNative and _FusedMatMul; and Erfc, Expm1, Log1p, Selu, Softsign, DivNoNan, MulNoNan, Xdivy, \
     Xlogy and Xlog1py. The steps of a sequence become a `While`, which unroll_loops can unroll. Results differ by \
     rounding, and Erfc, as 1 - Erf, gives 0 for its tiniest values. Follow it with optimize_for_inference, which \
     folds the cutting of weights.",
    run,
)
.with_params(&[Param::new("op", Kind::Text, "An op to expand. Without this, all of them are.").repeatable()])
.changes("the tiniest values of Erfc become 0");

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let chosen = chosen_ops(args)?;
    let holds_any = |body: &Graph| body.nodes().any(|(_, node)| chosen.contains(node.op()));
    let pass = |graph: &mut Graph, log: &mut Log| expand(graph, &chosen, log);
    let mut reasons = Log::default();
    pass(graph, &mut reasons)?;
    // What is left in a function may only lack the shapes of its arguments.
    if graph.with_bodies().skip(1).any(holds_any) {
        return with_specialized_bodies(graph, log, pass);
    }
    log.absorb(reasons);
    Ok(())
}

fn chosen_ops(args: &Args) -> Result<HashSet<&str>> {
    if let Some(other) = args.all("op").find(|&op| !spelt_ops().any(|known| known == op)) {
        let known = spelt_ops().collect::<Vec<_>>().join(", ");
        return Err(Error::Usage(format!("op={other}: that op cannot be expanded; choose from {known}")));
    }
    let mut chosen: HashSet<_> = args.all("op").collect();
    if chosen.is_empty() {
        spelt_ops().for_each(|op| _ = chosen.insert(op));
    }
    Ok(chosen)
}

fn expand(graph: &mut Graph, chosen: &HashSet<&str>, log: &mut Log) -> Result<()> {
    let (mut names, mut functions) = (FunctionNames::new(graph.shared_library()), Vec::new());
    let mut left = Left::default();
    graph.edit_with_bodies(|body| {
        // All are spelt before any is replaced, since no shape is known behind a loop until its functions are added.
        let (analysis, mut order) = (Analysis::default(), body.execution_order());
        order.retain(|&id| chosen.contains(body[id].op()) && !body[id].is_fed());
        let expansions: Vec<_> = order.iter().map(|&id| Expansion::of(analysis.view(body), id)).collect();
        let mut editor = Editor::new(body);
        for (id, expansion) in order.into_iter().zip(expansions) {
            interrupt::check()?;
            if editor.graph.get(id).is_none() {
                continue;
            }
            match expansion.and_then(|expansion| expansion.apply(&mut editor, id, &mut names)) {
                Ok(made) => functions.extend(made),
                Err(Skip(Reason::Kept(reason))) => left.add(&editor.graph[id], &reason),
                Err(Skip(Reason::Fatal(message))) => return Err(Error::Transform(message)),
                Err(Skip(Reason::NoCandidate)) => {}
            }
        }
        editor.finish();
        Ok(())
    })?;
    functions.into_iter().for_each(|function| graph.library_mut().insert(function));
    left.warn("not expanded", log);
    Ok(())
}

/// The recipe for those outputs of a node that are needed.
struct Expansion {
    outputs: Vec<usize>,
    recipe: Recipe,
}

impl Expansion {
    fn of(view: View, id: NodeId) -> Result<Self, Skip> {
        let node = &view[id];
        let read = node.uses().iter().map(|&used| view.source(used).index);
        let mut outputs: Vec<_> = read.chain(node.fetched_ports().iter().copied()).map(|it| it as usize).collect();
        outputs.sort_unstable();
        outputs.dedup();
        if outputs.is_empty() {
            outputs.push(0);
        }
        let recipe = node.operation().spelt(&node.inputs().map(|input| view.fact(input)).collect::<Vec<_>>())?;
        let recipe = recipe.narrowed(&outputs).or_keep("an output that only training needs is used; give --outputs")?;
        Ok(Self { outputs, recipe })
    }

    /// Returns the functions of the new loops.
    fn apply(self, editor: &mut Editor, id: NodeId, names: &mut FunctionNames) -> Result<Vec<Function>, Skip> {
        let mut nodes = NewNodes { names, functions: Vec::new() };
        let results = self.recipe.run(&mut nodes, editor.graph[id].inputs().map(Value::from).collect())?;
        let mut values = Vec::new();
        for (index, result) in self.outputs.into_iter().zip(results) {
            values.resize(index, None);
            values.push(Some(result));
        }
        editor.apply_if_steady(Rewrite::forward_each(id, values))?;
        Ok(nodes.functions)
    }
}

#[cfg(test)]
mod tests;
