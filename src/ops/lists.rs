//! What is known of a `TensorList` or a `TensorArray`. The interpreter has their kernels.

use std::sync::Arc;

use super::Class::{FillsList, MakesArray, ReadsList, WritesArray};
use super::declare::require;
use super::{Attr, Fact, Inference, Semantics, Size, Sizes};
use crate::tensor::{DType, Shape};

pub(super) const OPS: &[Semantics] = &[
    Semantics::shape_only("EmptyTensorList", |node| new_list(node, 0, Size::ZERO)?.into_facts()).is(&[FillsList]),
    Semantics::shape_only("TensorListReserve", |node| new_list(node, 0, node.integer(1))?.into_facts())
        .is(&[FillsList]),
    Semantics::shape_only("TensorListFromTensor", |node| {
        new_list(node, 1, node.sizes(0).size(0))?.with_item(row(node, 0)).into_facts()
    })
    .is(&[FillsList]),
    Semantics::shape_only("TensorListScatter", scattered_list).is(&[FillsList]),
    Semantics::shape_only("TensorListScatterV2", scattered_list).is(&[FillsList]),
    Semantics::shape_only("TensorListSplit", split_list),
    Semantics::shape_only("TensorListScatterIntoExistingList", |node| {
        given_list(node).with_item(row(node, 1)).with_length(Size::UNKNOWN).into_facts()
    })
    .is(&[FillsList]),
    Semantics::shape_only("TensorListSetItem", set_item).is(&[FillsList]),
    Semantics::shape_only("TensorListPushBack", |node| {
        let list = given_list(node).with_item(node.sizes(1));
        let length = &list.length + &Size::ONE;
        list.with_length(length).into_facts()
    })
    .is(&[FillsList]),
    Semantics::shape_only("TensorListPopBack", |node| {
        let list = given_list(node);
        let (item, length) = (read(node, 1)?, &list.length - &Size::ONE);
        Some(vec![list.with_length(length).into_fact(), Fact::sized(item)])
    }),
    Semantics::shape_only("TensorListResize", |node| given_list(node).with_length(node.integer(1)).into_facts()),
    Semantics::shape_only("TensorListLength", |node| length_facts(given_list(node))).is(&[ReadsList]),
    Semantics::shape_only("TensorListGetItem", |node| Some(vec![Fact::sized(read(node, 2)?)])).is(&[ReadsList]),
    Semantics::shape_only("TensorListGather", |node| stacked(node.sizes(1).size(0), &read(node, 2)?)).is(&[ReadsList]),
    Semantics::shape_only("TensorListStack", |node| {
        let promised = usize::try_from(node.op.attr("num_elements")?.int()?).ok();
        stacked(given_list(node).length.merge(&promised.into())?, &read(node, 1)?)
    })
    .is(&[ReadsList]),
    Semantics::shape_only("TensorListConcat", |node| concatenated(&given_list(node))).is(&[ReadsList]),
    Semantics::shape_only("TensorListConcatV2", |node| concatenated(&given_list(node))).is(&[ReadsList]),
    Semantics::classes_only("TensorArray", &[MakesArray]),
    Semantics::classes_only("TensorArrayV2", &[MakesArray]),
    Semantics::shape_only("TensorArrayV3", new_array).is(&[MakesArray]),
    Semantics::shape_only("TensorArrayWriteV3", |node| given_array(node)?.with_item(node.sizes(2)).into_facts())
        .is(&[WritesArray]),
    Semantics::shape_only("TensorArrayScatterV3", |node| given_array(node)?.with_item(row(node, 2)).into_facts())
        .is(&[WritesArray]),
    Semantics::shape_only("TensorArraySplitV3", |node| given_array(node)?.with_item(piece(node, 1)).into_facts())
        .is(&[WritesArray]),
    Semantics::shape_only("TensorArraySizeV3", |node| length_facts(given_array(node)?)),
    Semantics::shape_only("TensorArrayReadV3", |node| Some(vec![Fact::sized(given_array(node)?.item())])),
    Semantics::shape_only("TensorArrayGatherV3", |node| {
        let promised = Sizes::from(node.op.attr("element_shape")?.shape()?);
        stacked(node.sizes(1).size(0), &filled_in(&promised, &given_array(node).unwrap_or_default().item()))
    }),
    Semantics::shape_only("TensorArrayConcatV3", |node| concatenated(&given_array(node)?)),
];

/// What is known of a list. For a `TensorArray`, the handle has what was declared, and the flow also what was written.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct List {
    /// Of the items.
    pub dtype: Option<DType>,
    pub length: Size,
    /// The shape that every item must have.
    pub declared: Sizes,
    /// What holds of each item that is set; `None` if none is.
    pub written: Option<Sizes>,
    /// Tells one `TensorArray` from another, if its flow accounts for all that is written to it.
    pub array: Option<u32>,
}

impl List {
    /// What holds of each item that is read. A size that is unknown here may differ from item to item.
    pub fn item(&self) -> Sizes {
        self.written.as_ref().map_or_else(|| self.declared.clone(), |written| filled_in(&self.declared, written))
    }

    /// What holds of a list that is either of the two.
    pub fn common(&self, other: &Self) -> Self {
        let written = match (&self.written, &other.written) {
            // An unset item takes the declared shape, so what one list holds says nothing of another that is blank.
            _ if self.declared != other.declared => Some(self.item().common(&other.item())),
            (Some(ours), Some(theirs)) => Some(ours.common(theirs)),
            (ours, theirs) => ours.clone().or_else(|| theirs.clone()),
        };
        Self {
            dtype: self.dtype.or(other.dtype),
            length: self.length.common(&other.length),
            declared: self.declared.common(&other.declared),
            written,
            array: if self.array == other.array { self.array } else { None },
        }
    }

