//! What has been released keeps working. Only add to the files of this folder: a change to a line breaks some user.

mod api;

use assert_cmd::Command;
use graph_transforms::transforms::Registry;

fn help(program: &str) -> String {
    let path = match program {
        "transform_graph" => env!("CARGO_BIN_EXE_transform_graph"),
        "summarize_graph" => env!("CARGO_BIN_EXE_summarize_graph"),
        _ => env!("CARGO_BIN_EXE_compare_graphs"),
    };
    String::from_utf8(Command::new(path).arg("--help").assert().success().get_output().stdout.clone()).unwrap()
}

/// Each flag as `flags.txt` spells it: `--name VALUE`, `--name[=BOOL]` or `--name`.
fn flags(program: &str) -> Vec<String> {
    let flag = |line: &str| {
        let mut words = line.split_whitespace().skip_while(|word| word.starts_with('-') && word.ends_with(','));
        let name = words.next().filter(|word| word.starts_with("--"))?.replace("<BOOL>", "BOOL");
        let value = if words.next().is_some_and(|word| word.starts_with('<')) { " VALUE" } else { "" };
        Some(format!("{program} {name}{value}"))
    };
    help(program).lines().filter_map(flag).collect()
}

/// Each transform, and each of its arguments with its kind and default, as `transforms.txt` spells them.
fn transforms() -> Vec<String> {
    let (mut rows, mut transform) = (Vec::new(), "");
    let listing = Registry::standard().to_string();
    for line in listing.lines() {
        if !line.starts_with(' ') {
            transform = line;
            rows.push(line.to_owned());
        } else if let Some((argument, _help)) = line.strip_prefix("      ").and_then(|line| line.split_once("): ")) {
            rows.push(format!("{transform} {argument})"));
        }
    }
    rows
}

#[track_caller]
fn assert_all_kept(released: &str, today: &[String]) {
    let lost: Vec<_> = released.lines().filter(|line| !today.iter().any(|row| row == line)).collect();
    assert!(lost.is_empty(), "these are gone or have changed: {lost:#?}");
}

#[test]
fn released_flags_are_still_taken() {
    let today = ["transform_graph", "summarize_graph", "compare_graphs"].map(flags).concat();
    assert_all_kept(include_str!("flags.txt"), &today);
}

#[test]
fn released_transforms_keep_their_arguments_and_need_no_more() {
    let (released, today) = (include_str!("transforms.txt"), transforms());
    assert_all_kept(released, &today);
    let is_released = |row: &str| released.lines().any(|line| line == row);
    for row in today.iter().filter(|row| row.contains(", required") && !is_released(row)) {
        assert!(!is_released(row.split(' ').next().unwrap()), "a released transform now needs more: {row}");
    }
}
