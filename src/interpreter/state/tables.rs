//! Lookup tables. Every kind is a list of entries; a read-only one is filled once, and has none before that.

use std::rc::Rc;

use bytes::Bytes;

use super::cell::Content;
use super::{Handle, Stamp, State};
use crate::interpreter::value::Value;
use crate::ops::Operation;
use crate::ops::copy::{broadcast_to, concat, zeros};
use crate::support::IndexMap;
use crate::tensor::{DType, Tensor, TensorResult};

#[derive(Clone, Copy)]
enum Action {
    Find,
    Size,
    Export,
    Import,
    Insert,
    Remove,
}

impl Action {
    fn of(op: &Operation) -> Option<Self> {
        Some(match op.name().strip_suffix("V2").unwrap_or(op.name()) {
            "LookupTableFind" => Self::Find,
            "LookupTableSize" => Self::Size,
            "LookupTableExport" => Self::Export,
            "LookupTableImport" | "InitializeTable" => Self::Import,
            "LookupTableInsert" => Self::Insert,
            "LookupTableRemove" => Self::Remove,
            _ => return None,
        })
    }
}

pub(super) fn knows(op: &Operation) -> bool {
    Action::of(op).is_some()
}

pub(super) struct Entries {
    /// A vector in which no key is repeated.
    pub keys: Tensor,
    /// A row for each key.
    pub values: Tensor,
    rows: IndexMap<Bytes, usize>,
}

/// The bytes of each element.
fn spelt(keys: &Tensor) -> TensorResult<Vec<Bytes>> {
    let Some(size) = keys.dtype().size() else { return Ok(keys.values::<Bytes>()?.to_vec()) };
    let all = Bytes::copy_from_slice(keys.as_bytes()?);
    Ok(all.chunks(size).map(|key| all.slice_ref(key)).collect())
}

fn take_rows(tensor: &Tensor, rows: impl IntoIterator<Item = usize>) -> TensorResult<Tensor> {
    let rows = Tensor::vector(rows.into_iter().map(|row| row as i64).collect());
    Ok(Operation::new("Gather").evaluate(&[tensor.clone(), rows])?.remove(0))
}

impl Entries {
    /// Of two values for one key, the last counts.
    pub fn new(keys: &Tensor, values: &Tensor) -> TensorResult<Self> {
        let Some(item) = values.dims().strip_prefix(keys.dims()) else {
            fail!("keys of the shape {:?} cannot have values of the shape {:?}", keys.dims(), values.dims())
        };
        let (keys, values) = (keys.reshaped(&[keys.len()])?, values.reshaped(&[&[keys.len()], item].concat())?);
        let last_rows: IndexMap<_, _> = spelt(&keys)?.into_iter().zip(0..).collect();
        let [keys, values] = [keys, values].map(|column| take_rows(&column, last_rows.values().copied()));
        Ok(Self { keys: keys?, values: values?, rows: last_rows.into_keys().zip(0..).collect() })
    }

    pub fn none([key_dtype, value_dtype]: [DType; 2], item: &[usize]) -> TensorResult<Self> {
        Self::new(&zeros(key_dtype, &[0])?, &zeros(value_dtype, &[&[0], item].concat())?)
    }

    fn item(&self) -> &[usize] {
        &self.values.dims()[1..]
    }

    fn rows_of(&self, keys: &Tensor) -> TensorResult<Vec<Option<usize>>> {
        ensure!(keys.dtype() == self.keys.dtype(), "the table has {} keys, not {}", self.keys.dtype(), keys.dtype());
        Ok(spelt(keys)?.iter().map(|key| self.rows.get(key).copied()).collect())
    }

    /// `default` is one value for all keys, or one for each.
    fn find(&self, keys: &Tensor, default: &Tensor) -> TensorResult<Tensor> {
        let (rows, dims) = (self.rows_of(keys)?, [keys.dims(), self.item()].concat());
        let defaults = broadcast_to(default, &dims)?.reshaped(&[&[keys.len()], self.item()].concat())?;
        // The values that are found come after the defaults.
        let found = take_rows(&self.values, rows.iter().flatten().copied())?;
        let mut places = keys.len()..;
        let choices = rows.iter().enumerate().map(|(key, row)| row.and_then(|_| places.next()).unwrap_or(key));
        take_rows(&concat(&[&defaults, &found], 0)?, choices)?.reshaped(&dims)
    }

