//! Lets a lowering use those of other ops, and lowers the ops that are made of others.

use super::lowering;
use crate::export::lower::site::{Lowered, Lowering, Site};
use crate::ops::composite::{Medium, Scan};
use crate::ops::{Fact, Operation};
use crate::program::{Block, Builder, Primitive, Term};
use crate::tensor::{DType, Tensor, TensorResult};

/// For an op that has a spelling in plain ops, and no lowering of its own.
pub(super) static SPELT: Lowering = Lowering::several(&[], |node| {
    let inputs: Vec<_> = (0..node.operands.len()).map(|index| node.input_of_any_rank(index)).collect();
    node.builder.take_fault()?;
    node.op.spelt(&inputs.iter().copied().map(fact).collect::<Vec<_>>())?.run(&mut Terms(node.builder), inputs)
});

fn fact(term: Term) -> Fact {
    let known = term.constant().map_or_else(|| Fact::shaped(term.ty().shape()), Fact::constant);
    Fact { dtype: Some(term.dtype()), ..known }
}

/// The first output of `op` on these inputs, of which there is at least one.
pub(super) fn lowered_as<'b>(op: &Operation, inputs: &[Term<'b>]) -> TensorResult<Term<'b>> {
    let outputs = Terms(inputs[0].builder).plain(op, inputs.to_vec())?;
    let Some(&first) = outputs.first() else { fail!("{} gives no plain tensor", op.name()) };
    Ok(first)
}

/// Carries a recipe out as steps of the program.
struct Terms<'b>(&'b Builder);

impl<'b> Medium for Terms<'b> {
    type Value = Term<'b>;

    fn constant(&mut self, tensor: &Tensor) -> Term<'b> {
        self.0.constant(tensor.clone())
    }

    fn plain(&mut self, op: &Operation, inputs: Vec<Term<'b>>) -> TensorResult<Vec<Term<'b>>> {
        let Some(lowering) = lowering(op) else { fail!("{} is not exported", op.name()) };
        let operands: Vec<_> = inputs.into_iter().map(Lowered::from).collect();
        let outputs = lowering.apply(&Site { builder: self.0, op, operands: &operands });
        // After a fault the values are stand-ins, so what the next op makes of them would mislead.
        let outputs = self.0.take_fault().and(outputs)?.into_iter();
        Ok(outputs.map_while(|output| if let Lowered::Tensor(term) = output { Some(term) } else { None }).collect())
    }

    fn scan(&mut self, scan: &Scan, inputs: Vec<Term<'b>>) -> TensorResult<Vec<Term<'b>>> {
        let (builder, first) = (self.0, &inputs[1..=scan.states]);
        let (count, always) = (inputs[0].as_index(), builder.scalar(DType::BOOL, 1.0));
        builder.open(Block::default());
        let mut arguments = inputs.clone();
        arguments[0] = builder.pass_param().cast(DType::INT32);
        for state in &mut arguments[1..=scan.states] {
            *state = builder.param(state.ty());
        }
        let results = scan.pass(self, arguments);
        let body = builder.close(&[&[always], results.as_deref().unwrap_or_default()].concat());
        results?;
        let outputs = builder.step(Primitive::Loop, &[&[count, always], first].concat(), vec![body]);
        builder.take_fault().map(|()| outputs)
    }
}
