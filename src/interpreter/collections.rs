//! `TensorList` and `TensorArray`: two spellings of a list of tensors, some of which may be unset.

use std::cell::RefCell;
use std::rc::Rc;

use super::leaf::no_kernel;
use super::value::Value;
use crate::ops::copy::{along, concat, zeros};
use crate::ops::{Attr, Operation};
use crate::support::limits;
use crate::tensor::{DType, Shape, Tensor, TensorResult};

#[derive(Clone)]
pub(super) struct Collection {
    dtype: DType,
    element_shape: Shape,
    items: Vec<Option<Tensor>>,
    /// Writing may lengthen it up to this.
    capacity: usize,
    /// The bytes of the items that are set.
    item_bytes: usize,
}

fn index_of(number: i64) -> TensorResult<usize> {
    let Ok(index) = number.try_into() else { fail!("the index or size {number} is negative") };
    Ok(index)
}

fn index(value: &Value) -> TensorResult<usize> {
    index_of(value.tensor()?.to_i64()?)
}

fn indices(value: &Value) -> TensorResult<Vec<usize>> {
    value.tensor()?.to_i64s()?.into_iter().map(index_of).collect()
}

/// A scalar stands for an unknown rank, and -1 for an unknown size.
fn shape(value: &Value) -> TensorResult<Shape> {
    let tensor = value.tensor()?;
    let dims = tensor.to_i64s()?.into_iter().map(|size| size.try_into().ok());
    Ok(if tensor.rank() == 0 { Shape::UNKNOWN } else { Shape::new(dims) })
}

/// The parts along their first axis. `row` has the sizes of their other axes.
fn joined(dtype: DType, row: &[usize], parts: &[Tensor]) -> TensorResult<Value> {
    ensure!(parts.iter().all(|part| part.dims().get(1..) == Some(row)), "the items have different shapes");
    let empty = zeros(dtype, &[&[0], row].concat())?;
    Ok(concat(&[&empty].into_iter().chain(parts).collect::<Vec<_>>(), 0)?.into())
}

/// Cuts along the first axis into pieces of these lengths, or else into rows without that axis.
fn pieces(value: &Value, lengths: Option<Vec<usize>>) -> TensorResult<Vec<Tensor>> {
    let tensor = value.tensor()?;
    let Some((&rows, row)) = tensor.dims().split_first() else { fail!("a scalar cannot be cut into items") };
    let keeps_axis = lengths.is_some();
    let lengths = lengths.map_or_else(|| checked_length(rows).map(|rows| vec![1; rows]), Ok)?;
    let total = lengths.iter().try_fold(0, |total: usize, &length| total.checked_add(length));
    ensure!(total == Some(rows), "the lengths do not add up to {rows}");
    let mut start = 0;
    let piece = |length: usize| {
        let piece = along(tensor, 0, start, length, 1)?;
        start += length;
        if keeps_axis { Ok(piece) } else { piece.reshaped(row) }
    };
    lengths.into_iter().map(piece).collect()
}

fn checked_length(length: usize) -> TensorResult<usize> {
    ensure!(length <= limits::LIST_ITEMS, "a list of {length} items is past the limit of {}", limits::LIST_ITEMS);
    Ok(length)
}