    fn with(&self, added: &Self) -> TensorResult<Self> {
        ensure!(added.item() == self.item(), "the table's values have the shape {:?}", self.item());
        Self::new(&concat(&[&self.keys, &added.keys], 0)?, &concat(&[&self.values, &added.values], 0)?)
    }

    fn without(&self, keys: &Tensor) -> TensorResult<Self> {
        let mut stays = vec![true; self.rows.len()];
        self.rows_of(keys)?.into_iter().flatten().for_each(|row| stays[row] = false);
        let kept = || (0..stays.len()).filter(|&row| stays[row]);
        Self::new(&take_rows(&self.keys, kept())?, &take_rows(&self.values, kept())?)
    }
}

/// `None` for a table whose entries are not known here.
pub(super) fn compute(
    state: &mut State,
    op: &Operation,
    inputs: &[Value],
    stamp: &mut Stamp,
) -> TensorResult<Option<Vec<Value>>> {
    let (Some(action), [Value::Handle(table), others @ ..]) = (Action::of(op), inputs) else { return Ok(None) };
    let others = others.iter().cloned().map(Value::into_tensor).collect::<TensorResult<Vec<_>>>()?;
    if let (Action::Import, [keys, values]) = (action, &others[..]) {
        return import(state, table, [keys, values], stamp).map(|()| Some(Vec::new()));
    }
    let is_change = matches!(action, Action::Insert | Action::Remove);
    ensure!(!is_change || !table.borrow().is_fixed, "the table `{}` is read-only", table.borrow().name);
    let content = if is_change { table.borrow().newest().clone() } else { state.read(table, stamp)? };
    let entries = match (content, action) {
        (Content::Entries(entries), _) => entries,
        (Content::Unknown, _) => return Ok(None),
        (_, Action::Size) => return Ok(Some(vec![Tensor::scalar(0_i64).into()])),
        _ => fail!("the table `{}` has not been filled", table.borrow().name),
    };
    let changed = match (action, &others[..]) {
        (Action::Find, [keys, default]) => return Ok(Some(vec![entries.find(keys, default)?.into()])),
        (Action::Size, _) => return Ok(Some(vec![Tensor::scalar(entries.keys.len() as i64).into()])),
        // TensorFlow gives them in the order of its hash table, on which no graph can rely.
        (Action::Export, _) => return Ok(Some(vec![entries.keys.clone().into(), entries.values.clone().into()])),
        (Action::Insert, [keys, values]) => entries.with(&Entries::new(keys, values)?)?,
        (Action::Remove, [keys]) => entries.without(keys)?,
        _ => fail!("it has the wrong number of inputs"),
    };
    state.history.add_work(changed.keys.len());
    state.write(table, Content::Entries(Rc::new(changed)), false, stamp);
    Ok(Some(Vec::new()))
}

fn import(state: &mut State, table: &Handle, [keys, values]: [&Tensor; 2], stamp: &mut Stamp) -> TensorResult<()> {
    let (is_fixed, content) = (table.borrow().is_fixed, table.borrow().newest().clone());
    let entries = match content {
        // TensorFlow only counts the entries of a second filling.
        Content::Entries(first) if is_fixed => {
            let (had, given) = (first.keys.len(), keys.len());
            ensure!(had == given, "the table has been filled with {had} entries, and is now given {given}");
            first
        }
        _ => {
            let entries = Entries::new(keys, values)?;
            let has_repeats = entries.keys.len() < keys.len();
            ensure!(!is_fixed || !has_repeats || entries.find(keys, values)? == *values, "a key is given two values");
            Rc::new(entries)
        }
    };
    state.write(table, Content::Entries(entries), is_fixed, stamp);
    Ok(())
}
