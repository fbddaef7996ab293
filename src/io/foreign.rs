//! Files that people take for a graph: what each is, and what to do instead.

use super::checkpoint::table;
use crate::support::wire;

const TAR_MAGIC_OFFSET: usize = 257;
const SAMPLE: usize = 1024;

const CHECKPOINT: &str = "this is part of a checkpoint, which holds values but no graph; \
    give its .meta file as --in_graph and this one as --input_checkpoint";
const KERAS: &str = "this is a Keras model, not a graph; load it in Keras, call `model.export(\"folder\")` \
    and give that folder";

pub(super) fn by_content(file: &[u8]) -> Option<&'static str> {
    let sample = &file[..file.len().min(SAMPLE)];
    let text = String::from_utf8_lossy(sample).to_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    Some(match sample {
        [] => "the file is empty; copy or download it again",
        [0x1F, 0x8B, ..] => "this is a gzip archive; unpack it (`tar xf` or `gunzip`) and give the graph inside",
        [b'P', b'K', 3, 4, ..] if text.contains("keras_version") || text.contains("metadata.json") => KERAS,
        [b'P', b'K', 3, 4, ..] if text.contains("data.pkl") => "this is a PyTorch model; only TensorFlow's can be read",
        [b'P', b'K', 3, 4, ..] => "this is a zip archive; unpack it (`unzip`) and give the graph inside",
        [b'B', b'Z', b'h', ..] | [0xFD, b'7', b'z', ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] | [b'7', b'z', 0xBC, ..] => {
            "this is a compressed archive; unpack it and give the graph inside"
        }
        [0x89, b'H', b'D', b'F', ..] => KERAS,
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            "this is a TFLite model, not a graph; give the SavedModel or frozen graph that it was converted from"
        }
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [b'\t'..=b'~', 0, b'\t'..=b'~', 0, b'\t'..=b'~', 0, ..] => {
            "this is UTF-16 text; save it as UTF-8"
        }
        _ if sample.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(b"ustar")) => {
            "this is a tar archive; unpack it (`tar xf`) and give the graph inside"
        }
        _ if file.ends_with(&table::MAGIC) || text.starts_with("model_checkpoint_path") => CHECKPOINT,
        _ if is_onnx(file) => {
            "this is an ONNX model, not a TensorFlow graph; give the model that it was converted from, \
             or use an ONNX optimizer"
        }
        _ if text.starts_with("version https://git-lfs") => {
            "this is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository"
        }
        _ if ["<!", "<html", "<head", "<body", "<?xml"].iter().any(|tag| text.starts_with(tag)) => {
            "this is an HTML or XML page, not a graph; download the file again by its raw link"
        }
        _ if text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) => {
            "this is JSON, not a graph; for a Keras or TensorFlow.js model, give a SavedModel of it"
        }
        _ => return None,
    })
}

/// For files without a mark of their own, once their content has failed to be a graph.
pub(super) fn by_name(path: &str) -> Option<&'static str> {
    if path.rsplit_once(".data-").is_some_and(|(_, shard)| shard.contains("-of-") && !shard.contains('/')) {
        Some(CHECKPOINT)
    } else if path.ends_with("keras_metadata.pb") || path.ends_with("fingerprint.pb") {
        Some("this is a side file of a SavedModel; give the folder that holds it")
    } else {
        None
    }
}

/// An ONNX model starts with its version, and has its graph in field 7.
fn is_onnx(file: &[u8]) -> bool {
    let mut fields = wire::fields(file).map_while(Result::ok);
    fields.next().is_some_and(|first| first.number == 1 && first.varint().is_ok())
        && fields.take(SAMPLE).any(|field| field.number == 7 && field.bytes().is_ok())
}
