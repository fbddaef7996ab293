//! Gives each access to a variable the value of the last write that it waits for. A function that writes one returns
//! the new value.

use tensorflow_protos::attr_value::Value;

use super::routes::{Action, Route, Routes, Stop};
use super::updates::compute_new_value;
use crate::analysis::Analysis;
use crate::graph::{Flow, Function, Graph, Library, Node, NodeId, Port, Use};
use crate::model::freeze::calls::{CallKind, Site};
use crate::model::freeze::rewrite::{self, Edit};
use crate::model::freeze::timeline::Timeline;
use crate::model::freeze::trace::{Access, Role};
use crate::ops::{Attr, Control, Operation};
use crate::support::{HashMap, HashSet, IndexMap, interrupt};
use crate::tensor::{DType, Shape};
use crate::{Error, Result};

/// A variable, as one body sees it.
pub(super) struct State {
    pub name: String,
    pub dtype: DType,
    /// The nodes that give its handle, and will give its value from the start of the body.
    pub sources: Vec<NodeId>,
}

impl State {
    pub fn refusal(&self, node: &Node, why: &str) -> Error {
        let (name, culprit, op) = (&self.name, node.name(), node.op());
        let advice = "export the model with this state as an input and an output";
        Error::Graph(format!("cannot make the variable `{name}` an input: `{culprit}` ({op}) {why}; {advice}"))
    }
}

/// What a body does with a variable.
pub(super) struct Outcome {
    pub last_written: Option<Port>,
    carriers: HashSet<Port>,
}

/// The variables that a call is given, by their number, each with the arguments that it becomes.
type Handed = Vec<(usize, Vec<usize>)>;

/// Copies of a call's functions that take values in place of handles.
#[derive(Clone)]
struct Copies {
    names: HashMap<String, String>,
    /// For each variable that is handed to them, whether one of them writes it.
    writes: Vec<bool>,
}

/// The functions, whether they are a loop's, and the type and arguments of each variable.
type Purpose = (Vec<String>, bool, Vec<(DType, Vec<usize>)>);

pub(super) struct Threader {
    library: Library,
    copies: HashMap<Purpose, Copies>,
    /// For a variable, a read and a write that may run in either order.
    races: IndexMap<String, [String; 2]>,
}

/// A stop, with the number of writes that it sees.
struct Step<'a> {
    id: NodeId,
    stop: &'a Stop,
    writes_seen: usize,
    /// The output that will have the new value, if it writes.
    written: Option<Port>,
}

impl Threader {
    pub fn new(library: Library) -> Self {
        Self { library, copies: HashMap::default(), races: IndexMap::default() }
    }

    /// The library, with the new functions.
    pub fn finish(self, warnings: &mut Vec<String>) -> Library {
        for (name, [read, write]) in self.races {
            warnings.push(format!("`{read}` may read `{name}` before or after `{write}`; it now gets the old value"));
        }
        self.library
    }

    /// Recursive, but validation has limited how deep calls nest.
    pub fn thread(&mut self, body: &mut Graph, states: &[State]) -> Result<Vec<Outcome>> {
        let routes = states.iter().map(|state| Routes::of(body, state)).collect::<Result<Vec<_>>>()?;
        let written_by_calls = self.redirect_calls(body, states, &routes)?;
        let (timeline, mut plans) = (Timeline::new(body), Vec::new());
        for (number, (state, routes)) in states.iter().zip(&routes).enumerate() {
            let steps = routes.stops.iter().map(|(&id, stop)| {
                let by_call = written_by_calls.get(&(id, number)).copied();
                let written = if stop.action == Action::Writes { Some(id.into()) } else { by_call };
                Step { id, stop, writes_seen: 0, written }
            });
            plans.push(self.ordered(body, &timeline, state, steps.collect())?);
        }
        check_writes(body, states, &plans)?;

        let (mut last_written, mut edits) = (Vec::new(), Vec::new());
        for ((state, routes), steps) in states.iter().zip(&routes).zip(&plans) {
            last_written.push(connect(body, state, steps)?);
            edits.extend(retyping(body, routes).into_iter().map(|edit| (edit, state.dtype)));
        }
        rewrite::apply(body, None, &edits);
        let outcome = |(last_written, routes): (_, Routes)| Outcome { last_written, carriers: routes.carriers };
        Ok(last_written.into_iter().zip(routes).map(outcome).collect())
    }

