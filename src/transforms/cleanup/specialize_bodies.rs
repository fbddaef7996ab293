//! Lets rules see, inside a function, what its only caller knows of the arguments.

use super::fold_switches::pass_down::pass_flags_down;
use crate::analysis::{ARGUMENT_SHAPE, Analysis, Body, View};
use crate::graph::{Function, Graph, Library, NodeId, Port, Use};
use crate::ops::{Attr, Class, Control, Operation};
use crate::support::HashMap;
use crate::tensor::{Constant, DType, Shape, Tensor};
use crate::transforms::shared::affine::{at_most_shifts, may_scale};
use crate::transforms::shared::linear_layer::LinearLayer;
use crate::{Log, Result};

/// A constant of up to this many elements may be copied into a function. A larger one can only move there.
const LARGEST_COPIED: usize = 1024;
/// Integer constants up to this long are shapes and axes, which shape rules need.
const LONGEST_SETTING: usize = 8;
/// How many nodes may stand between a batch norm and its layer.
const LONGEST_PATH: usize = 6;

/// Runs `pass`, and again for as long as that leaves something new to tell a function.
pub(in crate::transforms) fn with_specialized_bodies(
    graph: &mut Graph,
    log: &mut Log,
    pass: impl Fn(&mut Graph, &mut Log) -> Result<()>,
) -> Result<()> {
    let mut reasons = Log::default();
    pass(graph, &mut reasons)?;
    while graph.library().functions().len() > 0 {
        // Both in one turn, since each turn is a pass over every function.
        let (has_new_flags, has_new_facts) = (pass_flags_down(graph), specialize(graph));
        if !has_new_flags && !has_new_facts {
            break;
        }
        reasons.forget_messages();
        pass(graph, &mut reasons)?;
    }
    log.absorb(reasons);
    // The next transform may give the functions other callers, or the inputs other shapes.
    let is_told = |function: &&Function| function.args().iter().any(|&arg| told_shape(function, arg).is_some());
    for mut function in graph.library().functions().filter(is_told).cloned().collect::<Vec<_>>() {
        for arg in function.args().to_vec() {
            function.body_mut().operation_mut(arg).attrs_mut().remove(ARGUMENT_SHAPE);
        }
        graph.library_mut().insert(function);
    }
    Ok(())
}

fn told_shape(function: &Function, arg: NodeId) -> Option<Shape> {
    function.body()[arg].attr(ARGUMENT_SHAPE).and_then(Attr::shape)
}

/// How many nodes name each function of the graph's `library`.
pub(crate) fn count_callers<'a>(graph: &Graph, library: &'a Library) -> HashMap<&'a str, usize> {
    let mut callers = HashMap::default();
    for (_, node) in graph.with_bodies().flat_map(Graph::nodes) {
        library.named_by(node).for_each(|function| *callers.entry(function.name()).or_default() += 1);
    }
    callers
}

/// Says whether it changed anything.
fn specialize(graph: &mut Graph) -> bool {
    let (library, analysis) = (graph.shared_library(), Analysis::default());
    let mut survey = Survey { callers: count_callers(graph, &library), edited: HashMap::default(), moved: Vec::new() };
    let surroundings = graph.surroundings_of_functions();
    survey
        .callers
        .retain(|name, _| surroundings.get(name).is_none_or(|it| !it.is_differentiated && !it.shares_buffers));
    survey.visit(analysis.view(graph), None);

    let Survey { mut edited, moved, .. } = survey;
    for Moved { owner, input, argument, dtype } in moved {
        let caller = match owner.and_then(|owner| library.get(&owner)) {
            Some(owner) => edited.entry(owner.name().to_owned()).or_insert_with(|| owner.clone()).body_mut(),
            None => &mut *graph,
        };
        pass_nothing(caller, input, argument, dtype);
    }
    let has_changed = !edited.is_empty();
    edited.into_values().for_each(|function| graph.library_mut().insert(function));
    has_changed
}

