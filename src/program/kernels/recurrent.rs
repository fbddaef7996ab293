//! LSTMs and GRUs, a pass at a time.

use super::call;
use super::elementwise::{binary, unary};
use crate::ops::copy;
use crate::program::{Binary, Cell, Direction, Recurrence};
use crate::tensor::{Tensor, TensorResult};

pub(super) fn evaluate(recurrence: &Recurrence, inputs: &[Tensor]) -> TensorResult<Vec<Tensor>> {
    let mut directions = Vec::new();
    for at in 0..recurrence.direction.count() {
        let own = inputs[1..].iter().map(|input| item(input, at)).collect::<TensorResult<Vec<_>>>()?;
        let goes_back = at == 1 || recurrence.direction == Direction::Backward;
        directions.push(one_way(recurrence, &inputs[0], &own, goes_back)?);
    }
    let joined = |at: usize| {
        let parts: Vec<_> = directions.iter().map(|results| &results[at]).collect();
        copy::concat(&parts, parts[0].rank() - 3)
    };
    (0..directions[0].len()).map(joined).collect()
}

fn item(tensor: &Tensor, index: usize) -> TensorResult<Tensor> {
    copy::along(tensor, 0, index, 1, 1)?.reshaped(&tensor.dims()[1..])
}

fn add(a: &Tensor, b: &Tensor) -> TensorResult<Tensor> {
    binary(Binary::Add, a, b)
}

fn mul(a: &Tensor, b: &Tensor) -> TensorResult<Tensor> {
    binary(Binary::Mul, a, b)
}

/// One gate's share of the weights and the bias.
struct Dense {
    weights: Tensor,
    bias: Tensor,
}

impl Dense {
    fn of(&self, x: &Tensor) -> TensorResult<Tensor> {
        add(&call("BatchMatMulV2", &[x, &self.weights])?, &self.bias)
    }
}

/// The results for one direction, whose weights, bias and first states are `own`.
fn one_way(recurrence: &Recurrence, x: &Tensor, own: &[Tensor], goes_back: bool) -> TensorResult<Vec<Tensor>> {
    let (cell, steps, batch, units) = (recurrence.cell, x.dims()[0], x.dims()[1], own[1].dims()[1]);
    let dense = |side: usize, gate: usize| {
        let weights = copy::transpose(&copy::along(&own[side], 0, gate * units, units, 1)?, &[1, 0])?;
        TensorResult::Ok(Dense {
            weights,
            bias: copy::along(&own[2], 0, (side * cell.gates() + gate) * units, units, 1)?,
        })
    };
    let gates =
        (0..cell.gates()).map(|gate| Ok([dense(0, gate)?, dense(1, gate)?])).collect::<TensorResult<Vec<_>>>()?;
    let mut states = own[3..].to_vec();
    states.resize(cell.states(), copy::zeros(x.dtype(), &[batch, units])?);

    let mut outputs = vec![copy::zeros(x.dtype(), &[0, 1, batch, units])?; steps.max(1)];
    for pass in 0..steps {
        let time = if goes_back { steps - 1 - pass } else { pass };
        states = next_states(recurrence, &gates, &item(x, time)?, &states)?;
        outputs[time] = states[0].reshaped(&[1, 1, batch, units])?;
    }
    let all = copy::concat(&outputs.iter().collect::<Vec<_>>(), 0);
    [all].into_iter().chain(states.iter().map(|state| state.reshaped(&[1, batch, units]))).collect()
}

/// Each gate has a layer for the input and one for the state.
fn next_states(
    recurrence: &Recurrence,
    gates: &[[Dense; 2]],
    x: &Tensor,
    states: &[Tensor],
) -> TensorResult<Vec<Tensor>> {
    let activated = |at: usize, sum: Tensor| recurrence.activations[at].map_or(Ok(sum.clone()), |it| unary(it, &sum));
    let sum = |at: usize, state: &Tensor| add(&gates[at][0].of(x)?, &gates[at][1].of(state)?);
    let gate = |at: usize| activated(0, sum(at, &states[0])?);
    match recurrence.cell {
        Cell::Lstm => {
            let candidate = activated(1, sum(3, &states[0])?)?;
            let memory = add(&mul(&gate(2)?, &states[1])?, &mul(&gate(0)?, &candidate)?)?;
            Ok(vec![mul(&gate(1)?, &activated(2, memory.clone())?)?, memory])
        }
        Cell::Gru { resets_after } => {
            let argument = if resets_after {
                add(&gates[2][0].of(x)?, &mul(&gate(1)?, &gates[2][1].of(&states[0])?)?)?
            } else {
                sum(2, &mul(&gate(1)?, &states[0])?)?
            };
            let (update, candidate) = (gate(0)?, activated(1, argument)?);
            let rest = binary(Binary::Sub, &Tensor::from_f64s(x.dtype(), &[], &[1.0])?, &update)?;
            Ok(vec![add(&mul(&update, &states[0])?, &mul(&rest, &candidate)?)?])
        }
    }
}
