//! The graph as one line a node, short enough to review.

use std::fmt;

use super::{Graph, NodeId};
use crate::ops::Class;

impl Graph {
    /// `y = Mul(x, w:1, ^after) attr=value`. Attributes that the inputs imply are left out.
    pub(crate) fn describe(&self, id: NodeId) -> String {
        let node = &self[id];
        let inputs = node.inputs().map(|port| self.port_name(port));
        let inputs: Vec<_> = inputs.chain(node.controls().map(|id| format!("^{}", self[id].name()))).collect();
        let inputs = inputs.join(", ");
        if node.op() == "Const"
            && let Some(value) = node.attr("value")
        {
            let controls = if inputs.is_empty() { inputs } else { format!(" ({inputs})") };
            return format!("{} = {value:?}{controls}", node.name());
        }
        let arguments = || node.operation.info().into_iter().flat_map(|info| &info.signature.input_arg);
        let is_implied = |name: &str| {
            arguments().any(|it| [&it.type_attr, &it.number_attr, &it.type_list_attr].iter().any(|attr| *attr == name))
        };
        let attrs = node.operation.attrs().iter().filter(|(name, _)| !is_implied(name));
        let mut attrs: Vec<_> = attrs.map(|(name, attr)| format!(" {name}={attr:?}")).collect();
        attrs.sort();
        format!("{} = {}({inputs}){}", node.name(), node.op(), attrs.concat())
    }

    fn write_nodes(&self, f: &mut fmt::Formatter<'_>, indent: &str) -> fmt::Result {
        let mut ids = self.file_order().into_iter().filter(|&id| !self[id].is_a(Class::Border));
        ids.try_for_each(|id| writeln!(f, "{indent}{}", self.describe(id)))
    }
}

/// One line a node, then each function.
impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_nodes(f, "")?;
        for function in self.library().functions() {
            let body = function.body();
            let args: Vec<_> = function.args().iter().map(|&arg| body[arg].name()).collect();
            let results: Vec<_> = function.results().map(|result| body.port_name(result)).collect();
            writeln!(f, "function {}({}) -> ({}) {{", function.name(), args.join(", "), results.join(", "))?;
            body.write_nodes(f, "  ")?;
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}
