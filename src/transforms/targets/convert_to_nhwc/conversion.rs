//! What becomes of a node when its images have their channels last, and how the ops with a `data_format` are converted.
//!
//! An *image* is any tensor of rank 3 or more whose axis 1 moves to the end.

use crate::analysis::View;
use crate::graph::{Node, NodeId, Port};
use crate::ops::{Attr, Class, Operation};
use crate::support::HashMap;
use crate::tensor::{DType, Shape, Tensor};

/// The old axis that each new axis is.
pub(super) fn to_last(rank: usize) -> Vec<usize> {
    if rank < 3 { (0..rank).collect() } else { [0].into_iter().chain(2..rank).chain([1]).collect() }
}

/// The new axis that each old axis is.
pub(super) fn to_first(rank: usize) -> Vec<usize> {
    if rank < 3 { (0..rank).collect() } else { [0, rank - 1].into_iter().chain(1..rank - 1).collect() }
}

pub(super) fn index_vector(indices: &[usize]) -> Tensor {
    Tensor::vector(indices.iter().map(|&index| index as i32).collect())
}

/// A tensor as it is with its channels first.
#[derive(Clone)]
pub(super) struct Image {
    pub dtype: DType,
    pub dims: Vec<Option<usize>>,
}

impl Image {
    /// Whether the two layouts put the elements in different orders.
    pub fn needs_transpose(&self) -> bool {
        self.dims[1] != Some(1) && self.dims[2..].iter().any(|&size| size != Some(1))
    }
}

#[derive(Clone)]
pub(super) enum Input {
    Kept,
    Image(Image),
    /// It is broadcast against images, and first gets this many leading axes of size 1 to be one.
    Broadcast(Image, usize),
    /// It has a row for each axis, of which these are taken.
    Rows(Vec<usize>, DType),
    /// Its value is known, and this takes its place.
    Becomes(Tensor),
    /// Its value is known, and the new op does without.
    Dropped,
}

#[derive(Clone)]
pub(super) enum Output {
    Image(Image),
    /// The sizes of an image of this rank.
    Sizes(usize, DType),
}

pub(super) struct Conversion {
    pub op: Operation,
    pub inputs: Vec<Input>,
    /// The first outputs. The others stay as they are.
    pub outputs: Vec<Output>,
    /// Whether it is in a loop of TensorFlow 1, where a constant needs a control edge.
    pub is_in_loop: bool,
}

impl Conversion {
    pub fn takes_image(&self, input: u32) -> bool {
        matches!(self.inputs.get(input as usize), Some(Input::Image(_)))
    }

    pub fn image(&self, output: u32) -> Option<&Image> {
        if let Output::Image(image) = self.outputs.get(output as usize)? { Some(image) } else { None }
    }
}

fn data_format(node: &Node) -> Option<&str> {
    node.operation().attrs().get("data_format")?.string()
}

pub(super) fn is_channels_first(node: &Node) -> bool {
    data_format(node).is_some_and(|format| format.starts_with("NC") || format == "CHANNELS_FIRST")
}

pub(super) struct Converter<'a> {
    pub view: View<'a>,
    /// Of the images so far. An op's format tells these even where analysis cannot, as behind a function's argument.
    pub ranks: HashMap<Port, usize>,
}

const UNTYPED: &str = "the type of one of its images is not known";