    /// Has each call run copies of its functions. For a call and a variable that it writes, gives the new value.
    fn redirect_calls(
        &mut self,
        body: &mut Graph,
        states: &[State],
        routes: &[Routes],
    ) -> Result<HashMap<(NodeId, usize), Port>> {
        let mut calls: IndexMap<NodeId, (Control, Handed)> = IndexMap::default();
        for (number, routes) in routes.iter().enumerate() {
            for (&id, stop) in &routes.stops {
                let Some(control) = body[id].operation().control() else { continue };
                let arguments = stop.inputs.iter().filter_map(|(input, _)| input.checked_sub(control.first_argument()));
                let arguments = arguments.collect();
                calls.entry(id).or_insert((control, Vec::new())).1.push((number, arguments));
            }
        }
        let mut written = HashMap::default();
        for (id, (control, handed)) in calls {
            let copies = self.copies_for(&body[id], &control, states, &handed)?;
            rename_functions(body.operation_mut(id), &copies.names);
            let mut dtypes = body[id].attr("Tout").and_then(Attr::dtypes).unwrap_or_default();
            for ((number, arguments), _) in handed.iter().zip(copies.writes).filter(|(_, writes)| *writes) {
                let output = if let Control::Loop { .. } = control { arguments[0] } else { dtypes.len() };
                written.insert((id, *number), id.port(output as u32));
                dtypes.push(states[*number].dtype);
            }
            if !matches!(control, Control::Loop { .. }) {
                set_outputs(body.operation_mut(id), dtypes);
            }
        }
        Ok(written)
    }

    fn copies_for(&mut self, call: &Node, control: &Control, states: &[State], handed: &Handed) -> Result<Copies> {
        let names: Vec<_> = control.functions().iter().map(|function| function.name.clone()).collect();
        let is_loop = matches!(control, Control::Loop { .. });
        let layout = handed.iter().map(|(number, arguments)| (states[*number].dtype, arguments.clone())).collect();
        let purpose = (names.clone(), is_loop, layout);
        if let Some(known) = self.copies.get(&purpose) {
            return Ok(known.clone());
        }
        let mut drafts = Vec::new();
        for name in &names {
            let draft = self.library.get(name).and_then(|function| Draft::new(function, states, handed));
            let mut draft = draft.ok_or_else(|| states[handed[0].0].refusal(call, "does not fit its functions"))?;
            let outcomes = self.thread(&mut draft.body, &draft.states)?;
            drafts.push((draft, outcomes));
        }
        let is_written = |place: usize| drafts.iter().any(|(_, outcomes)| outcomes[place].last_written.is_some());
        let writes: Vec<_> = (0..handed.len()).map(is_written).collect();

        let mut copies = Copies { names: HashMap::default(), writes };
        for (index, (name, (mut draft, outcomes))) in names.into_iter().zip(drafts).enumerate() {
            for (place, outcome) in outcomes.iter().enumerate() {
                let state = &draft.states[place];
                let last = (outcome.last_written.unwrap_or(state.sources[0].into()), state.dtype);
                let is_loop_body = is_loop && index == 1;
                let carried: &[usize] = if is_loop_body { &handed[place].1 } else { &[] };
                let mut results = draft.results.iter().enumerate();
                if !results.all(|(result, (port, _))| outcome.carriers.contains(port) == carried.contains(&result)) {
                    return Err(state.refusal(call, "returns a handle that may be another variable's"));
                }
                if is_loop && !is_loop_body && outcome.last_written.is_some() {
                    return Err(state.refusal(call, "updates it in its condition"));
                }
                for (result, value) in draft.results.iter_mut().enumerate() {
                    if carried.contains(&result) {
                        *value = last;
                    }
                }
                if !is_loop && copies.writes[place] {
                    draft.results.push(last);
                }
            }
            let mut unused = format!("{name}_with_state");
            while self.library.get(&unused).is_some() {
                unused = format!("{unused}_{}", self.library.functions().len());
            }
            let Draft { body, args, results, effects, .. } = draft;
            self.library.insert(Function::build(&unused, body, args, &results, &effects, &self.library));
            copies.names.insert(name, unused);
        }
        self.copies.insert(purpose, copies.clone());
        Ok(copies)
    }

