//! TensorFlow's lists. One whose items are known to share a shape is a tensor with a leading axis.

use super::site::{Lowered, Lowering, Site};
use crate::ops::{Attr, Size};
use crate::program::{Block, Builder, Combine, Primitive, Reduction, Sequence, Term, Type};
use crate::tensor::{DType, TensorResult};

#[derive(Clone, PartialEq)]
pub(super) enum List<'b> {
    /// Nothing has been written, and the shape of the items is yet to be seen. `length` has one element.
    Blank {
        dtype: DType,
        length: Term<'b>,
    },
    Stacked(Term<'b>),
    /// A sequence.
    Ragged(Term<'b>),
}

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::general(&["TensorListReserve"], |node| one(reserve(node, 0, length(node.input(1)))?)),
    Lowering::general(&["EmptyTensorList"], |node| one(reserve(node, 0, node.builder.ints(&[0]))?)),
    Lowering::general(&["TensorListFromTensor"], |node| {
        ensure!(node.input(0).rank() > 0, "its tensor is a scalar");
        one(List::Stacked(node.input(0)))
    }),
    Lowering::general(&["TensorListSetItem"], set_item),
    Lowering::general(&["TensorListPushBack"], |node| one(list(node, 0)?.pushed(node.input(1)))),
    Lowering::general(&["TensorListPopBack"], pop_back),
    Lowering::general(&["TensorListResize"], |node| one(list(node, 0)?.resized(length(node.input(1)))?)),
    Lowering::general(&["TensorListScatter"], |node| scatter_anew(node, None)),
    Lowering::general(&["TensorListScatterV2"], |node| scatter_anew(node, Some(length(node.input(3))))),
    Lowering::general(&["TensorListScatterIntoExistingList"], |node| {
        one(list(node, 0)?.scattered(node.input(1), node.input(2))?)
    }),
    Lowering::general(&["TensorListSplit"], split),
    Lowering::single(&["TensorListLength"], |node| Ok(list(node, 0)?.length().reshape_to(&[]).cast(DType::INT32))),
    Lowering::single(&["TensorListGetItem"], |node| Ok(readable(node, 2)?.item(node.input(1)))),
    Lowering::single(&["TensorListStack"], |node| Ok(readable(node, 1)?.stacked())),
    Lowering::single(&["TensorListGather"], gather),
    Lowering::several(&["TensorListConcat", "TensorListConcatV2"], concat),
];

fn one(list: List) -> TensorResult<Vec<Lowered>> {
    Ok(vec![Lowered::List(list)])
}

fn length(count: Term) -> Term {
    count.as_index().reshape_to(&[1])
}

fn list<'b>(node: &Site<'_, 'b>, index: usize) -> TensorResult<List<'b>> {
    let Lowered::List(list) = &node.operands[index] else {
        fail!("input {index} is not a list that is made in the graph")
    };
    Ok(list.clone())
}

/// The sizes that an `element_shape` input declares, if it has a rank. Those that it leaves open are unknown.
fn declared_item(node: &Site, index: usize) -> Option<Vec<Size>> {
    let Some(Lowered::Tensor(shape)) = node.operands.get(index) else { return None };
    let declared = |size: Size| if node.builder.is_size(&size) { size } else { Size::UNKNOWN };
    if shape.rank() == 1 { Some(shape.elements()?.into_iter().map(declared).collect()) } else { None }
}

fn reserve<'b>(node: &Site<'_, 'b>, shape_input: usize, length: Term<'b>) -> TensorResult<List<'b>> {
    let dtype = node.op.required("element_dtype", Attr::dtype)?;
    let blank = List::Blank { dtype, length };
    Ok(declared_item(node, shape_input).and_then(|item| blank.with_zeros(&item)).map_or(blank, List::Stacked))
}

/// Input 0, with zeros of the declared shape if nothing has been written to it.
fn readable<'b>(node: &Site<'_, 'b>, shape_input: usize) -> TensorResult<List<'b>> {
    let list = list(node, 0)?;
    let List::Blank { length, .. } = list else { return Ok(list) };
    let mut item = declared_item(node, shape_input);
    if length.int() == Some(0) {
        item.iter_mut().flatten().filter(|size| size.is_unknown()).for_each(|size| *size = Size::ZERO);
    }
    let Some(zeros) = item.and_then(|item| list.with_zeros(&item)) else {
        fail!("it reads a list before anything tells the shape of its items")
    };
    Ok(List::Stacked(zeros))
}

