//! C has no tensors whose sizes depend on data. This fixes the sizes that only seem to.

use crate::program::{Binary, Block, Primitive, Program, Rebuilder, Size, Step, Term, Type, Value};
use crate::tensor::{DType, TensorResult};

/// A loop whose sizes change from pass to pass is unrolled, until the program has had this many steps.
const MOST_STEPS: usize = 50_000;
/// How far back the bounds of a slice are followed.
const DEEPEST_BOUND: usize = 16;

pub(super) fn is_fixed(ty: &Type) -> bool {
    !ty.is_sequence && ty.sizes().is_some()
}

pub(super) fn fixed(program: Program) -> TensorResult<Program> {
    program.rebuilt(|pass, step| match &step.primitive {
        Primitive::Slice { axes, steps } => Some(vec![window(pass, step, axes, steps)?]),
        Primitive::Loop if has_open_sizes(&pass.builder.program(), &step.blocks[0]) => {
            narrowed(pass, step).or_else(|| unrolled(pass, step))
        }
        primitive => Some(vec![unpacked(primitive, &pass.inputs(step))?]),
    })
}

/// Weights that are stored in fewer bits, as the numbers that they stand for.
fn unpacked<'b>(primitive: &Primitive, inputs: &[Term<'b>]) -> Option<Term<'b>> {
    if !(primitive.is_elementwise() || matches!(primitive, Primitive::Dequantize { .. })) {
        return None;
    }
    let lens: Vec<_> = inputs.iter().map(|input| Some(input.constant()?.len())).collect::<Option<_>>()?;
    let largest = inputs[lens.iter().position(|len| Some(len) == lens.iter().max())?];
    let fits_largest = |input: &Term| {
        let mut sizes = input.dims().into_iter().rev().zip(largest.dims().into_iter().rev());
        input.rank() <= largest.rank() && sizes.all(|(own, other)| own == other || own == Size::ONE)
    };
    let grows = primitive.is_elementwise() && !inputs.iter().all(fits_largest);
    if grows { None } else { largest.builder.evaluated(primitive, inputs) }
}

/// A slice whose start is computed but whose length is not, as a gather, which checks that it is within the tensor.
fn window<'b>(pass: &Rebuilder<'b, '_>, step: &Step, axes: &[usize], steps: &[i64]) -> Option<Term<'b>> {
    let (builder, &[mut x, starts, ends]) = (pass.builder, &pass.inputs(step)[..]) else { return None };
    if starts.constant().is_some() && ends.constant().is_some() {
        return None;
    }
    let result = builder.term(step.outputs[0]);
    for (at, (&axis, &by)) in axes.iter().zip(steps).enumerate() {
        let ((start_base, start), (end_base, end)) = (offset_form(starts, at), offset_form(ends, at));
        if start_base.is_none() && end_base.is_none() {
            let primitive = Primitive::Slice { axes: [axis][..].into(), steps: [by][..].into() };
            x = x.apply(primitive, &[builder.ints(&[start]), builder.ints(&[end])]);
            continue;
        }
        let (size, mut first) = (x.known(axis)?, starts.range(0, at..at + 1));
        let len = match result.known(axis) {
            Some(len) => len,
            None if start_base == end_base && by > 0 => {
                first = ends.range(0, at..at + 1).less(0).select(first + size as i64, first);
                usize::try_from(end.checked_sub(start)?).ok()?.div_ceil(by as usize)
            }
            None => return None,
        };
        if len > size {
            return None;
        }
        x = x.gather(axis, first + builder.ints(&(0..len as i64).map(|place| place * by).collect::<Vec<_>>()));
    }
    Some(x)
}

