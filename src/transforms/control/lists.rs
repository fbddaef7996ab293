//! Rules for `TensorList`s: a list that no loop fills dissolves, and one that stays is told its sizes.

mod contents;
mod sizes;

use crate::graph::{Node, Port};
use crate::ops::copy::zeros;
use crate::ops::{Attr, Class};
use crate::pattern::{Match, NewNode, OrSkip, Pattern, Rewrite, Rule, Skip, Value, View};
use crate::tensor::{DType, Shape, Tensor};
use contents::{Contents, Item};

/// Dissolving adds a node for each item that no op of its own has written. Past this many, the list is cheaper.
const MOST_UNWRITTEN: usize = 256;
/// No larger constant is made for an item that is not set.
const MOST_ZEROS: usize = 1 << 16;

pub(crate) fn rules() -> [Rule<'static>; 3] {
    let [reads, unread] = dissolving_rules();
    [reads, unread, sizes::rule()]
}

pub(super) fn dissolving_rules() -> [Rule<'static>; 2] {
    [
        Rule::new("list reads", Pattern::class(Class::ReadsList), dissolve),
        Rule::new("lists", Pattern::class(Class::FillsList), drop_unread),
    ]
}

/// A list that nothing reads any more may still be waited for, since it came after an effect or in a branch.
fn drop_unread(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let node = &view[found.root()];
    (node.uses().is_empty() && node.use_count() > 0 && !node.is_pinned()).or_skip()?;
    Ok(Rewrite::replace(found.root(), NewNode::new("NoOp")))
}

fn dissolve(view: View, found: &Match) -> Result<Rewrite, Skip> {
    let (id, node) = (found.root(), &view[found.root()]);
    let list = node.input(0).or_skip()?;
    let wanted = match node.op() {
        "TensorListGetItem" => node.input(1).and_then(|index| contents::index(view, index)),
        _ => None,
    };
    let contents = Contents::of(view, list, wanted).or_keep("a loop fills the list, or an index is not known")?;
    if node.op() == "TensorListLength" {
        let length = i32::try_from(contents.length.or_skip()?).ok().or_skip()?;
        return Ok(Rewrite::replace(id, NewNode::constant(Tensor::scalar(length))));
    }
    let dtype = node.attr("element_dtype").and_then(Attr::dtype).or_skip()?;
    Skip::unless(dtype != DType::VARIANT, "its items are lists")?;
    let reader = Reader { view, node, output: id.into(), dtype, contents: &contents };
    let value = match (node.op(), contents.untouched_rows()) {
        ("TensorListStack", Some(rows)) => rows.into(),
        ("TensorListGetItem" | "TensorListGather", Some(rows)) if wanted.is_none() => {
            reader.gather(rows, node.input(1).or_skip()?.into()).into()
        }
        ("TensorListGetItem", _) => reader.item(wanted.or_keep("its index is not known")?)?,
        ("TensorListGather", _) => {
            let indices = contents::indices(view, node.input(1).or_skip()?).or_keep("its indices are not known")?;
            reader.stack(&indices)?
        }
        ("TensorListStack", _) => reader.stack(&reader.all_indices()?)?,
        _ => reader.concat()?,
    };
    Ok(Rewrite::forward(id, value))
}

/// Spells what one op reads from a list in plain ops.
struct Reader<'a> {
    view: View<'a>,
    node: &'a Node,
    output: Port,
    dtype: DType,
    contents: &'a Contents,
}

impl Reader<'_> {
    fn all_indices(&self) -> Result<Vec<usize>, Skip> {
        let length = self.contents.length.or_keep("the list's length is not known")?;
        Skip::unless(length <= self.contents.written() + MOST_UNWRITTEN, "few of the list's items are written")?;
        Ok((0..length).collect())
    }

    fn gather(&self, rows: Port, indices: Value) -> NewNode {
        let gather = NewNode::new("GatherV2").input(rows).input(indices).input(Tensor::scalar(0));
        gather.attr("Tparams", self.dtype).attr("Tindices", DType::INT32).attr("Taxis", DType::INT32)
    }

    /// Zeros of the output's shape, less its first `skipped` axes.
    fn zeros(&self, skipped: usize) -> Result<Value, Skip> {
        let whole = self.view.shape(self.output);
        let shape = whole.dims().map_or(Shape::UNKNOWN, |dims| Shape::new(dims.iter().skip(skipped).copied()));
        let fits = shape.element_count().is_some_and(|count| count <= MOST_ZEROS);
        Skip::unless(fits, "an item is not set, and its shape is large or not known")?;
        Ok(zeros(self.dtype, &shape.sizes().or_skip()?)?.into())
    }

    fn item(&self, index: usize) -> Result<Value, Skip> {
        Ok(match self.contents.item(index).or_keep("an index may be past the list's end")? {
            Item::Whole(port) => port.into(),
            Item::Row(rows, 0) if self.view.shape(rows).dim(0) == Some(1) => {
                NewNode::new("Squeeze").input(rows).attr("T", self.dtype).attr("squeeze_dims", vec![0]).into()
            }
            Item::Row(rows, row) => self.gather(rows, Tensor::scalar(row as i32).into()).into(),
            Item::Unset => match self.node.op() {
                "TensorListGetItem" => self.zeros(0)?,
                "TensorListStack" | "TensorListGather" => self.zeros(1)?,
                _ => return Err(Skip::because("an item is not set")),
            },
        })
    }

    fn items(&self, indices: &[usize]) -> Result<Vec<Value>, Skip> {
        indices.iter().map(|&index| self.item(index)).collect()
    }

    fn stack(&self, indices: &[usize]) -> Result<Value, Skip> {
        Skip::unless(indices.len() <= self.contents.written() + MOST_UNWRITTEN, "it reads many items")?;
        let stack = match &self.items(indices)?[..] {
            [] => return self.zeros(0),
            [only] => {
                NewNode::new("ExpandDims").input(only.clone()).input(Tensor::scalar(0)).attr("Tdim", DType::INT32)
            }
            items => NewNode::new("Pack").inputs(items.iter().cloned()).attr("N", items.len() as i64),
        };
        Ok(stack.attr("T", self.dtype).into())
    }

    fn concat(&self) -> Result<Value, Skip> {
        Ok(match &self.items(&self.all_indices()?)?[..] {
            [] => self.zeros(0)?,
            [only] => only.clone(),
            items => {
                let concat = NewNode::new("ConcatV2").inputs(items.iter().cloned()).input(Tensor::scalar(0));
                concat.attr("N", items.len() as i64).attr("T", self.dtype).attr("Tidx", DType::INT32).into()
            }
        })
    }
}
