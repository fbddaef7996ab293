//! Carries a plan out. A node whose outputs change is copied, and the original becomes what turns the first one back.
//! So every name that remains means what it did.

use super::conversion::{Conversion, Image, Input, Output, index_vector, to_first, to_last};
use super::region::Plan;
use crate::Result;
use crate::graph::{Graph, Node, NodeId, Port, Use};
use crate::ops::Operation;
use crate::support::{HashMap, HashSet, interrupt};
use crate::tensor::{Constant, DType, Tensor};

pub(super) fn apply(graph: &mut Graph, plan: Plan) -> Result<()> {
    let order = graph.execution_order();
    let (converted, twins, loose) = Default::default();
    let mut applier = Applier { graph, plan, converted, twins, loose, is_in_loop: false };
    for id in order {
        if let Some(conversion) = applier.plan.remove(&id) {
            interrupt::check()?;
            applier.convert(id, conversion);
        }
    }
    applier.graph.remove_orphans(applier.loose);
    Ok(())
}

struct Applier<'g> {
    graph: &'g mut Graph,
    /// Of the nodes that are still to come.
    plan: Plan,
    /// The images that converted nodes give.
    converted: HashSet<Port>,
    /// Any other tensor as an image of some rank, with its channels last.
    twins: HashMap<(Port, usize), Port>,
    /// The nodes that may have lost their last reader.
    loose: Vec<NodeId>,
    /// Of the node at hand.
    is_in_loop: bool,
}

/// An op and its inputs.
type Step = (Operation, Vec<Port>);

