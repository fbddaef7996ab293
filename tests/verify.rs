//! `--verify` and `--numeric`, as a user meets them.

use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;

/// The input's rank is unknown.
const GRAPH: &str = "
    node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
    node { name: 'relu' op: 'Relu' input: 'x' attr { key: 'T' value { type: DT_FLOAT } } }
    node { name: 'y' op: 'Neg' input: 'relu' attr { key: 'T' value { type: DT_FLOAT } } }";

/// Whether removing the `Relu` passed with these flags, and what was said.
fn remove_relu(flags: &[&str]) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.pbtxt"), GRAPH).unwrap();
    let matrix = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/numpy/matrix.npy");
    std::fs::copy(matrix, folder.path().join("positive.npy")).unwrap();
    let output = cargo_bin_cmd!("transform_graph")
        .current_dir(&folder)
        .args(["--in_graph=in.pbtxt", "--out_graph=out.pb", "--transforms=remove_nodes(op=Relu)"])
        .args(flags)
        .output()
        .unwrap();
    assert_eq!(output.status.success(), folder.path().join("out.pb").exists(), "only a pass writes the graph");
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_inputs_and_the_tolerance_decide() {
    for (flags, passes, says) in [
        (&["--verify"][..], false, "remove_nodes (step 1) changed what the graph computes"),
        (&["--verify", "--verify_shape=x=?,9"], false, "remove_nodes (step 1) changed what the graph computes"),
        (&["--verify_shape=x=?,9", "--verify_batch_size=5", "--verify_tolerance=100"], true, "x: float[5,9], random"),
        (&["--verify_shape=x=?,9", "--verify_tolerance=1e6"], true, "also tried: x[1,9]; all 0; all 1; all -1; masks"),
        (&["--verify_input=x=positive.npy"], true, "output y: largest error 0"),
        (&["--verify_input=positive.npy"], true, "x: float[2,3], given"),
        (&["--verify_input=x=-0.5"], false, "largest error 5.0e-1"),
        (&["--verify_input=x=missing.npy"], false, "missing.npy"),
        (&["--verify_input=z=1"], false, "no node `z`"),
        (&["--verify_shape=x=99999,99999"], false, "past the limit"),
        (&["--verify_shape=x=0"], false, "nothing was compared"),
        (&["--verify_tolerance=nan"], false, "the tolerance must be"),
    ] {
        let (passed, said) = remove_relu(flags);
        assert!(passed == passes && said.contains(says), "{flags:?}: {said}");
    }
}

#[test]
fn a_partial_check_passes_only_when_that_is_allowed() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.pbtxt"), GRAPH.replace("Relu", "Vendor")).unwrap();
    for (option, passes, says) in [
        ("--verify", false, "to accept that, pass --verify_allow_unknown_ops"),
        ("--verify_allow_unknown_ops", true, "verified in part"),
    ] {
        let options = ["--in_graph=in.pbtxt", "--out_graph=out.pb", option];
        let output = cargo_bin_cmd!("transform_graph").current_dir(&folder).args(options).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            said.contains(says) && said.contains("op Vendor (`relu`)") && said.contains("output y: largest"),
            "{said}"
        );
        assert_eq!((output.status.success(), folder.path().join("out.pb").exists()), (passes, passes));
    }
}

#[test]
fn a_numeric_comparison_exits_by_what_the_graphs_compute() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("first.pbtxt"), GRAPH).unwrap();
    for (old, new, status) in [("'relu'", "'renamed'", 0), ("Relu", "Abs", 1), ("Relu", "Vendor", 2)] {
        std::fs::write(folder.path().join("second.pbtxt"), GRAPH.replace(old, new)).unwrap();
        let flags = ["--numeric", "--verify_shape=x=9", "first.pbtxt", "second.pbtxt"];
        cargo_bin_cmd!("compare_graphs").current_dir(&folder).args(flags).assert().code(status);
    }
}

#[test]
fn a_signature_is_compared_with_the_graph_that_was_made_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let model = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/models/functions");
    let mut freeze = cargo_bin_cmd!("transform_graph");
    freeze.current_dir(&folder).arg("--in_graph").arg(&model).args(["--out_graph=out.pb", "--signature=if"]);
    freeze.assert().success();
    for (first, signature, status) in [(&*model, "if", 0), (&model, "case", 1), (Path::new("out.pb"), "if", 2)] {
        let options = ["out.pb", "--numeric", "--signature", signature];
        cargo_bin_cmd!("compare_graphs").current_dir(&folder).arg(first).args(options).assert().code(status);
    }
}
