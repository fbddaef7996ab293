//! Shorthand for ops whose kernel leaves the checking of shapes and arguments to the shape rule.
//!
//! Such a rule gives `None` wherever TensorFlow would refuse the inputs, and a whole shape when it knows them all.

use super::{Attr, Call, Fact, Inference, Known, ShapeRule, Size, Sizes};
use crate::tensor::{DType, Dim, Shape, Tensor, TensorResult, checked_len};

/// An op with one output, from its rule, `fn(&Inference) -> Option<Sizes>` (or `Shape`), and its kernel, which is also given the
/// output's sizes. `carries` gives the inputs whose elements the op only moves, so that partial values survive it.
macro_rules! single {
    ($op:literal, $rule:expr, $kernel:expr $(, carries $inputs:expr)?) => {
        $crate::ops::Semantics::new(
            $op,
            |node| Some(vec![node.output($rule)?])$(.map(|facts| node.carry(facts, $inputs)))?,
            |call| call.run_single($rule, $kernel),
        )
    };
}

/// Ends a rule unless the condition holds.
pub(super) fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// An index that counts from the end when it is negative.
pub(crate) fn wrap_index(index: i64, len: usize) -> Option<usize> {
    let from_start = if index < 0 { index.checked_add_unsigned(len as u64)? } else { index };
    usize::try_from(from_start).ok().filter(|&index| index < len)
}

/// A size that may be unknown. `None` if it is negative.
pub(super) fn to_dim(size: Option<i64>) -> Option<Dim> {
    size.map(usize::try_from).transpose().ok()
}

/// An element that stands for a size. `None` if it is a negative number.
pub(super) fn to_size(element: Size) -> Option<Size> {
    element.number().is_none_or(|number| number >= 0).then_some(element)
}

/// [`to_size`] where -1 leaves the size open, as a formula such as `length - 1` then may too.
pub(super) fn size_or_open(element: &Size) -> Option<Size> {
    match element.number() {
        Some(..-1) => None,
        _ if element.is_never_negative() => Some(element.clone()),
        _ => Some(Size::UNKNOWN),
    }
}

/// The size that two dimensions must share. `None` if they differ.
pub(super) fn merge_dims(a: Dim, b: Dim) -> Option<Dim> {
    (a.is_none() || b.is_none() || a == b).then_some(a.or(b))
}

/// The shape of these dimensions, one stretch after another.
pub(super) fn joined(parts: &[&[Dim]]) -> Shape {
    Shape::new(parts.iter().copied().flatten().copied())
}

/// The rule of an op that keeps its first input's shape.
pub(super) fn same_shape(node: &Inference) -> Option<Sizes> {
    Some(node.sizes(0))
}

/// The rule of an op whose first two inputs and result have one shape.
pub(super) fn shared_shape(node: &Inference) -> Option<Sizes> {
    node.sizes(0).merge(&node.sizes(1))
}

pub(super) fn scalar_fact() -> Fact {
    Fact::shaped(Shape::known(&[]))
}

/// Reads an attribute that counts something, and is at least 1.
pub(super) fn positive(attr: &Attr) -> Option<usize> {
    attr.int().filter(|count| (1..=i32::MAX.into()).contains(count)).map(|count| count as usize)
}

