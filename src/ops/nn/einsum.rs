//! Sums of products over labelled axes. Every matrix product is one of these.

use std::borrow::Cow;

use super::wide::{ROWS_PER_TASK, Wide, fill_blocks, multiply};
use crate::ops::copy::{Walk, strides};
use crate::ops::{Size, Sizes};
use crate::support::{IndexSet, limits};
use crate::tensor::{DType, Tensor, TensorResult};

/// A letter's byte, or from `BROADCAST` up one of the axes that `...` stands for, counted from the last.
pub(crate) type Label = usize;
const BROADCAST: Label = 256;

/// An equation, fitted to the shapes of its operands.
pub(super) struct Contraction {
    operands: Vec<Vec<Label>>,
    output: Vec<Label>,
    /// By label.
    sizes: Vec<Size>,
}

/// The labels of one term. `broadcast_rank` is told how many letters there are.
fn labels(term: &str, broadcast_rank: impl FnOnce(usize) -> Option<usize>) -> TensorResult<Vec<Label>> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    ensure!(!before.contains('.') && !after.contains('.'), "`{term}` has a dot outside of one `...`");
    let rank = if term.contains('.') { broadcast_rank(before.len() + after.len()) } else { Some(0) };
    let Some(rank) = rank else { fail!("the rank of an operand does not fit `{term}`") };
    let broadcast = (BROADCAST..BROADCAST + rank).rev();
    Ok(before.bytes().map(Label::from).chain(broadcast).chain(after.bytes().map(Label::from)).collect())
}

/// The label of each axis of each operand, and of the output.
pub(crate) fn einsum_labels(equation: &str, ranks: &[usize]) -> TensorResult<(Vec<Vec<Label>>, Vec<Label>)> {
    let shapes: Vec<_> = ranks.iter().map(|&rank| Sizes::new(vec![Size::UNKNOWN; rank])).collect();
    Contraction::new(equation, &shapes).map(|contraction| (contraction.operands, contraction.output))
}

impl Contraction {
    pub fn new(equation: &str, shapes: &[Sizes]) -> TensorResult<Self> {
        let Some((inputs, output)) = equation.split_once("->") else { fail!("`{equation}` has no `->`") };
        let terms: Vec<_> = inputs.split(',').collect();
        ensure!(terms.len() == shapes.len() && terms.len() <= 2, "`{equation}` does not fit {} inputs", shapes.len());

        let mut sizes = vec![Size::UNKNOWN; BROADCAST];
        let mut operands = Vec::new();
        for (term, shape) in terms.into_iter().zip(shapes) {
            let labels = labels(term, |letters| shape.rank()?.checked_sub(letters))?;
            ensure!(shape.rank().is_none_or(|rank| rank == labels.len()), "the shape {shape} does not fit `{term}`");
            sizes.resize(labels.iter().fold(sizes.len(), |len, label| len.max(label + 1)), Size::ONE);
            for (axis, &label) in labels.iter().enumerate() {
                let (one, other) = (&sizes[label], shape.size(axis));
                let both = if label >= BROADCAST { one.broadcast(&other) } else { one.merge(&other) };
                let Some(both) = both else { fail!("the sizes {one} and {other} do not match") };
                sizes[label] = both;
            }
            // An axis that is stretched is as good as absent.
            let stretched = |axis: usize| labels[axis] >= BROADCAST && shape.size(axis) == Size::ONE;
            operands.push((0..labels.len()).filter(|&axis| !stretched(axis)).map(|axis| labels[axis]).collect());
        }

        let broadcast_rank = sizes.len() - BROADCAST;
        ensure!(broadcast_rank == 0 || output.contains("..."), "the output of `{equation}` needs a `...`");
        let output = labels(output, |_| Some(broadcast_rank))?;
        let given = |label: &Label| *label >= BROADCAST || operands.iter().any(|it: &Vec<_>| it.contains(label));
        ensure!(output.len() <= limits::RANK, "the output of `{equation}` has too many axes");
        ensure!(output.iter().all(given), "the output of `{equation}` has a label that no input has");
        Ok(Self { operands, output, sizes })
    }

    pub fn shape(&self) -> Sizes {
        self.output.iter().map(|&label| self.sizes[label].clone()).collect()
    }

    /// How many products go into each element of the output.
    pub fn depth(&self) -> Option<Size> {
        if self.operands.len() != 2 {
            return None;
        }
        Some(Size::product(self.group([true, true, false]).into_iter().map(|label| &self.sizes[label])))
    }

