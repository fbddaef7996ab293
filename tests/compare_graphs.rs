//! `compare_graphs` as a user runs it.

use assert_cmd::Command;

const X: &str = r#"node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }"#;

fn constant(values: &str) -> String {
    let tensor = format!("dtype: DT_FLOAT tensor_shape {{ dim {{ size: 2 }} }} {values}");
    format!(r#"node {{ name: "w" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}"#)
}

/// The exit status, then all that was printed.
fn compare(first: &str, second: &str, arguments: &[&str]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.pbtxt"), first).unwrap();
    std::fs::write(folder.path().join("b.pbtxt"), second).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_compare_graphs"));
    let output = command.current_dir(&folder).args(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

const BOTH: &[&str] = &["a.pbtxt", "b.pbtxt"];

#[test]
fn order_and_encoding_do_not_count() {
    let (listed, packed) = (constant("float_val: 2"), constant(r#"tensor_content: "\0\0\0@\0\0\0@""#));
    assert_eq!(compare(&format!("{X} {listed}"), &format!("{packed} {X}"), BOTH), (0, "Graphs are equal.\n".into()));
}

#[test]
fn differences_are_listed() {
    let placed = format!("{} {}", X.replace("op:", r#"device: "/cpu:0" op:"#), constant(""));
    let (status, text) = compare(X, &placed, BOTH);
    assert_eq!(status, 1);
    assert!(text.contains("added    `w` (Const)") && text.contains(r#"device: "" -> "/cpu:0""#), "{text}");
}

#[test]
fn the_outputs_of_a_custom_op_in_a_function_are_told_apart() {
    let returning = |output: &str| {
        let signature = r#"signature { name: "f" output_arg { name: "r" type: DT_FLOAT } }"#;
        let body = format!(r#"node_def {{ name: "n" op: "Custom" }} ret {{ key: "r" value: "n:{output}:0" }}"#);
        format!("{X} library {{ function {{ {signature} {body} }} }}")
    };
    let (status, text) = compare(&returning("left"), &returning("right"), BOTH);
    assert!(status == 1 && text.contains("n:left:0 -> n:right:0"), "{text}");
}

#[test]
fn errors_exit_with_two_and_name_the_file() {
    let broken = r#"node { name: "y" op: "Neg" input: "gone" }"#;
    for (arguments, mention) in [(BOTH, "b.pbtxt"), (&["a.pbtxt", "absent.pb"], "absent.pb"), (&["a.pbtxt"], "SECOND")]
    {
        let (status, text) = compare(X, broken, arguments);
        assert!(status == 2 && text.contains(mention), "{text}");
    }
}