    /// Sorts the steps, and works out which writes each sees.
    fn ordered<'a>(
        &mut self,
        body: &Graph,
        timeline: &Timeline,
        state: &State,
        mut steps: Vec<Step<'a>>,
    ) -> Result<Vec<Step<'a>>> {
        steps.sort_by_key(|step| timeline.time(step.id));
        let writes: Vec<_> = steps.iter().filter(|it| it.written.is_some()).map(|it| (it.id, it.stop)).collect();
        let mut earlier = 0;
        for step in &mut steps {
            interrupt::check()?;
            let may_meet = |(_, stop): &&(NodeId, &Stop)| !stop.excludes(step.stop, body);
            let is_before = |&(write, _): &(NodeId, &Stop)| timeline.follows(body, step.id, write);
            if step.written.is_some() {
                if let Some(other) = writes[..earlier].iter().rfind(may_meet).filter(|other| !is_before(other)) {
                    let why = format!("may update it before or after `{}`", body[other.0].name());
                    return Err(state.refusal(&body[step.id], &why));
                }
                step.writes_seen = earlier;
                earlier += 1;
                continue;
            }
            let seen = writes[..earlier].iter().rposition(is_before).map_or(0, |last| last + 1);
            if let Some(&(next, _)) = writes[seen..].iter().find(may_meet)
                && step.stop.action != Action::Aliases
                && !timeline.follows(body, next, step.id)
            {
                let names = [step.id, next].map(|id| body[id].name().to_owned());
                self.races.entry(state.name.clone()).or_insert(names);
            }
            step.writes_seen = seen;
        }
        Ok(steps)
    }
}

/// A function taken apart, with the arguments that are handles retyped.
struct Draft {
    body: Graph,
    args: Vec<NodeId>,
    results: Vec<(Port, DType)>,
    effects: Vec<NodeId>,
    states: Vec<State>,
}

