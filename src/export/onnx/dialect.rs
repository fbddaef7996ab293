//! Respells what an opset lacks, and what runtimes do not compute in some type.

use std::cell::RefCell;
use std::f64::consts::{FRAC_2_PI, SQRT_2};
use std::sync::LazyLock;

use tensorflow_protos::ONNX_TYPES;

use super::ops::{USUAL_OPSET, first_opset, op_type};
use crate::Log;
use crate::export::lower::Obstacle;
use crate::program::{Binary, Image, Primitive, Program, Reduction, Size, Step, Term, Unary};
use crate::support::{HashMap, HashSet};
use crate::tensor::{DType, TensorResult};

/// From which opset on an op takes which types.
type Versions = Vec<(u32, Vec<DType>)>;

static TYPES: LazyLock<HashMap<&str, Versions>> = LazyLock::new(|| {
    let mut table: HashMap<_, Vec<_>> = HashMap::default();
    for mut words in ONNX_TYPES.lines().map(str::split_whitespace) {
        let (op, opset) = (words.next(), words.next().and_then(|opset| opset.parse().ok()));
        let types = words.map(|name| name.parse().expect("the script writes our names")).collect();
        table.entry(op.expect("a line starts with an op")).or_default().push((opset.expect("an opset follows"), types));
    }
    table
});

/// Whether runtimes are sure to take these values as the op's data.
fn takes(op: &str, opset: u32, dtype: DType) -> bool {
    let types = TYPES.get(op).and_then(|versions| versions.iter().rfind(|(first, _)| *first <= opset));
    // ONNX Runtime's own kernel for this loses a NaN.
    (op, dtype) != ("Sign", DType::HALF) && types.is_some_and(|(_, types)| types.contains(&dtype))
}

/// The inputs that have the type that the op computes in. None for an op whose types cannot be chosen.
fn data_inputs(step: &Step) -> Vec<usize> {
    match step.primitive {
        Primitive::Cast(_) | Primitive::Dequantize { .. } | Primitive::Shape | Primitive::Lookup { .. } => vec![],
        Primitive::Random { .. }
        | Primitive::Sequence(_)
        | Primitive::SuppressBoxes
        | Primitive::If
        | Primitive::Loop => vec![],
        Primitive::Select => vec![1, 2],
        Primitive::Pad(_) | Primitive::ScatterNd(_) => vec![0, 2],
        Primitive::Image(Image::Resize { .. }, _) => vec![0],
        Primitive::Binary(_) | Primitive::Concat(_) | Primitive::MatMul | Primitive::Range => {
            (0..step.inputs.len()).collect()
        }
        Primitive::LayerNorm { .. } | Primitive::Recurrent(_) | Primitive::Image(..) => {
            (0..step.inputs.len()).collect()
        }
        _ => vec![0],
    }
}

/// The types to try in place of one, each of which holds all its values.
fn wider(dtype: DType) -> &'static [DType] {
    match dtype {
        DType::BOOL => &[DType::UINT8, DType::INT32, DType::INT64, DType::FLOAT],
        DType::INT8 | DType::INT16 => &[DType::INT32, DType::INT64, DType::FLOAT],
        DType::UINT8 | DType::UINT16 => &[DType::INT32, DType::UINT32, DType::INT64, DType::FLOAT],
        DType::INT32 | DType::UINT32 => &[DType::INT64, DType::DOUBLE],
        DType::HALF | DType::BFLOAT16 => &[DType::FLOAT],
        DType::FLOAT => &[DType::DOUBLE],
        _ => &[],
    }
}

fn can_be_respelt(primitive: &Primitive) -> bool {
    matches!(primitive, Primitive::LayerNorm { .. } | Primitive::Unary(Unary::Gelu { .. } | Unary::HardSwish))
}

/// The usual opset, or the lowest above it that the program needs.
pub(super) fn fitting_opset(program: &Program) -> u32 {
    let needed = |step: &Step| match data_inputs(step).first().map(|&input| program.ty(step.inputs[input]).dtype) {
        // Nothing wider stands in for strings.
        Some(DType::STRING) if step.primitive == Primitive::Binary(Binary::Equal) => 19,
        _ => first_opset(&step.primitive),
    };
    program.all_steps().filter(|step| !can_be_respelt(&step.primitive)).map(needed).fold(USUAL_OPSET, u32::max)
}

