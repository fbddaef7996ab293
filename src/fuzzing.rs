//! What the targets in `.fuzz/` run. Each must return, whatever bytes it is given.

use bytes::Bytes;

use crate::Log;
use crate::export::{Export, ExportOptions, OutputFormat};
use crate::graph::Graph;
use crate::io::checkpoint::{Checkpoint, File};
use crate::io::{self, Format};
use crate::model::freeze::vocabulary;
use crate::model::{LoadOptions, Model};
use crate::ops::Operation;
use crate::pipeline::Pipeline;
use crate::report::Summary;
use crate::tensor::{Constant, DType, Shape, Tensor};
use crate::transforms::Registry;

/// Larger tensors are within the limits, but would only make the fuzzer slow.
const MOST_ELEMENTS: usize = 1 << 16;

/// Parses a transform string.
pub fn transform_string(data: &[u8]) {
    Pipeline::parse(&String::from_utf8_lossy(data), &Registry::standard()).ok();
}

/// Reads every tensor of a checkpoint whose table, and every shard, is `data`.
pub fn checkpoint(data: &[u8]) {
    let file = File { name: "fuzz".into(), bytes: Bytes::copy_from_slice(data) };
    let Ok(checkpoint) = Checkpoint::parse(std::slice::from_ref(&file), |_, _| Ok(file.clone())) else { return };
    checkpoint.keys().filter_map(|key| checkpoint.get(key).ok()).for_each(read_back);
    checkpoint.keys_by_variable_name().ok();
}

/// Reads a `TensorProto`.
pub fn tensor(data: &[u8]) {
    Constant::from_proto(&Bytes::copy_from_slice(data)).into_iter().for_each(read_back);
}

fn read_back(constant: Constant) {
    constant.uniform();
    let Some(Ok(tensor)) = (constant.len() <= MOST_ELEMENTS).then(|| constant.to_tensor()) else { return };
    let stored = Constant::from(tensor);
    let mut bytes = stored.proto_head();
    stored.write_stored(&mut bytes).expect("writing to memory");
    assert_eq!(Constant::from_proto(&bytes.into()).as_ref(), Ok(&constant));
}

/// Loads a binary or text graph, describes it, optimizes it and saves it. A sound graph must stay sound.
pub fn optimize(data: &[u8]) {
    Graph::decode(&Bytes::copy_from_slice(data)).map(|broken_or_not| Summary::new(&broken_or_not)).ok();
    let Ok(Model { mut graph, .. }) = Model::from_bytes(data.to_vec(), &LoadOptions::default()) else { return };
    let pipeline = Pipeline::parse(Pipeline::DEFAULT, &Registry::standard()).expect("the default parses");
    if let Err(error) = pipeline.run(&mut graph) {
        return assert!(!error.to_string().contains("would break the graph"), "{error}");
    }
    let Ok(encoded) = graph.encode() else { return };
    io::write_encoded(&encoded, &mut std::io::sink(), Format::TextWithoutWeights, &mut Vec::new()).ok();
    Graph::decode(&encoded.to_vec().into()).expect("the output decodes").validate().expect("the output is sound");
}

/// Exports a graph as ONNX, with no clean-up first, which would fold away much of what is damaged.
pub fn onnx(data: &[u8]) {
    export(data, OutputFormat::Onnx);
}

/// Exports a graph as C.
pub fn c(data: &[u8]) {
    export(data, OutputFormat::C);
}

fn export(data: &[u8], format: OutputFormat) {
    let Ok(Model { graph, .. }) = Model::from_bytes(data.to_vec(), &LoadOptions::default()) else { return };
    let Ok(export) = Export::new(&graph, format, &ExportOptions::default(), &mut Log::default()) else { return };
    let folder = tempfile::tempdir().expect("a temporary folder");
    export.write(&folder.path().join("model"), &mut Vec::new()).ok();
}

/// Reads a `.npy` and a `.npz` file.
pub fn numpy(data: &[u8]) {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, data).expect("a temporary file takes a few bytes");
    io::read_npy(file.path()).ok();
    io::read_npz(file.path()).ok();
}

