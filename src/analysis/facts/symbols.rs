//! Gives each size that no rule can tell a symbol of its own.

use std::cell::{Cell, OnceCell, RefCell};

use smol_str::{SmolStr, format_smolstr};

use crate::graph::{Graph, Node};
use crate::ops::{Size, Sizes, Symbol};
use crate::support::HashSet;

#[derive(Default)]
pub(super) struct Symbols {
    count: Cell<u32>,
    input_names: RefCell<HashSet<SmolStr>>,
    has_several_inputs: OnceCell<bool>,
}

impl Symbols {
    /// A symbol for a size that depends on data, such as the number of boxes found: `n1`, `n2` and so on.
    pub fn fresh(&self) -> Size {
        let id = self.next_id();
        Symbol { id, name: format_smolstr!("n{id}") }.into()
    }

    /// A symbol named for the part that an axis of an input usually plays: `batch`, or `image_batch` among several.
    pub fn for_input(&self, graph: &Graph, input: &Node, sizes: &Sizes, axis: usize) -> Size {
        let has_open_size = |node: &Node| {
            let shape = node.attr("shape").and_then(|shape| shape.shape()).unwrap_or_default();
            shape.dims().is_some_and(|dims| dims.contains(&None))
        };
        let is_open_input = |(_, node): &(_, &Node)| node.is_placeholder() && has_open_size(node);
        let is_ambiguous = *self.has_several_inputs.get_or_init(|| graph.nodes().filter(is_open_input).count() > 1);
        let mut name = role(sizes, axis);
        if is_ambiguous {
            name = format_smolstr!("{}_{name}", identifier(input.name()));
        }
        let id = self.next_id();
        if !self.input_names.borrow_mut().insert(name.clone()) {
            name = format_smolstr!("{name}_{id}");
        }
        Symbol { id, name }.into()
    }

    fn next_id(&self) -> u32 {
        self.count.set(self.count.get() + 1);
        self.count.get()
    }
}

fn role(sizes: &Sizes, axis: usize) -> SmolStr {
    let is_open = |axis| sizes.size(axis).is_unknown();
    let has_channels_first = !is_open(1) && is_open(3);
    match (sizes.rank(), axis) {
        (_, 0) => "batch".into(),
        (Some(2 | 3), 1) => "length".into(),
        (Some(4), _) if has_channels_first => ["height", "width"][axis - 2].into(),
        (Some(4), _) => ["height", "width", "channels"][axis - 1].into(),
        _ => format_smolstr!("size{axis}"),
    }
}

/// A node's name as a word that can stand in a formula.
fn identifier(name: &str) -> String {
    let name = name.strip_prefix("serving_default_").unwrap_or(name);
    let word: String = name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
    if word.starts_with(|first: char| first.is_ascii_alphabetic()) { word } else { format!("input{word}") }
}
