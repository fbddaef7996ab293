//! The changes that may help a target, in the order in which they are tried.

use super::Target;
use crate::analysis::{Analysis, deciders};
use crate::export::Obstacle;
use crate::graph::{Graph, Port};
use crate::ops::Class;
use crate::ops::composite::spelt_ops;
use crate::pipeline::Pipeline;
use crate::tensor::Shape;
use crate::transforms::Registry;
use crate::transforms::interface::set_input_shape::declare_shapes;
use crate::{Error, Result};

/// Stands in advice for a size that the user must choose.
pub(super) const ANY_SIZE: &str = "SIZE";
/// What is tried in its place. A net may halve it five times.
const TRIED_SIZE: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Remedy {
    /// The default, with each flag at the value that usually means inference.
    Cleanup,
    FixedSizes,
    Transform(&'static str),
    /// Of one op, since another's plain ops may be lacking too.
    Expansion(&'static str),
}

/// A graph after a remedy.
pub(super) struct Trial {
    pub graph: Graph,
    pub advice: String,
    pub transforms: Vec<String>,
    pub input_shapes: Vec<String>,
}

impl Remedy {
    /// The clean-up comes first, and what makes a graph larger last.
    pub fn all(target: Target) -> Vec<Self> {
        let for_all = ["remove_asserts", "convert_to_nhwc", "convert_to_float32"];
        let for_target: &[_] = match target {
            Target::Onnx | Target::C => &[],
            Target::Tflite => &["fold_constants", "raise_control_flow", "expand_lookup_tables"],
            Target::OpenCv4 => &["fold_constants", "flatten_atrous_conv"],
        };
        let mut all = vec![Self::Cleanup];
        all.extend(spelt_ops().map(Self::Expansion));
        all.extend(for_all.iter().chain(for_target).map(|name| Self::Transform(name)));
        all.extend([Self::FixedSizes, Self::Transform("unroll_loops")]);
        all
    }

    /// Whether ops that are in the way only afterwards are no reason against it. An exporter looks no further than
    /// an open size, and the loops and lists that come of raising or of a recurrent op need their sizes fixed.
    pub fn may_uncover_gaps(self) -> bool {
        match self {
            Self::Expansion(op) => op.starts_with("BlockLSTM") || op.starts_with("CudnnRNN"),
            other => matches!(other, Self::FixedSizes | Self::Transform("raise_control_flow")),
        }
    }

    /// Whether it can do anything about these nodes.
    pub fn is_worth_trying(self, obstacles: &[Obstacle]) -> bool {
        match self {
            // The command runs the clean-up in any case, so what that brings in counts too.
            Self::Cleanup => true,
            Self::Expansion(op) => obstacles.iter().any(|obstacle| obstacle.op == op),
            _ => !obstacles.is_empty(),
        }
    }

    /// `None` if it fails or changes nothing.
    pub fn tried(self, graph: &Graph) -> Result<Option<Trial>> {
        match self.applied(graph.clone()) {
            Err(Error::Interrupted) => Err(Error::Interrupted),
            outcome => Ok(outcome.unwrap_or(None)),
        }
    }

    fn applied(self, mut graph: Graph) -> Result<Option<Trial>> {
        let (mut transforms, mut input_shapes) = (Vec::new(), Vec::new());
        let advice = match self {
            Self::Cleanup => {
                transforms.extend(deciders(&graph).iter().map(|decider| decider.advice(&graph)));
                run(&transforms.join(" "), &mut graph)?;
                [&transforms[..], &[Pipeline::DEFAULT.to_owned()]].concat().join(" ")
            }
            Self::FixedSizes => {
                let open = open_inputs(&graph);
                if open.is_empty() {
                    return Ok(None);
                }
                input_shapes.extend(open.iter().map(|(port, dims)| advised_shape(&graph.port_name(*port), dims)));
                let tried: Vec<_> = open.iter().map(|(port, dims)| (*port, tried_shape(dims))).collect();
                declare_shapes(&mut graph, &tried)?;
                input_shapes.iter().map(|shape| format!("--input_shape={shape}")).collect::<Vec<_>>().join(" ")
            }
            Self::Transform(name) | Self::Expansion(name) => {
                let step =
                    if let Self::Expansion(op) = self { format!("expand_fused_ops(op={op})") } else { name.into() };
                if !run(&step, &mut graph)? {
                    return Ok(None);
                }
                transforms.push(step.clone());
                step
            }
        };
        run(Pipeline::DEFAULT, &mut graph)?;
        // Shapes are declared on load, before the clean-up that the command has already.
        if !matches!(self, Self::FixedSizes) {
            transforms.push(Pipeline::DEFAULT.to_owned());
        }
        Ok(Some(Trial { graph, advice, transforms, input_shapes }))
    }
}

/// Says whether the graph changed.
fn run(transforms: &str, graph: &mut Graph) -> Result<bool> {
    Ok(Pipeline::parse(transforms, &Registry::standard())?.run(graph)?.iter().any(|step| step.changed))
}

/// The inputs that have a rank, but not all their sizes.
fn open_inputs(graph: &Graph) -> Vec<(Port, Vec<Option<usize>>)> {
    let analysis = Analysis::default();
    let inputs = graph.nodes().filter(|(_, node)| node.is_a(Class::NeedsFeed)).map(|(id, _)| id.port(0));
    let shaped = inputs.filter_map(|port| Some((port, analysis.view(graph).shape(port).dims()?.to_vec())));
    shaped.filter(|(_, dims)| dims.contains(&None)).collect()
}

fn tried_shape(dims: &[Option<usize>]) -> Shape {
    Shape::new(dims.iter().enumerate().map(|(axis, size)| size.or(Some(if axis == 0 { 1 } else { TRIED_SIZE }))))
}

fn advised_shape(name: &str, dims: &[Option<usize>]) -> String {
    let word = |(axis, size): (usize, &Option<usize>)| match size {
        Some(size) => size.to_string(),
        None if axis == 0 => "1".into(),
        None => ANY_SIZE.into(),
    };
    format!("{name}={}", dims.iter().enumerate().map(word).collect::<Vec<_>>().join(","))
}
