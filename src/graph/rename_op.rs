//! Gives an op or a function another name, wherever it is named.

use std::sync::Arc;

use smol_str::SmolStr;
use tensorflow_protos::OpDef;
use tensorflow_protos::attr_value::Value;

use super::function::spell_outputs;
use super::{Graph, NodeId};
use crate::Result;
use crate::ops::{Attr, Operation, lookup};
use crate::support::IndexMap;

/// New names by the old ones.
type Renames = IndexMap<SmolStr, SmolStr>;

/// Recursive, but prost decodes no value that is nested deeply.
fn rename_references(value: &mut Value, names: &Renames) {
    let functions = match value {
        Value::Func(function) => std::slice::from_mut(function),
        Value::List(list) => &mut list.func[..],
        _ => return,
    };
    for function in functions {
        if let Some(new) = names.get(function.name.as_str()) {
            function.name = new.to_string();
        }
        let values = function.attr.values_mut().filter_map(|attr| attr.value.as_mut());
        values.for_each(|value| rename_references(value, names));
    }
}

impl Graph {
    /// Has all that name the op or function `old` name `new`. If nothing is called that yet, the function follows.
    pub(crate) fn rename_op(&mut self, old: &str, new: &str) -> Result<()> {
        self.rename_ops(&[(old.into(), new.into())].into_iter().collect())
    }

    /// [`Self::rename_op`] for many, in one walk.
    pub(super) fn rename_ops(&mut self, names: &Renames) -> Result<()> {
        for (old, new) in names {
            if self.library().get(old).is_some() && self.library().get(new).is_none() && lookup(new).is_none() {
                self.library_mut().rename(old, new);
            }
        }
        let library = self.shared_library();
        let signature = |new: &str| library.get(new).map(|it| it.signature()).or(lookup(new).map(|it| &it.signature));
        self.edit_each_node(|body, id| {
            if let Some(new) = names.get(body[id].op()) {
                body.change_op(id, new, signature(new));
            }
            let renamed = |(name, attr): (&str, &Attr)| {
                let before = attr.functions().first().and_then(|_| attr.value())?;
                let mut after = before.clone();
                rename_references(&mut after, names);
                (after != before).then(|| (name.to_owned(), Attr::from_value(after)))
            };
            for (name, attr) in body[id].operation.attrs().iter().filter_map(renamed).collect::<Vec<_>>() {
                body.operation_mut(id).attrs_mut().set(&name, attr);
            }
        })
    }

    /// A function body names outputs: as the new op does or, if that is unknown, as they were named.
    fn change_op(&mut self, id: NodeId, op: &str, signature: Option<&OpDef>) {
        let before = self[id].operation.clone();
        let after = Operation::with_attrs(op, before.attrs().clone());
        let spellings =
            signature.or(before.info().map(|info| &info.signature)).and_then(|it| spell_outputs(&after, it));
        if self.is_function_body()
            && let Some(spellings) = spellings
        {
            // The outputs of an unknown op were numbered as they were met.
            for used in self[id].uses().to_vec() {
                let spelling = self[id].output_spelling(self.source(used).index);
                if let Some(index) = spelling.and_then(|spelling| spellings.get_index_of(spelling)) {
                    self.set_source(used, id.port(index as u32));
                }
            }
            self.node_mut(id).extras_mut().output_spellings = Some(Arc::new(spellings));
        }
        self.set_operation(id, after);
    }
}
