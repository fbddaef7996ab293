//! The primitives. Indices, sizes and counts are `int64`, and indices are not negative unless stated.

use smallvec::SmallVec;

use crate::ops::Slide;
use crate::tensor::{Constant, DType};

pub(crate) type Axes = SmallVec<[usize; 4]>;

/// What a step does. Each comment starts with the inputs.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Primitive {
    /// `x`.
    Unary(Unary),
    /// `a, b`, of one dtype, broadcast together.
    Binary(Binary),
    /// `condition, if_true, if_false`, broadcast together.
    Select,
    /// `x`. Floats are cut toward zero, and integers wrap.
    Cast(DType),
    /// `stored, scale, zero`: `(stored - zero) * scale`. The last two are scalars, or vectors along `axis`.
    Dequantize { axis: usize },

    /// `x`. The axes ascend. Over no elements it gives the reduction's neutral value, and NaN for a mean.
    Reduce { kind: Reduction, axes: Axes, keep_dims: bool },
    /// `x`: the place of the first largest or smallest element.
    ArgMax { axis: usize, smallest: bool },
    /// `x`.
    CumSum { axis: usize, exclusive: bool, reverse: bool },
    /// `x, count[1]`: the largest along the last axis, in falling order, and their places.
    TopK,
    /// `x`.
    Softmax { axis: usize, log: bool },
    /// `x, scale, shift`: normalizes over the axes from `axis` on, whose shape the last two have.
    LayerNorm { axis: usize, epsilon: f32 },
    /// `a, b`, of rank 2 or more, with the leading axes broadcast. Two matrices may have a `bias` for each column,
    /// or for ONNX one for each element.
    MatMul,
    /// `x`, whose last two axes are square matrices.
    Determinant,
    /// `x[time, batch, features], weights[directions, gates * units, features], state_weights[directions, gates * units,
    /// units], bias[directions, 2 * gates * units]`, and the first states unless they are zeros. It gives the outputs
    /// as `[time, directions, batch, units]`, and then the last states. A state is `[directions, batch, units]`.
    Recurrent(Recurrence),
    /// An op on images, which are its first input and its result.
    Image(Image, Layout),

    /// `x`.
    Shape,
    /// `x, sizes`: the first `kept` axes stay, and the others become `sizes`, of which one may be -1.
    Reshape { kept: usize },
    /// `x`: drops these axes, which ascend and have size 1.
    Squeeze(Axes),
    /// `x`: adds axes of size 1, at these ascending places of the result.
    Unsqueeze(Axes),
    /// `x`: axis `i` of the result is axis `order[i]`.
    Transpose(Axes),
    /// `parts...`.
    Concat(usize),
    /// `x`.
    Split { axis: usize, sizes: Axes },
    /// `x, starts, ends`, each with an entry for each of `axes`. They count and clamp as in Python, but that a start
    /// before the first element is the first element even if the step is negative.
    Slice { axes: Axes, steps: SmallVec<[i64; 4]> },
    /// `x, amounts, filler`. The amounts are those before each axis, then those after.
    Pad(PadMode),
    /// `x, sizes`: broadcasts both ways.
    Expand,
    /// `x, repeats`.
    Tile,
    /// `x, indices`, which may be `int32`.
    Gather(usize),
    /// `x, indices` of the same rank: each index replaces its own coordinate on this axis.
    GatherElements(usize),
    /// `x, indices`, whose last axis holds coordinates.
    GatherNd { batch_dims: usize },
    /// `x, indices, updates`: a copy of `x` with the updates put in.
    ScatterNd(Combine),
    /// `start, limit, step`, all scalars.
    Range,
    /// `x`: the coordinates of the elements that are not zero, as `[rank, count]`.
    NonZero,
    /// `x[n]`: its values by first appearance, each element's place among them, and their counts.
    Unique,

    /// `boxes[batch, n, 4], scores[batch, classes, n], most[1], overlap[1], least_score[1]`: a row
    /// `[batch, class, box]` for each box that is kept.
    SuppressBoxes,
    /// `x`: the value of each key, or else the default.
    Lookup { keys: Constant, values: Constant, default: Constant },
    /// `sizes`: draws from the standard normal distribution, or else uniformly from 0 up to 1.
    Random { dtype: DType, normal: bool },
    /// A list whose items need not have one shape.
    Sequence(Sequence),

    /// `condition`: the results of the first block if it holds, or else of the second.
    If,
    /// `most_passes, goes_on, carried...`. The body takes `pass, carried...` and gives `goes_on, carried...,
    /// scanned...`. The outputs are the last carried values, then each scanned one stacked over the passes.
    Loop,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Unary {
    Abs,
    Neg,
    Sign,
    Sqrt,
    Reciprocal,
    Exp,
    Log,
    Floor,
    Ceil,
    /// Halves go to the even neighbour.
    Round,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Sigmoid,
    Softplus,
    Softsign,
    Relu,
    LeakyRelu(f32),
    Elu,
    Selu,
    Clip {
        low: f64,
        high: f64,
    },
    /// `slope * x + offset`, clipped to lie from 0 to 1.
    HardSigmoid {
        slope: f32,
        offset: f32,
    },
    HardSwish,
    Gelu {
        by_tanh: bool,
    },
    IsNan,
    IsInf,
    Not,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers are cut toward zero.
    Div,
    /// With the sign of `a`.
    Rem,
    /// Of integers, with the sign of `b`.
    FloorMod,
    Pow,
    Max,
    Min,
    /// `a` where it is not negative, and elsewhere `a * b`. The result has the shape of `a`.
    PRelu,
    Equal,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    And,
    Or,
    BitAnd,
    BitOr,
    BitXor,
    /// Of unsigned integers, by less than their width.
    ShiftLeft,
    ShiftRight,
}

