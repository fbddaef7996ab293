//! Any pipeline keeps the order of the reads and writes of a variable, in random nests of branches, loops and calls.
//!
//! Values cannot show that, since a race seldom goes wrong. So the graph is run on sets of events instead: each tensor
//! stands for the events that TensorFlow is certain to have finished before it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::graph::{Graph, Node};
use crate::ops::{Attr, Control};
use crate::transforms::testing::{try_on, with_output};

const KEEPING_ORDER: &[&str] = &[
    "fold_constants",
    "fold_switches",
    "inline_partitionedcall",
    "merge_duplicate_nodes",
    "optimize_for_inference",
    "remove_nodes(op=Identity)",
    "remove_pass_through",
    "simplify_arithmetic",
];
/// Every loop is taken to run this often.
const PASSES: usize = 2;

/// Adds one or two `float[2]` tensors to a block, from two that it has.
#[derive(Debug, Clone)]
struct Step {
    kind: Kind,
    /// Counted back from the newest tensor.
    operands: [usize; 2],
}

#[derive(Debug, Clone)]
enum Kind {
    Write,
    Read,
    /// A node that takes only the order of its operands, or a value that a rule sees through.
    Plain(&'static str),
    If {
        is_known: bool,
        is_lowered: bool,
        has_control: bool,
        branches: [Vec<Step>; 2],
    },
    While {
        is_lowered: bool,
        body: Vec<Step>,
    },
    Call(Vec<Step>),
}

fn block() -> impl Strategy<Value = Vec<Step>> {
    let steps = |kind: BoxedStrategy<Kind>| {
        let step = (kind, [0..3_usize, 0..4_usize]).prop_map(|(kind, operands)| Step { kind, operands });
        proptest::collection::vec(step, 1..5)
    };
    let plain = ["Identity(A, ^B)", "float[2] {1} (^A)", "Sin(A)", "AddV2(A, B)", "Mul(A, one)", "IdentityN(A, B)"];
    let leaf =
        prop_oneof![1 => Just(Kind::Write), 1 => Just(Kind::Read), 3 => select(plain.to_vec()).prop_map(Kind::Plain)];
    let kind = leaf.prop_recursive(2, 16, 3, move |inner| {
        let (body, is_lowered) = (|| steps(inner.clone()), || proptest::bool::weighted(0.8));
        prop_oneof![
            3 => (any::<[bool; 2]>(), is_lowered(), [body(), body()]).prop_map(
                |([is_known, has_control], is_lowered, branches)| Kind::If { is_known, is_lowered, has_control, branches }
            ),
            2 => (is_lowered(), body()).prop_map(|(is_lowered, body)| Kind::While { is_lowered, body }),
            1 => body().prop_map(Kind::Call),
        ]
    });
    steps(kind.boxed())
}

const PARAMETERS: &str = "state: resource, fed: bool, a, b";

#[derive(Default)]
struct Writer {
    functions: String,
    /// The last number given to a step or a function. It makes the name, and tells events apart.
    count: usize,
}

impl Writer {
    fn next_number(&mut self) -> usize {
        self.count += 1;
        self.count
    }

    /// The lines of a block that starts from `a` and `b`, and its two newest tensors.
    fn block(&mut self, steps: &[Step]) -> (String, String) {
        let (mut lines, mut tensors) = ("one = float[] {1}\n".to_owned(), vec!["a".to_owned(), "b".to_owned()]);
        for step in steps {
            let [a, b] = step.operands.map(|back| tensors[tensors.len() - 1 - back % tensors.len()].clone());
            let event = self.next_number();
            let name = format!("n{event}");
            let hint = |is_lowered: bool| if is_lowered { "_lower_using_switch_merge=true" } else { "" };
            let types = "Tout=[resource,bool,float,float]";
            let definition = match &step.kind {
                Kind::Write => {
                    writeln!(lines, "{name}_write = AssignVariableOp(state, {a}) _event={event}").unwrap();
                    format!("Identity({b}, ^{name}_write)")
                }
                Kind::Read => format!("ReadVariableOp(state, ^{a}) dtype=float _event={event}"),
                Kind::Plain(text) => {
                    text.replace("(A", &format!("({a}")).replace("^A", &format!("^{a}")).replace('B', &b)
                }
                Kind::If { is_known, is_lowered, has_control, branches } => {
                    let [no, yes] = [0, 1].map(|taken| self.function(&branches[taken]));
                    let predicate = if *is_known { format!("bool[] {{true}} (^{b})") } else { "Identity(fed)".into() };
                    writeln!(lines, "{name}_test = {predicate}").unwrap();
                    let control = if *has_control { format!(", ^{a}") } else { String::new() };
                    let attrs = format!("{types} else_branch=@{no} then_branch=@{yes} {}", hint(*is_lowered));
                    format!("If({name}_test, state, fed, {a}, {b}{control}) {attrs}")
                }
                Kind::While { is_lowered, body } => {
                    format!(
                        "While(state, fed, {a}, {b}) cond=@go_on body=@{} {}",
                        self.function(body),
                        hint(*is_lowered)
                    )
                }
                Kind::Call(body) => {
                    format!("StatefulPartitionedCall(state, fed, {a}, {b}) {types} f=@{}", self.function(body))
                }
            };
            writeln!(lines, "{name} = {definition}").unwrap();
            if matches!(step.kind, Kind::Write | Kind::Read | Kind::Plain(_)) {
                tensors.push(name);
                continue;
            }
            for output in [2, 3] {
                writeln!(lines, "{name}_{output} = Identity({name}:{output})").unwrap();
                tensors.push(format!("{name}_{output}"));
            }
        }
        (lines, tensors[tensors.len() - 2..].join(", "))
    }