struct Survey<'a> {
    /// How many nodes name each function that may be edited.
    callers: HashMap<&'a str, usize>,
    edited: HashMap<String, Function>,
    moved: Vec<Moved>,
}

/// A constant that has moved into a function, so that the caller need not pass it.
struct Moved {
    /// The function that the caller is in.
    owner: Option<String>,
    input: Use,
    /// Its place among a loop's variables.
    argument: Option<usize>,
    dtype: DType,
}

impl Survey<'_> {
    /// Specializes what the graph runs. Says whether a batch norm in it may fold. It recurses as deep as calls nest.
    fn visit(&mut self, view: View, owner: Option<&str>) -> bool {
        let mut has_folds = owner.is_some() && view.nodes().any(|(id, _)| may_fold(view, id));
        for (id, node) in view.nodes().filter(|(_, node)| !node.is_fed()) {
            let Some(control) = view.library().control(node) else { continue };
            if !self.is_only_caller(view.library(), &control, node.inputs().len()) {
                continue;
            }
            let bodies = view.bodies(id).unwrap_or_default();
            let folding: Vec<_> =
                bodies.iter().map(|body| self.visit(body.view(), Some(body.function.name()))).collect();
            has_folds |= folding.contains(&true);
            let caller = Caller { view, id, control, bodies };
            caller.bodies.iter().for_each(|body| self.tell_shapes(body));
            for argument in 0..node.inputs().len() - caller.control.first_argument() {
                self.sink(&caller, argument, &folding, owner);
            }
        }
        has_folds
    }

    fn is_only_caller(&self, library: &Library, control: &Control, inputs: usize) -> bool {
        control.functions().into_iter().all(|named| {
            let fits = |it: &Function| !it.is_template() && it.args().len() + control.first_argument() == inputs;
            self.callers.get(named.name.as_str()) == Some(&1) && library.get(&named.name).is_some_and(fits)
        })
    }

    fn edit(&mut self, function: &Function) -> &mut Function {
        self.edited.entry(function.name().to_owned()).or_insert_with(|| function.clone())
    }

    /// Only more than was told before counts, so that the turns come to an end.
    fn tell_shapes(&mut self, body: &Body) {
        for &arg in body.function.args() {
            let told = told_shape(body.function, arg).unwrap_or_default();
            if let Some(shape) = body.view().shape(arg.into()).merge(&told).filter(|shape| *shape != told) {
                self.edit(body.function).body_mut().operation_mut(arg).attrs_mut().set(ARGUMENT_SHAPE, shape);
            }
        }
    }

    /// Puts a constant argument into the bodies that read it. Weights go only where a batch norm may fold, since
    /// converters look for those of a recurrent layer among the loop's inputs.
    fn sink(&mut self, caller: &Caller, argument: usize, folding: &[bool], owner: Option<&str>) {
        let input = Use { node: caller.id, input: (argument + caller.control.first_argument()) as u32 };
        let source = caller.view.source(input);
        let Some(value) = caller.view[source.node].constant() else { return };
        let is_steady = |body: &Body| body.view().constant(body.function.args()[argument].into()).is_some();
        if !caller.bodies.iter().all(is_steady) {
            return;
        }
        let readers: Vec<_> = caller.bodies.iter().map(|body| readers(body.function, argument)).collect();
        let reading: Vec<_> = (0..readers.len()).filter(|&index| !readers[index].is_empty()).collect();
        let is_setting = value.dtype().is_integer() && value.len() <= LONGEST_SETTING;
        let can_move = reading.len() == 1 && caller.view.is_single_use(source.node) && caller.can_drop(argument);
        if !(can_move || value.len() <= LARGEST_COPIED) {
            return;
        }
        for index in reading.into_iter().filter(|&index| is_setting || folding[index]) {
            put_constant(self.edit(caller.bodies[index].function), argument, &readers[index], &value);
            if can_move && !is_setting && value.dtype().size().is_some() {
                caller.bodies.iter().for_each(|body| expect_nothing(self.edit(body.function), argument));
                let variable = matches!(caller.control, Control::Loop { .. }).then_some(argument);
                self.moved.push(Moved {
                    owner: owner.map(str::to_owned),
                    input,
                    argument: variable,
                    dtype: value.dtype(),
                });
            }
        }
    }
}

