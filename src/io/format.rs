//! Tells what a file holds from its content, whatever its name.

use bytes::Bytes;

use super::{foreign, text};
use crate::support::limits;
use crate::support::wire::{self, WireError};
use crate::{Error, Result};

/// In a binary graph, the key of the first node's op is a control character well before this.
const TEXT_SAMPLE: usize = 64 * 1024;
const NOT_A_GRAPH: &str = "this is not a TensorFlow graph: expected a GraphDef, MetaGraphDef or SavedModel";

/// The messages that can hold a graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Container {
    GraphDef,
    MetaGraphDef,
    SavedModel,
}

const CONTAINERS: [Container; 3] = [Container::GraphDef, Container::MetaGraphDef, Container::SavedModel];
const MESSAGES: [&str; 3] = ["tensorflow.GraphDef", "tensorflow.MetaGraphDef", "tensorflow.SavedModel"];

/// What a file holds, and its wire bytes. A binary file is passed on as it is, with its weights unread.
pub(crate) fn decode(file: Bytes, label: &str, warnings: &mut Vec<String>) -> Result<(Container, Bytes)> {
    let mut found = Vec::new();
    let decoded = recognize(file, &mut found).map_err(|error| match foreign::by_name(label) {
        Some(advice) => Error::File(advice.into()),
        None => error,
    });
    warnings.extend(found.iter().map(|warning| format!("{label}: {warning}")));
    decoded.map_err(|error| error.within(label))
}

fn recognize(file: Bytes, warnings: &mut Vec<String>) -> Result<(Container, Bytes)> {
    let refuse = |problem: &str| Err(Error::File(problem.into()));
    if file.len() > limits::GRAPH_BYTES {
        let size = format!("the file has {} bytes, past the limit of 2 GiB for a graph", file.len());
        return refuse(foreign::by_content(&file).unwrap_or(&size));
    }
    let sample = &file[..file.len().min(TEXT_SAMPLE)];
    let is_plain = !sample.iter().any(|byte| matches!(byte, ..b'\t' | 0x0E..b' '));
    let binary = if is_plain { Err(WireError::Malformed) } else { binary_container(&file) };
    if let Ok(container) = binary {
        return Ok((container, file));
    }
    if let Some(advice) = foreign::by_content(&file) {
        return refuse(advice);
    }
    // A text graph may hold a raw control character, in a string or a comment.
    match text::first_known_field(if is_plain { &file } else { sample }, &MESSAGES) {
        Ok(Some(index)) => Ok((CONTAINERS[index], text::to_wire(&file, MESSAGES[index], warnings)?.into())),
        Err(error) if is_plain => Err(error.within(NOT_A_GRAPH)),
        _ if binary == Err(WireError::Truncated) => refuse("the graph is truncated; copy or download the file again"),
        _ if is_plain && sample.split(|&byte| byte == b'\n').all(is_blank) => refuse("the file is empty of nodes"),
        _ => refuse(NOT_A_GRAPH),
    }
}

fn is_blank(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [] | [b'#', ..])
}

/// The three messages share their field numbers, so they are told apart by how deep the first node lies.
fn binary_container(file: &[u8]) -> Result<Container, WireError> {
    // Field 2 leads from a SavedModel to a MetaGraphDef, and from there to a GraphDef.
    let at_depth = |depth| (0..depth).try_fold(file, |message, _| start_of(message, 2));
    let depth = (0..CONTAINERS.len()).find(|&depth| at_depth(depth).is_some_and(starts_with_node));
    let mut fields = wire::fields(file);
    if let Some(depth) = depth {
        return match fields.find_map(Result::err) {
            Some(error) => Err(error),
            None => Ok(CONTAINERS[depth]),
        };
    }
    // A MetaGraphDef that is cut short before its graph starts with a list of ops, each with a name.
    let has_op_list = [1, 2, 1, 1].into_iter().try_fold(file, start_of).is_some_and(is_op_name);
    // What is left is a graph without nodes or with a first node that lacks an op, or no graph at all.
    let is_graph_field = |field: wire::Field<'_>| match field.number {
        1 | 2 | 4 | 5 => field.bytes().is_ok_and(|inner| wire::fields(inner).all(|field| field.is_ok())),
        number => number == 3 && field.varint().is_ok(),
    };
    match () {
        () if has_op_list => fields.find_map(Result::err).map_or(Ok(Container::MetaGraphDef), Err),
        () if fields.all(|field| field.is_ok_and(is_graph_field)) => Ok(Container::GraphDef),
        () => Err(WireError::Malformed),
    }
}