impl Collection {
    fn new(dtype: DType, element_shape: Shape, length: usize) -> TensorResult<Self> {
        Ok(Self {
            dtype,
            element_shape,
            items: vec![None; checked_length(length)?],
            capacity: usize::MAX,
            item_bytes: 0,
        })
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The memory that it takes, if it shares no item.
    pub fn byte_len(&self) -> usize {
        self.item_bytes + self.items.len() * size_of::<Option<Tensor>>()
    }

    fn resize(&mut self, length: usize) -> TensorResult<()> {
        self.item_bytes -= self.items.iter().skip(length).flatten().map(Tensor::byte_len).sum::<usize>();
        self.items.resize(checked_length(length)?, None);
        Ok(())
    }

    fn length(&self) -> Value {
        Tensor::scalar(self.items.len() as i32).into()
    }

    fn all(&self) -> Vec<usize> {
        (0..self.items.len()).collect()
    }

    fn set(&mut self, index: usize, item: Tensor) -> TensorResult<()> {
        let fits = item.dtype() == self.dtype && self.element_shape.merge(&item.shape()).is_some();
        ensure!(fits, "the items are {}{}, not {}{}", self.dtype, self.element_shape, item.dtype(), item.shape());
        ensure!(index < self.capacity, "the index {index} is past the size {}", self.capacity);
        if index >= self.items.len() {
            self.resize(index + 1)?;
        }
        self.item_bytes += item.byte_len();
        self.item_bytes -= self.items[index].replace(item).map_or(0, |old| old.byte_len());
        Ok(())
    }

    /// Puts the items at `places`, or else from the start on.
    fn scatter(&mut self, places: Option<Vec<usize>>, items: Vec<Tensor>) -> TensorResult<()> {
        let places = places.unwrap_or_else(|| (0..items.len()).collect());
        ensure!(places.len() == items.len(), "there are {} indices for {} items", places.len(), items.len());
        places.into_iter().zip(items).try_for_each(|(index, item)| self.set(index, item))
    }

    /// The sizes of an unset item, from what was declared or else from an item that is set.
    fn item_dims(&self, hint: &Shape) -> TensorResult<Vec<usize>> {
        let declared = self.element_shape.merge(hint).and_then(|shape| shape.sizes());
        let dims = declared.or_else(|| Some(self.items.iter().flatten().next()?.dims().to_vec()));
        let Some(dims) = dims else { fail!("no item is set, and the shape {} leaves sizes open", self.element_shape) };
        Ok(dims)
    }

    /// An unset item reads as zeros.
    fn items(&self, places: &[usize], hint: &Shape) -> TensorResult<Vec<Tensor>> {
        let mut blank = None;
        let mut item = |index: usize| match (self.items.get(index), &blank) {
            (None, _) => fail!("the index {index} is past the size {}", self.items.len()),
            (Some(Some(item)), _) | (_, Some(item)) => Ok(item.clone()),
            _ => Ok(blank.insert(zeros(self.dtype, &self.item_dims(hint)?)?).clone()),
        };
        places.iter().map(|&index| item(index)).collect()
    }

    fn get(&self, index: usize, hint: &Shape) -> TensorResult<Value> {
        Ok(self.items(&[index], hint)?.remove(0).into())
    }

    fn stack(&self, places: &[usize], hint: &Shape) -> TensorResult<Value> {
        let items = self.items(places, hint)?;
        let dims = items.first().map_or_else(|| self.item_dims(hint), |item| Ok(item.dims().to_vec()))?;
        let rows = items.iter().map(|item| item.reshaped(&[&[1], item.dims()].concat()));
        joined(self.dtype, &dims, &rows.collect::<TensorResult<Vec<_>>>()?)
    }

    /// The items joined along their first axis, and each one's length. `row` is what is known of the other axes.
    fn concat(&self, row: Option<Vec<usize>>) -> TensorResult<Vec<Value>> {
        let items = self.items(&self.all(), &Shape::UNKNOWN)?;
        let row = items.first().map_or(row, |item| Some(item.dims().get(1..)?.to_vec()));
        let Some(row) = row else { fail!("the items are scalars, or there are none and their shape is not known") };
        let all = joined(self.dtype, &row, &items)?;
        Ok(vec![all, Tensor::vector(items.iter().map(|item| item.dims()[0] as i64).collect()).into()])
    }
}

pub(super) fn list_op(op: &Operation, mut inputs: Vec<Value>) -> TensorResult<Vec<Value>> {
    if op.info().is_none() {
        return no_kernel(op);
    }
    match inputs.first() {
        // Moved out, so that a list which nothing else holds is changed in place.
        Some(Value::List(list)) => {
            let list = list.clone();
            inputs.remove(0);
            use_list(op, list, &inputs)
        }
        _ => Ok(vec![Value::List(Rc::new(new_list(op, &inputs)?))]),
    }
}

fn new_list(op: &Operation, inputs: &[Value]) -> TensorResult<Collection> {
    let blank =
        |declared, length| Collection::new(op.required("element_dtype", Attr::dtype)?, shape(declared)?, length);
    let (mut list, places, items) = match (op.name(), inputs) {
        ("EmptyTensorList", [declared, most]) => {
            return Ok(Collection { capacity: index(most).unwrap_or(usize::MAX), ..blank(declared, 0)? });
        }
        ("TensorListReserve", [declared, length]) => return blank(declared, index(length)?),
        ("TensorListFromTensor", [rows, declared]) => (blank(declared, 0)?, None, pieces(rows, None)?),
        ("TensorListSplit", [rows, declared, lengths]) => {
            let mut list = blank(declared, 0)?;
            // The declared first size need not hold for the pieces.
            if let Some([_, row @ ..]) = list.element_shape.dims() {
                list.element_shape = Shape::new([&[None], row].concat());
            }
            (list, None, pieces(rows, Some(indices(lengths)?))?)
        }
        ("TensorListScatter" | "TensorListScatterV2", [rows, places, declared, length @ ..]) => {
            let length = length.first().and_then(|length| index(length).ok());
            (blank(declared, length.unwrap_or(0))?, Some(indices(places)?), pieces(rows, None)?)
        }
        _ => return no_kernel(op),
    };
    list.scatter(places, items)?;
    Ok(list)
}

fn use_list(op: &Operation, mut list: Rc<Collection>, inputs: &[Value]) -> TensorResult<Vec<Value>> {
    let length = list.items.len();
    let row_of = |item: Shape| {
        let dims = list.element_shape.merge(&item)?.dims()?.to_vec();
        dims.get(1..)?.iter().copied().collect()
    };
    match (op.name(), inputs) {
        ("TensorListLength", _) => return Ok(vec![list.length()]),
        ("TensorListGetItem", [place, hint]) => return Ok(vec![list.get(index(place)?, &shape(hint)?)?]),
        ("TensorListGather", [places, hint]) => return Ok(vec![list.stack(&indices(places)?, &shape(hint)?)?]),
        ("TensorListStack", [hint]) => {
            let wanted = op.required("num_elements", Attr::int)?;
            ensure!(wanted == -1 || wanted == length as i64, "the list has {length} items, not {wanted}");
            return Ok(vec![list.stack(&list.all(), &shape(hint)?)?]);
        }
        ("TensorListConcat", _) => return list.concat(row_of(op.required("element_shape", Attr::shape)?)),
        ("TensorListConcatV2", [hint, _]) => return list.concat(row_of(shape(hint)?)),
        ("TensorListElementShape", _) => {
            let (dtype, dims) = (op.required("shape_type", Attr::dtype)?, list.element_shape.dims());
            let sizes: Vec<_> = dims.unwrap_or(&[None]).iter().map(|dim| dim.map_or(-1, |size| size as i64)).collect();
            return Ok(vec![Tensor::from_i64s(dtype, dims.map(<[_]>::len).as_slice(), &sizes)?.into()]);
        }
        ("TensorListPopBack", [hint]) => {
            let item = list.get(length.saturating_sub(1), &shape(hint)?)?;
            Rc::make_mut(&mut list).resize(length - 1)?;
            return Ok(vec![Value::List(list), item]);
        }
        ("TensorListPushBack", [item]) => Rc::make_mut(&mut list).set(length, item.tensor()?.clone())?,
        ("TensorListSetItem", [place, item]) => {
            let (place, grows) = (index(place)?, op.required("resize_if_index_out_of_bounds", Attr::bool)?);
            ensure!(place < length || grows, "the index {place} is past the size {length}");
            Rc::make_mut(&mut list).set(place, item.tensor()?.clone())?;
        }
        ("TensorListResize", [length]) => Rc::make_mut(&mut list).resize(index(length)?)?,
        ("TensorListScatterIntoExistingList", [rows, places]) => {
            Rc::make_mut(&mut list).scatter(Some(indices(places)?), pieces(rows, None)?)?;
        }
        _ => return no_kernel(op),
    }
    Ok(vec![Value::List(list)])
}

pub(super) fn array_op(op: &Operation, inputs: &[Value]) -> TensorResult<Vec<Value>> {
    // This value only orders the ops on one array.
    let flow = Value::from(Tensor::scalar(0.0_f32));
    if op.info().is_none() {
        return no_kernel(op);
    }
    let name = op.name().strip_suffix("V3").or(op.name().strip_suffix("V2"));
    let declared = |name| op.required(name, Attr::shape);
    if let (Some("TensorArray"), [length]) = (name, inputs) {
        let mut array =
            Collection::new(op.required("dtype", Attr::dtype)?, declared("element_shape")?, index(length)?)?;
        if !op.required("dynamic_size", Attr::bool)? {
            array.capacity = array.items.len();
        }
        return Ok(vec![Value::Array(Rc::new(RefCell::new(array))), flow]);
    }
    let (Some(name), [Value::Array(array), inputs @ ..]) = (name, inputs) else { return no_kernel(op) };
    let mut array = array.borrow_mut();
    match (name, inputs) {
        ("TensorArraySize", _) => return Ok(vec![array.length()]),
        ("TensorArrayRead", [place, _]) => return Ok(vec![array.get(index(place)?, &Shape::UNKNOWN)?]),
        ("TensorArrayGather", [places, _]) => {
            return Ok(vec![array.stack(&indices(places)?, &declared("element_shape")?)?]);
        }
        ("TensorArrayConcat", _) => return array.concat(declared("element_shape_except0")?.sizes()),
        ("TensorArrayWrite", [place, item, _]) => array.set(index(place)?, item.tensor()?.clone())?,
        ("TensorArrayScatter", [places, rows, _]) => array.scatter(Some(indices(places)?), pieces(rows, None)?)?,
        ("TensorArraySplit", [rows, lengths, _]) => array.scatter(None, pieces(rows, Some(indices(lengths)?))?)?,
        ("TensorArrayClose", _) => {}
        _ => return no_kernel(op),
    }
    Ok(vec![flow])
}
