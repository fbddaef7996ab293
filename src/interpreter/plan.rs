//! A graph made ready to run: each tensor has a slot, and each read knows whether it is the last.

use super::frames::{Cut, Frame, Step};
use crate::Result;
use crate::graph::{Flow, Graph, Node, NodeId, Port};
use crate::ops::{Attrs, Class, Operation};
use crate::support::{HashMap, HashSet};

/// Holds the value of one tensor, or nothing while that is dead.
pub(super) type Slot = usize;

pub(super) struct Read {
    pub slot: Slot,
    /// Whether to empty the slot, which frees the value once the node has run.
    pub is_last: bool,
}

pub(super) struct Instruction<'a> {
    pub node: &'a Node,
    /// The node's, with a template's attributes filled in.
    pub operation: Operation,
    pub flow: Option<Flow>,
    pub reads: Vec<Read>,
    pub controls: Vec<NodeId>,
    /// The arguments that it waits for through a control edge, by number.
    pub awaited_arguments: Vec<usize>,
    /// The outputs that an op writes into.
    pub overwritten: Vec<usize>,
    /// The outputs that something reads.
    pub writes: Vec<(usize, Slot)>,
    /// The number of its inputs and outputs, read or not.
    pub edges: usize,
}

pub(super) struct Plan<'a> {
    pub frames: Vec<Frame>,
    pub instructions: HashMap<NodeId, Instruction<'a>>,
    /// The slot of each fed tensor, if anything reads it.
    pub arguments: Vec<Option<Slot>>,
    pub results: Vec<Slot>,
    pub targets: Vec<NodeId>,
    pub slot_count: usize,
}

impl<'a> Plan<'a> {
    /// `targets` are run though nothing reads them.
    pub fn new(graph: &'a Graph, fed: &[Port], fetched: &[Port], targets: &[NodeId]) -> Result<Self> {
        let cut = Cut::new(graph, fed);
        let computed = fetched.iter().filter(|&&port| !cut.is_fed(port)).map(|port| port.node);
        let frames = cut.frames(&computed.chain(targets.iter().copied()).collect::<Vec<_>>())?;

        let argument_numbers: HashMap<_, _> = fed.iter().map(|port| port.node).zip(0..).collect();
        let mut slots: HashMap<Port, Slot> = HashMap::default();
        let mut read = |port: Port| {
            let unused = slots.len();
            let slot = *slots.entry(port).or_insert(unused);
            Read { slot, is_last: slot == unused }
        };
        let results = fetched.iter().map(|&port| read(port).slot).collect();
        // Backwards, so that the first read met is the last one made. All reads of a tensor are in one frame.
        let mut instructions = HashMap::default();
        for &step in frames.iter().flat_map(|frame| &frame.steps).rev() {
            let Step::Node(id) = step else { continue };
            let node = &graph[id];
            let mut reads: Vec<_> = node.inputs().rev().map(&mut read).collect();
            reads.reverse();
            let (operation, controls) = (node.operation().clone(), cut.controls(id).collect());
            let edges = reads.len() + node.control_count() + node.operation().output_count().unwrap_or(0);
            let awaited_arguments =
                node.controls().filter_map(|control| argument_numbers.get(&control).copied()).collect();
            let (flow, writes, overwritten) = (node.flow(), Vec::new(), Vec::new());
            let instruction =
                Instruction { node, operation, flow, reads, controls, awaited_arguments, overwritten, writes, edges };
            instructions.insert(id, instruction);
        }
        let in_place = instructions.values().filter(|instruction| instruction.node.is_a(Class::WorksInPlace));
        let buffers: HashSet<_> = in_place.filter_map(|it| buffer_owner(graph, &cut, it.node.input(0)?)).collect();
        for port in buffers {
            instructions.get_mut(&port.node).expect("it is read and not fed").overwritten.push(port.index as usize);
        }

        let mut invariant = HashSet::default();
        for (port, &slot) in slots.iter().filter(|(port, _)| !cut.is_fed(**port)) {
            let writer = instructions.get_mut(&port.node).expect("what is read and not fed is needed");
            writer.writes.push((port.index as usize, slot));
            if writer.operation.is_loop_invariant() {
                invariant.insert(slot);
            }
        }
        for read in instructions.values_mut().flat_map(|instruction| &mut instruction.reads) {
            read.is_last &= !invariant.contains(&read.slot);
        }
        let arguments = fed.iter().map(|port| slots.get(port).copied()).collect();
        Ok(Self { frames, instructions, arguments, results, targets: targets.to_vec(), slot_count: slots.len() })
    }

    /// Replaces each `$T` by the caller's attribute `T`.
    pub fn fill_in(&mut self, given: &Attrs) {
        for instruction in self.instructions.values_mut() {
            for (name, attr) in instruction.node.operation().attrs().iter() {
                if let Some(value) = attr.placeholder().and_then(|wanted| given.get(wanted)) {
                    instruction.operation.attrs_mut().set(name, value.clone());
                }
            }
        }
    }
}

/// The tensor whose buffer this one is. `None` if that is fed.
fn buffer_owner(graph: &Graph, cut: &Cut, mut port: Port) -> Option<Port> {
    while !cut.is_fed(port) {
        if !hands_buffer_on(graph[port.node].operation()) {
            return Some(port);
        }
        port = graph[port.node].input(port.index as usize)?;
    }
    None
}

/// Whether each output is the very buffer of the input of its number, which the op does not look at.
pub(super) fn hands_buffer_on(op: &Operation) -> bool {
    op.is_a(Class::PassesOn) && op.is_a(Class::Aliases)
}
