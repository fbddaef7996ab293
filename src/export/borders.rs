//! Inputs and outputs that the user wants with their channels first.

use super::ExportOptions;
use crate::graph::{Graph, Port};
use crate::program::{Layout, Program, Type};
use crate::{Error, Result};

/// For each input and each output, whether it is transposed.
#[derive(Default)]
pub(super) struct Borders {
    pub inputs: Vec<bool>,
    pub outputs: Vec<bool>,
}

impl Borders {
    pub fn new(graph: &Graph, options: &ExportOptions) -> Result<Self> {
        let chosen = |names: &[String], ports: &[Port], role: &str| {
            let mut flags = vec![false; ports.len()];
            for name in names.iter().filter(|name| !name.trim().is_empty()) {
                let Some(place) = graph.port(name).ok().and_then(|port| ports.iter().position(|&it| it == port)) else {
                    let known = graph.list_ports(ports);
                    return Err(Error::Usage(format!(
                        "`{name}` cannot be NCHW: it is not among the {role}, which are {known}"
                    )));
                };
                flags[place] = true;
            }
            Ok(flags)
        };
        Ok(Self {
            inputs: chosen(&options.inputs_as_nchw, graph.inputs(), "inputs")?,
            outputs: chosen(&options.outputs_as_nchw, graph.outputs(), "outputs")?,
        })
    }

    pub fn applied(&self, program: Program) -> Result<Program> {
        let inputs = program.main.params.iter().zip(&program.input_names).zip(&self.inputs);
        let outputs = program.main.results.iter().zip(&program.output_names).zip(&self.outputs);
        let chosen: Vec<_> =
            inputs.chain(outputs).filter(|(_, is_chosen)| **is_chosen).map(|(border, _)| border).collect();
        if let Some((value, name)) = chosen.iter().find(|(value, _)| program.ty(**value).rank() < 3) {
            return Err(Error::Usage(format!("`{name}` cannot be NCHW: it is {}, not an image", program.ty(**value))));
        }
        if chosen.is_empty() {
            return Ok(program);
        }
        Ok(program.wrapped(
            |builder, at, ty| {
                if !self.inputs[at] {
                    return builder.param(ty);
                }
                let dims = Layout::ChannelsFirst.image_order(ty.rank()).into_iter().map(|axis| ty.dims[axis].clone());
                builder.param(Type::tensor(ty.dtype, dims)).transpose(&Layout::ChannelsLast.image_order(ty.rank()))
            },
            |at, output| {
                if self.outputs[at] {
                    output.transpose(&Layout::ChannelsFirst.image_order(output.rank()))
                } else {
                    output
                }
            },
        )?)
    }
}