    fn function(&mut self, steps: &[Step]) -> String {
        let ((lines, results), name) = (self.block(steps), format!("f{}", self.next_number()));
        writeln!(self.functions, "function {name}({PARAMETERS}) -> (state, fed, {results}) {{\n{lines}}}").unwrap();
        name
    }
}

fn build(steps: &[Step]) -> Graph {
    let mut writer = Writer::default();
    let (lines, results) = writer.block(steps);
    let mut graph = with_output(&format!(
        "state = VarHandleOp() dtype=float shape=shape[2]
        fed = Placeholder() dtype=bool
        a = Placeholder() dtype=float shape=shape[2]
        first = AssignVariableOp(state, a) _event=0
        b = Identity(a, ^first)
        {lines}
        y = Sub({results})
        {}
        function go_on({PARAMETERS}) -> (fed) {{
        }}",
        writer.functions
    ));
    graph.declare(&["fed", "a"], &["y"]).unwrap();
    graph
}

/// One run of a read or a write.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    is_write: bool,
    number: i64,
    /// The pass of each loop around it.
    passes: Vec<usize>,
}

type Events = BTreeSet<Event>;

#[derive(Clone, Default)]
struct Token {
    after: Events,
    /// The value, if it is a predicate.
    truth: bool,
}

impl Token {
    fn also_after(&self, events: &Events) -> Self {
        Self { after: &self.after | events, truth: self.truth }
    }
}

struct Run<'g> {
    graph: &'g Graph,
    fed: bool,
    /// Whether to count on nothing but the edges, as if every function were put in the place of its caller.
    lowers_all: bool,
    passes: Vec<usize>,
    earlier: BTreeMap<Event, Events>,
}

