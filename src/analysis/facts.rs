//! The dtype, sizes and value of each tensor, given that it is computed at all.

mod bodies;
mod handles;
mod loops;
mod symbols;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use smallvec::SmallVec;
use smol_str::SmolStr;

use super::memo::{Edges, Memo};
use crate::graph::{Flow, Graph, Library, Node, NodeId, Port};
use crate::ops::{Attr, Class, Fact, Known, Operation, Purity, Size, Sizes};
use crate::support::{HashMap, HashSet};
use crate::tensor::{Constant, DType, Shape};

/// Values are worked out up to this many elements: enough for shapes, predicates and batch statistics.
const MOST_EVALUATED: usize = 64 * 1024;
/// The steps that one kernel may take, by [`Operation::work`].
const MOST_WORK_EACH: u64 = 1 << 22;
/// Once kernels have taken this many steps, each of which may have left an element that is held, only values shorter
/// than weights are still worked out.
const MOST_WORK: u64 = 1 << 25;
/// Fewer elements than this are a setting or a shape, not weights.
pub(crate) const FEWEST_WEIGHTS: usize = 256;
/// A node may have a million outputs that nothing reads. Once facts are held for this many, such nodes get none.
const MOST_UNREAD_OUTPUTS: usize = 1 << 17;
/// No ordinary op leaves more outputs unread.
const FEW_OUTPUTS: usize = 16;
/// An attribute of an `_Arg` node: a shape that holds for every caller. It is never written to a file.
pub(crate) const ARGUMENT_SHAPE: &str = "_shape_from_callers";

/// A graph or a function's body, and the functions that it can call.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub graph: &'a Graph,
    pub library: &'a Library,
    /// The nodes whose outputs may change after they are made.
    pub overwritten: &'a HashSet<NodeId>,
}

/// The facts of one graph, or of a body as one node runs it.
#[derive(Default)]
pub(super) struct Facts {
    memo: Memo<Rc<[Fact]>>,
    shared: Rc<Shared>,
    notes: Rc<Notes>,
    /// What is known of a body's arguments.
    arguments: Vec<Fact>,
    /// How many bodies lie between this one and the one that was asked about.
    depth: usize,
    has_loops: OnceCell<bool>,
    /// What each `Merge` of the TensorFlow 1 loop being solved is taken to give, once the first pass has reached it.
    guesses: RefCell<HashMap<NodeId, Option<Fact>>>,
    frames: RefCell<HashMap<SmolStr, loops::Invariants>>,
}

/// What the facts hold of.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Runs {
    #[default]
    All,
    /// Each size is [`Size::typical`].
    Typical,
    FirstIterations,
}

/// What a graph has in common with the bodies that it runs: symbols, and what has been spent of each limit.
#[derive(Default)]
struct Shared {
    symbols: symbols::Symbols,
    runs: Runs,
    arrays: Cell<u32>,
    work: Cell<u64>,
    unread_outputs: Cell<usize>,
    visited: RefCell<HashSet<SmolStr>>,
    visits: Cell<usize>,
    visits_allowed: Cell<usize>,
}

/// What lasts from one pass over a loop to the next, so that each pass speaks of the same things.
type Notes = RefCell<HashMap<NodeId, Note>>;

#[derive(Default)]
struct Note {
    /// By output and axis.
    symbols: HashMap<(usize, usize), Size>,
    array: Option<u32>,
    /// A loop's latest guess.
    variables: Vec<Fact>,
    bodies: Vec<Rc<Notes>>,
}

/// Whether the op turns compactly stored weights back into wide ones, or marks weights for quantizing.
pub(crate) fn unpacks_weights(operation: &Operation, input: &Constant) -> bool {
    let widens = || Some(operation.attr("DstT")?.dtype()?.size()? > input.dtype().size()?);
    match operation.name() {
        "Cast" => input.len() >= FEWEST_WEIGHTS && widens() == Some(true),
        name => name == "Dequantize" || operation.is_a(Class::SimulatesQuantizing),
    }
}

impl Facts {
    fn new(shared: Rc<Shared>, notes: Rc<Notes>, arguments: Vec<Fact>, depth: usize) -> Self {
        let (memo, has_loops, guesses, frames) = Default::default();
        Self { memo, shared, notes, arguments, depth, has_loops, guesses, frames }
    }

    pub fn about(runs: Runs) -> Self {
        Self::new(Rc::new(Shared { runs, ..Shared::default() }), Rc::default(), Vec::new(), 0)
    }

