use crate::graph::Graph;
use crate::ops::Operation;
use crate::pattern::{Editor, NewNode, Rewrite, Skip, Value};
use crate::tensor::{DType, Tensor};
use crate::transforms::shared::weights::{NO_FRACTION, Tally, Weights};
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "quantize_weights",
    "Stores large float constants in eight bits, each behind a Dequantize, which makes the file about a quarter of \
     its size and changes results a little. Tensors with NaN or infinity stay. Fold batch norms first. \
     compress_weights is more exact.",
    run,
)
.with_params(&[Param::new("minimum_size", Kind::Count, "Leave tensors that have fewer values.").default("1024")])
.changes("precision is lost");

/// From the lowest level to the highest.
pub(super) const STEPS: f32 = u8::MAX as f32;

/// Weights as `quint8` levels over a range that holds zero, which is one of the levels.
pub(super) struct EightBit {
    levels: Tensor,
    min: f32,
    max: f32,
}

impl EightBit {
    /// Also returns the largest error.
    pub fn of(weights: &Weights) -> Result<(Self, f32), Skip> {
        let (min, max) = (weights.min.min(0.0), weights.max.max(0.0));
        let max = if min == max { 1.0 } else { max };
        let (per_unit, step) = (STEPS / (max - min), (max - min) / STEPS);
        Skip::unless(step.is_normal(), "their values are too small to tell apart")?;
        let zero = NO_FRACTION - (min / step).round();
        let (levels, error) = weights.map(move |value| {
            let level = value * per_unit + zero;
            let level = if level > NO_FRACTION { level } else { NO_FRACTION };
            let level = if level < NO_FRACTION + STEPS { level } else { NO_FRACTION + STEPS };
            (level.to_bits() as u8, (level - zero) * step)
        })?;
        Ok((Self { levels: levels.with_dtype(DType::QUINT8)?, min, max }, error))
    }

    /// The levels and their range, each with a word for its node's name.
    pub fn parts(self) -> [(&'static str, Tensor); 3] {
        [("const", self.levels), ("min", Tensor::scalar(self.min)), ("max", Tensor::scalar(self.max))]
    }
}

/// The floats that eight-bit levels and their range stand for.
pub(super) fn dequantize(quantized: [Value; 3]) -> NewNode {
    NewNode::new(dequantize_op()).inputs(quantized)
}

pub(super) fn dequantize_op() -> Operation {
    Operation::new("Dequantize").with("T", DType::QUINT8).with("mode", "MIN_FIRST")
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let (minimum_size, mut tally) = (args.get("minimum_size")?, Tally::default());
    graph.edit_with_bodies(|body| {
        let converted = tally.convert(body, minimum_size, log, |_, weights| EightBit::of(weights))?;
        let mut editor = Editor::new(body);
        for (id, weights) in converted {
            let name = editor.graph[id].name().to_owned();
            let constant = |(part, value)| NewNode::constant(value).named(&format!("{name}_quantized_{part}")).into();
            // `Dequantize` has a kernel only for the CPU.
            editor.graph.set_device(id, "");
            let outcome = editor.apply(Rewrite::replace(id, dequantize(weights.parts().map(constant))));
            Skip::logged(outcome, "weights", &name, log);
        }
        Ok(())
    })?;
    tally.report(&format!("in eight bits, {} bytes saved", tally.stored_bytes - tally.values), log);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_rewrites, assert_same_results, ops, run};

    const ALL: &str = "quantize_weights(minimum_size=1)";

    #[test]
    fn weights_become_levels_of_which_zero_is_one() {
        let after = r#"
            y_quantized_const = quint8[4] {0, 55, 57, 255}
            y_quantized_min = float[] {-55.0}
            y_quantized_max = float[] {200.0}
            y = Dequantize(y_quantized_const, y_quantized_min, y_quantized_max) mode="MIN_FIRST""#;
        assert_rewrites(ALL, "y = float[4] {-55, 0, 1.75, 200}", after);
        let (_, log) = run(ALL, "y = float[4] {-55, 0, 1.75, 200}");
        assert_eq!(log.notes(), ["1 tensor in eight bits, 12 bytes saved; the largest error is 2.500e-1, in `y`"]);
    }

    #[test]
    fn the_error_is_at_most_half_a_step() {
        for weights in ["y = float[40,40]", "y = float[3] {-1, -0.3, -0.01}", "y = float[2] {0}"] {
            assert_same_results(ALL, weights, 1.1 / 510.0);
        }
    }

    #[test]
    fn what_would_break_or_not_shrink_stays() {
        assert_leaves("quantize_weights", "y = float[1023]");
        assert_leaves(ALL, "y = double[20]");
        for (values, reason) in
            [("1, -inf", "infinity"), ("NaN, 1", "NaN"), ("-3e38, 0", "infinite"), ("1e-42", "small")]
        {
            assert!(assert_leaves(ALL, &format!("y = float[2] {{{values}}}")).contains(reason), "{values}");
        }
        assert!(assert_leaves(ALL, "y = float[200,200] {1}").contains("repeat one value"));
    }

    #[test]
    fn weights_in_a_function_are_quantized() {
        let call = "y = PartitionedCall() Tout=[float] f=@f\nfunction f() -> (w) {\nw = float[8]\n}";
        assert_eq!(ops(&run(ALL, call).0), "PartitionedCall Dequantize");
    }

    #[test]
    fn weights_stay_in_their_loop() {
        assert_same_results(
            ALL,
            &crate::transforms::testing::in_loop("w = float[4] (^body)\nnext = Mul(body, w)"),
            0.02,
        );
    }
}
