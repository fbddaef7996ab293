//! Under mixed precision a layer works in 16 bits, and its batch norm in `float` between two casts.

use super::{Absorber, check_rank, scales_and_shifts_before};
use crate::graph::{Node, NodeId};
use crate::pattern::{OrSkip, Pattern, Rewrite, Rule, Skip, View};
use crate::tensor::DType;
use crate::transforms::shared::copies::CopyAllowance;

/// It starts at the cast back. That shows that the result fits the narrow type, and the weights are rounded only once.
pub(super) fn rule() -> Rule<'static> {
    let copies = CopyAllowance::default();
    Rule::new("batch norms between casts", Pattern::op("Cast"), move |view, found| fold(view, found.root(), &copies))
}

fn types(cast: &Node) -> Option<(DType, DType)> {
    cast.attr("SrcT")?.dtype().zip(cast.attr("DstT")?.dtype())
}

fn fold(view: View, root: NodeId, copies: &CopyAllowance) -> Result<Rewrite, Skip> {
    let (wide, narrow) = types(&view[root]).or_skip()?;
    (wide == DType::FLOAT && narrow.is_half_width()).or_skip()?;
    let (widened, affine) = scales_and_shifts_before(view, view[root].input(0).or_skip()?)?;
    let widening = view.producer(widened).or_skip()?;
    (widening.op() == "Cast" && types(widening) == Some((narrow, wide))).or_skip()?;
    let x = widening.input(0).or_skip()?;
    super::path_to_layer(view, x).or_skip()?;
    Skip::unless(view.is_single_use(widened.node), super::SHARED_OUTPUT)?;
    check_rank(view, x, &affine)?;
    Ok(Rewrite::replace(root, Absorber { view, root, dtype: narrow, copies }.absorb(x, &affine, 0)?))
}

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_same_results, ops};

    fn mixed(dtype: &str, scale: &str) -> String {
        format!(
            "x = {dtype}[3,2]
            w = {dtype}[2,2] {{0.5, -0.25, 0.125, 1}}
            b = {dtype}[2] {{0.25, -0.5}}
            product = MatMul(x, w)
            layer = BiasAdd(product, b)
            wide = Cast(layer) DstT=float
            scale = float[2] {{{scale}}}
            shift = float[2] {{-0.3, 0.7}}
            scaled = Mul(wide, scale)
            norm = AddV2(scaled, shift)
            y = Cast(norm) DstT={dtype}"
        )
    }

    #[test]
    fn the_norm_and_both_casts_go() {
        for (dtype, tolerance) in [("half", 2e-3), ("bfloat16", 2e-2)] {
            let folded = assert_same_results("fold_batch_norms", &mixed(dtype, "1.3, -0.6"), tolerance);
            assert_eq!(ops(&folded), "MatMul BiasAdd");
        }
    }

    #[test]
    fn what_the_narrow_type_cannot_hold_stays() {
        let unbiased = |scale| {
            mixed("half", scale).replace("Cast(layer)", "Cast(product)").replace("BiasAdd(product, b)", "Neg(b)")
        };
        assert!(assert_leaves("fold_batch_norms", &unbiased("1, 1e5")).contains("overflow"));
        assert!(assert_leaves("fold_batch_norms", &unbiased("1, 1e-6")).contains("underflow"));
        assert!(assert_leaves("fold_batch_norms", &mixed("half", "1, 1000")).contains("precision"));
        assert_leaves("fold_batch_norms", &mixed("half", "2, 3").replace("Cast(norm) DstT=half", "Relu(norm)"));
    }
}