    pub fn of(&self, context: Context, port: Port) -> Fact {
        if self.memo.known(port.node).is_none() {
            let has_loops = || context.graph.nodes().any(|(_, node)| node.is(Flow::NextIteration));
            if *self.has_loops.get_or_init(has_loops) {
                self.work_out_with_loops(context, port.node);
            } else {
                self.work_out(context, port.node);
            }
        }
        self.known(port)
    }

    pub fn forget(&mut self, id: NodeId) {
        self.memo.forget(id);
        self.notes.borrow_mut().remove(&id);
    }

    fn known(&self, port: Port) -> Fact {
        self.memo.known(port.node).and_then(|facts| facts.get(port.index as usize).cloned()).unwrap_or_default()
    }

    /// Works out a node and all before it, without following back edges.
    fn work_out(&self, context: Context, id: NodeId) {
        self.memo.get(context.graph, id, Edges::Data, |id| self.infer(context, id).into());
    }

    fn infer(&self, context: Context, id: NodeId) -> Vec<Fact> {
        let (graph, node) = (context.graph, &context.graph[id]);
        if !self.affords_outputs(context, node) {
            return Vec::new();
        }
        let operation = node.operation();
        let forward = node.inputs().filter(|port| !graph.is_back_edge(port.node, id));
        let inputs: SmallVec<[Fact; 3]> = forward.map(|port| self.known(port)).collect();
        let mut facts = match context.library.get(node.op()) {
            Some(function) => (operation.dtypes(&function.signature().output_arg).unwrap_or_default().into_iter())
                .map(|dtype| Fact { dtype, ..Fact::default() })
                .collect(),
            None => operation.infer(&inputs),
        };
        let learnt = match node.flow() {
            Some(flow) => self.through_control_flow(id, node, flow, &inputs, facts.len()),
            None if node.is_a(Class::Dequeues) => handles::dequeued(graph, node, &inputs),
            None if operation.purity() == Purity::Effect => self.through_bodies(context, id, &inputs),
            None => self.evaluated(operation, &inputs, &facts),
        };
        for (fact, learnt) in facts.iter_mut().zip(learnt.unwrap_or_default()) {
            *fact = Fact { dtype: fact.dtype.or(learnt.dtype), ..learnt };
        }
        if node.op() == "TensorArrayV3" {
            handles::follow_array(graph, id, || self.array_identity(id), &mut facts);
        }
        forget_fed(node, &mut facts);
        if let Some(first) = facts.first_mut() {
            self.apply_declaration(graph, node, first);
        }
        if context.overwritten.contains(&id) {
            facts.iter_mut().for_each(|fact| fact.value = Known::Nothing);
        }
        // A reference may have another shape each time that it is read.
        if !operation.gives_ref() {
            facts.iter_mut().enumerate().for_each(|(output, fact)| self.name_sizes(graph, id, output, fact));
        }
        facts
    }

    fn affords_outputs(&self, context: Context, node: &Node) -> bool {
        let outputs = match context.library.get(node.op()) {
            Some(function) => function.signature().output_arg.iter().map(|it| node.operation().arity(it)).sum(),
            None => node.operation().output_count(),
        };
        let unread = outputs.unwrap_or(0).saturating_sub(node.uses().len() + FEW_OUTPUTS);
        let total = self.shared.unread_outputs.get() + unread;
        if total > MOST_UNREAD_OUTPUTS {
            return false;
        }
        self.shared.unread_outputs.set(total);
        true
    }

    /// Amends the fact of a placeholder or an argument.
    fn apply_declaration(&self, graph: &Graph, node: &Node, fact: &mut Fact) {
        match node.op() {
            "Placeholder" => fact.shape = graph.declared_shape(node),
            "_Arg" => {
                let index = node.attr("index").and_then(Attr::int).and_then(|index| usize::try_from(index).ok());
                if let Some(given) = index.and_then(|index| self.arguments.get(index)) {
                    *fact = Fact { dtype: fact.dtype.or(given.dtype), ..given.clone() };
                } else if let Some(shape) = node.attr(ARGUMENT_SHAPE).and_then(Attr::shape) {
                    fact.shape = shape;
                }
            }
            _ => {}
        }
    }