impl<'b> List<'b> {
    fn builder(&self) -> &'b Builder {
        let (Self::Blank { length: term, .. } | Self::Stacked(term) | Self::Ragged(term)) = self;
        term.builder
    }

    fn length(&self) -> Term<'b> {
        match self {
            Self::Blank { length, .. } => *length,
            Self::Stacked(items) => items.size(0),
            Self::Ragged(items) => length(on_sequence(*items, Sequence::Length, &[])),
        }
    }

    /// As one tensor whose items have these sizes, if it is one or is blank, and the sizes are in reach.
    pub fn with_zeros(&self, item: &[Size]) -> Option<Term<'b>> {
        match self {
            Self::Blank { dtype, length } => {
                let builder = self.builder();
                Some(builder.zeros(*dtype, builder.concat(&[*length, builder.sizes(item)?], 0)))
            }
            Self::Stacked(items) => (items.dims().get(1..) == Some(item)).then_some(*items),
            Self::Ragged(_) => None,
        }
    }

    /// As a sequence. If it is blank, its items have those of these sizes that are numbers, and are otherwise empty.
    pub fn sequence(&self, item: &[Size]) -> Term<'b> {
        let stacked = match self {
            Self::Ragged(items) => return *items,
            Self::Stacked(items) => *items,
            Self::Blank { .. } => {
                let numbers: Vec<_> = item.iter().map(|size| size.known().unwrap_or(0).into()).collect();
                self.with_zeros(&numbers).expect("numbers are always in reach")
            }
        };
        on_sequence(stacked, Sequence::Unstack, &[])
    }

    /// The type of its items, once that is known.
    pub fn item_type(&self) -> Option<Type> {
        match self {
            Self::Blank { .. } => None,
            Self::Stacked(items) => Some(Type::tensor(items.dtype(), items.dims().into_iter().skip(1))),
            Self::Ragged(items) => Some(Type { is_sequence: false, ..items.ty() }),
        }
    }

    fn item(&self, index: Term<'b>) -> Term<'b> {
        match self {
            Self::Ragged(items) => on_sequence(*items, Sequence::Get, &[index]),
            _ => self.stacked().gather(0, index),
        }
    }

    fn stacked(&self) -> Term<'b> {
        match self {
            Self::Blank { .. } => self.builder().fail("it reads a list before anything is written to it"),
            Self::Stacked(items) => *items,
            Self::Ragged(items) => on_sequence(*items, Sequence::Stack, &[]),
        }
    }

    fn pushed(&self, item: Term<'b>) -> Self {
        match self.with_zeros(&item.dims()) {
            Some(items) => Self::Stacked(self.builder().concat(&[items, item.unsqueeze(&[0])], 0)),
            None => Self::Ragged(on_sequence(self.sequence(&item.dims()), Sequence::Insert, &[item])),
        }
    }

    fn resized(&self, length: Term<'b>) -> TensorResult<Self> {
        Ok(match self {
            Self::Blank { dtype, .. } => Self::Blank { dtype: *dtype, length },
            Self::Stacked(items) => Self::Stacked(grown(*items, length).slice(0, self.builder().ints(&[0]), length)),
            Self::Ragged(_) => fail!("it resizes a list whose items may differ in shape"),
        })
    }

    fn scattered(&self, rows: Term<'b>, indices: Term<'b>) -> TensorResult<Self> {
        ensure!(rows.rank() > 0 && indices.rank() == 1, "its tensor or its indices have the wrong rank");
        let is_whole =
            |end: &Size| self.length().elements().is_some_and(|length| [end, &Size::ZERO].contains(&&length[0]));
        if counts_up(indices) && is_whole(&rows.dims()[0]) {
            return Ok(Self::Stacked(rows));
        }
        let Some(items) = self.with_zeros(&rows.dims()[1..]) else { fail!("the list's items may differ in shape") };
        let indices = indices.as_index();
        let last = self.builder().concat(&[indices, self.builder().ints(&[-1])], 0).reduce(Reduction::Max, &[0], true);
        let items = grown(items, last + 1);
        Ok(Self::Stacked(items.apply(Primitive::ScatterNd(Combine::Replace), &[indices.unsqueeze(&[1]), rows])))
    }
}

