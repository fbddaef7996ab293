//! Weights in fewer bits, behind plain ops that every runtime and converter has.

mod channels;

use self::channels::channel_axes;
use crate::analysis::FEWEST_WEIGHTS;
use crate::graph::{Graph, Node, NodeId};
use crate::pattern::{Editor, NewNode, OrSkip, Rewrite, Skip};
use crate::tensor::{DType, Tensor};
use crate::transforms::shared::weights::{Tally, Weights, nearest};
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "compress_weights",
    "Stores large float constants in float16, for half the size, or in int8 with a scale for each output channel or \
     row of an embedding, for a quarter. The graph still computes in float, and results change a little. Biases, \
     other short vectors and values that the type cannot hold stay. Fold batch norms first.",
    run,
)
.with_params(&[
    Param::new("type", Kind::DType, "float16 or int8.").default("float16"),
    Param::new("minimum_size", Kind::Count, "Leave tensors that have fewer values. At least 256.").default("1024"),
])
.changes("precision is lost");

const HIGHEST_LEVEL: f32 = i8::MAX as f32;
/// With fewer, the scales would take much of the room that is saved.
const FEWEST_VALUES_PER_SCALE: usize = 4;
/// A vector up to this long that no layer multiplies by holds biases or statistics, where every digit counts.
const LONGEST_PER_CHANNEL: usize = 1 << 16;

struct Compressed {
    values: Tensor,
    scales: Option<Tensor>,
}

impl Compressed {
    fn byte_len(&self) -> usize {
        self.values.byte_len() + self.scales.as_ref().map_or(0, Tensor::byte_len)
    }

    /// The nodes that give the floats again.
    fn unpacked(self, name: &str) -> NewNode {
        let values = NewNode::constant(self.values).named(&format!("{name}/compressed"));
        let floats = NewNode::new("Cast").attr("DstT", DType::FLOAT).input(values);
        let Some(scales) = self.scales else { return floats };
        NewNode::new("Mul").input(floats).input(NewNode::constant(scales).named(&format!("{name}/scales")))
    }
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let (dtype, minimum_size): (DType, usize) = (args.get("type")?, args.get("minimum_size")?);
    let type_name = match dtype {
        DType::HALF => "float16",
        DType::INT8 => "int8",
        other => return Err(Error::Usage(format!("type={other}: weights are compressed to float16 or int8"))),
    };
    // The default clean-up would unpack smaller ones again.
    let minimum_size = minimum_size.max(FEWEST_WEIGHTS);
    let (mut tally, mut new_bytes) = (Tally::default(), 0);
    graph.edit_with_bodies(|body| {
        tell_of_narrow_weights(body, dtype, minimum_size, log);
        let converted = tally.convert(body, minimum_size, log, |id, weights| compress(body, id, weights, dtype))?;
        let mut editor = Editor::new(body);
        for (id, compressed) in converted {
            new_bytes += compressed.byte_len();
            let name = editor.graph[id].name().to_owned();
            Skip::logged(editor.apply(Rewrite::replace(id, compressed.unpacked(&name))), "weights", &name, log);
        }
        Ok(())
    })?;
    tally.report(&format!("in {type_name}, {} bytes saved", tally.stored_bytes.saturating_sub(new_bytes)), log);
    Ok(())
}

fn tell_of_narrow_weights(graph: &Graph, dtype: DType, minimum_size: usize, log: &mut Log) {
    let is_narrow =
        |node: &Node| node.constant().is_some_and(|it| it.dtype().is_half_width() && it.len() >= minimum_size);
    if dtype == DType::INT8 && graph.nodes().any(|(_, node)| is_narrow(node)) {
        log.warn("weights that have 16 bits stay so; for int8, put this first: convert_to_float32 fold_constants");
    }
}