    /// The labels that are in, or not in, the first operand, the second and the output.
    fn group(&self, wanted: [bool; 3]) -> Vec<Label> {
        let places = [&self.operands[0], &self.operands[1], &self.output];
        let mut labels = distinct(&self.operands.concat());
        labels.retain(|label| places.map(|place| place.contains(label)) == wanted);
        labels
    }

    /// `inputs` have the shapes that this was made for.
    pub fn evaluate<T: Wide>(&self, inputs: &[Tensor], conjugate: [bool; 2], dtype: DType) -> TensorResult<Tensor> {
        let sizes: Vec<usize> = self.sizes.iter().map(|size| size.known().unwrap_or(1)).collect();
        let sizes_of = |labels: &[Label]| labels.iter().map(|&label| sizes[label]).collect::<Vec<_>>();
        let dims = sizes_of(&self.output);
        let mut product = T::zeros(&dims)?;
        if inputs.iter().any(Tensor::is_empty) {
            return T::write(dtype, &dims, product);
        }
        let operand = |index: usize, order: &[Label]| -> TensorResult<Cow<[T]>> {
            let mut values = rearrange(T::read(&inputs[index])?, &self.operands[index], order, &sizes);
            if conjugate[index] {
                values.to_mut().iter_mut().for_each(|value| *value = value.conjugate());
            }
            Ok(values)
        };
        if inputs.len() == 1 {
            return T::write(dtype, &dims, operand(0, &self.output)?.into_owned());
        }

        let groups = [[true, true, true], [true, false, true], [true, true, false], [false, true, true]];
        let [batch, rows, depth, columns] = groups.map(|wanted| self.group(wanted));
        let left = operand(0, &[&batch[..], &rows, &depth].concat())?;
        let right = operand(1, &[&batch[..], &depth, &columns].concat())?;
        let order = [&batch[..], &rows, &columns].concat();
        let [batch, rows, depth, columns] =
            [batch, rows, depth, columns].map(|it| sizes_of(&it).iter().product::<usize>());
        product.truncate(batch * rows * columns);
        fill_blocks(&mut product, rows * columns, depth, &|matrix, product| {
            let right = &right[matrix * depth * columns..][..depth * columns];
            fill_blocks(product, ROWS_PER_TASK * columns, depth, &|block, product| {
                let left = &left[(matrix * rows + block * ROWS_PER_TASK) * depth..][..product.len() / columns * depth];
                multiply(left, right, columns, product);
            });
        });
        T::write(dtype, &dims, rearrange(product.into(), &order, &self.output, &sizes).into_owned())
    }
}

fn distinct(labels: &[Label]) -> Vec<Label> {
    labels.iter().copied().collect::<IndexSet<_>>().into_iter().collect()
}

/// Lays out under the labels `to` what is laid out under `from`. A label that `to` lacks is summed over, and one that
/// repeats stands for a diagonal. `sizes` is indexed by label.
pub(super) fn rearrange<'a, T: Wide>(
    values: Cow<'a, [T]>,
    from: &[Label],
    to: &[Label],
    sizes: &[usize],
) -> Cow<'a, [T]> {
    let [from, to]: [Vec<_>; 2] = [from, to].map(|it| it.iter().copied().filter(|&label| sizes[label] != 1).collect());
    let axes = distinct(&from);
    if values.is_empty() || (from == to && axes == from) {
        return values;
    }
    let sizes_of = |labels: &[Label]| labels.iter().map(|&label| sizes[label]).collect::<Vec<_>>();
    let steps = |layout: &[Label]| -> Vec<isize> {
        let own = strides(&sizes_of(layout));
        axes.iter().map(|axis| layout.iter().zip(&own).filter(|it| it.0 == axis).map(|it| it.1).sum()).collect()
    };
    let walk = Walk::new(&sizes_of(&axes), [&steps(&from), &steps(&to)]);
    let [source_step, target_step] = walk.steps.map(isize::unsigned_abs);
    let sums = axes.iter().any(|label| !to.contains(label));
    let mut result = vec![T::zero(); sizes_of(&to).iter().product()];
    walk.for_each([0, 0], &mut |[source, target]| {
        for at in 0..walk.count {
            let (value, slot) = (values[source + at * source_step], &mut result[target + at * target_step]);
            *slot = if sums { *slot + value } else { value };
        }
    });
    result.into()
}
