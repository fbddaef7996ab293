//! Any pipeline keeps the outputs of random nests of conds, loops, calls and arithmetic, and keeps the graph valid.

mod arithmetic;

use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::testing::{ops, try_on, with_output};
use crate::graph::Graph;
use crate::graph::testing::tensor;
use crate::interpreter::run;
use crate::tensor::Tensor;

const KEEPING_VALUES: &[&str] = &[
    "fold_batch_norms",
    "fold_constants",
    "fold_switches",
    "inline_partitionedcall",
    "merge_duplicate_nodes",
    "obfuscate_names",
    "optimize_for_inference",
    "remove_control_dependencies",
    "remove_nodes(op=Identity)",
    "remove_nodes(op=Switch)",
    "remove_pass_through",
    "simplify_arithmetic",
    "sort_by_execution_order",
    "strip_unused_nodes",
];

#[derive(Debug, Clone, Copy)]
enum Predicate {
    Frozen,
    NotFrozen,
    FromShape,
    Fed,
    FromData,
}

/// Every value has the shape [2, 2].
#[derive(Debug, Clone)]
enum Expr {
    /// One of the values in scope.
    Variable(usize),
    Constant(i8),
    Unary(&'static str, Box<Expr>),
    Binary(&'static str, Box<[Expr; 2]>),
    /// The second, with a control edge from the first.
    After(Box<[Expr; 2]>),
    Cond(Predicate, Box<[Expr; 2]>),
    If(Predicate, Box<[Expr; 2]>),
    Call(Box<Expr>),
    /// A number of steps, the first state and the step.
    Loop(u8, Box<[Expr; 2]>),
}

fn expr(predicates: &'static [Predicate]) -> impl Strategy<Value = Expr> {
    let leaf = prop_oneof![(0..4_usize).prop_map(Expr::Variable), (-2..3_i8).prop_map(Expr::Constant)];
    leaf.prop_recursive(5, 40, 2, move |inner| {
        let pair = || [inner.clone(), inner.clone()].prop_map(Box::new);
        prop_oneof![
            2 => (select(&["Identity", "Sin", "Neg"][..]), inner.clone()).prop_map(|(op, x)| Expr::Unary(op, x.into())),
            3 => (select(&["AddV2", "Mul", "Sub", "MatMul"][..]), pair()).prop_map(|(op, it)| Expr::Binary(op, it)),
            1 => pair().prop_map(Expr::After),
            4 => (select(predicates), pair()).prop_map(|(predicate, it)| Expr::Cond(predicate, it)),
            1 => (select(predicates), pair()).prop_map(|(predicate, it)| Expr::If(predicate, it)),
            1 => inner.clone().prop_map(|body| Expr::Call(body.into())),
            2 => (0..3_u8, pair()).prop_map(|(steps, it)| Expr::Loop(steps, it)),
        ]
    })
}

/// The tensors that an expression may read, as they are named in one branch, loop or function.
#[derive(Clone)]
struct Scope {
    /// `frozen`, `fed`, `x`, then the states of the loops around.
    names: Vec<String>,
    /// What a node without inputs must wait for.
    pivot: Option<String>,
}

/// Writes graphs the way TensorFlow builds them.
#[derive(Default)]
struct Writer {
    nodes: String,
    functions: String,
    count: usize,
}

impl Writer {
    fn name(&mut self) -> String {
        self.count += 1;
        format!("n{}", self.count)
    }

    fn node(&mut self, definition: String) -> String {
        let name = self.name();
        writeln!(self.nodes, "{name} = {definition}").unwrap();
        name
    }

    fn constant(&mut self, value: &str, scope: &Scope) -> String {
        self.node(scope.pivot.as_ref().map_or(value.to_owned(), |pivot| format!("{value} (^{pivot})")))
    }

    fn predicate(&mut self, predicate: Predicate, scope: &Scope) -> String {
        let [frozen, fed, x, ..] = &scope.names[..] else { unreachable!() };
        let (measure, bound) = match predicate {
            Predicate::Frozen => return frozen.clone(),
            Predicate::Fed => return fed.clone(),
            Predicate::NotFrozen => return self.node(format!("LogicalNot({frozen})")),
            Predicate::FromShape => (format!("Size({x})"), "int32[] {3}"),
            Predicate::FromData => (format!("L2Loss({x})"), "float[] {1}"),
        };
        let (measure, bound) = (self.node(measure), self.constant(bound, scope));
        self.node(format!("Greater({measure}, {bound})"))
    }

    fn function(&mut self, body: &Expr) -> String {
        let outer = std::mem::take(&mut self.nodes);
        let result = self.value(body, &Scope { names: ["frozen", "fed", "x"].map(String::from).into(), pivot: None });
        let (name, nodes) = (self.name(), std::mem::replace(&mut self.nodes, outer));
        writeln!(self.functions, "function {name}(frozen: bool, fed: bool, x) -> ({result}) {{\n{nodes}}}").unwrap();
        name
    }

    fn value(&mut self, expr: &Expr, scope: &Scope) -> String {
        let args = scope.names[..3].join(", ");
        let definition = match expr {
            Expr::Variable(index) => return scope.names[2 + index % (scope.names.len() - 2)].clone(),
            Expr::Constant(value) => {
                return self.constant(&format!("float[2,2] {{{}}}", f32::from(*value) / 2.0), scope);
            }
            Expr::Unary(op, x) => format!("{op}({})", self.value(x, scope)),
            Expr::Binary(op, pair) => format!("{op}({}, {})", self.value(&pair[0], scope), self.value(&pair[1], scope)),
            Expr::After(pair) => {
                let [first, second] = [0, 1].map(|index| self.value(&pair[index], scope));
                format!("Identity({second}, ^{})", self.node(format!("Identity({first})")))
            }
            Expr::Cond(predicate, branches) => {
                let predicate = self.predicate(*predicate, scope);
                let results = [0, 1].map(|taken| self.branch(&branches[taken], &predicate, taken, scope));
                format!("Merge({})", results.join(", "))
            }
            Expr::If(predicate, branches) => {
                let (predicate, [no, yes]) =
                    (self.predicate(*predicate, scope), [0, 1].map(|it| self.function(&branches[it])));
                format!("If({predicate}, {args}) Tout=[float] then_branch=@{yes} else_branch=@{no}")
            }
            Expr::Call(body) => format!("PartitionedCall({args}) Tout=[float] f=@{}", self.function(body)),
            Expr::Loop(steps, pair) => return self.repeat(*steps, &pair[0], &pair[1], scope),
        };
        self.node(definition)
    }

    fn branch(&mut self, expr: &Expr, predicate: &str, taken: usize, outer: &Scope) -> String {
        let mut pass = |name: &str| format!("{}:{taken}", self.node(format!("Switch({name}, {predicate})")));
        let (names, pivot) = (outer.names.iter().map(|name| pass(name)).collect(), pass(predicate));
        let pivot = Some(self.node(format!("Identity({pivot})")));
        self.value(expr, &Scope { names, pivot })
    }

    fn repeat(&mut self, steps: u8, first: &Expr, step: &Expr, outer: &Scope) -> String {
        let frame = format!("frame_name=\"{}\"", self.name());
        let starts = [self.constant("int32[] {0}", outer), self.value(first, outer)];
        let nexts = [self.name(), self.name()];
        let merges = [0, 1].map(|index| {
            let entered = self.node(format!("Enter({}) {frame}", starts[index]));
            self.node(format!("Merge({entered}, {})", nexts[index]))
        });
        let limit = self.node(format!("int32[] {{{steps}}} (^{})", merges[0]));
        let below = self.node(format!("Less({}, {limit})", merges[0]));
        let go_on = self.node(format!("LoopCond({below})"));
        let gates = merges.map(|merge| self.node(format!("Switch({merge}, {go_on})")));
        let [count, state] = [0, 1].map(|index| self.node(format!("Identity({}:1)", gates[index])));
        // What is the same in every step is live in the last test too, so the body holds it behind its pivot.
        let mut enter = |name| {
            let entered = self.node(format!("Enter({name}) {frame} is_constant=true"));
            self.node(format!("Identity({entered}, ^{count})"))
        };
        let names = outer.names.iter().map(&mut enter).chain([state]).collect();
        let scope = Scope { names, pivot: Some(count.clone()) };
        let (one, stepped) = (self.constant("int32[] {1}", &scope), self.value(step, &scope));
        let updates = [self.node(format!("AddV2({count}, {one})")), self.node(format!("Tanh({stepped})"))];
        (0..2).for_each(|index| writeln!(self.nodes, "{} = NextIteration({})", nexts[index], updates[index]).unwrap());
        self.node(format!("Exit({})", gates[1]))
    }
}

fn build(expr: &Expr, frozen: bool) -> Graph {
    let mut writer = Writer::default();
    let result = writer.value(expr, &Scope { names: ["frozen", "fed", "x"].map(String::from).into(), pivot: None });
    let inputs = format!(
        "frozen = bool[] {{{frozen}}}\nfed = Placeholder() dtype=bool\nx = Placeholder() dtype=float shape=shape[2,2]"
    );
    let mut graph = with_output(&format!("{inputs}\n{}y = Sin({result})\n{}", writer.nodes, writer.functions));
    graph.declare(&["fed", "x"], &["y"]).unwrap();
    graph
}

fn results(graph: &Graph) -> Vec<f64> {
    let result =
        |(fed, x)| run(graph, &[("fed", Tensor::scalar(fed)), ("x", tensor(x))], &["y"]).unwrap()[0].to_f64s().unwrap();
    let (small, large) = ("float[2,2] {0.1, -0.2, 0.3, 0.4}", "float[2,2] {1.1, -0.7, 0.9, -1.3}");
    [(false, small), (true, small), (false, large), (true, large)].into_iter().flat_map(result).collect()
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_pipeline_keeps_the_outputs(
        expr in expr(&[Predicate::Frozen, Predicate::NotFrozen, Predicate::FromShape, Predicate::Fed, Predicate::FromData]),
        frozen: bool,
        pipeline in proptest::collection::vec(select(KEEPING_VALUES), 1..5),
    ) {
        let before = build(&expr, frozen);
        let (after, _) = try_on(before.clone(), &pipeline.join(" ")).unwrap();
        for (found, expected) in results(&after).into_iter().zip(results(&before)) {
            prop_assert!((found - expected).abs() < 1e-3, "{found} is not {expected} in\n{after:?}");
        }
    }

    #[test]
    fn known_branches_all_go(expr in expr(&[Predicate::Frozen, Predicate::NotFrozen]), frozen: bool) {
        let (after, _) = try_on(build(&expr, frozen), "optimize_for_inference").unwrap();
        let count = |op| ops(&after).split(' ').filter(|found| *found == op).count();
        prop_assert_eq!(count("If") + count("PartitionedCall"), 0);
        prop_assert!(count("Switch") <= 2 * count("LoopCond") && count("Merge") <= 2 * count("LoopCond"), "{after:?}");
    }
}
