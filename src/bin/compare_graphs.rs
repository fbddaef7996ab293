//! Lists what differs between two TensorFlow graphs.

use std::process::ExitCode;

fn main() -> ExitCode {
    graph_transforms::cli::compare_graphs(std::env::args_os()).into()
}