impl Draft {
    fn new(function: &Function, outer_states: &[State], handed: &Handed) -> Option<Self> {
        if function.is_template() {
            return None;
        }
        let (mut body, args) = (function.body().clone(), function.args().to_vec());
        let dtypes = function.signature().output_arg.iter().map(|result| DType::from_number(result.r#type));
        body.set_fetched([]);
        for id in body.ids() {
            if body[id].op() == "_Retval" {
                body.remove(id);
            }
        }
        let mut states = Vec::new();
        for (number, arguments) in handed {
            let State { name, dtype, .. } = &outer_states[*number];
            let sources = arguments.iter().map(|&index| args.get(index).copied()).collect::<Option<Vec<_>>>()?;
            sources.first()?;
            sources.iter().for_each(|&arg| body.operation_mut(arg).attrs_mut().set("T", *dtype));
            states.push(State { name: name.clone(), dtype: *dtype, sources });
        }
        let (results, effects) = (function.results().zip(dtypes).collect(), function.control_results().collect());
        Some(Self { body, args, results, effects, states })
    }
}

fn rename_functions(call: &mut Operation, names: &HashMap<String, String>) {
    let attrs = call.attrs().iter().filter_map(|(name, attr)| Some((name.to_owned(), attr.value()?)));
    for (name, mut value) in attrs.collect::<Vec<_>>() {
        let functions = match &mut value {
            Value::Func(function) => std::slice::from_mut(function),
            Value::List(list) if !list.func.is_empty() => &mut list.func[..],
            _ => continue,
        };
        for function in functions {
            if let Some(copy) = names.get(&function.name) {
                function.name.clone_from(copy);
            }
        }
        call.attrs_mut().set(&name, Attr::from_value(value));
    }
}

fn set_outputs(call: &mut Operation, dtypes: Vec<DType>) {
    if let Some(mut shapes) = call.attr("output_shapes").and_then(Attr::shapes).filter(|shapes| !shapes.is_empty()) {
        shapes.resize(dtypes.len(), Shape::UNKNOWN);
        call.attrs_mut().set("output_shapes", shapes);
    }
    call.attrs_mut().set("Tout", dtypes);
}

/// A write must run exactly when the branches on its route are taken, and only once.
fn check_writes(body: &Graph, states: &[State], plans: &[Vec<Step<'_>>]) -> Result<()> {
    if body.nodes().all(|(_, node)| node.flow().is_none()) {
        return Ok(());
    }
    let analysis = Analysis::default();
    let view = analysis.view(body);
    for (state, steps) in states.iter().zip(plans) {
        for Step { id, stop, .. } in steps.iter().filter(|step| step.written.is_some()) {
            let handle = body.source(Use { node: *id, input: stop.inputs[0].0 as u32 });
            if !stop.route().iter().all(|port| matches!(body[port.node].op(), "Switch" | "RefSwitch")) {
                return Err(state.refusal(&body[*id], "updates it within a TensorFlow 1 loop"));
            }
            if !view.implies(view.port_place(handle).scope, view.place(*id).scope) {
                return Err(state.refusal(&body[*id], "updates it in a branch that it does not enter"));
            }
        }
    }
    Ok(())
}

/// Hands each step its value, and gives the last one if any is written.
fn connect(body: &mut Graph, state: &State, steps: &[Step<'_>]) -> Result<Option<Port>> {
    let mut values = vec![Port::from(state.sources[0])];
    for &Step { id, stop, writes_seen, written } in steps {
        let current = values[writes_seen];
        if writes_seen > 0 {
            for (input, route) in &stop.inputs {
                let used = Use { node: id, input: *input as u32 };
                let (carrier, value) = (body.source(used).node, along(body, route, current, state.dtype).0);
                // The way that the handle took may wait for something.
                if body[carrier].op() == "Identity" && !body[id].is(Flow::Merge) {
                    body.add_control(id, carrier);
                }
                body.set_source(used, value);
            }
        }
        if stop.action == Action::Writes && !compute_new_value(body, id, state.dtype) {
            return Err(state.refusal(&body[id], "has no form that works on a value"));
        }
        if let Some(mut value) = written {
            for untouched in along(body, stop.route(), current, state.dtype).1.into_iter().rev() {
                let merge = Operation::new("Merge").with("T", state.dtype).with("N", 2_i64);
                value = body.add(&format!("{}/Merge", body[id].name()), merge, [untouched, value]).into();
            }
            values.push(value);
        }
    }
    Ok(values[1..].last().copied())
}

/// Sends a value along a copy of a route. Gives it as it arrives, and as it leaves by the other side of each branch.
fn along(body: &mut Graph, route: &Route, mut value: Port, dtype: DType) -> (Port, Vec<Port>) {
    let mut other_sides = Vec::new();
    for port in route {
        let node = &body[port.node];
        let mut operation =
            Operation::with_attrs(node.op().trim_start_matches("Ref"), node.operation().attrs().clone());
        operation.attrs_mut().remove("_output_shapes");
        let (name, inputs) = (node.name().to_owned(), [Some(value), node.input(1)]);
        let copy = body.add(&name, operation.with("T", dtype), inputs.into_iter().flatten());
        value = copy.port(port.index);
        other_sides.push(copy.port(u32::from(port.index == 0)));
    }
    (value, other_sides)
}

/// The edits that have the nodes other than writes take a value.
fn retyping(body: &Graph, routes: &Routes) -> Vec<Edit> {
    let edit = |node, input, role, call| {
        let access = Access { site: Site { scope: 0, node }, input, role, guard: None };
        Edit::Input { access, call, failure: None }
    };
    let mut edits: Vec<_> = routes.passes.iter().map(|&(id, input)| edit(id, input, Role::Passes, None)).collect();
    for (&id, stop) in &routes.stops {
        if let Some(control) = body[id].operation().control() {
            let kind = Some(CallKind::of(&control));
            edits.extend(stop.inputs.iter().map(|(input, _)| edit(id, *input, Role::Passes, kind)));
        } else if stop.action == Action::Reads {
            edits.push(edit(id, stop.inputs[0].0, Role::Reads, None));
        }
    }
    edits
}
