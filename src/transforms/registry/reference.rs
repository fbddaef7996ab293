//! Writes `docs/transforms.md` from the registry, and keeps it current.

use std::path::Path;

use crate::transforms::{GROUPS, Group, Param, Transform};

const UPDATE: &str = "UPDATE_DOCS";

const INTRODUCTION: &str = "\
`--transforms` takes a list of steps, which run in order: `name name(key=value, key=\"quoted, value\")`.
`transform_graph --list_transforms` prints this reference, and `--verbose` says why a transform left a node as it was.
[differences.md](differences.md) lists where a transform differs from TensorFlow's of the same name.

Every transform takes this argument:
";

/// Help is plain text, in which these would be markup.
fn escaped(text: &str) -> String {
    text.replace("__", r"\_\_").replace('*', r"\*").replace('<', r"\<").replace('|', r"\|")
}

fn table(params: &[Param]) -> String {
    let row = |param: &Param| format!("| `{}` | {} | {} |\n", param.name, escaped(&param.usage()), escaped(param.help));
    let rows: String = params.iter().map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Value | Meaning |\n|---|---|---|\n{rows}") }
}

fn page() -> String {
    let section = |it: &Transform| format!("\n### {}\n\n{}\n{}", it.name(), escaped(it.help()), table(it.params()));
    let chapter = |group: &Group| {
        let sections: String = group.transforms.iter().map(section).collect();
        format!("\n## {}\n\n{}\n{sections}", group.title, group.about)
    };
    let sections: String = GROUPS.iter().map(chapter).collect();
    let origin = format!("<!-- Generated from the registry. To rewrite it: {UPDATE}=1 cargo test --lib reference -->");
    format!("{origin}\n\n# Transforms\n\n{INTRODUCTION}{}{sections}", table(&[Param::IGNORE_ERRORS]))
}

#[test]
fn the_page_is_current() {
    let (path, page) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/transforms.md"), page());
    if std::env::var_os(UPDATE).is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap();
    assert!(stored.lines().eq(page.lines()), "docs/transforms.md is out of date: run this test with {UPDATE}=1");
}
