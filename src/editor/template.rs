//! Fills in the `$T` attributes of a function's body with what one call gives.

use prost::Message;
use tensorflow_protos::attr_value::Value;
use tensorflow_protos::{AttrValue, NameAttrList};

use crate::graph::{Function, Graph, Node};
use crate::ops::Attr;
use crate::support::HashMap;

/// The value of each of a function's attributes: the caller's, or else the function's default.
pub(super) struct Bindings<'a>(HashMap<&'a str, &'a AttrValue>);

impl<'a> Bindings<'a> {
    pub fn new(function: &'a Function, callee: &'a NameAttrList) -> Self {
        let declared = function.signature().attr.iter();
        let defaults = declared.filter_map(|attr| Some((attr.name.as_str(), attr.default_value.as_ref()?)));
        Self(defaults.chain(callee.attr.iter().map(|(name, value)| (name.as_str(), value))).collect())
    }

    /// Whether every `$T` of the body has a value.
    pub fn cover(&self, body: &Graph) -> bool {
        body.nodes().all(|(_, node)| self.filled_in(node).is_some())
    }

    /// Those of the node's attributes that change, with their new values. `None` if one has no value.
    pub fn filled_in(&self, node: &Node) -> Option<Vec<(String, Attr)>> {
        let mut changes = Vec::new();
        for (name, attr) in node.operation().attrs().iter() {
            // A function that the node names may be handed `$T` in its turn.
            let passes_attrs = !node.operation().is_pure() && attr.functions().iter().any(|it| !it.attr.is_empty());
            if attr.placeholder().is_some() || passes_attrs {
                let mut value = AttrValue { value: attr.value() };
                self.fill_in(&mut value)?;
                changes.push((name.to_owned(), Attr::from_encoded(value.encode_to_vec().into())));
            }
        }
        Some(changes)
    }

    /// Recursive, but decoding has limited how deep attributes nest.
    fn fill_in(&self, value: &mut AttrValue) -> Option<()> {
        let functions = match &mut value.value {
            Some(Value::Placeholder(name)) => {
                *value = (*self.0.get(name.as_str())?).clone();
                return Some(());
            }
            Some(Value::Func(function)) => std::slice::from_mut(function),
            Some(Value::List(list)) => &mut list.func[..],
            _ => return Some(()),
        };
        functions.iter_mut().flat_map(|function| function.attr.values_mut()).try_for_each(|inner| self.fill_in(inner))
    }
}
