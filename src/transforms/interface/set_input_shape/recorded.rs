//! Branches and loops record the shapes of their outputs, and functions those of their arguments.

use crate::analysis::{Analysis, View};
use crate::graph::{Graph, NodeId};
use crate::ops::Attr;
use crate::support::{HashMap, IndexMap};
use crate::tensor::{DType, Shape};
use crate::transforms::cleanup::specialize_bodies::count_callers;

/// Replaces all such records by what is inferred now.
pub(super) fn renew(graph: &mut Graph) {
    let library = graph.shared_library();
    let callers = count_callers(graph, &library);
    let mut survey = Survey { callers, found: IndexMap::default() };
    let own = survey.visit(Analysis::default().view(graph));
    set_output_shapes(graph, own);

    // What has several callers is described without regard to any.
    for function in library.functions().filter(|function| !function.is_template()) {
        let analysis = Analysis::default();
        let view = analysis.view(function.body());
        let unknown = || Records { arguments: HashMap::default(), outputs: output_shapes(view) };
        let Records { mut arguments, outputs } = survey.found.swap_remove(function.name()).unwrap_or_else(unknown);
        for (index, &arg) in function.args().iter().enumerate() {
            if matches!(view.dtype(arg.into()), Some(DType::RESOURCE | DType::VARIANT)) {
                arguments.remove(&index);
            } else {
                arguments.entry(index).or_default();
            }
        }
        let mut function = function.clone();
        function.set_argument_shapes(&arguments);
        set_output_shapes(function.body_mut(), outputs);
        graph.library_mut().insert(function);
    }
}

type OutputShapes = Vec<(NodeId, Vec<Shape>)>;

struct Records {
    arguments: HashMap<usize, Shape>,
    outputs: OutputShapes,
}

struct Survey<'a> {
    callers: HashMap<&'a str, usize>,
    found: IndexMap<String, Records>,
}

impl Survey<'_> {
    /// Describes the graph's own nodes, and notes each function that has one caller. It recurses as deep as calls nest.
    fn visit(&mut self, view: View) -> OutputShapes {
        for body in view.nodes().filter_map(|(id, _)| view.bodies(id)).flatten() {
            if self.callers.get(body.function.name()) == Some(&1) {
                let arguments = body.function.args().iter().map(|&arg| body.view().shape(arg.into()));
                let records = Records { arguments: arguments.enumerate().collect(), outputs: self.visit(body.view()) };
                self.found.insert(body.function.name().to_owned(), records);
            }
        }
        output_shapes(view)
    }
}

fn output_shapes(view: View) -> OutputShapes {
    let mut renewed = Vec::new();
    for (id, node) in view.nodes().filter(|(_, node)| node.operation().control().is_some()) {
        let recorded = node.attr("output_shapes").and_then(Attr::shapes).unwrap_or_default();
        let shapes: Vec<_> = (0..recorded.len()).map(|index| view.shape(id.port(index as u32))).collect();
        if shapes != recorded {
            renewed.push((id, shapes));
        }
    }
    renewed
}

fn set_output_shapes(graph: &mut Graph, renewed: OutputShapes) {
    for (id, shapes) in renewed {
        graph.operation_mut(id).attrs_mut().set("output_shapes", shapes);
    }
}