fn starts_with_node(graph: &[u8]) -> bool {
    let Some(node) = start_of(graph, 1) else { return false };
    let is_name = |name: &[u8]| str::from_utf8(name).is_ok_and(|name| !name.contains(char::is_control));
    start_of(node, 1).is_none_or(is_name) && start_of(node, 2).is_some_and(is_op_name)
}

fn is_op_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(u8::is_ascii_graphic)
}

/// The payload of the first delimited field of this number, or as much of it as a truncated message has.
fn start_of(message: &[u8], number: u32) -> Option<&[u8]> {
    let mut rest = message;
    for field in wire::fields(message).map_while(Result::ok) {
        if field.number == number {
            return field.bytes().ok();
        }
        rest = &rest[field.raw.len()..];
    }
    let is_delimited = wire::varint(&mut rest) == Ok(u64::from(number) << 3 | 2);
    (is_delimited && wire::varint(&mut rest).is_ok()).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRAPH: &str = "node { name: 'x' op: 'Placeholder' } node { name: 'y' op: 'Neg' input: 'x' }";

    fn samples() -> [String; 3] {
        let meta = format!("meta_info_def {{ stripped_op_list {{ op {{ name: 'Neg' }} }} }} graph_def {{ {GRAPH} }}");
        let saved = format!("saved_model_schema_version: 1 meta_graphs {{ {meta} }}");
        [GRAPH.into(), meta, saved]
    }

    fn read(file: &[u8]) -> Result<(Container, Bytes)> {
        decode(Bytes::copy_from_slice(file), "m.pb", &mut Vec::new())
    }

    #[test]
    fn each_container_is_told_in_text_and_binary() {
        for (text, container) in samples().iter().zip(CONTAINERS) {
            let (found, binary) = read(text.as_bytes()).unwrap();
            assert_eq!(found, container);
            assert_eq!(read(&binary).unwrap(), (container, binary.clone()));
            assert!(
                read(&binary[..binary.len() - 2]).unwrap_err().to_string().contains("m.pb: the graph is truncated")
            );
        }
    }

    #[test]
    fn unusual_graphs_are_still_graphs() {
        let texts = ["novel: 1 node { name: 'x' }", "versions { producer: 1 }", "node { name: 'x' device: '\x01' }"];
        for text in texts {
            let (_, binary) = read(text.as_bytes()).unwrap();
            assert_eq!(read(&binary).unwrap().0, Container::GraphDef, "{text}");
        }
    }

    #[test]
    fn other_files_are_named_for_what_they_are() {
        let tar = [&[b'a'; 100][..], &[0; 157], b"ustar\0"].concat();
        let index = [&[0; 40][..], &crate::io::checkpoint::table::MAGIC].concat();
        let cases: [(&[u8], &str); 17] = [
            (b"", "empty"),
            (b" \n# nothing\n", "empty"),
            (b"\x93\x01\x07\xfe\x11\x00\x80", "not a TensorFlow graph"),
            (b"item { id: 1 name: 'cat' }", "not a TensorFlow graph"),
            (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
            (b"\xef\xbb\xbf\n <!doctype HTML>", "HTML"),
            (b"{\"format\": \"graph-model\"}", "JSON"),
            (b"\x1f\x8b\x08\0", "gzip"),
            (b"PK\x03\x04\x14\0model.pb", "zip"),
            (b"PK\x03\x04\x14\0metadata.json{\"keras_version\"", "Keras"),
            (b"\x89HDF\r\n\x1a\n\0\0", "Keras"),
            (b"\x1c\0\0\0TFL3\0\0", "TFLite"),
            (b"\x08\x07\x12\x07pytorch\x3a\x02\x0a\x00", "ONNX"),
            (b"\xff\xfen\0o\0d\0e\0", "UTF-16"),
            (b"model_checkpoint_path: \"model.ckpt\"\n", "--input_checkpoint"),
            (&tar, "tar"),
            (&index, "--input_checkpoint"),
        ];
        for (file, word) in cases {
            let message = read(file).unwrap_err().to_string();
            assert!(message.starts_with("m.pb: ") && message.contains(word), "{message}");
        }
        let shard = decode(Bytes::from_static(&[0; 8]), "m.ckpt.data-00000-of-00001", &mut Vec::new());
        assert!(shard.unwrap_err().to_string().contains("--input_checkpoint"));
    }
}