impl Inference<'_> {
    /// The sizes of an input that must have this rank.
    pub(super) fn ranked<const RANK: usize>(&self, input: usize) -> Option<[Size; RANK]> {
        self.require_rank(input, RANK)?;
        let sizes = self.sizes(input);
        Some(std::array::from_fn(|axis| sizes.size(axis)))
    }

    pub(super) fn output<S: Into<Sizes>>(&self, rule: fn(&Inference) -> Option<S>) -> Option<Fact> {
        Some(Fact::sized(rule(self)?.into()))
    }

    /// The sizes of an input whose rank is known.
    pub(super) fn axes(&self, input: usize) -> Option<Vec<Size>> {
        Some(self.inputs.get(input)?.sizes().axes()?.to_vec())
    }

    /// The one element of an integer input.
    pub(super) fn integer(&self, input: usize) -> Size {
        match self.inputs[input].symbolic_elements().as_deref() {
            Some([only]) => only.clone(),
            _ => Size::UNKNOWN,
        }
    }

    /// The size that a scalar input gives. `None` if it is no scalar, or negative.
    pub(super) fn scalar_size(&self, input: usize) -> Option<Size> {
        self.require_rank(input, 0).and_then(|()| to_size(self.integer(input)))
    }

    /// [`Self::vector`] with formulas.
    pub(super) fn symbolic_vector(&self, input: usize) -> Option<Vec<Size>> {
        self.require_rank(input, 1).and_then(|()| self.inputs[input].symbolic_elements())
    }

    /// The dimensions of an input whose rank is known.
    pub(super) fn input_dims(&self, input: usize) -> Option<&[Dim]> {
        self.inputs.get(input)?.shape.dims()
    }

    /// Ends a rule if the input is known to have another rank.
    pub(super) fn require_rank(&self, input: usize, rank: usize) -> Option<()> {
        require(self.shape(input).rank().is_none_or(|found| found == rank))
    }

    /// What is known of an integer input that must be a scalar.
    pub(super) fn scalar(&self, input: usize) -> Option<Option<i64>> {
        self.require_rank(input, 0).map(|()| self.inputs[input].int())
    }

    /// What is known of an integer input that must be a vector, if its length is.
    pub(super) fn vector(&self, input: usize) -> Option<Vec<Option<i64>>> {
        self.require_rank(input, 1).and_then(|()| self.inputs[input].elements())
    }

    /// What is known of an integer input that must be a vector of this length.
    pub(super) fn vector_of(&self, input: usize, len: usize) -> Option<Vec<Size>> {
        self.shape(input).merge(&Shape::known(&[len]))?;
        Some(self.inputs[input].symbolic_elements().unwrap_or_else(|| vec![Size::UNKNOWN; len]))
    }

    /// The shape that an input spells out.
    pub(super) fn spelt_sizes(&self, input: usize) -> Option<Sizes> {
        self.symbolic_vector(input)?.into_iter().map(to_size).collect()
    }
}

impl Call<'_> {
    /// What `rule` makes of these inputs. It sees the values of the short integer ones.
    pub(super) fn checked<T>(&self, rule: impl FnOnce(&Inference) -> Option<T>) -> TensorResult<T> {
        let fact = |input: &Tensor| {
            let mut fact = Fact { dtype: Some(input.dtype()), ..Fact::shaped(input.shape()) };
            if fact.is_short()
                && input.dtype().is_integer()
                && let Ok(values) = input.to_i64s()
            {
                fact.value = Known::Partly(values.into_iter().map(Size::of).collect());
            }
            fact
        };
        let inputs: Vec<_> = self.inputs.iter().map(fact).collect();
        self.valid(rule(&Inference { op: self.op, inputs: &inputs }))
    }

    /// Turns `None` into an error that shows the inputs.
    pub(super) fn valid<T>(&self, result: Option<T>) -> TensorResult<T> {
        const SHOWN: usize = 6;
        let Some(result) = result else {
            let describe = |input: &Tensor| match input.dtype().is_integer() {
                true => format!("{input:?}"),
                false => format!("{}{}", input.dtype(), input.shape()),
            };
            let inputs: Vec<_> = self.inputs.iter().take(SHOWN).map(describe).collect();
            fail!("{:?} cannot take the inputs {}", self.op, inputs.join("; "))
        };
        Ok(result)
    }

    pub(super) fn run_single<S: Into<Sizes>>(
        &self,
        rule: fn(&Inference) -> Option<S>,
        kernel: fn(&Call, &[usize]) -> TensorResult<Tensor>,
    ) -> TensorResult<Vec<Tensor>> {
        let dims = self.checked(|node| rule(node)?.into().shape().sizes())?;
        checked_len(DType::UINT8, &dims)?;
        Ok(vec![kernel(self, &dims)?])
    }

    /// The sizes of each output, by a rule that gives them all once it knows the inputs.
    pub(super) fn output_dims(&self, rule: ShapeRule) -> TensorResult<Vec<Vec<usize>>> {
        self.checked(|node| rule(node)?.iter().map(|fact| fact.shape.sizes()).collect())
    }

    /// The value of an input that must be a scalar.
    pub(super) fn number(&self, input: usize) -> TensorResult<f64> {
        self.valid(require(self.inputs[input].rank() == 0))?;
        Ok(self.inputs[input].to_f64s()?[0])
    }

    /// The axis that an input names, among `rank`.
    pub(super) fn axis_input(&self, input: usize, rank: usize) -> TensorResult<usize> {
        self.valid(wrap_index(self.inputs[input].to_i64()?, rank))
    }

    /// The values of an input, each of which must be an index below `bound`.
    pub(super) fn indices(&self, input: usize, bound: usize) -> TensorResult<Vec<usize>> {
        self.inputs[input].to_i64s()?.into_iter().map(|index| checked_index(index, bound)).collect()
    }
}