/// The program in steps that `opset` has and that runtimes take, or else the steps that cannot be.
pub(super) fn for_opset(program: Program, opset: u32, log: &mut Log) -> TensorResult<Result<Program, Vec<Obstacle>>> {
    let program = with_means_of_nothing(program)?;
    let is_too_new = |step: &Step| first_opset(&step.primitive) > opset;
    let program = if program.all_steps().any(is_too_new) {
        program.rebuilt(|pass, step| {
            if is_too_new(step) { Some(vec![respelt(&step.primitive, &pass.inputs(step))?]) } else { None }
        })?
    } else {
        program
    };
    let (obstacles, narrowed) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let program = program.rebuilt(|pass, step| {
        let (op, data, mut inputs) =
            (op_type(&step.primitive, step.inputs.len()), data_inputs(step), pass.inputs(step));
        let refuse =
            |reason| obstacles.borrow_mut().push(Obstacle { name: step.name.to_string(), op: op.into(), reason });
        if is_too_new(step) {
            refuse(format!("it needs opset {}", first_opset(&step.primitive)));
            return None;
        }
        let dtype = inputs[*data.first()?].dtype();
        if takes(op, opset, dtype) {
            return None;
        }
        if let (Primitive::Unary(kind), DType::DOUBLE) = (&step.primitive, dtype)
            && let Some(result) = from_other_functions(*kind, inputs[0])
        {
            return Some(vec![result]);
        }
        let Some(stand_in) = wider(dtype).iter().copied().find(|&wide| takes(op, opset, wide)).or_else(|| {
            let may_narrow = dtype == DType::DOUBLE && takes(op, opset, DType::FLOAT);
            may_narrow.then(|| narrowed.borrow_mut().push(op)).map(|()| DType::FLOAT)
        }) else {
            refuse(format!("runtimes do not compute it on {dtype} values in opset {opset}"));
            return None;
        };
        data.iter().for_each(|&input| inputs[input] = inputs[input].cast(stand_in));
        let outputs = pass.builder.step(step.primitive.clone(), &inputs, Vec::new());
        Some(
            outputs
                .into_iter()
                .zip(&step.outputs)
                .map(|(new, &old)| new.cast(pass.builder.term(old).dtype()))
                .collect(),
        )
    })?;
    for op in narrowed.into_inner() {
        log.warn(format!("{op} is computed in float, since ONNX Runtime has none for double"));
    }
    let obstacles = obstacles.into_inner();
    Ok(if obstacles.is_empty() { Ok(program) } else { Err(obstacles) })
}

/// ONNX leaves the mean of no elements open, and runtimes give 0 for TensorFlow's NaN. They refuse an empty image, so
/// only other sizes can be 0.
fn with_means_of_nothing(program: Program) -> TensorResult<Program> {
    let mut filled = HashSet::default();
    for step in program.all_steps() {
        if let Primitive::Image(Image::Conv { .. } | Image::Pool { .. }, layout) = step.primitive {
            let images = [step.inputs[0], step.outputs[0]].map(|image| program.ty(image));
            filled.extend(images.iter().flat_map(|image| &image.dims[layout.spatial_axes(image.rank())]).cloned());
        }
    }
    let may_be_empty = |size: &Size| size.known().map_or(!filled.contains(size), |size| size == 0);
    let emptiable_axes = |step: &Step, dims: &[Size]| match &step.primitive {
        Primitive::Reduce { kind: Reduction::Mean, axes, keep_dims } => {
            axes.iter().any(|&axis| may_be_empty(&dims[axis])).then(|| (axes.clone(), *keep_dims))
        }
        _ => None,
    };
    if program.all_steps().all(|step| emptiable_axes(step, &program.ty(step.inputs[0]).dims).is_none()) {
        return Ok(program);
    }
    program.rebuilt(|pass, step| {
        let (axes, keep_dims) = emptiable_axes(step, &pass.builder.term(step.inputs[0]).dims())?;
        // The sum of 16-bit numbers could overflow.
        let x = pass.get(step.inputs[0]);
        let wide = if x.dtype() == DType::DOUBLE { DType::DOUBLE } else { DType::FLOAT };
        let count = axes.iter().map(|&axis| x.size(axis)).reduce(|a, b| a * b)?.cast(wide);
        let sum = x.cast(wide).reduce(Reduction::Sum, &axes, keep_dims);
        Some(vec![(sum / if sum.rank() == 0 { count.reshape_to(&[]) } else { count }).cast(x.dtype())])
    })
}

/// For `double`, in which runtimes have only the commonest functions.
fn from_other_functions(kind: Unary, x: Term) -> Option<Term> {
    let cosh = || (x.unary(Unary::Exp) + (-x).unary(Unary::Exp)) * 0.5;
    Some(match kind {
        Unary::Tan => x.unary(Unary::Sin) / x.unary(Unary::Cos),
        Unary::Cosh => cosh(),
        Unary::Sinh => x.unary(Unary::Tanh) * cosh(),
        Unary::Softsign => x / (x.unary(Unary::Abs) + 1.0),
        _ => return None,
    })
}

/// In the spelling that runtimes fuse again.
fn respelt<'b>(primitive: &Primitive, inputs: &[Term<'b>]) -> Option<Term<'b>> {
    let &x = inputs.first()?;
    Some(match *primitive {
        Primitive::Unary(Unary::HardSwish) => x * x.unary(Unary::HardSigmoid { slope: 1.0 / 6.0, offset: 0.5 }),
        Primitive::Unary(Unary::Gelu { by_tanh: false }) => x * ((x / SQRT_2).unary(Unary::Erf) + 1.0) * 0.5,
        Primitive::Unary(Unary::Gelu { by_tanh: true }) => {
            let inner = (x + x.binary(Binary::Pow, 3.0) * 0.044715) * FRAC_2_PI.sqrt();
            x * 0.5 * (inner.unary(Unary::Tanh) + 1.0)
        }
        Primitive::LayerNorm { axis, epsilon } => {
            let mean = |of: Term<'b>| of.reduce(Reduction::Mean, &(axis..x.rank()).collect::<Vec<_>>(), true);
            let centred = x - mean(x);
            centred / (mean(centred.binary(Binary::Pow, 2.0)) + f64::from(epsilon)).unary(Unary::Sqrt) * inputs[1]
                + inputs[2]
        }
        _ => return None,
    })
}
