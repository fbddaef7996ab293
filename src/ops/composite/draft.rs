//! What a spelling is written with, so that it reads like its formula: `gate * x.map("Tanh")`.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Sub};

use super::recipe::{Action, Block, Recipe, Scan, Slot, Step};
use crate::ops::{Attr, Fact, Operation, Size, Sizes};
use crate::support::IndexSet;
use crate::tensor::{DType, Tensor, TensorResult};

/// A recipe in the making, for one use of `op`.
pub(super) struct Draft<'o> {
    pub op: &'o Operation,
    input_count: usize,
    /// By slot. The op's inputs come first, and every dtype is known.
    facts: RefCell<Vec<Fact>>,
    steps: RefCell<Vec<Step>>,
    cost: RefCell<[Size; 2]>,
}

/// A value of a draft.
#[derive(Clone, Copy)]
pub(super) struct Part<'d> {
    pub draft: &'d Draft<'d>,
    slot: Slot,
}

fn slots(parts: &[Part]) -> Vec<Slot> {
    parts.iter().map(|part| part.slot).collect()
}

impl<'d> Draft<'d> {
    pub fn new(op: &'d Operation, inputs: &[Fact]) -> TensorResult<Self> {
        let (mut facts, declared) = (inputs.to_vec(), op.input_dtypes().unwrap_or_default());
        for (index, fact) in facts.iter_mut().enumerate() {
            match (declared.get(index).copied().flatten(), fact.dtype) {
                (None, None) => fail!("the type of input {index} is not known"),
                (Some(taken), Some(given)) if taken != given => fail!("input {index} is {given}, not {taken}"),
                (taken, given) => fact.dtype = taken.or(given),
            }
        }
        let (facts, cost) = (RefCell::new(facts), RefCell::new([Size::ONE, Size::ZERO]));
        Ok(Self { op, input_count: inputs.len(), facts, steps: RefCell::default(), cost })
    }

    pub fn finish(&self, results: &[Part]) -> Recipe {
        let block =
            Block { params: (0..self.input_count).collect(), steps: self.steps.take(), results: slots(results) };
        Recipe { block, facts: results.iter().map(|result| result.fact()).collect(), cost: self.cost.borrow().clone() }
    }

    pub fn all_inputs(&'d self) -> Vec<Part<'d>> {
        (0..self.input_count).map(|slot| Part { draft: self, slot }).collect()
    }

    pub fn inputs<const N: usize>(&'d self) -> TensorResult<[Part<'d>; N]> {
        let Ok(inputs) = self.all_inputs().try_into() else { fail!("it has {} inputs, not {N}", self.input_count) };
        Ok(inputs)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.op.attr(name).and_then(Attr::bool) == Some(true)
    }

    /// The plain op, with those of its attributes that the spelt op has too.
    pub fn inheriting(&self, plain: &str) -> Operation {
        let mut op = Operation::new(plain);
        // The type follows from the inputs.
        for declared in op.info().iter().flat_map(|info| &info.signature.attr).filter(|attr| attr.name != "T") {
            if let Some(value) = self.op.attr(&declared.name) {
                op.attrs_mut().set(&declared.name, value.clone());
            }
        }
        op
    }

    fn value(&'d self, fact: Fact) -> Part<'d> {
        let mut facts = self.facts.borrow_mut();
        facts.push(fact);
        Part { draft: self, slot: facts.len() - 1 }
    }

    fn step(&'d self, action: Action, inputs: Vec<Slot>, outputs: Vec<Fact>) -> Vec<Part<'d>> {
        let outputs: Vec<_> = outputs.into_iter().map(|fact| self.value(fact)).collect();
        self.steps.borrow_mut().push(Step { action, inputs, outputs: slots(&outputs) });
        outputs
    }

    pub fn constant(&'d self, tensor: Tensor) -> Part<'d> {
        self.step(Action::Constant(tensor.clone()), Vec::new(), vec![Fact::constant(tensor)])[0]
    }

    pub fn int(&'d self, number: i32) -> Part<'d> {
        self.constant(Tensor::scalar(number))
    }

    pub fn ints(&'d self, numbers: &[i32]) -> Part<'d> {
        self.constant(Tensor::vector(numbers.to_vec()))
    }

    /// Each output of a plain op. The attributes that its inputs imply are filled in.
    pub fn apply_all(&'d self, op: impl Into<Operation>, inputs: &[Part<'d>]) -> Vec<Part<'d>> {
        let op = op.into().for_inputs(inputs.iter().map(|input| input.dtype()));
        let given: Vec<_> = inputs.iter().map(|input| input.fact()).collect();
        let outputs = op.infer(&given);
        match op.flop_factors(&given, &outputs).as_deref() {
            Some([_]) => {}
            Some([batch, others @ ..]) => self.spend(batch, &Size::product(others)),
            _ => self.spend(&Size::UNKNOWN, &Size::UNKNOWN),
        }
        self.step(Action::Plain(op), slots(inputs), outputs)
    }

    fn spend(&self, batch: &Size, flops: &Size) {
        self.cost.replace_with(|[_, spent]| [batch.clone(), &*spent + flops]);
    }

    pub fn apply(&'d self, op: impl Into<Operation>, inputs: &[Part<'d>]) -> Part<'d> {
        self.apply_all(op, inputs)[0]
    }

    pub fn concat(&'d self, parts: &[Part<'d>], axis: i32) -> Part<'d> {
        match parts {
            [only] => *only,
            _ => self.apply("ConcatV2", &[parts, &[self.int(axis)]].concat()),
        }
    }

