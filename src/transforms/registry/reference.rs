//! Writes `docs/transforms.md` from the registry, and keeps it current.

use std::path::Path;

use crate::transforms::{GROUPS, Group, Param, Registry, Transform};

const UPDATE: &str = "UPDATE_DOCS";

const INTRODUCTION: &str = "\
`--transforms` takes a list of steps, which run in order: `name name(key=value, key=\"quoted, value\")`.
`transform_graph --list_transforms` prints this reference, and `--verbose` says why a transform left a node as it was.
[differences.md](differences.md) lists where a transform differs from TensorFlow's of the same name. One that does not
change results may still [round another way](limits.md#what-the-default-clean-up-does-change).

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

/// The default's help lists its parts.
fn is_run_by_default(transform: &Transform) -> bool {
    let registry = Registry::standard();
    let default = registry.get("optimize_for_inference").unwrap();
    let mut named = default.help().split([' ', ',', '.']).chain([default.name()]);
    named.any(|word| word == transform.name())
}

fn overview(transforms: &[Transform]) -> String {
    let row = |it: &Transform| {
        let by_default = if is_run_by_default(it) { "yes" } else { "" };
        format!(
            "| [`{0}`](#{0}) | {by_default} | {1} |\n",
            it.name(),
            it.change.map_or("no".into(), |how| format!("**yes**: {how}"))
        )
    };
    format!(
        "| Transform | The default runs it | Changes results |\n|---|---|---|\n{}",
        String::from_iter(transforms.iter().map(row))
    )
}

fn page() -> String {
    let section = |it: &Transform| format!("\n### {}\n\n{}\n{}", it.name(), escaped(it.help()), table(it.params()));
    let chapter = |group: &Group| {
        let sections: String = group.transforms.iter().map(section).collect();
        format!("\n## {}\n\n{}\n\n{}{sections}", group.title, group.about, overview(group.transforms))
    };
    let link = |group: &Group| format!("- [{}](#{})\n", group.title, group.title.to_lowercase().replace(' ', "-"));
    let contents: String = GROUPS.iter().map(link).collect();
    let sections: String = GROUPS.iter().map(chapter).collect();
    let origin = format!("<!-- Generated from the registry. To rewrite it: {UPDATE}=1 cargo test --lib reference -->");
    format!("{origin}\n\n# Transforms\n\n{contents}\n{INTRODUCTION}{}{sections}", table(&[Param::IGNORE_ERRORS]))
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

#[test]
fn the_default_runs_every_clean_up_and_nothing_that_changes_results() {
    assert!(GROUPS[0].transforms.iter().all(is_run_by_default));
    assert!(Registry::standard().iter().filter(|it| is_run_by_default(it)).all(|it| it.change.is_none()));
}
