//! Which ONNX op each primitive is, and from which opset on.

use crate::program::{Binary, Cell, Combine, Image, Pooling, Primitive, Reduction, Sequence, Unary};

pub(super) const LOWEST_OPSET: u32 = 13;
pub(super) const USUAL_OPSET: u32 = 17;
pub(super) const HIGHEST_OPSET: u32 = 21;

/// `inputs` is how many the step has.
pub(super) fn op_type(primitive: &Primitive, inputs: usize) -> &'static str {
    match primitive {
        Primitive::Unary(kind) => unary(*kind),
        Primitive::Binary(kind) => binary(*kind),
        Primitive::Select => "Where",
        Primitive::Cast(_) => "Cast",
        Primitive::Dequantize { .. } => "DequantizeLinear",
        Primitive::Reduce { kind, .. } => match kind {
            Reduction::Sum => "ReduceSum",
            Reduction::Mean => "ReduceMean",
            Reduction::Prod => "ReduceProd",
            Reduction::Max => "ReduceMax",
            Reduction::Min => "ReduceMin",
        },
        Primitive::ArgMax { smallest: false, .. } => "ArgMax",
        Primitive::ArgMax { smallest: true, .. } => "ArgMin",
        Primitive::CumSum { .. } => "CumSum",
        Primitive::TopK => "TopK",
        Primitive::Softmax { log: false, .. } => "Softmax",
        Primitive::Softmax { log: true, .. } => "LogSoftmax",
        Primitive::LayerNorm { .. } => "LayerNormalization",
        Primitive::MatMul if inputs == 3 => "Gemm",
        Primitive::MatMul => "MatMul",
        Primitive::Determinant => "Det",
        Primitive::Recurrent(recurrence) if recurrence.cell == Cell::Lstm => "LSTM",
        Primitive::Recurrent(_) => "GRU",
        Primitive::Image(op, _) => match op {
            Image::Conv { .. } => "Conv",
            Image::ConvTranspose { .. } => "ConvTranspose",
            Image::Pool { kind: Pooling::Max, .. } => "MaxPool",
            Image::Pool { kind: Pooling::Average, .. } => "AveragePool",
            Image::Resize { .. } => "Resize",
            Image::DepthToSpace(_) => "DepthToSpace",
            Image::SpaceToDepth(_) => "SpaceToDepth",
            Image::LocalResponseNorm { .. } => "LRN",
            Image::ScaleAndShift => "BatchNormalization",
        },
        Primitive::Shape => "Shape",
        Primitive::Reshape { .. } => "Reshape",
        Primitive::Squeeze(_) => "Squeeze",
        Primitive::Unsqueeze(_) => "Unsqueeze",
        Primitive::Transpose(_) => "Transpose",
        Primitive::Concat(_) => "Concat",
        Primitive::Split { .. } => "Split",
        Primitive::Slice { .. } => "Slice",
        Primitive::Pad(_) => "Pad",
        Primitive::Expand => "Expand",
        Primitive::Tile => "Tile",
        Primitive::Gather(_) => "Gather",
        Primitive::GatherElements(_) => "GatherElements",
        Primitive::GatherNd { .. } => "GatherND",
        Primitive::ScatterNd(_) => "ScatterND",
        Primitive::Range => "Range",
        Primitive::NonZero => "NonZero",
        Primitive::Unique => "Unique",
        Primitive::SuppressBoxes => "NonMaxSuppression",
        Primitive::Lookup { .. } => "LabelEncoder",
        Primitive::Random { normal: false, .. } => "RandomUniformLike",
        Primitive::Random { normal: true, .. } => "RandomNormalLike",
        Primitive::Sequence(kind) => match kind {
            Sequence::Unstack => "SplitToSequence",
            Sequence::Get => "SequenceAt",
            Sequence::Erase => "SequenceErase",
            Sequence::Insert => "SequenceInsert",
            Sequence::Length => "SequenceLength",
            Sequence::Stack | Sequence::Concat => "ConcatFromSequence",
        },
        Primitive::If => "If",
        Primitive::Loop => "Loop",
    }
}

pub(super) fn first_opset(primitive: &Primitive) -> u32 {
    match primitive {
        Primitive::Unary(Unary::HardSwish) => 14,
        Primitive::ScatterNd(Combine::Add | Combine::Mul) => 16,
        Primitive::LayerNorm { .. } => 17,
        Primitive::ScatterNd(Combine::Max | Combine::Min)
        | Primitive::Binary(Binary::BitAnd | Binary::BitOr | Binary::BitXor) => 18,
        Primitive::Unary(Unary::Gelu { .. }) => 20,
        _ => LOWEST_OPSET,
    }
}

pub(super) fn unary(kind: Unary) -> &'static str {
    match kind {
        Unary::Abs => "Abs",
        Unary::Neg => "Neg",
        Unary::Sign => "Sign",
        Unary::Sqrt => "Sqrt",
        Unary::Reciprocal => "Reciprocal",
        Unary::Exp => "Exp",
        Unary::Log => "Log",
        Unary::Floor => "Floor",
        Unary::Ceil => "Ceil",
        Unary::Round => "Round",
        Unary::Sin => "Sin",
        Unary::Cos => "Cos",
        Unary::Tan => "Tan",
        Unary::Asin => "Asin",
        Unary::Acos => "Acos",
        Unary::Atan => "Atan",
        Unary::Sinh => "Sinh",
        Unary::Cosh => "Cosh",
        Unary::Tanh => "Tanh",
        Unary::Asinh => "Asinh",
        Unary::Acosh => "Acosh",
        Unary::Atanh => "Atanh",
        Unary::Erf => "Erf",
        Unary::Sigmoid => "Sigmoid",
        Unary::Softplus => "Softplus",
        Unary::Softsign => "Softsign",
        Unary::Relu => "Relu",
        Unary::LeakyRelu(_) => "LeakyRelu",
        Unary::Elu => "Elu",
        Unary::Selu => "Selu",
        Unary::Clip { .. } => "Clip",
        Unary::HardSigmoid { .. } => "HardSigmoid",
        Unary::HardSwish => "HardSwish",
        Unary::Gelu { .. } => "Gelu",
        Unary::IsNan => "IsNaN",
        Unary::IsInf => "IsInf",
        Unary::Not => "Not",
    }
}

fn binary(kind: Binary) -> &'static str {
    match kind {
        Binary::Add => "Add",
        Binary::Sub => "Sub",
        Binary::Mul => "Mul",
        Binary::Div => "Div",
        Binary::Rem | Binary::FloorMod => "Mod",
        Binary::Pow => "Pow",
        Binary::Max => "Max",
        Binary::Min => "Min",
        Binary::PRelu => "PRelu",
        Binary::Equal => "Equal",
        Binary::Less => "Less",
        Binary::LessEqual => "LessOrEqual",
        Binary::Greater => "Greater",
        Binary::GreaterEqual => "GreaterOrEqual",
        Binary::And => "And",
        Binary::Or => "Or",
        Binary::BitAnd => "BitwiseAnd",
        Binary::BitOr => "BitwiseOr",
        Binary::BitXor => "BitwiseXor",
        Binary::ShiftLeft | Binary::ShiftRight => "BitShift",
    }
}
