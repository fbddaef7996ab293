//! Rewrites a TensorFlow graph so that it is fit to deploy.

use std::process::ExitCode;

use graph_transforms::{cli, transforms::Registry};

fn main() -> ExitCode {
    cli::transform_graph(std::env::args_os(), &Registry::standard()).into()
}
