//! Matrix products and `Einsum`.

use crate::export::lower::site::{Lowering, Site};
use crate::ops::{Attr, Label, einsum_labels};
use crate::program::{Axes, Reduction, Term};
use crate::tensor::TensorResult;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single(&["MatMul", "SparseMatMul"], |node| {
        ensure!(node.input(0).rank() == 2 && node.input(1).rank() == 2, "its inputs are not matrices");
        Ok(product(node, ["transpose_a", "transpose_b"]))
    }),
    Lowering::single(&["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"], |node| Ok(product(node, ["adj_x", "adj_y"]))),
    Lowering::single(&["Einsum", "XlaEinsum"], einsum),
];

fn product<'b>(node: &Site<'_, 'b>, transposes: [&str; 2]) -> Term<'b> {
    // Some ops multiply narrow numbers into wider ones. Complex ones come here a part at a time.
    let result_dtype = node.op.plain_output_dtype(0).filter(|dtype| dtype.is_float() || dtype.is_integer());
    let factor = |index: usize| {
        let x = node.input(index);
        let x = result_dtype.map_or(x, |dtype| x.cast(dtype));
        let mut order: Axes = (0..x.rank()).collect();
        if node.flag(transposes[index]) && x.rank() >= 2 {
            order.swap(x.rank() - 2, x.rank() - 1);
        }
        x.transpose(&order)
    };
    factor(0).matmul(factor(1))
}

/// A tensor whose axes have labels.
struct Labelled<'b> {
    term: Term<'b>,
    labels: Vec<Label>,
}

impl<'b> Labelled<'b> {
    /// Summed over the labels that are not `needed`.
    fn reduced(self, needed: impl Fn(&Label) -> bool) -> Self {
        let axes: Axes = (0..self.labels.len()).filter(|&axis| !needed(&self.labels[axis])).collect();
        Self {
            term: self.term.reduce(Reduction::Sum, &axes, false),
            labels: self.labels.into_iter().filter(needed).collect(),
        }
    }

    /// With its axes in this order of all its labels.
    fn arranged(&self, order: &[Label]) -> Term<'b> {
        self.term.transpose(
            &order.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect::<Axes>(),
        )
    }
}

fn einsum<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let inputs: Vec<_> = (0..node.operands.len()).map(|index| node.input(index)).collect();
    let ranks: Vec<_> = inputs.iter().map(|input| input.rank()).collect();
    let (labels, output) = einsum_labels(node.op.required("equation", Attr::string)?, &ranks)?;
    let repeats = |labels: &Vec<Label>| (0..labels.len()).any(|at| labels[..at].contains(&labels[at]));
    ensure!(!labels.iter().chain([&output]).any(repeats), "a label is repeated within one of its terms");
    let mut operands = inputs.into_iter().zip(&labels).map(|(term, labels)| Labelled { term, labels: labels.clone() });
    let result = match (operands.next(), operands.next()) {
        (Some(only), None) => only.reduced(|label| output.contains(label)),
        (Some(a), Some(b)) => {
            let is_needed =
                |label: &Label| output.contains(label) || labels.iter().all(|labels| labels.contains(label));
            contracted(a.reduced(is_needed), b.reduced(is_needed), &output)
        }
        _ => fail!("it has no inputs"),
    };
    Ok(result.arranged(&output))
}

/// One matrix product, whose operands and result are reordered as little as may be.
fn contracted<'b>(a: Labelled<'b>, b: Labelled<'b>, output: &[Label]) -> Labelled<'b> {
    let in_output = |wanted: [bool; 2]| -> Vec<Label> {
        output.iter().copied().filter(|label| [a.labels.contains(label), b.labels.contains(label)] == wanted).collect()
    };
    let (batch, rows, columns) = (in_output([true, true]), in_output([true, false]), in_output([false, true]));
    if output.last().is_some_and(|last| rows.contains(last)) && !columns.is_empty() {
        return contracted(b, a, output);
    }
    let summed: Vec<_> = a.labels.iter().copied().filter(|label| !output.contains(label)).collect();
    let (left, right) =
        (a.arranged(&[&batch[..], &rows, &summed].concat()), b.arranged(&[&batch[..], &summed, &columns].concat()));
    let (first, after_rows, after_summed) = (batch.len(), batch.len() + rows.len(), batch.len() + summed.len());
    let matrices = left.merged(after_rows..left.rank());
    // With no batch, the leading axes broadcast over the one matrix on the right.
    let matrices = if batch.is_empty() && !rows.is_empty() { matrices } else { matrices.merged(first..after_rows) };
    let product = matrices.matmul(right.merged(after_summed..right.rank()).merged(first..after_summed));
    let sizes = [product.sizes(0..first), left.sizes(first..after_rows), right.sizes(after_summed..right.rank())];
    Labelled { term: product.reshape(product.builder.concat(&sizes, 0)), labels: [batch, rows, columns].concat() }
}
