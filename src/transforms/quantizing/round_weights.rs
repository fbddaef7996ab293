use std::num::NonZeroU32;

use crate::graph::Graph;
use crate::pattern::Skip;
use crate::transforms::shared::weights::{Tally, Weights, nearest};
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "round_weights",
    "Rounds each float constant of 16 values or more to a few evenly spaced values. The file keeps its size but \
     compresses far better, and results change a little. Tensors with NaN or infinity stay.",
    run,
)
.with_params(&[Param::new("num_steps", Kind::Count, "How many steps to cut each tensor's range into.").default("256")])
.changes("precision is lost");

/// Smaller tensors tend to be thresholds and factors, where every digit counts.
const MINIMUM_SIZE: usize = 16;

/// Moves each value to the middle of its step. As in TensorFlow's tool, the maximum begins a step of its own.
fn round(weights: &Weights, steps: NonZeroU32) -> Result<(impl Fn(f32) -> f32 + Copy + use<>, f32), Skip> {
    let (min, width) = (weights.min, (weights.max - weights.min) / steps.get() as f32);
    Skip::unless(width.is_normal(), "their values are all the same, or nearly")?;
    let rounded = move |value: f32| {
        let place = (value - min) / width;
        let whole = nearest(place);
        min + width * (whole + if whole > place { -0.5 } else { 0.5 })
    };
    Ok((rounded, weights.largest_error(rounded)))
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let (steps, mut tally) = (args.get("num_steps")?, Tally::default());
    graph.edit_with_bodies(|body| {
        for (id, rounding) in tally.convert(body, MINIMUM_SIZE, log, |_, weights| round(weights, steps))? {
            if let Some(value) = body[id].constant() {
                body.operation_mut(id).attrs_mut().set("value", value.mapped(rounding)?);
            }
        }
        Ok(())
    })?;
    let compressed = tally.values as f64 * f64::from(steps.get()).log2() / 8.0;
    let saved = tally.stored_bytes.saturating_sub(compressed as usize);
    tally.report(&format!("rounded, about {saved} bytes saved once the file is well compressed"), log);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::graph::testing::tensor;
    use crate::transforms::testing::{assert_leaves, assert_same_results, error, run};

    #[test]
    fn values_move_to_the_middle_of_their_step() {
        let (graph, log) = run("round_weights(num_steps=4)", "y = float[16] {-2, -1.25, -1, 0.75, 2, 1.5}");
        let rounded = graph[graph.find("y").unwrap()].constant().unwrap();
        assert_eq!(rounded, tensor("float[16] {-1.5, -1.5, -0.5, 0.5, 2.5, 1.5}").into());
        assert!(log.notes()[0].contains("60 bytes saved") && log.notes()[0].contains("5.000e-1"), "{log:?}");
    }

    #[test]
    fn the_error_is_at_most_half_a_step() {
        assert_same_results("round_weights", "y = float[30,30]", 1.0 / 512.0);
        assert_same_results("round_weights(num_steps=2000000000)", "y = float[30,30]", 1e-6);
    }

    #[test]
    fn small_uniform_and_infinite_tensors_stay() {
        for tensor in ["float[15]", "int32[20]", "float[20] {1}", "float[20] {0, inf}", "float[20] {NaN, 1, 2}"] {
            assert_leaves("round_weights(num_steps=2)", &format!("y = {tensor}"));
        }
    }

    #[test]
    fn no_steps_are_refused() {
        assert!(error("round_weights(num_steps=0)", "y = float[20]").contains("num_steps=0"));
    }
}
