use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use tensorflow_protos::{GraphDef, MetaGraphDef, StructuredValue, TensorProto, VersionDef, structured_value};

use super::*;

const GRAPH: &str = "tensorflow.GraphDef";
const TENSOR: &str = "tensorflow.TensorProto";

/// As TensorFlow prints it.
const TIDY: &str = r#"node {
  name: "w"
  op: "Const"
  input: "^a"
  input: "^b"
  attr {
    key: "count"
    value {
      i: 0
    }
  }
  attr {
    key: "value"
    value {
      tensor {
        dtype: DT_FLOAT
        tensor_shape {
          dim {
            size: -1
          }
        }
        float_val: 1.5
        float_val: 2
        float_val: 1e-05
        float_val: 0.333333343
        float_val: -inf
      }
    }
  }
}
versions {
  producer: 27
}
"#;

fn wire(text: &str, message: &str) -> Vec<u8> {
    let mut warnings = Vec::new();
    let bytes = to_wire(text.as_bytes(), message, &mut warnings).unwrap();
    assert_eq!(warnings, [""; 0]);
    bytes
}

fn problem(text: &str) -> String {
    to_wire(text.as_bytes(), GRAPH, &mut Vec::new()).unwrap_err().to_string()
}

fn printed(bytes: &[u8], message: &str, largest_tensor: Option<usize>) -> (String, Vec<String>) {
    let (mut text, mut warnings) = (Vec::new(), Vec::new());
    let mut writer = TextWriter::new(&mut text, message, largest_tensor).unwrap();
    bytes.chunks(7).for_each(|chunk| writer.write_all(chunk).unwrap());
    writer.finish(&mut warnings).unwrap();
    (String::from_utf8(text).unwrap(), warnings)
}

#[test]
fn tidy_text_gives_the_canonical_bytes_and_back() {
    let bytes = wire(TIDY, GRAPH);
    assert_eq!(GraphDef::decode(&bytes[..]).unwrap().encode_to_vec(), bytes);
    assert_eq!(printed(&bytes, GRAPH, None).0, TIDY);
}

#[test]
fn untidy_text_gives_the_same_bytes() {
    let compact = "node [{ name: 'w', op: 'Con' \"st\"; input: ['^a', '^b',] device: ''
        attr: { key: 'count' value < i: 0x0 > }
        attr { key: 'value' value { tensor { dtype: 1 tensor_shape { dim { size: - 1 } }
          float_val: [1.5, 2.0f] float_val: [.00001, 0.33333334F, -Infinity] } } } }] versions { producer: 033 }";
    let variants = [
        TIDY.replace('\n', "\r\n"),
        format!("\u{feff}# modèle\n{}# the end", TIDY.replace("{\n", "{ # \"a' {\n")),
        TIDY.replace('{', "<").replace('}', ">").replace('"', "'"),
        compact.into(),
    ];
    for text in variants {
        assert_eq!(wire(&text, GRAPH), wire(TIDY, GRAPH), "{text}");
    }
}

#[test]
fn every_escape_is_read() {
    let text = r#"tensor_content: "\a\b\f\n\r\t\v\\\'\"\?\0\18\377\x7g\xFf\u00e9\U0001F600\ud83d\ude00é""#;
    let expected = [b"\x07\x08\x0c\n\r\t\x0b\\'\"?\0\x018\xff\x07g\xff", "é😀😀é".as_bytes()].concat();
    assert_eq!(TensorProto::decode(&wire(text, TENSOR)[..]).unwrap().tensor_content, expected);
}

#[test]
fn signed_integers_use_their_declared_encoding() {
    let (text, message) = ("int64_value: -9223372036854775808\n", "tensorflow.StructuredValue");
    let bytes = wire(text, message);
    assert_eq!(StructuredValue::decode(&bytes[..]).unwrap().kind, Some(structured_value::Kind::Int64Value(i64::MIN)));
    assert_eq!(printed(&bytes, message, None).0, text);
}

#[test]
fn an_expanded_any_is_packed() {
    let text = "meta_info_def { any_info { [type.googleapis.com/tensorflow.VersionDef] { producer: 5 } } }";
    let meta = MetaGraphDef::decode(&wire(text, "tensorflow.MetaGraphDef")[..]).unwrap();
    let any = meta.meta_info_def.unwrap().any_info.unwrap();
    assert_eq!(any.type_url, "type.googleapis.com/tensorflow.VersionDef");
    assert_eq!(VersionDef::decode(&any.value[..]).unwrap().producer, 5);
}