fn on_sequence<'b>(list: Term<'b>, kind: Sequence, others: &[Term<'b>]) -> Term<'b> {
    list.apply(Primitive::Sequence(kind), others)
}

/// Whether a vector is 0, 1, 2 and so on.
fn counts_up(indices: Term) -> bool {
    match indices.definition() {
        Some((Primitive::Range, bounds)) => (bounds[0].int(), bounds[2].int()) == (Some(0), Some(1)),
        _ => indices.ints().is_some_and(|all| all.iter().zip(0..).all(|(&index, place)| index == place)),
    }
}

/// With zeros after its rows, up to `length` of them.
pub(in crate::export) fn grown<'b>(items: Term<'b>, length: Term<'b>) -> Term<'b> {
    let (builder, none) = (items.builder, vec![0; items.rank()]);
    let missing = (length - items.size(0)).max(0);
    items.pad(builder.ints(&none), builder.concat(&[missing, builder.ints(none.get(1..).unwrap_or_default())], 0))
}

fn set_item<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    let (builder, list, index, item) = (node.builder, list(node, 0)?, node.input(1).as_index(), node.input(2));
    let grows = node.flag("resize_if_index_out_of_bounds");
    if let Some(items) = list.with_zeros(&item.dims()) {
        let place = index.reshape_to(&[1]);
        let items = if grows { grown(items, place + 1) } else { items };
        return one(List::Stacked(items.apply(Primitive::ScatterNd(Combine::Replace), &[place, item])));
    }
    let items = list.sequence(&item.dims());
    let erased = || on_sequence(items, Sequence::Erase, &[index]);
    let with_room = if grows {
        let is_inside = index.less(on_sequence(items, Sequence::Length, &[]));
        let branch = |result: &dyn Fn() -> Term<'b>| {
            builder.open(Block::default());
            builder.close(&[result()])
        };
        builder.step(Primitive::If, &[is_inside], vec![branch(&erased), branch(&|| items)]).pop().unwrap_or(items)
    } else {
        erased()
    };
    one(List::Ragged(on_sequence(with_room, Sequence::Insert, &[item, index])))
}

fn pop_back<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    let list = readable(node, 1)?;
    let last = list.length() - 1;
    let rest = match list {
        List::Ragged(items) => List::Ragged(on_sequence(items, Sequence::Erase, &[last.reshape_to(&[])])),
        _ => List::Stacked(list.stacked().slice(0, node.builder.ints(&[0]), last)),
    };
    Ok(vec![Lowered::List(rest), list.item(last.reshape_to(&[])).into()])
}

fn scatter_anew<'b>(node: &Site<'_, 'b>, length: Option<Term<'b>>) -> TensorResult<Vec<Lowered<'b>>> {
    // A length of -1 leaves it to the indices.
    let length = length.map_or(node.builder.ints(&[0]), |length| length.max(0));
    one(List::Blank { dtype: node.input(0).dtype(), length }.scattered(node.input(0), node.input(1))?)
}

fn split<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Lowered<'b>>> {
    let Ok(sizes) = node.ints(2)?.into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>() else {
        fail!("a length is negative")
    };
    let empty = List::Blank { dtype: node.input(0).dtype(), length: node.builder.ints(&[0]) };
    one(node.input(0).split(0, &sizes).into_iter().fold(empty, |list, item| list.pushed(item)))
}

fn gather<'b>(node: &Site<'_, 'b>) -> TensorResult<Term<'b>> {
    let (list, indices) = (readable(node, 2)?, node.input(1));
    let is_whole =
        counts_up(indices) && list.length().elements().is_some_and(|length| length[..] == indices.dims()[..]);
    Ok(if is_whole { list.stacked() } else { list.stacked().gather(0, indices) })
}

/// The lengths, which only gradients read, are left out.
fn concat<'b>(node: &Site<'_, 'b>) -> TensorResult<Vec<Term<'b>>> {
    Ok(vec![match readable(node, 1)? {
        List::Ragged(items) => on_sequence(items, Sequence::Concat, &[]),
        list => {
            let items = list.stacked();
            items.reshape(node.builder.concat(&[items.size(0) * items.size(1), items.sizes(2..items.rank())], 0))
        }
    }])
}
