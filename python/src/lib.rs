//! `graph_transforms._native`, which only converts values. The Python package around it is the public interface, and
//! `_native.pyi` there gives the types.

mod attrs;
mod formula;
mod graph;
mod options;
mod picture;
mod report;
mod rule;
mod tensor;
mod work;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use graph_transforms::cli;
    use graph_transforms::pipeline::Pipeline;
    use graph_transforms::transforms::Registry;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::attrs::{op_form, op_names};
    #[pymodule_export]
    use crate::formula::Formula;
    #[pymodule_export]
    use crate::graph::{Graph, load_bytes, load_file, restore};
    #[pymodule_export]
    use crate::picture::Picture;
    #[pymodule_export]
    use crate::report::summarize_file;
    #[pymodule_export]
    use crate::rule::Pattern;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const DEFAULT_TRANSFORMS: &str = Pipeline::DEFAULT;

    #[pyfunction]
    fn set_threads(count: u16) {
        graph_transforms::set_threads(count.into());
    }

    #[pyfunction]
    fn list_transforms() -> Vec<&'static str> {
        Registry::standard().iter().map(|transform| transform.name()).collect()
    }

    #[pyfunction]
    fn transform_graph(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| cli::transform_graph(arguments, &Registry::standard()))
    }

    #[pyfunction]
    fn summarize_graph(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| cli::summarize_graph(arguments))
    }

    #[pyfunction]
    fn compare_graphs(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| cli::compare_graphs(arguments))
    }
}