    /// Puts a symbol for each size that is unknown.
    fn name_sizes(&self, graph: &Graph, id: NodeId, output: usize, fact: &mut Fact) {
        let Some(dims) = fact.shape.dims().filter(|dims| dims.contains(&None)) else { return };
        let is_typical = self.shared.runs == Runs::Typical;
        let is_named = fact.formulas.as_ref().is_some_and(|sizes| sizes.iter().all(Size::is_never_negative));
        if is_named && !is_typical {
            return;
        }
        let (sizes, symbols, mut notes) = (fact.sizes(), &self.shared.symbols, self.notes.borrow_mut());
        let named = (0..dims.len()).map(|axis| match sizes.size(axis) {
            size if size.is_unknown() => {
                let new = || match &graph[id] {
                    input if input.is_placeholder() => symbols.for_input(graph, input, &sizes, axis, is_typical),
                    _ => symbols.fresh(),
                };
                notes.entry(id).or_default().symbols.entry((output, axis)).or_insert_with(new).clone()
            }
            size if is_typical => size.typical().as_axis(),
            size => size.as_axis(),
        });
        let named = Sizes::new(named);
        *fact = std::mem::take(fact).with_sizes(&named);
    }

    fn array_identity(&self, id: NodeId) -> u32 {
        let next = || self.shared.arrays.replace(self.shared.arrays.get() + 1);
        *self.notes.borrow_mut().entry(id).or_default().array.get_or_insert_with(next)
    }

    /// `inputs` leaves out those that come round a loop.
    fn through_control_flow(
        &self,
        id: NodeId,
        node: &Node,
        flow: Flow,
        inputs: &[Fact],
        outputs: usize,
    ) -> Option<Vec<Fact>> {
        let (first, others) = inputs.split_first()?;
        if flow == Flow::Enter {
            self.frames.borrow_mut().entry(loops::frame_name(node).into()).or_default().add(first);
        }
        Some(match flow {
            Flow::Merge => {
                let mut either = others.iter().fold(first.clone(), |either, input| either.common(input));
                if node.operation().gives_ref() {
                    either.value = Known::Nothing;
                }
                let closes_loop = inputs.len() < node.inputs().len() && self.shared.runs != Runs::FirstIterations;
                vec![if closes_loop { self.guess(id, either) } else { either }, Fact::shaped(Shape::known(&[]))]
            }
            Flow::Exit if self.shared.runs == Runs::FirstIterations => return None,
            // A loop's own switches stay whatever its condition is, and a reference may be assigned to on its way.
            _ if flow == Flow::LoopCond || node.operation().gives_ref() => {
                vec![Fact::shaped(first.shape.clone()); outputs]
            }
            _ => vec![first.clone(); outputs],
        })
    }

    /// Runs the kernel, where the inputs are known and everything is small.
    fn evaluated(&self, operation: &Operation, inputs: &[Fact], inferred: &[Fact]) -> Option<Vec<Fact>> {
        let spent = &self.shared.work;
        let most = if spent.get() < MOST_WORK { MOST_EVALUATED } else { FEWEST_WEIGHTS };
        let is_small =
            |fact: &Fact| fact.shape.sizes().is_none() || fact.shape.element_count().is_some_and(|it| it <= most);
        let is_due = operation.is_pure()
            && inputs.iter().all(|input| input.value().is_some() && is_small(input))
            && inferred.iter().any(|fact| fact.value().is_none())
            && inferred.iter().all(|fact| is_small(fact) && fact.dtype != Some(DType::VARIANT))
            && operation.has_kernel()
            && !operation.is_a(Class::SeededDraw)
            && !unpacks_weights(operation, inputs.first()?.value()?);
        if !is_due {
            return None;
        }
        let work = operation.work(inputs, inferred);
        if work > MOST_WORK_EACH {
            return None;
        }
        let inputs = inputs.iter().map(|input| input.value()?.to_tensor().ok()).collect::<Option<Vec<_>>>()?;
        let results = operation.evaluate(&inputs).ok()?;
        let held: usize = results.iter().map(|result| result.len()).sum();
        spent.set(spent.get() + work.max(held as u64));
        Some(results.into_iter().map(Fact::constant).collect())
    }
}

/// A fed tensor can be anything of its dtype. Only a placeholder, or a bundle of them, promises a shape.
fn forget_fed(node: &Node, facts: &mut [Fact]) {
    let keeps_shape = node.is_placeholder() || node.op() == "IdentityN";
    for &index in node.fed_ports() {
        if let Some(fact) = facts.get_mut(index as usize) {
            let shape = if keeps_shape { fact.shape.clone() } else { Shape::UNKNOWN };
            *fact = Fact { dtype: fact.dtype, ..Fact::shaped(shape) };
        }
    }
}
