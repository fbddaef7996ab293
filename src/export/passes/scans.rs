//! A list to which each pass of a loop writes its own item becomes a scanned result, and is not copied in every pass.

use crate::export::lower::list::grown;
use crate::program::{Block, Combine, Primitive, Program, Rebuilder, Sequence, Size, Step, Term, Value};
use crate::support::HashSet;
use crate::tensor::TensorResult;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::export) enum Scanning {
    AllLists,
    /// A list of a fixed size stays, for a back end that writes to it in place.
    OpenLists,
}

pub(in crate::export) fn scanned(program: Program, scanning: Scanning) -> TensorResult<Program> {
    if !program.all_steps().any(|step| step.primitive == Primitive::Loop) {
        return Ok(program);
    }
    // Only then must the items of a sequence have one shape.
    let stacks = program.all_steps().filter(|step| step.primitive == Primitive::Sequence(Sequence::Stack));
    let only_stacked: HashSet<_> = stacks.map(|step| step.inputs[0]).filter(|&list| program.uses(list) == 1).collect();
    program.rebuilt(|pass, step| {
        (step.primitive == Primitive::Loop).then(|| with_scans(pass, step, &only_stacked, scanning))
    })
}

/// What a pass does to a variable that collects items.
#[derive(Clone, Copy)]
enum Collecting<'b> {
    /// Replaces the row of its own number, in a list that may grow by that.
    Writes(Term<'b>),
    Appends(Term<'b>),
}

fn with_scans<'b>(
    pass: &Rebuilder<'b, '_>,
    step: &Step,
    only_stacked: &HashSet<Value>,
    scanning: Scanning,
) -> Vec<Term<'b>> {
    let (builder, inputs, old) = (pass.builder, pass.inputs(step), &step.blocks[0]);
    builder.open(Block::default());
    let params = builder.params_like(old);
    let mut results = pass.inline(old, &params);
    let collecting = |at: usize| {
        let is_sequence = params[1 + at].ty().is_sequence;
        if scanning == Scanning::OpenLists && !is_sequence && params[1 + at].ty().sizes().is_some() {
            return None;
        }
        let is_filled_alike = only_stacked.contains(&step.outputs[at]) && unstacked(inputs[2 + at]).is_some();
        collecting(params[1 + at], results[1 + at], params[0]).filter(|_| !is_sequence || is_filled_alike)
    };
    let collected: Vec<_> = (0..params.len() - 1).filter_map(|at| Some((at, collecting(at)?))).collect();
    results.extend(collected.iter().map(|(_, Collecting::Writes(item) | Collecting::Appends(item))| *item));
    let body = builder.close(&results);
    builder.set_name(step.name.clone());
    let mut outputs = builder.step(Primitive::Loop, &inputs, vec![body]);
    // The variables stay, and are dropped if nothing else reads them.
    let scans = outputs.split_off(step.outputs.len().min(outputs.len()));
    for ((at, collecting), items) in collected.into_iter().zip(scans) {
        let first = inputs[2 + at];
        if let Some(whole) = joined(unstacked(first).unwrap_or(first), items, collecting) {
            outputs[at] =
                if first.ty().is_sequence { whole.apply(Primitive::Sequence(Sequence::Unstack), &[]) } else { whole };
        }
    }
    outputs
}

fn unstacked(list: Term) -> Option<Term> {
    if let (Primitive::Sequence(Sequence::Unstack), inputs) = list.definition()? { Some(inputs[0]) } else { None }
}

fn collecting<'b>(param: Term<'b>, result: Term<'b>, pass: Term<'b>) -> Option<Collecting<'b>> {
    let is_pass = |index: Term| index.rank() <= 1 && index.elements() == pass.elements();
    let (primitive, inputs) = result.definition()?;
    match (primitive, &inputs[..]) {
        (Primitive::ScatterNd(Combine::Replace), &[list, index, item]) if is_pass(index) => {
            (list == param || list == grown(param, pass.reshape_to(&[1]) + 1)).then_some(Collecting::Writes(item))
        }
        (Primitive::Concat(0), &[list, row]) if list == param && row.known(0) == Some(1) => {
            Some(Collecting::Appends(row.squeeze(&[0])))
        }
        (Primitive::Sequence(Sequence::Insert), &[list, item]) if list == param => Some(Collecting::Appends(item)),
        (Primitive::Sequence(Sequence::Insert), &[list, item, index]) if is_pass(index) => {
            let (Primitive::Sequence(Sequence::Erase), erased) = list.definition()? else { return None };
            (erased == [param, index]).then_some(Collecting::Writes(item))
        }
        _ => None,
    }
}

/// The list after the loop, from the one before it and the items of the passes.
fn joined<'b>(first: Term<'b>, items: Term<'b>, collecting: Collecting<'b>) -> Option<Term<'b>> {
    let builder = first.builder;
    let is_blank = first.dims().contains(&Size::ZERO) || is_zeros(first);
    let fits = first.dims().get(1..) == items.dims().get(1..);
    match collecting {
        _ if first.known(0) == Some(0) => Some(items),
        Collecting::Appends(_) => fits.then(|| builder.concat(&[first, items], 0)),
        Collecting::Writes(_) if first.dims()[0] == items.dims()[0] => Some(items),
        Collecting::Writes(_) if is_blank => Some(grown(items, first.size(0))),
        Collecting::Writes(_) => {
            fits.then(|| builder.concat(&[items, first.slice(0, items.size(0), builder.ints(&[i64::MAX]))], 0))
        }
    }
}

fn is_zeros(term: Term) -> bool {
    let filler = if let Some((Primitive::Expand, inputs)) = term.definition() { inputs[0] } else { term };
    filler.uniform() == Some(0.0)
}
