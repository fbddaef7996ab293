use std::collections::BTreeMap;

use crate::analysis::Analysis;
use crate::graph::{Flow, Graph, Node, NodeId, Port, Use};
use crate::ops::Operation;
use crate::pattern::{OrSkip, Skip, View};
use crate::support::interrupt;
use crate::tensor::DType;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "insert_logging",
    "Puts a Print between nodes and their readers, so that their values go to standard error as the graph runs.",
    run,
)
.with_params(&[
    Param::new("op", Kind::Text, "Only nodes of this op.").repeatable(),
    Param::new("prefix", Kind::Text, "Only nodes whose name begins with this.").repeatable(),
    Param::new("show_op", Kind::Bool, "Begin each line with the node's op.").default("false"),
    Param::new("show_name", Kind::Bool, "Begin each line with the node's name.").default("false"),
    Param::new("message", Kind::Text, "What to write before the values.").default(""),
    Param::new("first_n", Kind::Int, "How many times to print each; -1 is without end.").default("-1"),
    Param::new("summarize", Kind::Int, "How many values of a tensor to print.").default("1024"),
]);

/// Ends the name of each `Print`, and so shows in the log.
pub(crate) const SUFFIX: &str = "__print__";

/// An output to print, and the readers that can take it from a `Print`.
struct Tap {
    port: Port,
    dtype: DType,
    readers: Vec<Use>,
}

fn is_chosen(node: &Node, args: &Args) -> bool {
    let allows = |name, fits: &dyn Fn(&str) -> bool| args.text(name).is_none() || args.all(name).any(fits);
    node.op() != "_Arg"
        && allows("op", &|op| node.op() == op)
        && allows("prefix", &|prefix| node.name().starts_with(prefix))
}

/// TensorFlow knows a loop by which of its nodes read which, and a `Print` gives a variable's value, not the variable.
fn can_come_between(source: &Node, reader: &Node) -> bool {
    let may_take_ref = reader.operation().info().is_none_or(|info| info.signature.input_arg.iter().any(|it| it.is_ref));
    match (source.flow(), reader.flow()) {
        (Some(Flow::NextIteration | Flow::LoopCond), _) | (Some(Flow::Enter), Some(Flow::Merge)) => false,
        (_, Some(Flow::Exit)) => false,
        _ => !(source.operation().gives_ref() && may_take_ref),
    }
}

fn taps(view: View, id: NodeId) -> Result<Vec<Tap>, Skip> {
    let node = &view[id];
    Skip::unless(!node.uses().is_empty(), "nothing reads it, so a Print would not run")?;
    let mut readers = BTreeMap::<Port, Vec<Use>>::new();
    for &used in node.uses().iter().filter(|used| can_come_between(node, &view[used.node])) {
        readers.entry(view.source(used)).or_default().push(used);
    }
    Skip::unless(!readers.is_empty(), "a loop or an assignment must read it directly")?;
    let tap = |(port, readers)| {
        let dtype = view.dtype(port).filter(|dtype| ![DType::RESOURCE, DType::VARIANT].contains(dtype))?;
        Some(Tap { port, dtype, readers })
    };
    let taps: Vec<_> = readers.into_iter().filter_map(tap).collect();
    (!taps.is_empty()).then_some(taps).or_keep("it gives a handle, or a type that is not known")
}

/// One `Print` for all of `taps`. It runs because the first one's readers read it.
fn insert(graph: &mut Graph, taps: &[Tap], print: &Operation, args: &Args) {
    let first = &taps[0];
    let name = graph.unused_name(&format!("{}{SUFFIX}", graph[first.port.node].name()));
    let labels = [("show_op", graph[first.port.node].op()), ("show_name", &name)];
    let mut message: String =
        labels.iter().filter(|it| args.flag(it.0)).map(|(_, label)| format!(";{label};")).collect();
    message += args.text("message").unwrap_or_default();
    let dtypes: Vec<_> = taps.iter().map(|tap| tap.dtype).collect();
    let print = print.clone().with("message", message.as_str()).with("T", first.dtype).with("U", dtypes);
    let print = graph.add(&name, print, std::iter::once(first).chain(taps).map(|tap| tap.port));
    first.readers.iter().for_each(|&used| graph.set_source(used, print.into()));
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let number = |name| args.get::<i32>(name).map(i64::from);
    let print = Operation::new("Print").with("first_n", number("first_n")?).with("summarize", number("summarize")?);
    let revision = graph.revision();
    graph.edit_with_bodies(|body| {
        let (analysis, mut chosen) = (Analysis::default(), Vec::new());
        for (id, node) in body.nodes().filter(|(_, node)| is_chosen(node, args)) {
            interrupt::check()?;
            chosen.extend(Skip::logged(taps(analysis.view(body), id), "nodes", node.name(), log));
        }
        for taps in chosen {
            // Only one output of a `Switch` has a value at a time.
            let together = if body[taps[0].port.node].is(Flow::Switch) { 1 } else { taps.len() };
            taps.chunks(together).for_each(|taps| insert(body, taps, &print, args));
        }
        Ok(())
    })?;
    if graph.revision() == revision {
        log.warn("insert_logging found nothing to print: check `op` and `prefix`, or see --verbose");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{CALL, assert_leaves, assert_rewrites, assert_same_results, in_loop, ops, run};

    #[test]
    fn op_and_prefix_must_both_fit() {
        let before = "x = Placeholder() dtype=float\na/sin = Sin(x)\nb/sin = Sin(a/sin)\ny = Cos(b/sin)";
        let after = r#"
            x = Placeholder() dtype=float
            a/sin = Sin(x)
            a/sin__print__ = Print(a/sin, a/sin) first_n=2 message=";Sin;;a/sin__print__;seen:" summarize=1024
            b/sin = Sin(a/sin__print__)
            y = Cos(b/sin)"#;
        let step = "insert_logging(op=Sin, prefix=a, prefix=x, show_op=true, show_name=true, message=seen:, first_n=2)";
        assert_rewrites(step, before, after);
        assert_eq!(ops(&run("insert_logging(op=LeakyRelu)", CALL).0), "PartitionedCall LeakyRelu Print");
    }

    #[test]
    fn a_print_runs_though_the_first_output_is_not_read() {
        let graph = run("insert_logging(op=Unique)", "x = float[3]\nunique = Unique(x)\ny = Neg(unique:1)").0;
        let print = &graph[graph[graph.find("y").unwrap()].input(0).unwrap().node];
        assert_eq!(format!("{:?} {:?}", print.attr("T").unwrap(), print.attr("U").unwrap()), "int32 [int32]");
    }

    #[test]
    fn conds_and_loops_still_run() {
        let cond =
            "flag = LogicalNot(never, ^body)\ns = Switch(body, flag)\na = Sin(s)\nb = Cos(s:1)\nnext = Merge(a, b)";
        let text = format!("{:?}", assert_same_results("insert_logging", &in_loop(cond), 0.0));
        for line in ["Print(s, s)", "Print(s:1, s:1)", "Merge(value_in, value_back)", "Exit(value_switch)", ", go)"] {
            assert!(text.contains(line), "no {line} in\n{text}");
        }
    }

    #[test]
    fn variables_handles_and_outputs_stay() {
        let graph = "v = VariableV2() dtype=float\nh = VarHandleOp()\nc = Custom(h)\ny = Assign(v, c)";
        let reasons = assert_leaves("insert_logging", graph);
        assert!(
            ["assignment", "2 nodes kept: it gives a handle", "nothing reads"].iter().all(|it| reasons.contains(it))
        );
        assert_eq!(run("insert_logging", graph).1.warnings().len(), 1);
    }
}
