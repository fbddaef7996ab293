//! Writes a graph in any format.
//!
//! For a runtime that knows nothing of TensorFlow, the graph is lowered to a small typed program, which a few
//! passes improve and a back end writes.

mod borders;
mod c;
mod check;
mod format;
mod lower;
mod onnx;
mod passes;
mod saved_model;
mod source;

use std::path::Path;

use self::c::C;
pub(crate) use self::check::Lowered;
pub use self::format::OutputFormat;
pub(crate) use self::lower::{Cuts, Obstacle};
use self::onnx::Onnx;
use self::saved_model::SavedModel;
use self::source::{Source, Stop};
use crate::graph::Graph;
use crate::{Error, Log, Result, io};

/// How a graph is exported.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// ONNX's opset, from 13 to 21. Default: 17, or the lowest above it that the model needs.
    pub onnx_opset: Option<u32>,
    /// The images among the inputs that the exported model takes with their channels first.
    pub inputs_as_nchw: Vec<String>,
    /// The images among the outputs that it gives so.
    pub outputs_as_nchw: Vec<String>,
    /// Whether C gets its weights as source even if they are more than 8 MB.
    pub c_weights_source: bool,
}

impl ExportOptions {
    /// Refuses the options that are out of range or have no meaning for `format`.
    pub fn check(&self, format: OutputFormat) -> Result<()> {
        if self.onnx_opset.is_some() && format != OutputFormat::Onnx {
            return Err(Error::Usage("--onnx_opset is for ONNX; give the file a name that ends in `.onnx`".into()));
        }
        if self.c_weights_source && format != OutputFormat::C {
            return Err(Error::Usage("--c_weights_source is for C; give the file a name that ends in `.c`".into()));
        }
        let transposes = !(self.inputs_as_nchw.is_empty() && self.outputs_as_nchw.is_empty());
        if transposes && !matches!(format, OutputFormat::Onnx | OutputFormat::C) {
            return Err(Error::Usage(
                "--inputs_as_nchw and --outputs_as_nchw are only for ONNX and C; write an `.onnx`".into(),
            ));
        }
        self.onnx_opset.map_or(Ok(()), onnx::check_opset)
    }
}

/// A graph in some format, ready to be written. Its weights still point into the graph's.
pub struct Export<'g>(Target<'g>);

enum Target<'g> {
    GraphDef(&'g Graph, io::Format),
    SavedModel(Box<SavedModel>),
    Onnx(Box<Source>, Box<Onnx>),
    C(Box<Source>, Box<C>),
}

impl<'g> Export<'g> {
    /// An error lists every node that the format cannot express.
    pub fn new(graph: &'g Graph, format: OutputFormat, options: &ExportOptions, log: &mut Log) -> Result<Self> {
        options.check(format)?;
        Ok(Self(match format {
            OutputFormat::Binary => Target::GraphDef(graph, io::Format::Binary),
            OutputFormat::Text => Target::GraphDef(graph, io::Format::Text),
            OutputFormat::SavedModel => Target::SavedModel(SavedModel::new(graph, log)?.into()),
            OutputFormat::Onnx => {
                let source = Source::new(graph, options, log)?;
                let model = Onnx::new(&source, options, log).map_err(|stop| source.error(stop, "ONNX"))?;
                Target::Onnx(source.into(), model.into())
            }
            OutputFormat::C => {
                let source = Source::new(graph, options, log)?;
                let model = C::new(&source, options, log).map_err(|stop| source.error(stop, "C"))?;
                Target::C(source.into(), model.into())
            }
        }))
    }

    /// Writes it whole or not at all. Past 2 GiB, an ONNX model's weights go to `path` with `.data` added. C's
    /// header and weights go beside `path`, and after a verification a test program too. A SavedModel's `path` is
    /// a folder, which may hold nothing but another SavedModel.
    pub fn write(&self, path: &Path, warnings: &mut Vec<String>) -> Result<()> {
        match &self.0 {
            Target::GraphDef(graph, format) => {
                if io::saved_model::is_own_file(path) {
                    warnings.push(format!(
                        "{} holds a plain graph, which TensorFlow will not load as a SavedModel; for one, name the \
                         folder and give --out_format=saved_model",
                        path.display()
                    ));
                }
                io::write_graph(graph, path, *format, warnings)
            }
            Target::SavedModel(model) => model.write(path),
            Target::Onnx(_, model) => model.write(path),
            Target::C(_, model) => model.write(path, warnings),
        }
    }

    /// What [`Self::write`] puts in its file, if one file holds it all.
    pub fn to_bytes(&self, warnings: &mut Vec<String>) -> Result<Vec<u8>> {
        match &self.0 {
            Target::GraphDef(graph, format) => io::graph_to_bytes(graph, *format, warnings),
            Target::Onnx(_, model) => model.to_bytes(),
            Target::SavedModel(_) => Err(Error::Usage("a SavedModel is a folder; save it to a path".into())),
            Target::C(..) => Err(Error::Usage("C takes several files; save it to a path".into())),
        }
    }

    /// The program that is written and the graph that it was lowered from, unless the graph itself is written.
    pub(crate) fn lowered(&self) -> Option<Lowered<'_>> {
        match &self.0 {
            Target::GraphDef(..) | Target::SavedModel(_) => None,
            Target::Onnx(source, model) => Some(Lowered { source, program: &model.program, sample: None }),
            Target::C(source, model) => Some(Lowered { source, program: &model.program, sample: Some(&model.sample) }),
        }
    }
}

/// The nodes for which [`Export::new`] would refuse to write C, or else ONNX.
pub(crate) fn obstacles(graph: &Graph, format: OutputFormat) -> Result<Vec<Obstacle>> {
    let (options, log) = (ExportOptions::default(), &mut Log::default());
    let source = Source::new(graph, &options, log)?;
    let stop = match format {
        OutputFormat::C => C::new(&source, &options, log).err(),
        _ => Onnx::new(&source, &options, log).err(),
    };
    match stop {
        None => Ok(Vec::new()),
        Some(Stop::Obstacles(obstacles)) => Ok(source.named(obstacles)),
        Some(Stop::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests;