impl Binary {
    pub fn compares(self) -> bool {
        matches!(self, Self::Equal | Self::Less | Self::LessEqual | Self::Greater | Self::GreaterEqual)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Prod,
    Max,
    Min,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PadMode {
    Constant,
    /// Mirrors about the outermost element, which is not repeated.
    Reflect,
}

/// How an update joins what is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Combine {
    Replace,
    Add,
    Mul,
    Max,
    Min,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Recurrence {
    pub cell: Cell,
    pub direction: Direction,
    /// Of the gates, of the candidate, and of an LSTM's memory on its way out.
    pub activations: Vec<Activation>,
}

/// `None` leaves its argument as it is.
pub(crate) type Activation = Option<Unary>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cell {
    /// Its gates are input, output, forget and the candidate. Its states are the output and the memory.
    Lstm,
    /// Its gates are update, reset and the candidate. The reset comes before or after the state's product.
    Gru { resets_after: bool },
}

impl Cell {
    pub fn gates(self) -> usize {
        if self == Self::Lstm { 4 } else { 3 }
    }

    pub fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }
}

/// The outputs are in the order of the inputs, whichever way a layer goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
    Both,
}

impl Direction {
    pub fn count(self) -> usize {
        if self == Self::Both { 2 } else { 1 }
    }
}

/// Where an image has its channels. The batch is always first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Filters are `[taps..., inputs / groups, outputs]`.
    ChannelsLast,
    /// Filters are `[outputs, inputs / groups, taps...]`.
    ChannelsFirst,
}

impl Layout {
    pub fn channel_axis(self, rank: usize) -> usize {
        if self == Self::ChannelsFirst { 1 } else { rank - 1 }
    }

    pub fn spatial_axes(self, rank: usize) -> std::ops::Range<usize> {
        if self == Self::ChannelsFirst { 2..rank } else { 1..rank - 1 }
    }

    /// The transposition that brings an image from the other layout into this one.
    pub fn image_order(self, rank: usize) -> Axes {
        match self {
            Self::ChannelsFirst => [0, rank - 1].into_iter().chain(1..rank - 1).collect(),
            Self::ChannelsLast => [0].into_iter().chain(2..rank).chain([1]).collect(),
        }
    }

    /// The transposition that brings a filter from the other layout into this one.
    pub fn filter_order(self, rank: usize) -> Axes {
        match self {
            Self::ChannelsFirst => [rank - 1, rank - 2].into_iter().chain(0..rank - 2).collect(),
            Self::ChannelsLast => (2..rank).chain([1, 0]).collect(),
        }
    }
}

/// An image has one to three spatial axes, and each list here an entry for each of them.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Image {
    /// `x, filter`, and perhaps a `bias`.
    Conv {
        slides: Vec<Slide>,
        groups: usize,
    },
    /// `x, filter`, and perhaps a `bias`: the gradient of that convolution, whose padding is not `Same`. Each axis
    /// grows by `extra` at its end, for the pixels that the convolution's stride left over.
    ConvTranspose {
        slides: Vec<Slide>,
        extra: Axes,
    },
    /// `x`. Padding does not count.
    Pool {
        kind: Pooling,
        slides: Vec<Slide>,
        taps: Axes,
    },
    /// `x, sizes`, as TensorFlow resizes. With `factors` there are no sizes.
    Resize {
        method: Resampling,
        pixels: Pixels,
        factors: Axes,
    },
    /// `x`, with the channels in TensorFlow's order.
    DepthToSpace(usize),
    SpaceToDepth(usize),
    /// `x`: `x / (bias + alpha * sum) ^ beta`, with the squares summed over `radius` channels on either side.
    LocalResponseNorm {
        radius: usize,
        bias: f32,
        alpha: f32,
        beta: f32,
    },
    /// `x, scale, shift`, each a vector along the channels.
    ScaleAndShift,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pooling {
    Max,
    Average,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resampling {
    Nearest,
    Linear,
    Cubic,
}

/// Where a resize takes the pixels to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pixels {
    TopLeft,
    AlignCorners,
    Centers,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sequence {
    /// `x`: its slices along the first axis.
    Unstack,
    /// `list, index`.
    Get,
    /// `list, index`.
    Erase,
    /// `list, item`, and perhaps the `index` that it gets. Without one it goes last.
    Insert,
    /// `list`.
    Length,
    /// `list`: its items along a new first axis.
    Stack,
    /// `list`: its items along their first axis.
    Concat,
}

impl Primitive {
    /// Whether each element of the result follows from the elements at its place in the broadcast inputs.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::Select | Self::Cast(_))
    }

    /// Whether the result is the first input's elements, in their order, under other sizes.
    pub fn is_reshape(&self) -> bool {
        matches!(self, Self::Reshape { .. } | Self::Squeeze(_) | Self::Unsqueeze(_))
    }
}
