//! What the targets in `.fuzz/` run. Each must return, whatever bytes it is given.

use bytes::Bytes;

use crate::Log;
use crate::export::{Export, ExportOptions, OutputFormat};
use crate::graph::Graph;
use crate::io::checkpoint::{Checkpoint, File};
use crate::io::{self, Format};
use crate::model::{LoadOptions, Model};
use crate::pipeline::Pipeline;
use crate::report::Summary;
use crate::tensor::Constant;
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
        ) {
            super::transform_string(&string);
            super::checkpoint(&table);
            super::tensor(&tensor);
            super::optimize(&graph);
            super::onnx(&graph);
            super::c(&graph);
        }
    }
}