/// Whether a node is a batch norm, fused or not, that follows a layer with constant weights.
fn may_fold(view: View, id: NodeId) -> bool {
    let node = &view[id];
    let is_constant = |port: Port| view.constant(port).is_some();
    let follows_layer = |port: Port| {
        let earlier = |&port: &Port| {
            let node = view.producer(port)?;
            let passes = at_most_shifts(node) || node.is_a(Class::Reshapes);
            if passes { node.input(0) } else { None }
        };
        let layer =
            std::iter::successors(Some(port), earlier).take(LONGEST_PATH).last().and_then(|it| view.producer(it));
        layer.is_some_and(|layer| LinearLayer::is_one(layer) && layer.input(1).is_some_and(is_constant))
    };
    may_scale(node) && node.inputs().any(follows_layer) && node.inputs().filter(|&port| !is_constant(port)).count() == 1
}

struct Caller<'a> {
    view: View<'a>,
    id: NodeId,
    control: Control,
    bodies: Vec<Body<'a>>,
}

impl Caller<'_> {
    /// Whether an argument can be given another value, once no node computes with it: it must not come out again.
    fn can_drop(&self, argument: usize) -> bool {
        let node = &self.view[self.id];
        let is_loop = matches!(self.control, Control::Loop { .. });
        let is_needed = |index: u32| {
            node.fetched_ports().contains(&index) || self.view.readers(self.id.port(index)).next().is_some()
        };
        let returns_elsewhere = |(place, body): (usize, &Body)| {
            let own = Port::from(body.function.args()[argument]);
            let is_step = is_loop && place == 1;
            let mut results = body.function.results().enumerate();
            results.any(|(index, result)| (origin(body.function, result) == own) != (is_step && index == argument))
        };
        let comes_out = is_loop && is_needed(argument as u32);
        !comes_out && !self.bodies.iter().enumerate().any(returns_elsewhere)
    }
}

/// What a tensor is, short of `Identity` nodes.
fn origin(function: &Function, port: Port) -> Port {
    let earlier = |port: &Port| {
        let node = &function.body()[port.node];
        if node.op() == "Identity" { node.input(0) } else { None }
    };
    std::iter::successors(Some(port), earlier).last().unwrap_or(port)
}

/// The edges by which a body computes with an argument, rather than hands it on.
fn readers(function: &Function, argument: usize) -> Vec<Use> {
    let body = function.body();
    let (mut pending, mut readers) = (body[function.args()[argument]].uses().to_vec(), Vec::new());
    while let Some(used) = pending.pop() {
        match body[used.node].op() {
            "_Retval" => {}
            "Identity" if body[used.node].control_count() == 0 => pending.extend(body[used.node].uses()),
            "Identity" if body[used.node].uses().iter().all(|next| body[next.node].op() == "_Retval") => {}
            _ => readers.push(used),
        }
    }
    readers
}

fn put_constant(function: &mut Function, argument: usize, readers: &[Use], value: &Constant) {
    let (arg, body) = (function.args()[argument], function.body_mut());
    let constant = body.add(&format!("{}/value", body[arg].name()), Operation::constant(value.clone()), []);
    // The argument may come after an effect, or in a dead branch. If not, the next pass drops this edge.
    body.add_control(constant, arg);
    readers.iter().for_each(|&used| body.set_source(used, constant.into()));
}

fn expect_nothing(function: &mut Function, argument: usize) {
    let arg = function.args()[argument];
    function.body_mut().operation_mut(arg).attrs_mut().remove(ARGUMENT_SHAPE);
    function.set_argument_shapes(&[(argument, Shape::known(&[0]))].into_iter().collect());
}

