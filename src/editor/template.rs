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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::testing::graph;

    fn placeholder(name: &str) -> AttrValue {
        AttrValue { value: Some(Value::Placeholder(name.into())) }
    }

    #[test]
    fn a_function_in_an_attribute_is_handed_the_values_too() {
        let handed = |value| NameAttrList { name: "g".into(), attr: [("U".to_owned(), value)].into_iter().collect() };
        let mut graph = graph("call = PartitionedCall() Tout=[float]");
        let call = graph.find("call").unwrap();
        graph.operation_mut(call).attrs_mut().set("f", Attr::from_value(Value::Func(handed(placeholder("T")))));
        let three = AttrValue { value: Some(Value::I(3)) };
        let changes = Bindings([("T", &three)].into_iter().collect()).filled_in(&graph[call]).unwrap();
        assert_eq!(changes, [("f".to_owned(), Attr::from_value(Value::Func(handed(three.clone()))))]);
        assert!(!Bindings(HashMap::default()).cover(&graph));
    }

    #[test]
    fn a_default_serves_where_the_caller_gives_no_value() {
        let text = r#"
            node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
            node { name: "y" op: "Leak" input: "x" }
            library { function {
              signature {
                name: "Leak" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "r" type: DT_FLOAT }
                attr { name: "slope" type: "float" default_value { f: 0.5 } }
              }
              node_def { name: "m" op: "LeakyRelu" input: "a" attr { key: "alpha" value { placeholder: "slope" } } }
              ret { key: "r" value: "m:activations:0" }
            } }"#;
        let wire = crate::io::text::to_wire(text.as_bytes(), "tensorflow.GraphDef", &mut Vec::new()).unwrap();
        let graph = Graph::decode(&wire.into()).unwrap();
        let function = graph.library().get("Leak").unwrap();
        let leak = &function.body()[function.body().find("m").unwrap()];
        let alpha = |callee: &NameAttrList| Bindings::new(function, callee).filled_in(leak).unwrap()[0].1.float();
        let mut callee = NameAttrList::default();
        assert_eq!(alpha(&callee), Some(0.5));
        callee.attr.insert("slope".into(), AttrValue { value: Some(Value::F(0.25)) });
        assert_eq!(alpha(&callee), Some(0.25));
    }
}
