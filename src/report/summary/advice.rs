//! The flags that keep branches in a graph, and the command that removes those.

use std::borrow::Cow;
use std::path::Path;

use serde::Serialize;

use crate::analysis::{Decider, deciders};
use crate::graph::Graph;
use crate::model::LoadOptions;
use crate::pipeline::Pipeline;

/// A placeholder that decides branches, such as `phase_train`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Flag {
    /// The placeholder's name.
    pub name: String,
    /// How many `Switch` nodes it decides.
    pub switch_count: usize,
    /// How many `If` and `Case` nodes it decides.
    pub conditional_count: usize,
    /// The transform that pins it to the value that usually means inference.
    pub transform: String,
    /// The counts in words.
    #[serde(skip)]
    pub(super) decides: String,
}

pub(super) fn flags(graph: &Graph) -> Vec<Flag> {
    let flag = |decider: Decider| Flag {
        name: graph[decider.node].name().to_owned(),
        switch_count: decider.switches,
        conditional_count: decider.conditionals,
        transform: decider.advice(graph),
        decides: decider.summary(),
    };
    deciders(graph).into_iter().map(flag).collect()
}

pub(super) fn command(flags: &[Flag], path: &Path, options: &LoadOptions) -> String {
    let transforms: Vec<_> = flags.iter().map(|flag| flag.transform.as_str()).chain([Pipeline::DEFAULT]).collect();
    shell_command(path, options, &transforms.join(" "), "pb", &[])
}

/// It writes into the current folder, since the model's own may be read-only. `more_shapes` are `NAME=SIZES`.
pub(in crate::report) fn shell_command(
    path: &Path,
    options: &LoadOptions,
    transforms: &str,
    extension: &str,
    more_shapes: &[String],
) -> String {
    // A checkpoint whose prefix is a folder has a graph that is called `.meta`.
    let stem = path.file_stem().filter(|stem| *stem != ".meta").unwrap_or("graph".as_ref());
    let values = [
        ("in_graph", path.display().to_string()),
        ("out_graph", format!("{}_optimized.{extension}", stem.display())),
        ("input_checkpoint", options.input_checkpoint.iter().map(|path| path.display().to_string()).collect()),
        ("tags", options.tags.join(",")),
        ("signature", options.signature.clone().unwrap_or_default()),
        ("inputs", options.inputs.join(",")),
        ("outputs", options.outputs.join(",")),
        ("transforms", transforms.to_owned()),
    ];
    let shapes = options.input_shapes.iter().map(|(name, shape)| {
        let sizes = shape.dims().unwrap_or_default().iter().map(|dim| dim.map_or("-1".into(), |size| size.to_string()));
        ("input_shape", format!("{name}={}", sizes.collect::<Vec<_>>().join(",")))
    });
    let is_given = |(flag, value): &(&str, String)| !value.is_empty() || (*flag == "tags" && !options.tags.is_empty());
    let given = values
        .into_iter()
        .filter(is_given)
        .chain(shapes.chain(more_shapes.iter().map(|it| ("input_shape", it.clone()))));
    let mut words: Vec<_> = given.map(|(flag, value)| format!("--{flag}={}", quoted(&value))).collect();
    for (switch, is_on) in [("--moving_averages", options.moving_averages), ("--expose_state", options.expose_state)] {
        if is_on {
            words.push(switch.into());
        }
    }
    format!("transform_graph {}", words.join(" "))
}

/// The text as one word of a POSIX shell.
pub(in crate::report) fn quoted(text: &str) -> Cow<'_, str> {
    shlex::Quoter::new().allow_nul(true).quote(text).expect("only a NUL cannot be quoted")
}