/// Empties a constant whose value has moved. The functions keep their signatures, and a loop the numbers of its outputs.
fn pass_nothing(graph: &mut Graph, input: Use, variable: Option<usize>, dtype: DType) {
    let Ok(empty) = Tensor::from_bytes(dtype, &[0], &[]) else { return };
    graph.set_operation(graph.source(input).node, Operation::constant(empty));
    let mut shapes = graph[input.node].attr("output_shapes").and_then(Attr::shapes).unwrap_or_default();
    if let Some(shape) = variable.and_then(|variable| shapes.get_mut(variable)) {
        *shape = Shape::known(&[0]);
        graph.operation_mut(input.node).attrs_mut().set("output_shapes", shapes);
    }
}

#[cfg(test)]
mod tests {
    use crate::graph::Graph;
    use crate::transforms::testing::{assert_same_values, ops};

    /// Two passes of a convolution and a batch norm. `rest` gives `y` from `loop`.
    fn looped(rest: &str) -> String {
        format!(
            r#"x = Placeholder() dtype=float shape=shape[1,2,2,40]
            start = int32[] {{0}}
            weights = float[1,1,40,40]
            statistic = float[40]
            loop = StatelessWhile(start, x, weights, statistic) cond=@again body=@step
            {rest}
            function again(i: int32, a: float, w: float, s: float) -> (go) {{
              two = int32[] {{2}}
              go = Less(i, two)
            }}
            function step(i: int32, a: float, w: float, s: float) -> (next, norm, same_w, same_s) {{
              one = int32[] {{1}}
              next = AddV2(i, one)
              conv = Conv2D(a, w) strides=[1,1,1,1] padding="SAME"
              norm = FusedBatchNorm(conv, s, s, s, s) is_training=false
              same_w = Identity(w)
              same_s = Identity(s)
            }}"#
        )
    }

    fn large_constants(graph: &Graph) -> usize {
        let values = graph.with_bodies().flat_map(Graph::nodes).filter_map(|(_, node)| node.constant());
        values.filter(|value| value.len() == 1600).count()
    }

    #[test]
    fn a_batch_norm_folds_in_a_loop_and_the_weights_are_stored_once() {
        let graph = assert_same_values("optimize_for_inference", &looped("y = Identity(loop:1)"));
        assert!(!ops(&graph).contains("FusedBatchNorm"), "{graph:?}");
        assert_eq!(large_constants(&graph), 1);
    }

    #[test]
    fn weights_that_are_needed_outside_or_by_another_caller_stay() {
        let second = "more = float[1,1,40,40] {0.1}
            second = StatelessWhile(start, loop:1, more, statistic) cond=@again body=@step
            idle = Identity(second:1)
            y = Neg(idle)";
        for (rest, constants) in
            [("idle = Identity(loop:1)\ny = Conv2D(idle, loop:2) strides=[1,1,1,1] padding=\"SAME\"", 1), (second, 2)]
        {
            let graph = assert_same_values("optimize_for_inference", &looped(rest));
            assert_eq!(large_constants(&graph), constants);
            assert!(
                graph
                    .library()
                    .get("step")
                    .unwrap()
                    .body()
                    .nodes()
                    .all(|(_, node)| node.constant().is_none_or(|it| it.len() < 1600))
            );
        }
    }

    #[test]
    fn shapes_fold_inside_a_branch() {
        let text = "
            x = Placeholder() dtype=float shape=shape[2,3]
            flag = Placeholder() dtype=bool shape=shape[]
            y = StatelessIf(flag, x) Tout=[int32] then_branch=@count else_branch=@rank
            function count(a: float) -> (n) {
              n = Size(a)
            }
            function rank(a: float) -> (n) {
              n = Rank(a)
            }";
        let graph = assert_same_values("optimize_for_inference", text);
        assert_eq!(ops(&graph), "StatelessIf");
    }
}
