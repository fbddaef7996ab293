//! Describes a TensorFlow graph.

use std::process::ExitCode;

fn main() -> ExitCode {
    graph_transforms::cli::summarize_graph(std::env::args_os()).into()
}
