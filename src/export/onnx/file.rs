//! The model's file, and the one for its weights if protobuf cannot hold them.

use std::io::{self, Write};
use std::path::Path;

use super::messages::{self, Message, graph, model};
use super::nodes::ML_OPSET;
use super::writer::Writer;
use crate::graph::Encoded;
use crate::io::save;
use crate::program::Program;
use crate::tensor::{Constant, DType};
use crate::{Error, Result};

/// Shorter tensors stay in the model, where shape inference can read them.
const SHORTEST_EXTERNAL: usize = 1024;
/// Lets a runtime map each tensor, on Windows too.
const ALIGNMENT: usize = 1 << 16;

/// The model, and the tensors that it has left to `data_file`, each with its offset.
fn encode(program: &Program, opset: u32, data_file: Option<&str>) -> Result<(Encoded, Vec<(usize, Constant)>)> {
    let mut writer = Writer::new(program, opset);
    let (mut main, mut external, mut end) = (writer.main()?, Vec::new(), 0_usize);
    for (name, constant) in &writer.initializers {
        let is_long = constant.dtype() != DType::STRING && constant.len() >= SHORTEST_EXTERNAL;
        let tensor = match data_file {
            Some(file) if is_long => {
                let constant = constant.spelt_out()?;
                let offset = end.next_multiple_of(if constant.stored_len() >= 16 * ALIGNMENT { ALIGNMENT } else { 64 });
                end = offset + constant.stored_len();
                external.push((offset, constant.clone()));
                messages::external_tensor(name, &constant, file, offset)?
            }
            _ => messages::tensor(name, constant)?,
        };
        main.push(graph::INITIALIZER, tensor);
    }
    let mut message = Message::default()
        .int(model::IR_VERSION, ir_version(opset))
        .text(model::PRODUCER_NAME, env!("CARGO_PKG_NAME"))
        .text(model::PRODUCER_VERSION, env!("CARGO_PKG_VERSION"))
        .message(model::GRAPH, main)
        .message(model::OPSET_IMPORT, messages::opset_import("", opset));
    writer
        .domains
        .iter()
        .for_each(|domain| message.push(model::OPSET_IMPORT, messages::opset_import(domain, ML_OPSET)));
    Ok((message.0, external))
}

/// The version of the file format that came out with the opset.
fn ir_version(opset: u32) -> i64 {
    match opset {
        ..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        _ => 10,
    }
}

pub(super) fn to_bytes(program: &Program, opset: u32, most_bytes: usize) -> Result<Vec<u8>> {
    let (encoded, _) = encode(program, opset, None)?;
    if encoded.len() > most_bytes {
        return Err(Error::Usage(
            "the model is past protobuf's limit of 2 GiB; save it, and its weights go to a file of their own".into(),
        ));
    }
    let mut bytes = Vec::with_capacity(encoded.len());
    encoded.write(&mut bytes).map_err(|error| Error::File(format!("cannot write the model: {error}")))?;
    Ok(bytes)
}

/// If the model would take more than `most_bytes`, its weights go beside it, under its name and `.data`.
pub(super) fn write(program: &Program, opset: u32, path: &Path, most_bytes: usize) -> Result<()> {
    let (encoded, _) = encode(program, opset, None)?;
    if encoded.len() <= most_bytes {
        return save::atomically(path, Some(encoded.len()), |out| encoded.write(out));
    }
    let data_path = path.with_added_extension("data");
    let Some(data_file) = data_path.file_name().and_then(|name| name.to_str()) else {
        return Err(Error::file(path, "a model past 2 GiB names its weights' file, so its name must be Unicode"));
    };
    let (encoded, external) = encode(program, opset, Some(data_file))?;
    if encoded.len() > most_bytes {
        return Err(Error::file(path, "even without its weights the model is past protobuf's limit of 2 GiB"));
    }
    let write_weights = |out: &mut dyn Write| {
        let mut written = 0;
        for (offset, constant) in &external {
            io::copy(&mut io::Read::take(io::repeat(0), (offset - written) as u64), out)?;
            constant.write_values(out)?;
            written = offset + constant.stored_len();
        }
        Ok(())
    };
    let length = external.last().map(|(offset, constant)| offset + constant.stored_len());
    save::together(&[
        save::Part { path: &data_path, length, write: &write_weights },
        save::Part { path, length: Some(encoded.len()), write: &|out| encoded.write(out) },
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::{Builder, Type};
    use crate::tensor::Tensor;

    #[test]
    fn weights_that_do_not_fit_go_to_a_file_of_their_own() {
        let builder = Builder::new();
        let weights = [1.0_f32, 2.0].map(|first| Tensor::vector((0..1030).map(|at| first + at as f32).collect()));
        let x = builder.param(Type::tensor(DType::FLOAT, []));
        let y = weights.iter().fold(x, |x, weights| x * builder.constant(weights.clone())).value;
        let mut program = builder.finish(vec![y]).unwrap();
        (program.input_names, program.output_names) = (vec!["x".into()], vec!["y".into()]);

        let folder = tempfile::tempdir().unwrap();
        write(&program, 17, &folder.path().join("m.onnx"), 1000).unwrap();
        let [model, data] = ["m.onnx", "m.onnx.data"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
        assert!(data[..4120] == *weights[0].as_bytes().unwrap() && data[4160..] == *weights[1].as_bytes().unwrap());
        let text = String::from_utf8_lossy(&model);
        assert!(text.contains("m.onnx.data") && text.contains("4160"));
        assert!(to_bytes(&program, 17, 1000).unwrap_err().to_string().contains("2 GiB"));
    }
}