impl Applier<'_> {
    fn convert(&mut self, id: NodeId, Conversion { op, inputs, outputs, is_in_loop }: Conversion) {
        self.is_in_loop = is_in_loop;
        let old_inputs: Vec<_> = self.graph[id].inputs().collect();
        let new_inputs: Vec<_> =
            old_inputs.iter().zip(inputs).filter_map(|(&port, it)| self.input(id, port, it)).collect();
        self.loose.extend(old_inputs.iter().map(|port| port.node));
        if outputs.is_empty() {
            self.graph.set_operation(id, op);
            return self.graph.set_inputs(id, new_inputs);
        }

        let original = self.graph[id].clone();
        let new = self.graph.add_copy(&format!("{}/nhwc", original.name()), &original);
        self.graph.set_operation(new, op);
        self.graph.set_inputs(new, new_inputs);
        for control in original.controls() {
            self.graph.remove_control(id, control);
            self.graph.add_control(new, control);
        }
        for waiter in original.control_users() {
            self.graph.remove_control(waiter, id);
            self.graph.add_control(waiter, new);
        }
        self.hand_over(&original, id, new, &outputs);
    }

    /// Gives each reader of `id` the output of `new` in the layout that it takes.
    fn hand_over(&mut self, original: &Node, id: NodeId, new: NodeId, outputs: &[Output]) {
        // Where the user names no outputs, they are what nothing reads.
        let is_sink = original.uses().is_empty() && original.control_users().next().is_none() && !original.is_pinned();
        let last_fetched =
            if is_sink { Some(outputs.len() as u32 - 1) } else { original.fetched_ports().iter().copied().max() };
        let mut restored = Vec::new();
        for (index, output) in (0..).zip(outputs) {
            let (op, inputs) = self.restoring(new.port(index), output);
            if index == 0 && last_fetched.is_none_or(|last| last == 0) {
                self.graph.set_operation(id, op);
                self.graph.set_inputs(id, inputs);
                restored.push(id);
            } else {
                restored.push(self.add(new, (op, inputs)).node);
            }
        }
        let as_before = |index: u32| restored.get(index as usize).map_or(new.port(index), |&node| node.into());
        for &used in original.uses() {
            let index = self.graph.source(used).index;
            if matches!(outputs.get(index as usize), Some(Output::Image(_))) && self.takes_image(used) {
                self.converted.insert(new.port(index));
                self.graph.set_source(used, new.port(index));
            } else {
                self.graph.set_source(used, as_before(index));
            }
        }
        if let Some(last @ 1..) = last_fetched {
            let mut holder = Operation::new("IdentityN");
            let dtypes = original.operation().output_dtypes().unwrap_or_default();
            holder.fill_in(dtypes.get(..=last as usize).unwrap_or_default());
            self.graph.set_operation(id, holder);
            self.graph.set_inputs(id, (0..=last).map(as_before));
        }
        if !is_sink {
            self.loose.extend(restored);
        }
    }

    fn takes_image(&self, used: Use) -> bool {
        self.plan.get(&used.node).is_some_and(|reader| reader.takes_image(used.input))
    }

    /// What the converted node reads in place of `port`.
    fn input(&mut self, reader: NodeId, port: Port, input: Input) -> Option<Port> {
        Some(match input {
            Input::Kept => port,
            Input::Image(_) if self.converted.contains(&port) => port,
            Input::Image(image) => self.twin(port, &image, 0),
            Input::Broadcast(image, added) => self.twin(port, &image, added),
            Input::Rows(rows, dtype) => {
                let step = self.gathering(port, dtype, &rows);
                self.add(port.node, step)
            }
            Input::Becomes(value) => self.stand_in(port, value.into()),
            Input::Dropped => {
                self.inherit_waits(reader, port.node);
                return None;
            }
        })
    }

    /// The tensor with `added` leading axes and its channels last. All of its readers share that.
    fn twin(&mut self, port: Port, image: &Image, added: usize) -> Port {
        let key = (port, image.dims.len());
        if let Some(&twin) = self.twins.get(&key) {
            return twin;
        }
        let twin = self.new_twin(port, image, added);
        self.twins.insert(key, twin);
        twin
    }

    fn new_twin(&mut self, mut port: Port, image: &Image, added: usize) -> Port {
        let mut order = to_last(image.dims.len());
        let sizes: Option<Vec<_>> = image.dims.iter().copied().collect();
        if let Some((constant, sizes)) = self.constant(port).zip(sizes)
            && let Ok(moved) = constant.reshaped(&sizes).and_then(|whole| whole.transposed(&order))
        {
            return self.stand_in(port, moved);
        }
        if let Some((source, first)) = self.transposed_from(port).filter(|(_, first)| first.len() == order.len()) {
            order = order.into_iter().map(|axis| first[axis]).collect();
            if order.is_sorted() {
                return source;
            }
            port = source;
        } else if let Some(step) = self.reshaping(port, image, &order) {
            return self.add(port.node, step);
        }
        for _ in 0..added {
            let step = self.step("ExpandDims", port, image.dtype, [Tensor::scalar(0_i32)]);
            port = self.add(port.node, step);
        }
        let step = self.step("Transpose", port, image.dtype, [index_vector(&order)]);
        self.add(port.node, step)
    }

    fn restoring(&mut self, port: Port, output: &Output) -> Step {
        match output {
            Output::Sizes(rank, dtype) => self.gathering(port, *dtype, &to_first(*rank)),
            Output::Image(image) => {
                let rank = image.dims.len();
                let reshaping = self.reshaping(port, image, &(0..rank).collect::<Vec<_>>());
                reshaping.unwrap_or_else(|| self.step("Transpose", port, image.dtype, [index_vector(&to_first(rank))]))
            }
        }
    }

    fn constant(&self, port: Port) -> Option<Constant> {
        if self.graph[port.node].is_fed() { None } else { self.graph[port.node].constant() }
    }

    /// The input and the order of a `Transpose` that waits for nothing else.
    fn transposed_from(&self, port: Port) -> Option<(Port, Vec<usize>)> {
        let node = &self.graph[port.node];
        let [source, order] = node.exact_inputs()?;
        if node.op() != "Transpose"
            || node.is_fed()
            || node.control_count() + self.graph[order.node].control_count() > 0
        {
            return None;
        }
        let order = self.constant(order)?.to_tensor().ok()?.to_i64s().ok()?;
        let is_permutation = (0..order.len() as i64).all(|axis| order.contains(&axis));
        is_permutation.then(|| (source, order.into_iter().map(|axis| axis as usize).collect()))
    }

    /// A `Reshape` to these axes of the image, if no element has to move and a constant can tell the sizes.
    fn reshaping(&mut self, port: Port, image: &Image, axes: &[usize]) -> Option<Step> {
        let unknown = image.dims.iter().filter(|size| size.is_none()).count();
        if image.needs_transpose() || unknown > 1 || image.dims.contains(&Some(0)) {
            return None;
        }
        let size = |&axis: &usize| image.dims[axis].map_or(Some(-1), |size| i32::try_from(size).ok());
        let sizes = axes.iter().map(size).collect::<Option<_>>()?;
        Some(self.step("Reshape", port, image.dtype, [Tensor::vector(sizes)]))
    }

    fn gathering(&mut self, port: Port, dtype: DType, rows: &[usize]) -> Step {
        self.step("GatherV2", port, dtype, [index_vector(rows), Tensor::scalar(0_i32)])
    }

    /// An op on a tensor and on constants, which are added.
    fn step<const N: usize>(&mut self, op: &str, port: Port, dtype: DType, settings: [Tensor; N]) -> Step {
        let operation = Operation::new(op).for_inputs([dtype].into_iter().chain(settings.iter().map(Tensor::dtype)));
        let mut inputs = vec![port];
        for setting in settings {
            let name = format!("{}/{op}/axes", self.graph[port.node].name());
            let constant = self.graph.add(&name, Operation::constant(setting), []);
            if self.is_in_loop {
                self.graph.add_control(constant, port.node);
            }
            inputs.push(constant.into());
        }
        (operation, inputs)
    }

    fn add(&mut self, beside: NodeId, (op, inputs): Step) -> Port {
        let name = format!("{}/{}", self.graph[beside].name(), op.name());
        self.graph.add(&name, op, inputs).into()
    }

    /// A constant that is there just when `port` is.
    fn stand_in(&mut self, port: Port, value: Constant) -> Port {
        let name = format!("{}/nhwc", self.graph[port.node].name());
        let constant = self.graph.add(&name, Operation::constant(value), []);
        self.inherit_waits(constant, port.node);
        constant.into()
    }

    /// `heir` comes after whatever the pure node `source` does.
    fn inherit_waits(&mut self, heir: NodeId, source: NodeId) {
        let node = &self.graph[source];
        let waits = if node.input(0).is_none() { node.controls().collect() } else { vec![source] };
        waits.into_iter().for_each(|control| self.graph.add_control(heir, control));
    }
}