pub(super) fn checked_index(index: i64, bound: usize) -> TensorResult<usize> {
    ensure!(usize::try_from(index).is_ok_and(|index| index < bound), "the index {index} is not in [0, {bound})");
    Ok(index as usize)
}

/// Sizes or positions as a tensor of an integer dtype, which must be able to hold them.
pub(super) fn index_tensor(dtype: DType, dims: &[usize], values: &[usize]) -> TensorResult<Tensor> {
    let values: Vec<_> = values.iter().map(|&value| value as i64).collect();
    let tensor = Tensor::from_i64s(dtype, dims, &values)?;
    ensure!(tensor.to_i64s()? == values, "a size or an index is too large for {dtype}");
    Ok(tensor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Operation;

    fn run(op: impl Into<Operation>, inputs: &[&Fact]) -> Fact {
        op.into().infer(&inputs.iter().copied().cloned().collect::<Vec<_>>()).remove(0)
    }

    fn floats(shape: &str) -> Fact {
        Fact { dtype: Some(DType::FLOAT), ..Fact::shaped(shape.parse().unwrap()) }
    }

    fn ints(values: &[i32]) -> Fact {
        Fact::constant(Tensor::vector(values.to_vec()))
    }

    fn int(value: i32) -> Fact {
        Fact::constant(Tensor::scalar(value))
    }

    fn on_ints(op: &str) -> Operation {
        Operation::new(op).with("T", DType::INT32).with("N", 2)
    }

    #[test]
    fn flattening_resolves_despite_an_unknown_batch() {
        let images = floats("?,7,5,3");
        let shape = run("Shape", &[&images]);
        let size = |axis| {
            let slice = on_ints("StridedSlice").with("shrink_axis_mask", 1);
            run(slice, &[&shape, &ints(&[axis]), &ints(&[axis + 1]), &ints(&[1])])
        };
        let area = run(on_ints("Mul"), &[&size(1), &size(2)]);
        assert_eq!(area, int(35));
        let target = run(on_ints("Pack").with("N", 3), &[&size(0), &area, &size(3)]);
        assert_eq!(run("Reshape", &[&images, &target]).shape, floats("?,35,3").shape);
    }

    #[test]
    fn only_results_that_read_an_unknown_size_are_unknown() {
        let shape = run("Shape", &[&floats("?,4,6")]);
        let product = |axes| run(on_ints("Prod"), &[&run("GatherV2", &[&shape, &ints(axes), &int(0)]), &ints(&[0])]);
        assert_eq!((product(&[1, 2]).int(), product(&[0, 1]).int()), (Some(24), None));

        let halved = run(on_ints("FloorDiv"), &[&shape, &int(2)]);
        let longer = run(on_ints("ConcatV2"), &[&halved, &ints(&[9]), &int(0)]);
        let wide = run(Operation::new("Cast").with("DstT", DType::INT64), &[&longer]);
        assert_eq!((wide.dtype, wide.elements()), (Some(DType::INT64), Some(vec![None, Some(2), Some(3), Some(9)])));
    }

    #[test]
    fn a_huge_result_is_sized_but_not_computed() {
        let (dims, one) = (Tensor::vector(vec![100_000, 100_000]), Tensor::scalar(1));
        let fact = run(on_ints("Fill"), &[&Fact::constant(dims.clone()), &int(1)]);
        assert_eq!((fact.shape.sizes(), fact.value), (Some(vec![100_000; 2]), Known::Nothing));
        assert!(on_ints("Fill").evaluate(&[dims, one]).unwrap_err().to_string().contains("past the limit"));
    }

    #[test]
    fn ranks_cannot_grow_past_the_limit() {
        let deep = Fact::shaped(Shape::known(&[1; 200]));
        assert_eq!(run("Diag", &[&deep]).shape, Shape::UNKNOWN);
    }
}