    fn with_item(self, item: Sizes) -> Self {
        let written = self.written.map_or_else(|| item.clone(), |written| written.common(&item));
        Self { written: Some(written), ..self }
    }

    fn with_length(self, length: Size) -> Self {
        Self { length, ..self }
    }

    fn into_fact(self) -> Fact {
        Fact { list: Some(Arc::new(self)), ..Fact::shaped(Shape::known(&[])) }
    }

    /// `None` if an item contradicts what was declared.
    fn into_facts(self) -> Option<Vec<Fact>> {
        self.written.as_ref().map_or(Some(Sizes::UNKNOWN), |written| written.merge(&self.declared))?;
        Some(vec![self.into_fact()])
    }
}

/// The shape that an input declares for the items, with -1 for an open size. `None` if it is not known which are open.
fn declared_by(node: &Inference, input: usize) -> Option<Sizes> {
    if node.shape(input).rank()? == 0 {
        return Some(Sizes::UNKNOWN);
    }
    let size = |size: Size| match size.number() {
        Some(-1) => Some(Size::UNKNOWN),
        _ => size.is_never_negative().then_some(size),
    };
    node.symbolic_vector(input)?.into_iter().map(size).collect()
}

fn new_list(node: &Inference, shape_input: usize, length: Size) -> Option<List> {
    let list = List { dtype: node.op.attr("element_dtype").and_then(Attr::dtype), length, ..List::default() };
    Some(match declared_by(node, shape_input) {
        Some(declared) => List { declared, ..list },
        // Unset items may then have any shape.
        None => list.with_item(Sizes::UNKNOWN),
    })
}

fn given_list(node: &Inference) -> List {
    let unknown = || {
        List { dtype: node.op.attr("element_dtype").and_then(Attr::dtype), ..List::default() }.with_item(Sizes::UNKNOWN)
    };
    node.inputs[0].list.as_deref().cloned().unwrap_or_else(unknown)
}

/// The shape of each slice along an input's first axis.
fn row(node: &Inference, input: usize) -> Sizes {
    node.sizes(input).axes().map_or(Sizes::UNKNOWN, |axes| axes.iter().skip(1).cloned().collect())
}

/// The shape of each piece that an input is cut into along its first axis.
fn piece(node: &Inference, input: usize) -> Sizes {
    row(node, input).axes().map_or(Sizes::UNKNOWN, |row| Sizes::joined(&[&[Size::UNKNOWN], row]))
}

fn scattered_list(node: &Inference) -> Option<Vec<Fact>> {
    new_list(node, 2, Size::UNKNOWN)?.with_item(row(node, 0)).into_facts()
}

/// The declared first size need not hold for the pieces.
fn split_list(node: &Inference) -> Option<Vec<Fact>> {
    let list = new_list(node, 1, node.sizes(2).size(0))?.with_item(piece(node, 0));
    List { declared: Sizes::UNKNOWN, ..list }.into_facts()
}

fn set_item(node: &Inference) -> Option<Vec<Fact>> {
    let list = given_list(node).with_item(node.sizes(2));
    let may_grow = node.op.attr("resize_if_index_out_of_bounds")?.bool()?;
    if may_grow { list.with_length(Size::UNKNOWN) } else { list }.into_facts()
}

/// The shape of an item that is read. An item that is not set takes what the hint and the list declare.
fn read(node: &Inference, hint_input: usize) -> Option<Sizes> {
    let list = given_list(node);
    let Some(hint) = declared_by(node, hint_input) else { return Some(list.declared) };
    list.item().merge(&hint).map(|_| filled_in(&hint, &list.item()))
}

/// `declared`, with `found` where it leaves a size open. The two need not agree elsewhere, as no item may be set.
fn filled_in(declared: &Sizes, found: &Sizes) -> Sizes {
    let Some(axes) = declared.axes() else { return found.clone() };
    let size = |(axis, size): (usize, &Size)| if size.is_unknown() { found.size(axis) } else { size.clone() };
    axes.iter().enumerate().map(size).collect()
}

fn length_facts(list: List) -> Option<Vec<Fact>> {
    Some(vec![Fact::partial(DType::INT32, &[], vec![list.length])])
}

fn stacked(count: Size, item: &Sizes) -> Option<Vec<Fact>> {
    Some(vec![Fact::sized(Sizes::joined(&[&[count], item.axes()?]))])
}

/// The items joined along their first axis, and the length of each.
fn concatenated(list: &List) -> Option<Vec<Fact>> {
    let item = list.item();
    let (first, row) = item.axes()?.split_first()?;
    let all = Sizes::joined(&[&[&list.length * first], row]);
    Some(vec![Fact::sized(all), Fact::sized(Sizes::new([list.length.clone()]))])
}

fn new_array(node: &Inference) -> Option<Vec<Fact>> {
    let list = List {
        dtype: node.op.attr("dtype")?.dtype(),
        length: if node.op.attr("dynamic_size")?.bool()? { Size::UNKNOWN } else { node.integer(0) },
        declared: node.op.attr("element_shape")?.shape()?.into(),
        ..List::default()
    };
    let flow = list.into_fact();
    Some(vec![Fact { shape: Shape::known(&[2]), ..flow.clone() }, flow])
}

/// The array whose handle is the first input, as the flow, which is the last, has left it.
fn given_array(node: &Inference) -> Option<List> {
    let handle = node.inputs[0].list.as_deref()?;
    let flow = || {
        let flow = node.inputs.last()?.list.as_deref()?;
        require(handle.array.is_some() && flow.array == handle.array).map(|()| flow.clone())
    };
    Some(flow().unwrap_or_else(|| handle.clone().with_item(Sizes::UNKNOWN)))
}