fn compress(graph: &Graph, id: NodeId, weights: &Weights, dtype: DType) -> Result<(Compressed, f32), Skip> {
    (!holds_scales(graph, id)).or_skip()?;
    let dims = weights.dims();
    let (axes, count) = (channel_axes(graph, id, dims.len()), dims.iter().product::<usize>());
    let is_vector = dims.iter().filter(|&&size| size > 1).count() <= 1;
    (axes.is_some() || !is_vector || count > LONGEST_PER_CHANNEL).or_skip()?;
    if dtype == DType::HALF {
        return in_float16(weights);
    }
    let scale_dims = |axes: Vec<usize>| -> Vec<usize> {
        (0..dims.len()).map(|axis| if axes.contains(&axis) { dims[axis] } else { 1 }).collect()
    };
    let mut choices = axes.into_iter().chain([vec![dims.len() - 1]]).map(scale_dims);
    let scale_dims = choices.find(|it| it.iter().product::<usize>() * FEWEST_VALUES_PER_SCALE <= count);
    in_int8(weights, &scale_dims.or_keep("a scale for each channel would take the room that is saved")?)
}

/// Whether the constant is the scales of weights that are compressed already.
fn holds_scales(graph: &Graph, id: NodeId) -> bool {
    let is_unpacking =
        |node: &Node| node.op() == "Cast" && node.attr("SrcT").and_then(|it| it.dtype()) == Some(DType::INT8);
    let mut readers = graph[id].uses().iter().map(|used| &graph[used.node]);
    readers.any(|reader| reader.op() == "Mul" && reader.inputs().any(|input| is_unpacking(&graph[input.node])))
}

fn in_float16(weights: &Weights) -> Result<(Compressed, f32), Skip> {
    let largest = weights.max.max(-weights.min);
    Skip::unless(largest <= half::f16::MAX.to_f32(), "their values are too large for float16")?;
    Skip::unless(
        largest == 0.0 || largest >= half::f16::MIN_POSITIVE.to_f32(),
        "their values are too small for float16",
    )?;
    let (values, error) = weights.map(|value| {
        let stored = half::f16::from_f32(value);
        (stored, stored.to_f32())
    })?;
    Ok((Compressed { values, scales: None }, error))
}

/// Levels from -127 to 127, so that zero stays exact and no offset is needed.
fn in_int8(weights: &Weights, scale_dims: &[usize]) -> Result<(Compressed, f32), Skip> {
    let dims = weights.dims();
    let mut scales = vec![0.0_f32; scale_dims.iter().product()];
    for_each_weight(weights, scale_dims, |value, channel| scales[channel] = scales[channel].max(value.abs()));
    // TensorFlow would read a smaller scale as zero. Trained nets have such dead channels.
    scales.iter_mut().for_each(|scale| *scale = (*scale / HIGHEST_LEVEL).max(f32::MIN_POSITIVE));
    let (mut levels, mut error) = (Vec::with_capacity(dims.iter().product()), 0.0_f32);
    for_each_weight(weights, scale_dims, |value, channel| {
        let level = nearest(value / scales[channel]);
        error = error.max((level * scales[channel] - value).abs());
        levels.push(level as i8);
    });
    let leading_ones = scale_dims.iter().take_while(|&&size| size == 1).count();
    let scales = Some(Tensor::new(&scale_dims[leading_ones..], scales)?);
    Ok((Compressed { values: Tensor::new(dims, levels)?, scales }, error))
}

/// Visits the weights in order, each with the place of the scale that is broadcast to it.
fn for_each_weight(weights: &Weights, scale_dims: &[usize], mut visit: impl FnMut(f32, usize)) {
    let (dims, last) = (weights.dims(), scale_dims.len() - 1);
    let step = usize::from(scale_dims[last] > 1);
    for (mut row, values) in weights.rows().enumerate() {
        let (mut channel, mut stride) = (0, scale_dims[last]);
        for axis in (0..last).rev() {
            channel += row % dims[axis] % scale_dims[axis] * stride;
            stride *= scale_dims[axis];
            row /= dims[axis];
        }
        for &value in values {
            visit(f32::from_le_bytes(value), channel);
            channel += step;
        }
    }
}

#[cfg(test)]
mod tests;