fn string(data: &[u8]) -> Tensor {
    Tensor::scalar(Bytes::copy_from_slice(data))
}

/// Parses a `tf.Example` for a sparse, a dense and a ragged feature.
pub fn example(data: &[u8]) {
    let op = Operation::new("ParseExampleV2")
        .with("num_sparse", 1_i64)
        .with("sparse_types", vec![DType::STRING])
        .with("Tdense", vec![DType::FLOAT])
        .with("dense_shapes", vec![Shape::new([None])])
        .with("ragged_value_types", vec![DType::INT64])
        .with("ragged_split_types", vec![DType::INT64]);
    let parse = |example: &[u8]| {
        let lists = [&[example][..], &[], &[b"s"], &[b"f"], &[b"i"]];
        let lists = lists.map(|list| Tensor::vector(list.iter().copied().map(Bytes::copy_from_slice).collect()));
        op.evaluate(&[&lists[..], &[Tensor::scalar(0_f32)]].concat())
    };
    parse(b"").expect("the op is sound");
    parse(data).ok();
}

/// Takes the first line for a regular expression and the second for its replacement. Reads the rest in each way that
/// an op can: as text, a number, Base64, CSV, and a vocabulary file.
pub fn text(data: &[u8]) {
    let mut parts = data.splitn(3, |&byte| byte == b'\n');
    let [pattern, replacement, rest] = [(); 3].map(|()| parts.next().unwrap_or_default());
    Operation::new("RegexReplace").evaluate(&[rest, pattern, replacement].map(string)).ok();
    let numbers = [DType::FLOAT, DType::INT64].map(|dtype| Operation::new("StringToNumber").with("out_type", dtype));
    let characters = Operation::new("UnicodeDecodeWithOffsets").with("input_encoding", "UTF-8");
    for op in numbers.into_iter().chain([characters, "DecodeBase64".into()]) {
        op.evaluate(&[string(rest)]).ok();
    }
    let columns = Operation::new("DecodeCSV").with("OUT_TYPE", vec![DType::FLOAT, DType::STRING]);
    columns.evaluate(&[string(rest), Tensor::scalar(0_f32), string(b"")]).ok();
    for (column, dtype) in [(-2_i64, DType::STRING), (0, DType::INT32), (1, DType::FLOAT)] {
        let op = Operation::new("InitializeTableFromTextFileV2").with("key_index", column).with("value_index", -1_i64);
        vocabulary::entries(&op, rest, [dtype, DType::INT64]).ok();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn damaged(file: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
        proptest::collection::vec((0..file.len(), any::<u8>()), 1..4).prop_map(|changes| {
            let mut bytes = file.to_vec();
            changes.into_iter().for_each(|(index, byte)| bytes[index] = byte);
            bytes
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn damaged_input_is_refused_or_handled(
            string in damaged(br#"strip_unused_nodes(type=float, shape="1,2") freeze_inputs(name=x, value=[1])"#),
            table in damaged(include_bytes!("../testdata/checkpoints/legacy/model.ckpt-7-00001-of-00002")),
            tensor in damaged(b"\x08\x01\x12\x04\x12\x02\x08\x03\x2a\x04\x00\x00\x80\x3f"),
            graph in damaged(include_bytes!("../testdata/interpreter/conds_v2.pb")),
            array in damaged(include_bytes!("../testdata/numpy/version_2.npy")),
            example in damaged(b"\x0a\x0c\x0a\x0a\x0a\x01i\x12\x05\x1a\x03\x0a\x01\x07"),
            text in damaged(b"([a-z]+)\\s{1,2}\n\\1\n12\t3.5\nab  c"),
        ) {
            super::transform_string(&string);
            super::checkpoint(&table);
            super::tensor(&tensor);
            super::optimize(&graph);
            super::onnx(&graph);
            super::c(&graph);
            super::numpy(&array);
            super::example(&example);
            super::text(&text);
        }
    }
}