/// An element of an integer tensor, as a number that is added to some other element, or to nothing.
fn offset_form(mut term: Term, mut at: usize) -> (Option<(Value, usize)>, i64) {
    let len = |term: Term| term.ty().shape().element_count().unwrap_or(0);
    let number = |term: Term, at: usize| term.elements()?.get(at % len(term).max(1))?.number();
    let mut offset = 0_i64;
    for _ in 0..DEEPEST_BOUND {
        if let Some(number) = number(term, at) {
            return (None, offset.wrapping_add(number));
        }
        let Some((primitive, inputs)) = term.definition().filter(|_| term.rank() <= 1) else { break };
        match (&primitive, &inputs[..]) {
            (Primitive::Cast(_), &[inner]) if matches!(inner.dtype(), DType::INT32 | DType::INT64) => term = inner,
            (_, &[inner, ..]) if primitive.is_reshape() => term = inner,
            (Primitive::Concat(_), parts) if parts.iter().all(|&part| len(part) > 0) => {
                for &part in parts {
                    term = part;
                    let Some(later) = at.checked_sub(len(part)) else { break };
                    at = later;
                }
            }
            (Primitive::Slice { steps, .. }, &[inner, start, _]) if steps[..] == [1] => {
                let Some(Ok(start)) = start.int().map(usize::try_from) else { break };
                (term, at) = (inner, at + start);
            }
            (&Primitive::Binary(kind @ (Binary::Add | Binary::Sub)), &[a, b]) => {
                let (inner, added) = match (number(a, at), number(b, at)) {
                    (_, Some(b)) => (a, if kind == Binary::Add { b } else { b.wrapping_neg() }),
                    (Some(a), _) if kind == Binary::Add => (b, a),
                    _ => break,
                };
                (term, at, offset) = (inner, at % len(inner).max(1), offset.wrapping_add(added));
            }
            _ => break,
        }
    }
    (Some((term.value, at)), offset)
}

fn has_open_sizes(program: &Program, body: &Block) -> bool {
    let mut values = program.nested_steps(body).flat_map(|step| &step.outputs).chain(&body.params);
    values.any(|&value| !is_fixed(program.ty(value)))
}

/// The loop with variables of the sizes that they start with, if they keep those.
fn narrowed<'b>(pass: &Rebuilder<'b, '_>, step: &Step) -> Option<Vec<Term<'b>>> {
    let (builder, inputs) = (pass.builder, pass.inputs(step));
    if builder.step_count() > MOST_STEPS || !inputs.iter().all(|input| is_fixed(&input.ty())) {
        return None;
    }
    builder.open(Block::default());
    let mut params = vec![builder.pass_param()];
    params.extend(inputs[2..].iter().map(|first| builder.param(first.ty())));
    let results = pass.inline(&step.blocks[0], &params);
    let body = builder.close(&results);
    let keeps_sizes = params.iter().zip(&results).skip(1).all(|(param, result)| param.ty() == result.ty());
    if !keeps_sizes || has_open_sizes(&builder.program(), &body) {
        return None;
    }
    builder.set_name(step.name.clone());
    Some(builder.step(Primitive::Loop, &inputs, vec![body]))
}

fn unrolled<'b>(pass: &Rebuilder<'b, '_>, step: &Step) -> Option<Vec<Term<'b>>> {
    let (builder, body, mut carried) = (pass.builder, &step.blocks[0], pass.inputs(step));
    let (most_passes, mut goes_on) = (carried.remove(0).int()?, carried.remove(0));
    let mut scanned = vec![Vec::new(); body.results.len() - body.params.len()];
    for number in 0..most_passes {
        if !goes_on.bool()? {
            break;
        }
        if builder.step_count().max(number as usize) > MOST_STEPS {
            return None;
        }
        carried.insert(0, builder.int(number));
        carried = pass.inline(body, &carried);
        for (items, item) in scanned.iter_mut().zip(carried.split_off(body.params.len())) {
            items.push(item.unsqueeze(&[0]));
        }
        goes_on = carried.remove(0);
    }
    for items in scanned {
        if items.is_empty() {
            return None;
        }
        carried.push(builder.concat(&items, 0));
    }
    Some(carried)
}
