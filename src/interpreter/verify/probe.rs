//! Tells, without running a graph, how far inputs of some shapes get in it.

use crate::analysis::{Analysis, View};
use crate::graph::{Graph, NodeId, Port};
use crate::ops::{Class, DataFormat, Fact, Operation, Size};
use crate::tensor::{DType, Shape, Tensor};

/// Functions are entered this deep.
const DEEPEST: usize = 16;
/// All questions together may visit this many nodes, and this many more for each node of the graph.
const VISITS: usize = 1 << 20;
const VISITS_PER_NODE: usize = 8;

/// A tensor that is fed, or made up for an op that cannot be run.
pub(super) struct Slot {
    pub port: Port,
    pub dtype: DType,
    /// As far as it is declared.
    pub shape: Shape,
    /// Its value, if that is the same in every run.
    pub value: Option<Tensor>,
}

/// The first node that cannot take the shapes of its inputs.
pub(super) struct Refusal {
    /// Its place in execution order, after those of the calls that lead to it. More is further.
    pub progress: Vec<usize>,
    /// The sizes that meet there.
    pub sizes: Vec<usize>,
}

pub(super) struct Probe {
    graph: Graph,
    /// The node that stands for each slot.
    sources: Vec<NodeId>,
    /// The nodes that the outputs need and that depend on a slot.
    order: Vec<NodeId>,
    visits_left: usize,
}

impl Probe {
    /// `needed` tells by [`NodeId::index`] which nodes will run.
    pub fn new(original: &Graph, needed: &[bool], slots: &[Slot]) -> Self {
        let mut graph = original.clone();
        graph.set_fed([]);
        let add = |slot: &Slot| {
            let placeholder = || Operation::new("PlaceholderV2").with("dtype", slot.dtype);
            let source = graph.add("slot", slot.value.clone().map_or_else(placeholder, Operation::constant), []);
            graph.redirect(slot.port, source.into());
            source
        };
        let sources: Vec<_> = slots.iter().map(add).collect();
        let mut is_reached = vec![false; graph.id_bound()];
        sources.iter().for_each(|source| is_reached[source.index()] = true);
        let mut order = Vec::new();
        for id in graph.execution_order() {
            if needed.get(id.index()) == Some(&true) && graph[id].inputs().any(|port| is_reached[port.node.index()]) {
                is_reached[id.index()] = true;
                order.push(id);
            }
        }
        let visits_left = VISITS + VISITS_PER_NODE * graph.with_bodies().map(Graph::len).sum::<usize>();
        Self { graph, sources, order, visits_left }
    }

    /// Whether further questions would take too long. They are then answered as if all shapes fit.
    pub fn is_spent(&self) -> bool {
        self.visits_left == 0
    }

    pub fn refusal(&mut self, shapes: &[Shape]) -> Option<Refusal> {
        self.walk(shapes, &mut refused_sizes).map(|(progress, sizes)| Refusal { progress, sizes })
    }

    /// Gives each open axis that holds the channels of a convolution the size that its filter reads. The op would also
    /// take any multiple of that, as groups.
    pub fn fill_in_channels(&mut self, shapes: &mut [Shape]) {
        let (sources, mut found) = (self.sources.clone(), Vec::new());
        let mut axes: Vec<Vec<Size>> = Vec::new();
        let analysis = self.declare(shapes);
        let view = analysis.view(&self.graph);
        axes.extend(sources.iter().map(|&source| view.sizes(source.into()).axes().unwrap_or_default().to_vec()));
        let mut visit = |view: View, id: NodeId| {
            found.extend(channels_read(view, id));
            None::<()>
        };
        first_found(view, &self.order, 0, &mut self.visits_left, &mut visit);
        for (shape, axes) in shapes.iter_mut().zip(axes).filter(|(shape, _)| shape.rank().is_some()) {
            let read = |axis: &Size| found.iter().find(|(size, _)| size.is_same(axis)).map(|&(_, count)| count);
            *shape = Shape::new(axes.iter().map(|axis| axis.known().or_else(|| read(axis))));
        }
    }

