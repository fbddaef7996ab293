//! What to do with the new graph.

use super::Page;
use crate::export::OutputFormat;
use crate::pipeline::Pipeline;
use crate::report::summary::quoted;

/// Advice on this many flags is enough.
const MOST_FLAGS: usize = 8;

pub(super) struct NextStep {
    pub advice: &'static str,
    /// What to type.
    pub text: Option<String>,
}

impl Page<'_> {
    /// What still keeps the graph from being deployed, or else how to deploy it.
    pub(super) fn next_steps(&self) -> Vec<NextStep> {
        let (summary, mut steps) = (&self.after.summary, Vec::new());
        let mut add = |advice, text: Option<String>| steps.push(NextStep { advice, text });
        let mut transforms: Vec<_> = summary.flags.iter().take(MOST_FLAGS).map(|it| it.transform.as_str()).collect();
        if !transforms.is_empty() {
            transforms.push(Pipeline::DEFAULT);
            add(
                "A flag still decides branches. Check that these values mean inference, and run again with these \
                 transforms:",
                Some(transforms.join(" ")),
            );
        } else if !self.steps.iter().any(|step| step.name == Pipeline::DEFAULT) {
            add("For every safe clean-up, run again with this among the transforms:", Some(Pipeline::DEFAULT.into()));
        }
        if !summary.variables.is_empty() {
            add(
                "The graph still has variables. To freeze them, run again with:",
                Some("--input_checkpoint=PATH".into()),
            );
        }
        if summary.flags.is_empty() && summary.variables.is_empty() {
            match self.format {
                OutputFormat::Binary | OutputFormat::Text => add(
                    "TensorFlow can load the new graph as it is. For other runtimes, export it to ONNX and check that:",
                    Some(self.export_command()),
                ),
                OutputFormat::Onnx => add("Load the new file in ONNX Runtime, or another runtime for ONNX.", None),
                OutputFormat::SavedModel => {
                    add("Load the new folder in TensorFlow Serving, or with tf.saved_model.load.", None)
                }
                OutputFormat::C => {
                    add("Compile the new file with your program, and include the header beside it.", None)
                }
            }
        }
        steps
    }

    fn export_command(&self) -> String {
        let after = self.after;
        let onnx = std::path::Path::new(&after.path).with_extension("onnx").display().to_string();
        let values =
            [("in_graph", &after.path), ("out_graph", &onnx), ("inputs", &after.inputs), ("outputs", &after.outputs)];
        let given = values.into_iter().filter(|(_, value)| !value.is_empty());
        let flags: Vec<_> = given.map(|(flag, value)| format!("--{flag}={}", quoted(value))).collect();
        format!("transform_graph {} --verify", flags.join(" "))
    }
}
