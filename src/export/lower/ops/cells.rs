//! The fused cells of recurrent nets.

use crate::export::lower::list::grown;
use crate::export::lower::site::{Lowering, Site};
use crate::ops::Attr;
use crate::program::{Block, Primitive, Term, Unary};
use crate::tensor::{DType, TensorResult};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::several(&["LSTMBlockCell"], |node| Ok(lstm_step(node, node.inputs(), 3)?.to_vec())),
    Lowering::several(&["BlockLSTM", "BlockLSTMV2"], lstm),
    Lowering::several(&["GRUBlockCell"], gru_step),
];

/// The products of `[x, state]` with the weights of `N` gates.
fn gates<'b, const N: usize>(
    x: Term<'b>,
    state: Term<'b>,
    weights: Term<'b>,
    bias: Term<'b>,
) -> TensorResult<[Term<'b>; N]> {
    let Some(width) = weights.known(1) else { fail!("the size of its weights is not known") };
    let parts = (x.builder.concat(&[x, state], 1).matmul(weights) + bias).split(1, &[width / N; N]);
    Ok(std::array::from_fn(|gate| parts[gate]))
}

/// The op's seven outputs. Its weights, peepholes and bias are the inputs from `first_weights` on.
fn lstm_step<'b>(
    node: &Site<'_, 'b>,
    [x, cell, hidden]: [Term<'b>; 3],
    first_weights: usize,
) -> TensorResult<[Term<'b>; 7]> {
    let [weights, input_peephole, forget_peephole, output_peephole, bias] =
        std::array::from_fn(|at| node.input(first_weights + at));
    let [input, mut candidate, mut forget, output] = gates(x, hidden, weights, bias)?;
    if node.op.name() == "BlockLSTMV2" {
        std::mem::swap(&mut candidate, &mut forget);
    }
    let gate = |sum: Term<'b>, cell: Term<'b>, peephole: Term<'b>| {
        if node.flag("use_peephole") { sum + cell * peephole } else { sum }.unary(Unary::Sigmoid)
    };
    let forget_bias = node.op.attr("forget_bias").and_then(Attr::float).unwrap_or(0.0);
    let (input, forget) =
        (gate(input, cell, input_peephole), gate(forget + f64::from(forget_bias), cell, forget_peephole));
    let candidate = candidate.unary(Unary::Tanh);
    let mut cell = input * candidate + forget * cell;
    let limit = f64::from(node.op.required("cell_clip", Attr::float)?);
    if limit > 0.0 {
        cell = cell.unary(Unary::Clip { low: -limit, high: limit });
    }
    let (output, squashed) = (gate(output, cell, output_peephole), cell.unary(Unary::Tanh));
    Ok([input, cell, forget, output, candidate, squashed, output * squashed])
}

/// The steps past the length that input 0 gives are zeros.
fn lstm<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let (builder, [length, x, first_cell, first_hidden]) = (node.builder, node.inputs());
    let always = builder.scalar(DType::BOOL, 1.0);
    builder.open(Block::default());
    let step_inputs =
        [x.gather(0, builder.pass_param()), builder.param(first_cell.ty()), builder.param(first_hidden.ty())];
    let outputs = lstm_step(node, step_inputs, 4);
    let results = outputs.iter().flat_map(|outputs| [always, outputs[1], outputs[6]].into_iter().chain(*outputs));
    let body = builder.close(&results.collect::<Vec<_>>());
    outputs?;
    let all = builder.step(Primitive::Loop, &[length, always, first_cell, first_hidden], vec![body]);
    Ok(all.into_iter().skip(2).map(|steps| grown(steps, x.size(0))).collect())
}

fn gru_step<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    let [x, hidden, gate_weights, weights, gate_bias, bias] = node.inputs();
    let [reset, update] = gates(x, hidden, gate_weights, gate_bias)?.map(|gate| gate.unary(Unary::Sigmoid));
    let [candidate] = gates(x, hidden * reset, weights, bias)?.map(|sum| sum.unary(Unary::Tanh));
    Ok(vec![reset, update, candidate, update * (hidden - candidate) + candidate])
}
