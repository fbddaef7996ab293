//! Ops that are made of others. Each is spelt once, as a [`Recipe`] of plain ops, which serves as its kernel, shape
//! rule and cost, as its lowering for the exporters, and as what `expand_fused_ops` puts in its place.

mod cells;
mod cudnn;
mod draft;
mod formulas;
mod layers;
mod recipe;

use self::draft::{Draft, Part};
pub(crate) use self::recipe::{Medium, Recipe, Scan};
use super::{Call, Fact, Inference, Operation, Semantics, Size};
use crate::tensor::{Tensor, TensorResult};

/// Gives the op's first outputs. An error says why this use of the op cannot be spelt.
type Spelling = for<'d> fn(&'d Draft<'d>) -> TensorResult<Vec<Part<'d>>>;

/// Lists each op once. The `composed` ones get their [`Semantics`] from the spelling. Those that are `also_spelt`
/// have their own in their families, with kernels that are more exact.
macro_rules! spellings {
    (composed { $($composed:literal => $whole:expr,)+ } also_spelt { $($other:literal => $spelling:expr,)+ }) => {
        pub(super) const OPS: &[Semantics] = &[$(Semantics::new($composed, facts, evaluate).costs(cost)),+];
        const SPELLINGS: &[(&str, Spelling)] = &[$(($composed, $whole),)+ $(($other, $spelling)),+];
    };
}

spellings! {
    composed {
        "LSTMBlockCell" => cells::lstm_cell,
        "BlockLSTM" => cells::lstm,
        "BlockLSTMV2" => cells::lstm,
        "GRUBlockCell" => cells::gru_cell,
        "CudnnRNN" => cudnn::network,
        "CudnnRNNV2" => cudnn::network,
        "CudnnRNNV3" => cudnn::network,
        "CudnnRNNCanonicalToParams" => cudnn::params,
        "CudnnRNNCanonicalToParamsV2" => cudnn::params,
        "_FusedConv2D" => layers::with_followers,
        "_FusedConv3D" => layers::with_followers,
        "_FusedDepthwiseConv2dNative" => layers::with_followers,
        "_FusedMatMul" => layers::with_followers,
    }
    also_spelt {
        "FusedPadConv2D" => layers::padded_convolution,
        "FusedResizeAndPadConv2D" => layers::padded_convolution,
        "Erfc" => |node| formulas::unary(node, formulas::erfc),
        "Expm1" => |node| formulas::unary(node, formulas::expm1),
        "Log1p" => |node| formulas::unary(node, formulas::log1p),
        "Selu" => |node| formulas::unary(node, formulas::selu),
        "Softsign" => |node| formulas::unary(node, formulas::softsign),
        "DivNoNan" => |node| formulas::guarded(node, |a, b| (b, a / b)),
        "MulNoNan" => |node| formulas::guarded(node, |a, b| (b, a * b)),
        "Xdivy" => |node| formulas::guarded(node, |a, b| (a, a / b)),
        "Xlogy" => |node| formulas::guarded(node, |a, b| (a, a * b.map("Log"))),
        "Xlog1py" => |node| formulas::guarded(node, |a, b| (a, a * formulas::log1p(b))),
    }
}

/// The names of the ops that can be spelt in plain ones.
pub(crate) fn spelt_ops() -> impl Iterator<Item = &'static str> {
    SPELLINGS.iter().map(|&(op, _)| op)
}

impl Operation {
    fn spelling(&self) -> Option<Spelling> {
        SPELLINGS.iter().find(|&&(op, _)| op == self.name()).map(|&(_, spelling)| spelling)
    }

    pub(crate) fn has_spelling(&self) -> bool {
        self.spelling().is_some()
    }

    /// The op in plain ones, for inputs of which this much is known, or why that cannot be.
    pub(crate) fn spelt(&self, inputs: &[Fact]) -> TensorResult<Recipe> {
        let Some(spelling) = self.spelling() else { fail!("{} is not made of other ops", self.name()) };
        let draft = Draft::new(self, inputs)?;
        Ok(draft.finish(&spelling(&draft)?))
    }
}

fn facts(node: &Inference) -> Option<Vec<Fact>> {
    Some(node.op.spelt(node.inputs).ok()?.facts)
}

fn cost(node: &Inference, _: &[Fact]) -> Option<Vec<Size>> {
    Some(node.op.spelt(node.inputs).ok()?.cost.to_vec())
}

fn evaluate(call: &Call) -> TensorResult<Vec<Tensor>> {
    let inputs: Vec<_> = call.inputs.iter().cloned().map(Fact::constant).collect();
    call.op.spelt(&inputs)?.evaluate(call.inputs)
}
