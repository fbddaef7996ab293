use super::*;
use crate::Log;
use crate::analysis::Analysis;
use crate::graph::Graph;
use crate::graph::testing::{assert_graph, graph, tensor};

fn rewritten(text: &str, rule: Rule) -> crate::Result<Graph> {
    let mut graph = graph(text);
    graph.set_fetched([graph.port("y")?]);
    apply_rules(&mut graph, &[rule], &mut Log::default())?;
    graph.validate()?;
    Ok(graph)
}

/// `-(-x)` is `x`.
fn double_negation() -> Rule<'static> {
    let pattern = Pattern::op("Neg").inputs([Pattern::op("Neg").inputs([Pattern::any().capture("x")])]);
    Rule::new("negations", pattern, |_, found| Ok(Rewrite::forward(found.root(), found.port("x"))))
}

#[test]
fn patterns_try_both_orders_and_hold_captures_equal() {
    let graph = graph("x = Placeholder() dtype=float\nc = float[] {2}\na = Mul(c, x)\nb = Add(x, a)\nd = Add(c, a)");
    let product = Pattern::op("Mul").commutative(Pattern::any().capture("x"), Pattern::constant().capture("c"));
    let pattern = Pattern::op("Add").commutative(product.clone(), Pattern::any().capture("x"));
    let analysis = Analysis::default();
    let count = |pattern: &Pattern, name| pattern.matches(analysis.view(&graph), graph.find(name).unwrap()).len();
    assert_eq!((count(&pattern, "b"), count(&pattern, "d")), (1, 0));
    assert_eq!(count(&Pattern::op("Add").commutative(product.single_use(), Pattern::any()), "b"), 0);
}

#[test]
fn an_output_keeps_its_name_and_orphans_go() {
    let result = rewritten("x = Placeholder() dtype=float\na = Neg(x)\ny = Neg(a)", double_negation());
    assert_graph(&result.unwrap(), "x = Placeholder() dtype=float\ny = Identity(x)");
}

#[test]
fn an_effect_before_a_removed_node_still_comes_first() {
    let text = "x = Placeholder() dtype=float\neffect = Custom()\na = Neg(x, ^effect)\nb = Neg(a)\ny = Sin(b)";
    let result = rewritten(text, double_negation());
    assert_graph(&result.unwrap(), "x = Placeholder() dtype=float\neffect = Custom()\ny = Sin(x, ^effect)");
}

#[test]
fn a_new_constant_joins_the_loop_frame() {
    let rule = Rule::new("negations", Pattern::op("Neg").inputs([Pattern::any().capture("x")]), |view, found| {
        let product = NewNode::new("Mul").attr("T", view.dtype(found.port("x")).unwrap());
        Ok(Rewrite::replace(found.root(), product.input(found.port("x")).input(tensor("float[] {-1}"))))
    });
    let result =
        rewritten("x = float[] {1}\nenter = Enter(x) frame_name=\"f\"\nstep = Neg(enter)\ny = Exit(step)", rule);
    assert!(format!("{:?}", result.unwrap()).contains("step/Const = float[] {-1.0} (^enter)"));
}

#[test]
fn rules_work_inside_functions() {
    let text = "x = float[] {1}\ny = f(x)\nfunction f(a) -> (c) {\nb = Neg(a)\nc = Neg(b)\n}";
    assert!(format!("{:?}", rewritten(text, double_negation()).unwrap()).contains("function f(a) -> (a) {\n}"));
}

#[test]
fn a_rule_that_never_settles_is_an_error() {
    let rule = Rule::new("sines", Pattern::op("Sin"), |view, found| {
        Ok(Rewrite::replace(found.root(), NewNode::like(&view[found.root()]).inputs(view[found.root()].inputs())))
    });
    assert!(rewritten("x = float[] {1}\ny = Sin(x)", rule).unwrap_err().to_string().contains("never settle"));
}

/// What becomes of `y = Neg(x)` when a rule replaces it with what `make` builds on `x`.
fn replaced(make: impl Fn(Value) -> NewNode) -> crate::Result<Graph> {
    let pattern = Pattern::op("Neg").inputs([Pattern::any().capture("x")]);
    let rule = Rule::new("negations", pattern, |_, it| Ok(Rewrite::replace(it.root(), make(it.port("x").into()))));
    rewritten("x = Placeholder() dtype=float\ny = Neg(x)", rule)
}

#[test]
fn types_and_lengths_of_new_nodes_are_filled_in() {
    let graph = replaced(|x| {
        let sine = Value::from(NewNode::new("Sin").input(x));
        NewNode::new("ConcatV2").inputs([sine.clone(), sine]).input(tensor("int64[] {0}"))
    });
    let graph = graph.unwrap();
    let operation = |name| format!("{:?}", graph[graph.find(name).unwrap()].operation());
    assert_eq!(operation("y"), "ConcatV2{N=2, T=float, Tidx=int64}");
    assert_eq!((operation("y/Sin").as_str(), graph.len()), ("Sin{T=float}", 4));
}

#[test]
fn a_new_node_that_tensorflow_would_refuse_is_an_error() {
    let error = |make: &dyn Fn(Value) -> NewNode| replaced(make).unwrap_err().to_string();
    assert!(error(&|x| NewNode::new("Mul").input(x)).contains("takes 2 inputs, not 1"));
    assert!(error(&|x| NewNode::new("Cast").input(x)).contains("needs the attribute `DstT`"));
    assert!(error(&|x| NewNode::new("Mul").input(x).input(tensor("int32[] {1}"))).contains("must be float, not int32"));
    let second_output = |x| Value::from(NewNode::new("Sin").input(x)).output(1);
    assert!(error(&|x| NewNode::new("Cos").input(second_output(x))).contains("no output 1"));
    assert!(replaced(|x| NewNode::new("Custom").input(x)).is_ok());
}

#[test]
fn an_effect_on_one_way_into_a_merge_is_not_taken_to_be_done() {
    let text = "
        flag = Placeholder() dtype=bool
        effect = Custom()
        late = Neg(effect)
        sides = Switch(flag, flag)
        if_false = Identity(sides)
        if_true = Identity(sides:1)
        one = Sin(late, ^if_true)
        other = float[] {0} (^if_false)
        merged = Merge(one, other)
        y = Cos(merged, ^effect)";
    let rule = Rule::new("nodes", Pattern::op("Cos"), |_, found| Ok(Rewrite::drop_idle_controls(found.root())));
    assert!(format!("{:?}", rewritten(text, rule).unwrap()).contains("y = Cos(merged, ^effect)"));
}