    fn declare(&mut self, shapes: &[Shape]) -> Analysis {
        for (&source, shape) in self.sources.iter().zip(shapes) {
            if self.graph[source].is_placeholder() {
                self.graph.operation_mut(source).attrs_mut().set("shape", shape.clone());
            }
        }
        // An analysis begins with a glance at every node.
        self.visits_left = self.visits_left.saturating_sub(self.graph.len() / 16);
        Analysis::default()
    }

    fn walk<T>(&mut self, shapes: &[Shape], visit: &mut Visit<T>) -> Option<(Vec<usize>, T)> {
        let analysis = self.declare(shapes);
        first_found(analysis.view(&self.graph), &self.order, 0, &mut self.visits_left, visit)
    }
}

type Visit<'a, T> = dyn FnMut(View, NodeId) -> Option<T> + 'a;

/// Visits the nodes and the functions that they run, until one gives an answer, and says where that was.
fn first_found<T>(
    view: View,
    order: &[NodeId],
    depth: usize,
    visits_left: &mut usize,
    visit: &mut Visit<T>,
) -> Option<(Vec<usize>, T)> {
    for (at, &id) in order.iter().enumerate() {
        *visits_left = visits_left.checked_sub(1)?;
        if let Some(found) = visit(view, id) {
            return Some((vec![at], found));
        }
        let Some(bodies) = (depth < DEEPEST).then(|| view.bodies(id)).flatten() else { continue };
        let taken = view.taken_branch(id);
        for (index, body) in bodies.iter().enumerate().filter(|(index, _)| taken.is_none_or(|taken| taken == *index)) {
            let inside = body.view();
            if let Some((place, found)) = first_found(inside, &inside.execution_order(), depth + 1, visits_left, visit)
            {
                return Some(([vec![at, index], place].concat(), found));
            }
        }
    }
    None
}

/// The channels of a convolution's image, where they are not a number, and how many its filter reads.
fn channels_read(view: View, id: NodeId) -> Option<(Size, usize)> {
    let node = &view[id];
    if !node.is_a(Class::Convolution) && node.op() != "QuantizedConv2D" {
        return None;
    }
    let format = DataFormat::of(node.operation()).ok()?;
    let channels = view.sizes(node.input(0)?).size(if format.channels_first { 1 } else { format.spatial_rank + 1 });
    channels.is_formula().then_some((channels, view.shape(node.input(1)?).dim(format.spatial_rank)?))
}

/// The sizes that meet at a node, if it cannot take them.
fn refused_sizes(view: View, id: NodeId) -> Option<Vec<usize>> {
    let node = &view[id];
    let inputs: Vec<_> = node.inputs().map(|port| view.fact(port)).collect();
    let is_empty = |fact: &Fact| fact.shape.element_count() == Some(0);
    let output = view.fact(id.into());
    // A window that is larger than its image leaves nothing to compare.
    let is_emptied = is_empty(&output) && node.attr("strides").is_some() && !inputs.iter().any(is_empty);
    let is_false = |fact: &Fact| fact.value().and_then(|value| value.to_tensor().ok()) == Some(Tensor::scalar(false));
    let fails = node.op() == "Assert" && inputs.first().is_some_and(is_false);
    if !is_emptied && !fails && !node.operation().refuses_shapes(&inputs) {
        return None;
    }
    let mut sizes = Vec::new();
    for fact in inputs.iter().rev() {
        // The target of a `Reshape`, for one.
        let spelt = fact.elements().unwrap_or_default().into_iter().flatten();
        let spelt: Vec<_> = spelt.filter_map(|size| usize::try_from(size).ok()).collect();
        sizes.extend(spelt.iter().try_fold(1, |product: usize, &size| product.checked_mul(size)));
        sizes.extend(spelt);
        sizes.extend(fact.shape.dims().unwrap_or_default().iter().flatten());
        sizes.extend(fact.shape.element_count());
    }
    sizes.retain(|&size| size > 1);
    Some(sizes)
}
