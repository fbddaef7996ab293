//! Makes a function out of nodes.

use std::sync::Arc;

use tensorflow_protos::OpDef;
use tensorflow_protos::op_def::ArgDef;

use super::{Function, spell_outputs, typed};
use crate::graph::{Graph, Library, NodeId, Port};
use crate::tensor::DType;

fn argument(name: &str, dtype: DType) -> ArgDef {
    ArgDef { name: name.to_owned(), r#type: dtype.number(), ..Default::default() }
}

impl Function {
    /// Adds argument `index` to a future body. Its name is the nearest to `wanted` that a signature allows.
    pub fn add_argument(body: &mut Graph, wanted: &str, dtype: DType, index: usize) -> NodeId {
        let mut name = wanted.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|letter: char| letter.is_ascii_lowercase()) {
            name.insert_str(0, "arg_");
        }
        body.add(&name, typed("_Arg", &argument(&name, dtype), index), [])
    }

    /// A function around `body`, whose `args` come from [`Self::add_argument`]. A call runs `effects` though no result
    /// needs them. `library` has the functions that the body calls.
    pub fn build(
        name: &str,
        mut body: Graph,
        args: Vec<NodeId>,
        results: &[(Port, DType)],
        effects: &[NodeId],
        library: &Library,
    ) -> Self {
        let mut signature = OpDef { name: name.to_owned(), is_stateful: !effects.is_empty(), ..Default::default() };
        for &arg in &args {
            let dtype = body[arg].operation().plain_output_dtype(0).or_else(|| body[arg].attr("T")?.dtype());
            // A damaged graph may have the invalid type, which an argument stores as none.
            signature.input_arg.push(argument(body[arg].name(), dtype.unwrap_or(DType::from_number(0))));
        }
        for (index, &(_, dtype)) in results.iter().enumerate() {
            signature.output_arg.push(argument(&body.unused_name(&format!("result{index}")), dtype));
        }
        let control_results: Vec<_> = effects.iter().map(|&id| (body[id].name().to_owned(), id)).collect();
        signature.control_output = control_results.iter().map(|(name, _)| name.clone()).collect();
        for id in body.ids() {
            if let Some(callee) = library.get(body[id].op()) {
                let spellings = spell_outputs(body[id].operation(), callee.signature());
                body.node_mut(id).extras_mut().output_spellings = spellings.map(Arc::new);
            }
        }
        let mut function = Self::new(signature, body, args, results.iter().map(|&(port, _)| port).collect());
        function.body.set_fetched(function.results.iter().chain(effects).map(|&id| id.into()));
        function.body.retain_needed([]);
        Self { control_results, ..function }
    }
}