    /// A [`Scan`]. `body` takes the number of the pass and the states, and may read any earlier value.
    pub fn scan(
        &'d self,
        count: Part<'d>,
        first: &[Part<'d>],
        body: impl FnOnce(Part<'d>, &[Part<'d>]) -> Vec<Part<'d>>,
    ) -> Vec<Part<'d>> {
        let like = |part: Part, sizes: Sizes| Fact { dtype: Some(part.dtype()), ..Fact::sized(sizes) };
        let (outer_steps, [_, spent_before]) = (self.steps.take(), self.cost.replace([Size::ONE, Size::ZERO]));
        let pass = self.value(like(count, Sizes::new([])));
        let states: Vec<_> = first.iter().map(|&state| self.value(like(state, state.fact().sizes()))).collect();
        let results = slots(&body(pass, &states));
        let steps = self.steps.replace(outer_steps);
        let passes = count.number();
        self.cost.replace_with(|[batch, each]| [batch.clone(), &spent_before + &(&passes * each)]);

        let read = steps.iter().flat_map(|step| &step.inputs).chain(&results);
        let invariants: IndexSet<Slot> = read.copied().filter(|&slot| slot < pass.slot).collect();
        let listed = |head: Part, states: &[Part]| -> Vec<Slot> {
            [head.slot].into_iter().chain(slots(states)).chain(invariants.iter().copied()).collect()
        };
        let (inputs, params) = (listed(count, first), listed(pass, &states));
        let stacked = first[0].fact().sizes().axes().map_or(Sizes::UNKNOWN, |axes| Sizes::joined(&[&[passes], axes]));
        let mut outputs: Vec<_> = states.iter().map(|state| state.fact()).collect();
        outputs.resize(results.len(), like(first[0], stacked));
        let dtypes = inputs.iter().map(|&slot| Part { draft: self, slot }.dtype()).collect();
        let scan = Scan { body: Block { params, steps, results }, dtypes, states: first.len() };
        self.step(Action::Scan(scan), inputs, outputs)
    }
}

/// What is known of the value.
impl Part<'_> {
    fn fact(self) -> Fact {
        self.draft.facts.borrow()[self.slot].clone()
    }

    pub fn dtype(self) -> DType {
        self.draft.facts.borrow()[self.slot].dtype.expect("inputs are typed, and so is each plain op")
    }

    pub fn dim(self, axis: usize) -> Size {
        self.fact().sizes().size(axis)
    }

    /// The value of an integer scalar that counts something.
    pub fn number(self) -> Size {
        match self.fact().symbolic_elements().as_deref() {
            Some([only]) if only.is_never_negative() => only.clone(),
            _ => Size::UNKNOWN,
        }
    }

    /// Fails if the value cannot have these sizes, where plain ops might broadcast it. Later steps rely on them.
    pub fn expect(self, role: &str, sizes: &[&Size]) -> TensorResult<()> {
        let (fact, wanted) = (self.fact(), Sizes::new(sizes.iter().copied().cloned()));
        let Some(merged) = fact.sizes().merge(&wanted) else {
            fail!("the shape of its {role} is {}, not {}", fact.shape, wanted.shape())
        };
        self.draft.facts.borrow_mut()[self.slot] = fact.with_sizes(&merged);
        Ok(())
    }

    pub fn expect_floats(self) -> TensorResult<()> {
        ensure!(self.dtype().is_float(), "it is spelt in other ops only for floats, not for {}", self.dtype());
        Ok(())
    }
}

/// Steps on the value.
impl<'d> Part<'d> {
    /// A plain op of this one input.
    pub fn map(self, op: impl Into<Operation>) -> Self {
        self.draft.apply(op, &[self])
    }

    /// A plain op of two inputs.
    pub fn with(self, op: impl Into<Operation>, other: impl Operand<'d>) -> Self {
        self.draft.apply(op, &[self, other.beside(self)])
    }

    /// `if_true` where this holds, and elsewhere `if_false`.
    pub fn select(self, if_true: impl Operand<'d>, if_false: Self) -> Self {
        self.draft.apply("SelectV2", &[self, if_true.beside(if_false), if_false])
    }

    pub fn with_ints(self, op: &str, numbers: &[i32]) -> Self {
        self.with(op, self.draft.ints(numbers))
    }

    /// The size of the first axis, as a scalar.
    pub fn length(self) -> Self {
        self.map("Shape").row(self.draft.int(0))
    }

    /// One item along the first axis.
    pub fn row(self, index: Self) -> Self {
        self.draft.apply("GatherV2", &[self, index, self.draft.int(0)])
    }

    /// A matrix's columns, in `N` equal parts.
    pub fn columns<const N: usize>(self) -> [Self; N] {
        let parts =
            self.draft.apply_all(Operation::new("Split").with("num_split", N as i64), &[self.draft.int(1), self]);
        std::array::from_fn(|index| parts[index])
    }

    pub fn dense(self, weights: Self, bias: Self) -> Self {
        self.with("MatMul", weights).with("BiasAdd", bias)
    }
}

/// A part, or a number that becomes a scalar of the other operand's dtype, which must be a float's.
pub(super) trait Operand<'d> {
    fn beside(self, other: Part<'d>) -> Part<'d>;
}

impl<'d> Operand<'d> for Part<'d> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'d> Operand<'d> for f64 {
    fn beside(self, other: Part<'d>) -> Part<'d> {
        let scalar = Tensor::from_f64s(other.dtype(), &[], &[self]);
        other.draft.constant(scalar.expect("a spelling checks first that it has floats"))
    }
}

macro_rules! spelt_operators {
    ($($trait:ident $method:ident $op:literal),+) => {$(
        impl<'d, T: Operand<'d>> $trait<T> for Part<'d> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with($op, other)
            }
        }
    )+};
}

spelt_operators!(Add add "AddV2", Sub sub "Sub", Mul mul "Mul", Div div "RealDiv");
