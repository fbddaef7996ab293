//! The block cells of `tf.contrib.rnn`.

use super::draft::{Draft, Part};
use crate::ops::{Attr, Operation, Size};
use crate::tensor::{DType, TensorResult};

/// What stays the same from one step of an LSTM to the next.
struct Lstm<'d> {
    weights: Part<'d>,
    bias: Part<'d>,
    /// Of the input, forget and output gates.
    peepholes: [Option<Part<'d>>; 3],
    forget_bias: f64,
    clip: f64,
    forgets_second: bool,
}

impl<'d> Lstm<'d> {
    /// For an input of `[batch, features]`.
    fn new(
        [batch, features]: [Size; 2],
        [memory, output, weights, input_peephole, forget_peephole, output_peephole, bias]: [Part<'d>; 7],
    ) -> TensorResult<Self> {
        let (node, units) = (memory.draft, memory.dim(1));
        memory.expect_floats()?;
        memory.expect("cs_prev", &[&batch, &units])?;
        output.expect("h_prev", &[&batch, &units])?;
        weights.expect("weights", &[&(&features + &units), &(&units * &Size::of(4))])?;
        let mut peepholes = [None; 3];
        if node.flag("use_peephole") {
            peepholes = [input_peephole, forget_peephole, output_peephole].map(Some);
            peepholes.iter().flatten().try_for_each(|peephole| peephole.expect("peephole", &[&units]))?;
        }
        Ok(Self {
            weights,
            bias,
            peepholes,
            forget_bias: node.op.attr("forget_bias").and_then(Attr::float).unwrap_or(0.0).into(),
            clip: node.op.required("cell_clip", Attr::float)?.into(),
            forgets_second: node.op.name() == "BlockLSTMV2",
        })
    }

    /// The op's seven outputs, of which the second is the next memory and the last the next output.
    fn step(&self, x: Part<'d>, memory: Part<'d>, output: Part<'d>) -> [Part<'d>; 7] {
        let sums = x.draft.concat(&[x, output], 1).dense(self.weights, self.bias);
        let [input, mut candidate, mut forget, shown] = sums.columns();
        if self.forgets_second {
            std::mem::swap(&mut candidate, &mut forget);
        }
        if self.forget_bias != 0.0 {
            forget = forget + self.forget_bias;
        }
        let gate = |index: usize, sum: Part<'d>, memory: Part<'d>| {
            self.peepholes[index].map_or(sum, |peephole| sum + memory * peephole).map("Sigmoid")
        };
        let (input, forget, candidate) = (gate(0, input, memory), gate(1, forget, memory), candidate.map("Tanh"));
        let mut memory = input * candidate + forget * memory;
        if self.clip > 0.0 {
            memory = memory.with("Maximum", -self.clip).with("Minimum", self.clip);
        }
        let (shown, squashed) = (gate(2, shown, memory), memory.map("Tanh"));
        [input, memory, forget, shown, candidate, squashed, shown * squashed]
    }
}

pub(super) fn lstm_cell<'d>(node: &'d Draft<'d>) -> TensorResult<Vec<Part<'d>>> {
    let [x, others @ ..] = node.inputs::<8>()?;
    Ok(Lstm::new([x.dim(0), x.dim(1)], others)?.step(x, others[0], others[1]).to_vec())
}

/// The steps past the count that input 0 gives are zeros.
pub(super) fn lstm<'d>(node: &'d Draft<'d>) -> TensorResult<Vec<Part<'d>>> {
    let [count, x, others @ ..] = node.inputs::<9>()?;
    let (time, batch) = (x.dim(0), x.dim(1));
    count.expect("seq_len_max", &[])?;
    x.expect("input", &[&time, &batch, &x.dim(2)])?;
    let (cell, is_whole) = (Lstm::new([batch.clone(), x.dim(2)], others)?, count.number().is_same(&time));

    let count = if is_whole { x.length() } else { count.map(Operation::new("Cast").with("DstT", DType::INT32)) };
    let mut results = node.scan(count, &others[..2], |pass, states| {
        let outputs = cell.step(x.row(pass), states[0], states[1]);
        [&[outputs[1], outputs[6]], &outputs[..]].concat()
    });
    let mut stacks = results.split_off(2);
    if !is_whole {
        let after_time = node.ints(&[0, 1, 0, 0, 0, 0]).with_ints("Reshape", &[3, 2]);
        let paddings = after_time * (x.length() - count);
        for stack in &mut stacks {
            *stack = stack.with("Pad", paddings);
            stack.expect("output", &[&time, &batch, &others[0].dim(1)])?;
        }
    }
    Ok(stacks)
}

pub(super) fn gru_cell<'d>(node: &'d Draft<'d>) -> TensorResult<Vec<Part<'d>>> {
    let [x, state, gate_weights, weights, gate_bias, bias] = node.inputs()?;
    x.expect_floats()?;
    let (units, depth) = (state.dim(1), &x.dim(1) + &state.dim(1));
    gate_weights.expect("w_ru", &[&depth, &(&units * &Size::of(2))])?;
    weights.expect("w_c", &[&depth, &units])?;
    let [reset, update] =
        node.concat(&[x, state], 1).dense(gate_weights, gate_bias).columns().map(|it| it.map("Sigmoid"));
    let candidate = node.concat(&[x, state * reset], 1).dense(weights, bias).map("Tanh");
    Ok(vec![reset, update, candidate, update * (state - candidate) + candidate])
}