impl Run<'_> {
    /// What comes before the output, and before each event.
    fn of(graph: &Graph, fed: bool, lowers_all: bool) -> (Events, BTreeMap<Event, Events>) {
        let mut run = Run { graph, fed, lowers_all, passes: Vec::new(), earlier: BTreeMap::new() };
        let (outputs, _) = run.body(graph, &[], &Events::new());
        (outputs[graph.outputs()[0].node.index()][0].after.clone(), run.earlier)
    }

    /// The outputs of each node, and all that a function which is run whole waits for.
    fn body(&mut self, body: &Graph, args: &[Token], start: &Events) -> (Vec<Vec<Token>>, Events) {
        let mut outputs: Vec<Vec<Token>> = vec![Vec::new(); body.id_bound()];
        let (mut finished, mut effects) = (vec![Events::new(); body.id_bound()], Events::new());
        for id in body.execution_order() {
            let node = &body[id];
            let inputs: Vec<_> = node.inputs().map(|it| outputs[it.node.index()][it.index as usize].clone()).collect();
            let mut ready = start.clone();
            node.controls().for_each(|control| ready.extend(finished[control.index()].iter().cloned()));
            let is_whole = !(node.operation().is_lowered() || self.lowers_all);
            let control = node.operation().control();
            let awaited = match &control {
                Some(control) if !is_whole => control.first_argument(),
                _ => inputs.len(),
            };
            inputs[..awaited].iter().for_each(|input| ready.extend(input.after.iter().cloned()));
            outputs[id.index()] = match &control {
                Some(control) => self.functions(control, inputs, &mut ready, is_whole),
                None => self.plain(node, args, inputs, &mut ready),
            };
            if node.op() == "AssignVariableOp" || (control.is_some() && is_whole) {
                effects.extend(ready.iter().filter(|event| event.is_write).cloned());
            }
            finished[id.index()] = ready;
        }
        (outputs, effects)
    }

    /// `ready` becomes what a control edge from the node waits for.
    fn plain(&mut self, node: &Node, args: &[Token], inputs: Vec<Token>, ready: &mut Events) -> Vec<Token> {
        if let Some(number) = node.attr("_event").and_then(Attr::int) {
            let event = Event { is_write: node.op() == "AssignVariableOp", number, passes: self.passes.clone() };
            self.earlier.insert(event.clone(), ready.clone());
            ready.insert(event);
        }
        let given = match node.op() {
            "_Arg" => vec![args[node.attr("index").and_then(Attr::int).unwrap() as usize].clone()],
            "Placeholder" => vec![Token { truth: self.fed, ..Token::default() }],
            // The only constant predicates are true.
            _ if inputs.is_empty() => vec![Token { truth: true, ..Token::default() }],
            _ => inputs,
        };
        ready.extend(given[0].after.iter().cloned());
        given.iter().map(|token| token.also_after(ready)).collect()
    }

    fn functions(&mut self, control: &Control, inputs: Vec<Token>, ready: &mut Events, is_whole: bool) -> Vec<Token> {
        let mut values = inputs[control.first_argument()..].to_vec();
        match control {
            Control::Call(callee) => values = self.call(&callee.name, &values, ready, is_whole),
            Control::Branch { branches, .. } => {
                values = self.call(&branches[usize::from(inputs[0].truth)].name, &values, ready, is_whole);
            }
            Control::Loop { body, .. } => {
                for pass in 0..PASSES {
                    self.passes.push(pass);
                    values = self.call(&body.name, &values, ready, is_whole);
                    self.passes.pop();
                }
                values.iter().for_each(|value| ready.extend(value.after.iter().cloned()));
            }
        }
        values
    }

    fn call(&mut self, name: &str, args: &[Token], ready: &mut Events, is_whole: bool) -> Vec<Token> {
        let function = self.graph.library().get(name).unwrap();
        let (outputs, effects) = self.body(function.body(), args, ready);
        let results: Vec<_> = function.results().map(|it| &outputs[it.node.index()][it.index as usize]).collect();
        if is_whole {
            ready.extend(effects);
            results.iter().for_each(|result| ready.extend(result.after.iter().cloned()));
        }
        results.into_iter().map(|result| result.also_after(ready)).collect()
    }
}

/// The first thing that TensorFlow was certain of in `before` and is not in `after`.
fn lost_order(before: &Graph, after: &Graph, fed: bool) -> Option<String> {
    let (run_now, earlier_now) = Run::of(after, fed, false);
    // That a read comes before a write is certain only by way of edges: most sessions take calls apart.
    for (lowers_all, of_writes) in [(false, true), (true, false)] {
        let (run, earlier) = Run::of(before, fed, lowers_all);
        if let Some(lost) = run.difference(&run_now).find(|event| event.is_write) {
            return Some(format!("the output no longer waits for {lost:?}"));
        }
        for event in run.intersection(&run_now) {
            let matters = |first: &&Event| if first.is_write { of_writes } else { !of_writes && event.is_write };
            let mut lost = earlier[event].difference(&earlier_now[event]).filter(matters);
            if let Some(first) = lost.find(|first| run_now.contains(first)) {
                return Some(format!("{event:?} no longer waits for {first:?}"));
            }
        }
    }
    None
}

#[test]
fn a_lost_edge_is_noticed() {
    let before = build(&[Step { kind: Kind::Read, operands: [0, 0] }]);
    let (after, _) = try_on(before.clone(), "remove_control_dependencies").unwrap();
    assert!(lost_order(&before, &after, true).is_some());
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_pipeline_keeps_the_order_of_effects(
        steps in block(),
        pipeline in proptest::collection::vec(select(KEEPING_ORDER), 1..4),
    ) {
        let before = build(&steps);
        let (after, _) = try_on(before.clone(), &pipeline.join(" ")).unwrap();
        let lost = lost_order(&before, &after, false).or_else(|| lost_order(&before, &after, true));
        prop_assert!(lost.is_none(), "{lost:?} after {pipeline:?}\n{before:?}\n{after:?}");
    }
}
