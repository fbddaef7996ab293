//! What a list holds, where a straight line of ops has filled it.

use crate::graph::{Node, Port};
use crate::ops::Attr;
use crate::pattern::View;
use crate::support::HashMap;

/// How many ops back a list is followed. It keeps many reads of one long list linear.
const LONGEST_HISTORY: usize = 1 << 12;

#[derive(Clone, Copy)]
pub(super) enum Item {
    Whole(Port),
    /// One slice along a tensor's first axis.
    Row(Port, usize),
    Unset,
}

#[derive(Default)]
pub(super) struct Contents {
    pub length: Option<usize>,
    /// The tensor that the list was cut from, with its first size.
    rows: Option<(Port, Option<usize>)>,
    written: HashMap<usize, Item>,
}

pub(super) fn indices(view: View, port: Port) -> Option<Vec<usize>> {
    let numbers = view.constant(port).filter(|it| it.len() <= LONGEST_HISTORY)?.to_tensor().ok()?.to_i64s().ok()?;
    numbers.into_iter().map(|number| usize::try_from(number).ok()).collect()
}

pub(super) fn index(view: View, port: Port) -> Option<usize> {
    if let [only] = indices(view, port)?[..] { Some(only) } else { None }
}

impl Contents {
    /// With `wanted`, the answer may tell of that item alone.
    pub fn of(view: View, mut list: Port, wanted: Option<usize>) -> Option<Self> {
        let mut changes = Vec::new();
        let mut contents = loop {
            let node = view.producer(list)?;
            match node.op() {
                _ if changes.len() == LONGEST_HISTORY => return None,
                "TensorListSetItem" if Some(index(view, node.input(1)?)?) == wanted => {
                    let written = HashMap::from_iter([(wanted?, Item::Whole(node.input(2)?))]);
                    break Self { written, ..Self::default() };
                }
                "Identity" | "TensorListSetItem" | "TensorListPushBack" | "TensorListScatterIntoExistingList" => {
                    changes.push(node);
                    list = node.input(0)?;
                }
                _ => break Self::created_by(view, node)?,
            }
        };
        changes.into_iter().rev().try_for_each(|node| contents.change(view, node))?;
        Some(contents)
    }

    fn created_by(view: View, node: &Node) -> Option<Self> {
        let blank = |length| Self { length, ..Self::default() };
        Some(match node.op() {
            "EmptyTensorList" => blank(Some(0)),
            "TensorListReserve" => blank(index(view, node.input(1)?)),
            "TensorListFromTensor" => {
                let length = view.shape(node.input(0)?).dim(0);
                Self { rows: Some((node.input(0)?, length)), ..blank(length) }
            }
            "TensorListScatter" | "TensorListScatterV2" => {
                let least = match node.input(3) {
                    Some(length) => usize::try_from(view.fact(length).int()?).unwrap_or(0),
                    None => 0,
                };
                let mut contents = blank(Some(least));
                contents.scatter(node.input(0)?, &indices(view, node.input(1)?)?);
                contents
            }
            _ => return None,
        })
    }

    fn change(&mut self, view: View, node: &Node) -> Option<()> {
        match node.op() {
            "TensorListSetItem" => {
                let index = index(view, node.input(1)?)?;
                let grows = node.attr("resize_if_index_out_of_bounds").and_then(Attr::bool) == Some(true);
                if !grows && self.length.is_some_and(|length| index >= length) {
                    return None;
                }
                self.set(index, Item::Whole(node.input(2)?));
            }
            "TensorListPushBack" => self.set(self.length?, Item::Whole(node.input(1)?)),
            "TensorListScatterIntoExistingList" => self.scatter(node.input(1)?, &indices(view, node.input(2)?)?),
            _ => {}
        }
        Some(())
    }

    fn set(&mut self, index: usize, item: Item) {
        self.written.insert(index, item);
        self.length = self.length.map(|length| length.max(index + 1));
    }

    fn scatter(&mut self, rows: Port, indices: &[usize]) {
        for (row, &index) in indices.iter().enumerate() {
            self.set(index, Item::Row(rows, row));
        }
    }

    /// How many items have been written since the list was made.
    pub fn written(&self) -> usize {
        self.written.len()
    }

    /// The tensor whose rows are the items, if nothing else has been written.
    pub fn untouched_rows(&self) -> Option<Port> {
        if self.written.is_empty() { Some(self.rows?.0) } else { None }
    }

    /// `None` if the index is past the end, or may be.
    pub fn item(&self, index: usize) -> Option<Item> {
        match (self.written.get(&index), self.rows) {
            (Some(&item), _) => Some(item),
            (None, Some((rows, Some(count)))) if index < count => Some(Item::Row(rows, index)),
            // Taking a row that is not there fails, as reading the item would.
            (None, Some((rows, None))) if self.written.is_empty() => Some(Item::Row(rows, index)),
            _ => (index < self.length?).then_some(Item::Unset),
        }
    }
}
