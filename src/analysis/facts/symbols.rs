//! Gives each size that no rule can tell a symbol of its own.

use std::cell::{Cell, OnceCell, RefCell};

use smol_str::{SmolStr, format_smolstr};

use super::{Context, Facts};
use crate::graph::{Graph, Node};
use crate::ops::{Size, Sizes, Symbol};
use crate::support::{HashMap, IndexSet};

#[derive(Default)]
pub(super) struct Symbols {
    count: Cell<u32>,
    inputs: RefCell<HashMap<SmolStr, Size>>,
    /// For a typical analysis: one name for the sizes of inputs that are broadcast together.
    shared_names: OnceCell<HashMap<SmolStr, SmolStr>>,
    has_several_inputs: OnceCell<bool>,
}

impl Symbols {
    /// A symbol for a size that depends on data, such as the number of boxes found: `n1`, `n2` and so on.
    pub fn fresh(&self) -> Size {
        let id = self.next_id();
        Symbol { id, name: format_smolstr!("n{id}") }.into()
    }

    /// A symbol named for the part that an axis of an input usually plays: `batch`, or `image_batch` among several.
    pub fn for_input(&self, graph: &Graph, input: &Node, sizes: &Sizes, axis: usize, is_typical: bool) -> Size {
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
        if is_typical
            && is_ambiguous
            && let Some(shared) = self.shared_names.get_or_init(|| shared_names(graph)).get(&name)
        {
            let new = || Symbol { id: self.next_id(), name: shared.clone() }.into();
            return self.inputs.borrow_mut().entry(shared.clone()).or_insert_with(new).clone();
        }
        let (id, mut inputs) = (self.next_id(), self.inputs.borrow_mut());
        if inputs.contains_key(&name) {
            name = format_smolstr!("{name}_{id}");
        }
        inputs.entry(name.clone()).or_insert(Symbol { id, name }.into()).clone()
    }

    fn next_id(&self) -> u32 {
        self.count.set(self.count.get() + 1);
        self.count.get()
    }
}

/// Maps the names of symbols that are broadcast together to one of them, or to just `batch` where that is free.
fn shared_names(graph: &Graph) -> HashMap<SmolStr, SmolStr> {
    let (facts, context) =
        (Facts::default(), Context { graph, library: graph.library(), overwritten: &graph.overwritten_nodes() });
    let mut broadcasts = IndexSet::default();
    for (id, _) in graph.nodes() {
        let sizes = facts.of(context, id.into()).mentioned_sizes();
        broadcasts.extend(sizes.into_iter().filter(|size| size.broadcast_parts().is_some()));
    }
    let inputs = facts.shared.symbols.inputs.borrow();
    let (mut shared, mut taken) = (HashMap::<SmolStr, SmolStr>::default(), IndexSet::default());
    for parts in broadcasts.iter().filter_map(Size::broadcast_parts) {
        let names = parts.iter().map(|part| SmolStr::from(part.typical().to_string()));
        let names: Vec<_> = names.filter(|name| inputs.contains_key(name)).collect();
        let [first, _, ..] = &names[..] else { continue };
        let name = names.iter().find_map(|name| shared.get(name).cloned()).unwrap_or_else(|| {
            let role = SmolStr::from(first.rsplit('_').next().unwrap_or_default());
            if taken.insert(role.clone()) { role } else { first.clone() }
        });
        for member in names {
            shared.entry(member).or_insert_with(|| name.clone());
        }
    }
    shared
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
