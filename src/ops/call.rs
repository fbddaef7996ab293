//! How an op is declared, and how its kernel and shape rule are called.

use super::class::Classes;
use super::{Class, Fact, Known, Operation, Size, Sizes};
use crate::support::limits;
use crate::tensor::{Shape, Tensor, TensorResult};

/// Computes the outputs, or says why TensorFlow would fail or why we cannot. It never panics, whatever it is given.
pub(crate) type Kernel = fn(&Call) -> TensorResult<Vec<Tensor>>;

/// Gives the facts of the first outputs, or `None` if it learns nothing. It may rely on the op not failing.
pub(crate) type ShapeRule = fn(&Inference) -> Option<Vec<Fact>>;

/// From the facts of the inputs and outputs, sizes whose product counts the multiplications and additions, with the
/// batch first.
pub(crate) type CostRule = fn(&Inference, &[Fact]) -> Option<Vec<Size>>;

/// From the facts of the inputs and outputs, numbers whose product counts the steps of a kernel that does more than
/// pass over each tensor once.
pub(crate) type StepRule = fn(&Inference, &[Fact]) -> Option<Vec<usize>>;

/// What we know an op to be and to do.
pub(crate) struct Semantics {
    pub op: &'static str,
    pub shape: ShapeRule,
    pub kernel: Option<Kernel>,
    pub classes: Classes,
    pub cost: Option<CostRule>,
    pub steps: Option<StepRule>,
}

impl Semantics {
    pub const fn new(op: &'static str, shape: ShapeRule, kernel: Kernel) -> Self {
        Self { kernel: Some(kernel), ..Self::shape_only(op, shape) }
    }

    pub const fn shape_only(op: &'static str, shape: ShapeRule) -> Self {
        Self { op, shape, kernel: None, classes: Classes::NONE, cost: None, steps: None }
    }

    /// An op with neither a shape rule nor a kernel.
    pub const fn classes_only(op: &'static str, classes: &[Class]) -> Self {
        Self::shape_only(op, |_| None).is(classes)
    }

    pub const fn is(self, classes: &[Class]) -> Self {
        Self { classes: self.classes.with(classes), ..self }
    }

    pub const fn costs(self, cost: CostRule) -> Self {
        Self { cost: Some(cost), ..self }
    }

    pub const fn steps(self, steps: StepRule) -> Self {
        Self { steps: Some(steps), ..self }
    }
}

/// What a kernel is given. The number and dtypes of the inputs have been checked against the signature.
pub(crate) struct Call<'a> {
    pub op: &'a Operation,
    pub inputs: &'a [Tensor],
}

/// What a shape rule is given. The number of inputs has been checked against the signature.
pub(crate) struct Inference<'a> {
    pub op: &'a Operation,
    pub inputs: &'a [Fact],
}

impl Inference<'_> {
    pub fn shape(&self, input: usize) -> &Shape {
        &self.inputs[input].shape
    }

    pub fn sizes(&self, input: usize) -> Sizes {
        self.inputs[input].sizes()
    }
}

impl Operation {
    fn kernel(&self) -> Option<Kernel> {
        self.info()?.semantics?.kernel
    }

    pub(crate) fn has_kernel(&self) -> bool {
        self.kernel().is_some()
    }

    /// Runs the kernel. It may leave out trailing outputs whose values TensorFlow does not define.
    pub(crate) fn evaluate(&self, inputs: &[Tensor]) -> TensorResult<Vec<Tensor>> {
        let Some(kernel) = self.kernel() else { fail!("there is no kernel for {}", self.name()) };
        let Some(dtypes) = self.input_dtypes() else { fail!("an attribute that counts the inputs is missing") };
        ensure!(dtypes.len() == inputs.len(), "{} takes {} inputs, not {}", self.name(), dtypes.len(), inputs.len());
        for (index, (dtype, input)) in dtypes.into_iter().zip(inputs).enumerate() {
            let dtype = dtype.unwrap_or(input.dtype());
            ensure!(dtype == input.dtype(), "input {index} is {}, not {dtype}", input.dtype());
        }
        let outputs = kernel(&Call { op: self, inputs })?;
        for (dtype, output) in self.output_dtypes().unwrap_or_default().into_iter().zip(&outputs) {
            let dtype = dtype.unwrap_or(output.dtype());
            ensure!(dtype == output.dtype(), "the result is {}, not {dtype}", output.dtype());
        }
        Ok(outputs)
    }

    /// Whether the op must fail on inputs of these shapes. A rule that answers while their sizes are hidden, and no
    /// longer once it sees them, has found a contradiction.
    pub(crate) fn refuses_shapes(&self, inputs: &[Fact]) -> bool {
        let hidden = |input: &Fact| match input.value {
            Known::Fully(_) => input.clone(),
            Known::Partly(_) => Fact { dtype: input.dtype, ..Fact::shaped(input.shape.clone()) },
            Known::Nothing => Fact { dtype: input.dtype, ..Fact::sized(input.sizes().map(|_| Size::UNKNOWN)) },
        };
        let rankless = |input: &Fact| if input.value().is_some() { input.clone() } else { Fact::default() };
        let answers = |inputs: Vec<Fact>| self.apply_shape_rule(&inputs).is_some();
        self.apply_shape_rule(inputs).is_none()
            && (answers(inputs.iter().map(hidden).collect()) || answers(inputs.iter().map(rankless).collect()))
    }

    fn apply_shape_rule(&self, inputs: &[Fact]) -> Option<Vec<Fact>> {
        let semantics = self.info()?.semantics?;
        if self.input_count() == Some(inputs.len()) { (semantics.shape)(&Inference { op: self, inputs }) } else { None }
    }

    /// A fact for each output, from the signature and the shape rule. None at all for an unknown op.
    pub(crate) fn infer(&self, inputs: &[Fact]) -> Vec<Fact> {
        let dtypes = self.output_dtypes().unwrap_or_default();
        let mut facts = self.apply_shape_rule(inputs).unwrap_or_default();
        facts.resize(dtypes.len(), Fact::default());
        for (fact, dtype) in facts.iter_mut().zip(dtypes) {
            // Such an op fails, and a chain of them could double the rank at each step.
            if fact.shape.rank() > Some(limits::RANK) {
                *fact = Fact::default();
            }
            fact.dtype = dtype.or(fact.dtype);
        }
        facts
    }
}
