use super::layer::reversed;
use super::recognized;
use crate::export::passes::testing::{OPEN, input, program, steps_after, weights};
use crate::program::{Block, Combine, Primitive, Term, Unary};
use crate::tensor::DType;

const UNITS: usize = 4;
/// Time, batch and features.
const SEQUENCE: &[usize] = &[OPEN, OPEN, 2];

/// Gives the next states from a row and the states.
type Cell = for<'b> fn(Term<'b>, &[Term<'b>]) -> Vec<Term<'b>>;

/// The last states, and then the first state over time.
fn looped<'b>(x: Term<'b>, first: &[Term<'b>], cell: impl Fn(Term<'b>, &[Term<'b>]) -> Vec<Term<'b>>) -> Vec<Term<'b>> {
    let builder = x.builder;
    let (count, always) = (x.size(0).reshape_to(&[]), builder.scalar(DType::BOOL, 1.0));
    builder.open(Block::default());
    let pass = builder.pass_param();
    let states: Vec<_> = first.iter().map(|state| builder.param(state.ty())).collect();
    let next = cell(x.gather(0, pass.cast(DType::INT32)), &states);
    let body = builder.close(&[&[always], &next[..], &next[..1]].concat());
    builder.step(Primitive::Loop, &[&[count, always], first].concat(), vec![body])
}

fn zeros(x: Term) -> Term {
    x.builder.zeros(DType::FLOAT, x.builder.concat(&[x.size(1), x.builder.ints(&[UNITS as i64])], 0))
}

fn dense(x: Term, gates: usize) -> Term {
    let width = gates * UNITS;
    x.apply(Primitive::MatMul, &[weights(x, &[x.known(1).unwrap(), width]), weights(x, &[width])])
}

fn sigmoid(x: Term) -> Term {
    x.unary(Unary::Sigmoid)
}

fn tanh(x: Term) -> Term {
    x.unary(Unary::Tanh)
}

fn lstm<'b>(x: Term<'b>, states: &[Term<'b>]) -> Vec<Term<'b>> {
    let gates = (dense(x, 4) + dense(states[0], 4)).split(1, &[UNITS; 4]);
    let memory = sigmoid(gates[1]) * states[1] + sigmoid(gates[0]) * tanh(gates[2]);
    vec![sigmoid(gates[3]) * tanh(memory), memory]
}

/// As TensorFlow 1 spells it, with a relu.
fn joined_lstm<'b>(x: Term<'b>, states: &[Term<'b>]) -> Vec<Term<'b>> {
    let gates = dense(x.builder.concat(&[x, states[0]], 1), 4).split(1, &[UNITS; 4]);
    let memory = gates[1].unary(Unary::Relu) * sigmoid(gates[0]) + states[1] * sigmoid(gates[2] + 1.0);
    vec![memory.unary(Unary::Relu) * sigmoid(gates[3]), memory]
}

fn gru_reset_after<'b>(x: Term<'b>, states: &[Term<'b>]) -> Vec<Term<'b>> {
    let (own, fed_back) = (dense(x, 3).split(1, &[UNITS; 3]), dense(states[0], 3));
    let fed_back = |gate: usize| fed_back.range(1, gate * UNITS..(gate + 1) * UNITS);
    let (update, reset) = (sigmoid(own[0] + fed_back(0)), sigmoid(own[1] + fed_back(1)));
    vec![update * states[0] + (1.0 - update) * tanh(own[2] + reset * fed_back(2))]
}

/// With hard sigmoids, and no activation of the candidate.
fn gru_reset_before<'b>(x: Term<'b>, states: &[Term<'b>]) -> Vec<Term<'b>> {
    let gate = || (dense(x, 1) + dense(states[0], 1)).unary(Unary::HardSigmoid { slope: 0.2, offset: 0.5 });
    let candidate = dense(x, 1) + dense(gate() * states[0], 1);
    vec![candidate + gate() * (states[0] - candidate)]
}

const CELLS: [(Cell, usize); 4] = [(lstm, 2), (joined_lstm, 2), (gru_reset_after, 1), (gru_reset_before, 1)];

#[test]
fn cells_become_one_step() {
    for (cell, states) in CELLS {
        let found = steps_after(recognized, program(SEQUENCE, |x| looped(x, &vec![zeros(x); states], cell)));
        assert_eq!(found, format!("Recurrent{}", " Squeeze".repeat(states + 1)));
    }
}

#[test]
fn first_states_are_kept_and_broadcast() {
    for (cell, states) in CELLS {
        let given = |x: Term<'_>| -> Vec<_> { (0..states).map(|_| input(x.builder, &[OPEN, UNITS]).value).collect() };
        let found = steps_after(recognized, program(SEQUENCE, |x| looped(x, &x.builder.terms(&given(x)), cell)));
        assert!(found.contains("Recurrent") && !found.contains("Loop"), "{found}");
    }
}

#[test]
fn weights_that_are_fed_stay_in_a_loop() {
    let before = program(SEQUENCE, |x| {
        let fed = input(x.builder, &[UNITS, UNITS]) * 0.1;
        looped(x, &[zeros(x)], |x, states| {
            let gate = || sigmoid(dense(x, 1) + states[0].matmul(fed));
            let candidate = tanh(dense(x, 1) + dense(gate() * states[0], 1));
            vec![candidate + gate() * (states[0] - candidate)]
        })
    });
    assert!(steps_after(recognized, before).contains("Loop"));
}

#[test]
fn the_last_output_is_the_last_state() {
    let last_of = |all: fn(Term) -> Term, index| {
        steps_after(recognized, program(&[5, OPEN, 2], |x| vec![all(x).gather(0, x.builder.int(index))]))
    };
    fn forward(x: Term) -> Term {
        looped(x, &[zeros(x)], gru_reset_after)[1]
    }
    assert_eq!(last_of(forward, 4), "Recurrent Squeeze");
    assert_eq!(last_of(|x| forward(reversed(x, 0)), 4), "Recurrent Squeeze");
    assert_eq!(last_of(forward, 3), "Recurrent Squeeze Gather");
    assert_eq!(last_of(|x| reversed(forward(x), 0), 4), "Recurrent Squeeze Slice Gather");
}

#[test]
fn both_directions_are_one_step() {
    fn bidirectional(x: Term, backward_cell: Cell) -> Vec<Term> {
        let x = x.transpose(&[1, 0, 2]);
        let outputs = |x, cell| looped(x, &[zeros(x); 2], cell)[2].transpose(&[1, 0, 2]);
        let backward = reversed(outputs(reversed(x, 0), backward_cell), 1);
        vec![x.builder.concat(&[outputs(x, lstm), backward], 2)]
    }
    let after = |dims, cell| steps_after(recognized, program(dims, |x| bidirectional(x, cell)));
    assert_eq!(after(SEQUENCE, lstm), "Transpose Recurrent Transpose Reshape");
    assert_eq!(after(&[1, 5, 2], lstm), "Reshape Recurrent Reshape");
    let time_first = program(SEQUENCE, |x| vec![bidirectional(x, lstm)[0].transpose(&[1, 0, 2])]);
    assert_eq!(steps_after(recognized, time_first), "Transpose Recurrent Transpose Reshape");
    assert_eq!(after(SEQUENCE, joined_lstm).matches("Recurrent").count(), 2);
}

#[test]
fn a_list_of_the_last_output_alone() {
    let before = program(&[5, 3, 2], |x| {
        let first = [zeros(x), zeros(x).unsqueeze(&[0])];
        let outputs = looped(x, &first, |x, states| {
            let output = gru_reset_after(x, states)[0];
            vec![output, states[1].apply(Primitive::ScatterNd(Combine::Replace), &[x.builder.ints(&[0]), output])]
        });
        vec![outputs[1]]
    });
    assert_eq!(steps_after(recognized, before), "Recurrent");
}

#[test]
fn other_cells_stay_loops_without_the_product_of_their_input() {
    let others: [Cell; 4] = [
        |x, states| vec![tanh(dense(x.builder.concat(&[states[0], x], 1), 1)), states[1]],
        |x, states| lstm(x, states).into_iter().map(|state| state * 0.9).collect(),
        |x, states| lstm(x, states).into_iter().rev().collect(),
        // The output gate looks at the memory.
        |x, states| {
            let gates = (dense(x, 4) + dense(states[0], 4)).split(1, &[UNITS; 4]);
            let memory = sigmoid(gates[1]) * states[1] + sigmoid(gates[0]) * tanh(gates[2]);
            vec![sigmoid(gates[3] + memory) * tanh(memory), memory]
        },
    ];
    for cell in others {
        let found = steps_after(recognized, program(SEQUENCE, |x| looped(x, &[zeros(x); 2], cell)));
        let (before, inside) = found.split_once("Loop").expect(&found);
        assert_eq!((before.matches("MatMul").count(), inside.matches("MatMul").count()), (1, 1), "{found}");
    }
}
