//! The body of a loop that makes a fixed number of passes.

use crate::export::passes::terms::{LOOK_BACK, either_way, inputs_of};
use crate::program::{Binary, Primitive, Rebuilder, Step, Term, Value};
use crate::support::HashSet;
use crate::tensor::DType;

/// Unpacking weights and cutting them into gates takes no more steps.
const DEEPEST_INVARIANT: usize = 5;

/// It is asked about values of the old program. What it builds goes before the loop, in the new one.
pub(super) struct Body<'p, 'b, 'r> {
    pub pass: &'p Rebuilder<'b, 'r>,
    pub step: &'p Step,
    own: HashSet<Value>,
}

/// A value that goes round the loop.
#[derive(Clone, Copy)]
pub(super) struct Variable<'b> {
    /// In the new program.
    pub first: Term<'b>,
    pub param: Term<'b>,
    pub next: Term<'b>,
}

impl<'p, 'b, 'r> Body<'p, 'b, 'r> {
    pub fn of(pass: &'p Rebuilder<'b, 'r>, step: &'p Step) -> Option<Self> {
        let (Primitive::Loop, [block]) = (&step.primitive, &step.blocks[..]) else { return None };
        let always_holds = |condition| pass.builder.term(condition).bool() == Some(true);
        if !(always_holds(step.inputs[1]) && always_holds(block.results[0])) {
            return None;
        }
        let program = pass.builder.program();
        let own = program.steps(block).flat_map(|step| &step.outputs).chain(&block.params).copied().collect();
        Some(Self { pass, step, own })
    }

    /// How many passes there are, in the new program.
    pub fn count(&self) -> Term<'b> {
        self.pass.get(self.step.inputs[0])
    }

    pub fn variables(&self) -> Vec<Variable<'b>> {
        let (builder, block) = (self.pass.builder, &self.step.blocks[0]);
        let variable = |at: usize| Variable {
            first: self.pass.get(self.step.inputs[1 + at]),
            param: builder.term(block.params[at]),
            next: builder.term(block.results[at]),
        };
        (1..block.params.len()).map(variable).collect()
    }

    /// The results that are stacked over the passes.
    pub fn scanned(&self) -> Vec<Term<'b>> {
        let block = &self.step.blocks[0];
        self.pass.builder.terms(&block.results[block.params.len()..])
    }

    /// The value before the loop, if it is the same in every pass.
    pub fn invariant(&self, term: Term<'b>) -> Option<Term<'b>> {
        self.rebuilt_outside(term, DEEPEST_INVARIANT)
    }

    fn rebuilt_outside(&self, term: Term<'b>, depth: usize) -> Option<Term<'b>> {
        if !self.own.contains(&term.value) {
            return Some(self.pass.get(term.value));
        }
        let step = term.step()?;
        // With all sizes known, these cannot fail where the loop would have made no pass.
        let is_harmless = step.primitive.is_reshape()
            || step.primitive.is_elementwise()
            || matches!(
                step.primitive,
                Primitive::Dequantize { .. }
                    | Primitive::Split { .. }
                    | Primitive::Slice { .. }
                    | Primitive::Transpose(_)
            );
        if depth == 0 || !is_harmless || !term.dtype().is_float() {
            return None;
        }
        let outside = |input: Term<'b>| input.ty().sizes().and_then(|_| self.rebuilt_outside(input, depth - 1));
        let inputs: Vec<_> = term.builder.terms(&step.inputs).into_iter().map(outside).collect::<Option<_>>()?;
        let place = step.outputs.iter().position(|&output| output == term.value)?;
        term.builder.step(step.primitive, &inputs, Vec::new()).get(place).copied()
    }

    /// By how much an integer is ahead of the number of the pass.
    pub fn lead(&self, mut counter: Term<'b>) -> Option<i64> {
        let mut lead = 0_i64;
        for _ in 0..LOOK_BACK {
            if counter.value == self.step.blocks[0].params[0] {
                return Some(lead);
            }
            counter = match counter.definition()? {
                (Primitive::Cast(DType::INT32 | DType::INT64), inputs) if counter.rank() == 0 => inputs[0],
                _ => {
                    let sides = either_way(counter, Binary::Add);
                    let (rest, added) =
                        sides.into_iter().find(|(_, added)| added.rank() == 0 && added.int().is_some())?;
                    lead = lead.checked_add(added.int()?)?;
                    rest
                }
            };
        }
        None
    }

    /// The sequence of matrices, in the new program, of which each pass takes its own for `row`.
    pub fn sequence(&self, row: Term<'b>) -> Option<Term<'b>> {
        let inputs = inputs_of(row, &Primitive::Gather(0))?;
        let is_read_in_turn =
            row.rank() == 2 && !self.own.contains(&inputs[0].value) && self.lead(inputs[1]) == Some(0);
        is_read_in_turn.then(|| self.pass.get(inputs[0].value))
    }

    /// Whether the passes read all of a sequence.
    pub fn covers(&self, sequence: Term) -> bool {
        self.count().elements().is_some_and(|count| count[0] == sequence.dims()[0])
    }
}