impl<'a> Converter<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, ranks: HashMap::default() }
    }

    pub fn of(&self, id: NodeId) -> Option<Conversion> {
        if is_channels_first(&self.view[id]) { self.of_formatted(id).ok() } else { self.of_unformatted(id) }
    }

    pub fn rank(&self, port: Port) -> Option<usize> {
        self.ranks.get(&port).copied().or_else(|| self.view.shape(port).rank())
    }

    /// `None` if the tensor cannot have this rank.
    pub fn image(&self, port: Port, rank: usize) -> Option<Image> {
        let shape = self.view.shape(port).merge(&Shape::new(vec![None; rank]))?;
        Some(Image { dtype: self.view.dtype(port)?, dims: shape.dims()?.to_vec() })
    }

    pub fn rows(&self, port: Port, rows: Vec<usize>) -> Option<Input> {
        let Some(constant) = self.view.producer(port).and_then(Node::constant) else {
            return Some(Input::Rows(rows, self.view.dtype(port)?));
        };
        let inputs = [constant.to_tensor().ok()?, index_vector(&rows), Tensor::scalar(0_i32)];
        let gather = Operation::new("GatherV2").for_inputs(inputs.iter().map(Tensor::dtype));
        gather.evaluate(&inputs).ok()?.pop().map(Input::Becomes)
    }

    /// A conversion that changes nothing yet, unless the node has to stay as it is.
    pub fn unchanged(&self, id: NodeId) -> Result<Conversion, &'static str> {
        let (view, node) = (self.view, &self.view[id]);
        if node.is_fed() {
            return Err("it is one of the inputs");
        }
        let mut op = node.operation().clone();
        op.attrs_mut().remove("_output_shapes");
        let (inputs, is_in_loop) = (vec![Input::Kept; node.inputs().len()], view.is_in_loop(view.place(id).scope));
        Ok(Conversion { op, inputs, outputs: Vec::new(), is_in_loop })
    }

    /// A transpose is a copy, taken at a moment of its own.
    pub fn is_steady(&self, id: NodeId, conversion: &Conversion) -> bool {
        let (overwritten, mut inputs) = (self.view.overwritten(), self.view[id].inputs().zip(&conversion.inputs));
        !overwritten.contains(&id)
            && inputs.all(|(port, input)| matches!(input, Input::Kept) || !overwritten.contains(&port.node))
    }

    pub fn of_formatted(&self, id: NodeId) -> Result<Conversion, &'static str> {
        let node = &self.view[id];
        if node.operation().has_spelling() {
            return Err("run expand_fused_ops first");
        }
        let arguments = match node.operation().info() {
            Some(info) if node.operation().is_pure() => &info.signature.input_arg,
            _ => return Err("nothing is known of this op's axes"),
        };
        let (mut conversion, (format, rank)) = (self.unchanged(id)?, self.new_format(node)?);
        conversion.op.attrs_mut().set("data_format", format);
        if rank < 3 {
            return Ok(conversion);
        }
        for (name, width) in [("strides", 1), ("dilations", 1), ("ksize", 1), ("explicit_paddings", 2)] {
            let values = node.attr(name).and_then(Attr::ints).unwrap_or_default();
            if values.len() == rank * width {
                let moved = to_last(rank).into_iter().flat_map(|axis| &values[axis * width..][..width]);
                conversion.op.attrs_mut().set(name, moved.copied().collect::<Vec<_>>());
            }
        }
        for ((port, argument), input) in node.inputs().zip(arguments).zip(&mut conversion.inputs) {
            *input = self.argument(&argument.name, port, rank)?;
        }
        let gives_weights = node.op().contains("BackpropFilter") || node.op() == "BiasAddGrad";
        if !gives_weights {
            conversion.outputs.push(Output::Image(self.image(id.into(), rank).ok_or(UNTYPED)?));
        }
        if self.is_steady(id, &conversion) { Ok(conversion) } else { Err("its image is written in place") }
    }

    /// The format with the channels last, and the rank of the op's images.
    fn new_format(&self, node: &Node) -> Result<(&'static str, usize), &'static str> {
        let takes_any_rank = node.is_a(Class::AddsBias) || node.op() == "BiasAddGrad";
        match data_format(node) {
            Some("NCHW") if takes_any_rank => {
                let rank = node.input(0).and_then(|input| self.rank(input));
                Ok(("NHWC", rank.ok_or("the rank of its input is not known; declare the inputs' shapes")?))
            }
            Some("NCHW") => Ok(("NHWC", 4)),
            Some("NCDHW") => Ok(("NDHWC", 5)),
            Some("CHANNELS_FIRST") if node.attr("batch_dims").and_then(Attr::int) == Some(1) => {
                Ok(("CHANNELS_LAST", node.attr("strides").and_then(Attr::ints).ok_or("it has no strides")?.len()))
            }
            _ => Err("its format has more than one axis for the batch or for the channels"),
        }
    }

    /// TensorFlow's ops of this kind agree on their arguments' names.
    fn argument(&self, name: &str, port: Port, rank: usize) -> Result<Input, &'static str> {
        match name {
            "input" | "value" | "x" | "orig_input" | "orig_output" | "grad" | "out_backprop" | "y_backprop" => {
                self.image(port, rank).map(Input::Image).ok_or("one of its images has another rank, or no known type")
            }
            "input_sizes" | "orig_input_shape" | "ksize" | "strides" => match self.view.shape(port).dim(0) {
                // Just the spatial sizes.
                Some(2) => Ok(Input::Kept),
                None if name == "input_sizes" && rank == 4 => Err("the length of its input_sizes is not known"),
                _ => self.rows(port, to_last(rank)).ok_or("one of its lists does not have an entry for each axis"),
            },
            _ => Ok(Input::Kept),
        }
    }
}