#[test]
fn unknown_fields_are_skipped_and_named() {
    let text = TIDY.replace("  op:", "  novel { a: [1, -2] b < c: 'x}' > } novel: NEW imput: 'x'\n  op:");
    let mut warnings = Vec::new();
    assert_eq!(to_wire(text.as_bytes(), GRAPH, &mut warnings).unwrap(), wire(TIDY, GRAPH));
    assert_eq!(warnings[0], "line 3, column 3: left out `novel` (2 times), which is unknown in a NodeDef");
    assert!(warnings[1].ends_with("did you mean `input`?"), "{warnings:?}");
}

#[test]
fn errors_give_their_place() {
    let cases = [
        ("node {\n  op \"Neg\" }", "line 2, column 6: expected `:` after `op`, found `\"`"),
        ("node { name: 'é' ", "line 1, column 18: expected `}`, but the file ends"),
        ("node { name: 'a\n' }", "line 1, column 14: this string is never closed"),
        ("node { name: 'a' name: 'b' }", "column 18: `name` gives this NodeDef a second value"),
        ("node { attr { value { i: 1 f: 2 } } }", "`f` gives this AttrValue a second value"),
        ("node { name: '\\q' }", "column 15: this is not a valid escape"),
        ("node { name: '\\377' }", "not UTF-8"),
        ("node { name: “a” }", "expected a string in quotes, found `\\u{201c}`"),
        ("node { > }", "expected `}`, found `>`"),
        ("version: 2147483648", "`2147483648` is not an integer of 32 bits"),
        ("node { attr { value { type: DT_FLAOT } } }", "did you mean `DT_FLOAT`"),
    ];
    for (text, expected) in cases {
        assert!(problem(text).contains(expected), "{}", problem(text));
    }
}

#[test]
fn nesting_is_limited_in_known_and_unknown_fields() {
    for level in ["attr { value { func { ", "novel { "] {
        assert!(problem(&format!("node {{ {}", level.repeat(100_000))).contains("past the limit"));
    }
}

#[test]
fn printing_sorts_maps_and_names_what_it_cannot_print() {
    let mut node = wire("attr { key: 'b' } attr { key: 'a' } name: 'n'", "tensorflow.NodeDef");
    node.extend([15 << 3, 1]);
    let mut graph = Vec::new();
    crate::support::wire::put_delimited(1, &node, &mut graph);
    let (text, warnings) = printed(&graph, GRAPH, None);
    assert_eq!(text.split_whitespace().collect::<String>(), r#"node{name:"n"attr{key:"a"}attr{key:"b"}}"#);
    assert!(warnings[0].contains("field 15 of a NodeDef"));
}

#[test]
fn large_values_can_be_left_out_of_text_that_still_parses() {
    let (text, _) = printed(&wire(TIDY, GRAPH), GRAPH, Some(16));
    let without_values: Vec<_> = TIDY.lines().filter(|line| !line.contains("float_val")).collect();
    assert_eq!(wire(&text, GRAPH), wire(&without_values.join("\n"), GRAPH));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn values_survive_printing(content: Vec<u8>, floats: Vec<u32>, doubles: Vec<u64>, int_val: Vec<i32>) {
        let tensor = TensorProto {
            tensor_content: content.into(),
            float_val: floats.into_iter().map(f32::from_bits).filter(|value| !value.is_nan()).collect(),
            double_val: doubles.into_iter().map(f64::from_bits).filter(|value| !value.is_nan()).collect(),
            int_val,
            ..Default::default()
        };
        let bytes = tensor.encode_to_vec();
        prop_assert_eq!(wire(&printed(&bytes, TENSOR, None).0, TENSOR), bytes);
    }

    #[test]
    fn damaged_text_is_refused_or_gives_a_valid_message(place in 0..TIDY.len(), byte: u8) {
        let mut text = TIDY.as_bytes().to_vec();
        text[place] = byte;
        match to_wire(&text, GRAPH, &mut Vec::new()) {
            Ok(bytes) => prop_assert!(GraphDef::decode(&bytes[..]).is_ok()),
            Err(error) => prop_assert!(error.to_string().starts_with("line ")),
        }
    }
}
