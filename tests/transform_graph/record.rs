//! Dumps and the report.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::common::{Folder, HOSTILE_NAME, assert_says, stdout};
use crate::{CLEAN_UP, PIN, assert_gives_tensorflows_embeddings, count, load};

/// Shows `report.html` in a frame, and replaces itself with what it finds there.
const INSPECTOR: &str = include_str!("inspector.html");

/// Its third step changes nothing.
fn dumping(flags: &str) -> String {
    let transforms = format!("{PIN} fold_switches fold_switches");
    format!("transform_graph --in_graph=facenet.pb --out_graph=new.pb --transforms='{transforms}' {flags}")
}

#[test]
fn dumps_are_numbered_and_named() {
    let folder = Folder::new();
    let changed = "00_input.pbtxt\n01_freeze_inputs.pbtxt\n02_fold_switches.pbtxt\n";
    let all = folder.shell(&dumping("--dump_dir=new/folder && ls new/folder")).success();
    assert_eq!(stdout(&all), format!("{changed}03_fold_switches.pbtxt\n"));
    folder.shell(&dumping("--dump_dir=few --dump_changed_only && ls few")).success().stdout(changed);
    let switches = |name| count(&load(&folder, name), "Switch");
    assert_eq!((switches("few/01_freeze_inputs.pbtxt"), switches("few/02_fold_switches.pbtxt")), (111, 0));
}

#[test]
fn dumps_have_weights_only_on_request() {
    let folder = Folder::new();
    for (flag, extension) in [("", "pbtxt"), ("--dump_binary", "pb")] {
        folder.shell(&dumping(&format!("--dump_dir=light {flag}"))).success();
        folder.shell(&dumping(&format!("--dump_dir=full --dump_weights {flag}"))).success();
        let [light, full] = ["light", "full"].map(|dumps| format!("{dumps}/02_fold_switches.{extension}"));
        assert_eq!(fs::read(folder.path(&light)).unwrap().starts_with(b"node {"), extension == "pbtxt");
        assert_gives_tensorflows_embeddings(&load(&folder, &full));
        let differences = stdout(&folder.shell(&format!("compare_graphs {full} {light}")).code(1));
        assert!(differences.contains("Reduction/Branch_0/weights") && !differences.contains("Stem"), "{differences}");
    }
}

#[test]
fn a_bad_place_is_refused_before_any_graph_is_written() {
    let folder = Folder::new();
    for (flags, says) in [
        ("--report=nowhere/report.html", "create its folder first"),
        ("--report=./facenet.pb", "would replace the graph"),
        ("--report=~/new.pb", "would replace the graph"),
        ("--dump_dir=facenet.pb", "cannot create this folder"),
        ("--dump_dir=. --in_graph=00_input.pbtxt", "would replace the graph"),
        ("--dump_weights", "--dump_dir"),
    ] {
        assert_says(&folder.shell(&dumping(flags)).failure(), says);
        assert!(!folder.path("new.pb").exists(), "{flags}");
    }
}

fn report_on_hostile_names(folder: &Folder) {
    let flags = "--transforms='remove_nodes(op=Switch)' --report=report.html";
    folder.shell(&format!("transform_graph --in_graph=hostile.pbtxt --out_graph='<i>.pb' {flags}")).success();
}

#[test]
fn names_stay_text_in_the_report() {
    let folder = Folder::new();
    report_on_hostile_names(&folder);
    let page = fs::read_to_string(folder.path("report.html")).unwrap();
    assert!(page.contains("$(touch hacked)") && page.contains("Not verified"), "{page}");
    assert!(["<img", "<script", "<i>", "http"].iter().all(|markup| !page.replace("http-equiv", "").contains(markup)));
}

fn inspect_in_browser(folder: &Folder) -> Value {
    fs::write(folder.path("inspector.html"), INSPECTOR).unwrap();
    let is_root = fs::metadata(folder.path("inspector.html")).unwrap().uid() == 0;
    let run = folder
        .command("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--user-data-dir=profile"])
        .args(["--disable-background-networking", "--disable-component-update", "--disable-sync"])
        .args(is_root.then_some("--no-sandbox"))
        .args(["--allow-file-access-from-files", "--dump-dom"])
        .arg(folder.path("inspector.html"))
        .assert();
    let dom = stdout(&run.success());
    let found = dom.split_once("<xmp>").and_then(|(_, rest)| rest.split_once("</xmp>"));
    serde_json::from_str(found.unwrap_or_else(|| panic!("the page was not inspected:\n{dom}")).0).unwrap()
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn a_browser_shows_the_report() {
    let folder = Folder::new();
    folder
        .shell(&format!("{CLEAN_UP} --in_graph=facenet.pb --out_graph=new.pb --verify --report=report.html"))
        .success();
    let page = inspect_in_browser(&folder);
    assert_eq!(page["steps"], json!(["1. freeze_inputs", "2. optimize_for_inference"]));
    assert_eq!(page["figures"][0], load(&folder, "new.pb").len().to_string());
    assert_eq!(page["ops"]["Switch"], json!({"counts": ["111", "0"], "bars": [100, 0]}));
    assert_eq!(page["ops"]["Conv2D"], json!({"counts": ["14", "14"], "bars": [13, 13]}));
    assert!(page["verification"].as_str().unwrap().contains("embeddings: largest error"), "{page:#}");
    assert_eq!((&page["foreign"], &page["overflows"]), (&json!(0), &json!(false)));

    report_on_hostile_names(&folder);
    let page = inspect_in_browser(&folder);
    assert!(page["warnings"][0].as_str().unwrap().contains(HOSTILE_NAME), "{page:#}");
    assert_eq!(page["ops"]["<script>alert(2)</script>"]["counts"], json!(["1", "1"]));
    assert_eq!((&page["foreign"], &page["overflows"]), (&json!(0), &json!(false)));
}
