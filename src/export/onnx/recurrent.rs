//! The attributes of `LSTM` and `GRU`.

use super::messages::Node;
use super::ops::unary;
use crate::program::{Activation, Cell, Direction, Recurrence, Type, Unary};
use crate::tensor::TensorResult;

/// Where the lengths of the sequences would stand among the inputs.
const LENGTHS: usize = 4;

pub(super) fn node(mut node: Node, recurrence: &Recurrence, state_weights: &Type) -> TensorResult<Node> {
    let Some(units) = state_weights.dims[2].known() else { fail!("the number of its units is not known") };
    if node.inputs.len() > LENGTHS {
        node.inputs.insert(LENGTHS, String::new());
    }
    let direction = match recurrence.direction {
        Direction::Forward => "forward",
        Direction::Backward => "reverse",
        Direction::Both => "bidirectional",
    };
    node = node.int("hidden_size", units).text("direction", direction);
    if let Cell::Gru { resets_after } = recurrence.cell {
        node = node.int("linear_before_reset", resets_after);
    }
    let is_usual = recurrence.activations[0] == Some(Unary::Sigmoid)
        && recurrence.activations[1..].iter().all(|&it| it == Some(Unary::Tanh));
    if is_usual {
        return Ok(node);
    }

    let all = recurrence.activations.repeat(recurrence.direction.count());
    node = node.texts("activations", all.iter().map(|activation| activation.map_or("Affine", unary)));
    // Each list has an entry only for the activations that take one.
    let (alphas, betas): (Vec<_>, Vec<_>) = all.into_iter().map(settings).unzip();
    for (name, list) in [("activation_alpha", alphas), ("activation_beta", betas)] {
        if list.iter().any(Option::is_some) {
            node = node.floats(name, list.into_iter().flatten());
        }
    }
    Ok(node)
}

fn settings(activation: Activation) -> (Option<f32>, Option<f32>) {
    match activation {
        None => (Some(1.0), Some(0.0)),
        Some(Unary::HardSigmoid { slope, offset }) => (Some(slope), Some(offset)),
        Some(Unary::LeakyRelu(slope)) => (Some(slope), None),
        Some(Unary::Elu) => (Some(1.0), None),
        Some(_) => (None, None),
    }
}
