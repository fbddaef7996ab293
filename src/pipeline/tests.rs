use super::*;
use crate::graph::testing::{assert_graph, graph};
use crate::transforms::testing::{run, try_on};

fn parse(text: &str) -> Result<Pipeline> {
    Pipeline::parse(text, &Registry::standard())
}

#[test]
fn strings_read_the_same_however_they_are_laid_out() {
    for text in [
        r#"remove_nodes(op=A,op=B) strip_unused_nodes(shape="1,2") fold_switches"#,
        r#"remove_nodes(op=A op=B) strip_unused_nodes(shape="1,2"type=float) fold_switches"#,
        "\\\n remove_nodes ( op = A ,\r\n op=B, ) \\\n\tstrip_unused_nodes(shape='1,\\\n2'), fold_switches()\n",
    ] {
        let pipeline = parse(text).unwrap();
        assert_eq!(pipeline.names().collect::<Vec<_>>(), ["remove_nodes", "strip_unused_nodes", "fold_switches"]);
        assert_eq!(pipeline.steps[0].args.all("op").collect::<Vec<_>>(), ["A", "B"]);
        assert_eq!(pipeline.steps[1].args.text("shape"), Some("1,2"));
    }
}

#[test]
fn a_mistake_gets_its_place_and_a_fix() {
    let message = parse("fold_switches\n  fold_constant").unwrap_err().to_string();
    assert!(message.starts_with(
        "transforms, line 2, column 3: there is no transform `fold_constant`; did you mean `fold_constants`"
    ));
    assert!(message.ends_with("\n    fold_constant\n    ^"), "{message}");
    for (text, expected) in [
        ("strip_unused_nodes(shap=1)", "did you mean `shape`"),
        ("strip_unused_nodes(shape=1,2)", "needs quotes"),
        ("strip_unused_nodes(shape=\"1,2)", "close that"),
        ("strip_unused_nodes(type=flot)", "did you mean `float`"),
        ("remove_nodes(op=Identity", "`)`"),
        ("remove_nodes(op=Identity fold_constants", "`)`"),
        ("remove_nodes", "needs op="),
        ("remove_nodes(op=A, max_inputs=1, max_inputs=2)", "only once"),
        ("fold_constants(ignore_errors=maybe)", "`maybe` is not true or false"),
        ("é)", "no transform `é`|name of a transform"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(expected.split('|').any(|part| message.contains(part)), "{text}: {message}");
    }
}

#[test]
fn an_ignored_error_undoes_the_whole_step() {
    let text = "a = Placeholder() dtype=float\ny = Sin(a)";
    let (result, log) = run("freeze_inputs(name=a, value=1, name=absent, value=2, ignore_errors=True)", text);
    assert_graph(&result, text);
    assert!(log.warnings()[0].contains("no node `absent`") && result.frozen_inputs().is_empty());
}

#[test]
fn evident_outputs_are_kept_and_named() {
    let (result, log) = try_on(graph("a = float[] {1}\nlast = Identity(a)"), "remove_nodes(op=Identity)").unwrap();
    assert_eq!((result.len(), log.notes()[0].as_str()), (2, "no --outputs given; taking `last`"));
}
