use crate::graph::{Graph, Node};
use crate::ops::{Attr, Class};
use crate::support::IndexSet;
use crate::transforms::{Args, Transform};
use crate::{Log, Result};

pub(super) const TRANSFORM: Transform = Transform::new(
    "obfuscate_names",
    "Gives nodes and loops short names that say nothing, and drops debug information. Inputs, outputs, placeholders, \
     variables and functions keep their names.",
    run,
);

const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

fn short_name(number: usize) -> String {
    let quotients = std::iter::successors(Some(number), |rest| Some(rest / DIGITS.len()).filter(|&rest| rest > 0));
    quotients.map(|rest| char::from(DIGITS[rest % DIGITS.len()])).collect()
}

/// Whether a session, a checkpoint or another node finds this node's state by the node's name.
pub(crate) fn names_its_state(node: &Node) -> bool {
    node.is_variable()
        || node.is_a(Class::RefVariable)
        || node.attr("use_node_name_sharing").and_then(Attr::bool) == Some(true)
}

fn run(graph: &mut Graph, _: &Args, log: &mut Log) -> Result<()> {
    // Numbered across functions, so that loops stay apart when one is inlined.
    let mut frames = IndexSet::default();
    let mut names = (0..).map(short_name);
    graph.edit_each_node(|body, id| {
        let node = &body[id];
        if let Some(frame) = node.operation().frame_name() {
            let number = frames.insert_full(frame.to_owned()).0;
            body.operation_mut(id).attrs_mut().set("frame_name", short_name(number).as_str());
        }
        let node = &body[id];
        if node.is_pinned() {
            return;
        }
        if node.is_placeholder() {
            log.keep("names", "a placeholder is fed by its name", node.name());
        } else if names_its_state(node) {
            log.keep("names", "a variable or shared table is found by its name", node.name());
        } else if let Some(name) = names.find(|name| body.find(name).is_none()) {
            body.rename(id, &name);
        }
    })?;
    graph.remove_debug_info()
}

#[cfg(test)]
mod tests {
    use crate::graph::Graph;
    use crate::model::{LoadOptions, Model};
    use crate::transforms::testing::{assert_rewrites, assert_same_results, in_loop, run, try_on};

    fn mentions(graph: &Graph, word: &str) -> bool {
        String::from_utf8_lossy(&graph.encode().unwrap().to_vec()).contains(word)
    }

    #[test]
    fn names_that_others_rely_on_stay_and_are_not_given_twice() {
        let before = "
            1 = Placeholder() dtype=float
            counter = VariableV2() dtype=float
            table = HashTableV2() use_node_name_sharing=true
            first = Sin(1)
            second = Cos(first)
            y = Add(counter, second, ^first)";
        assert_rewrites("obfuscate_names", before, &before.replace("first", "0").replace("second", "2"));
    }

    #[test]
    fn colocations_functions_and_debug_information_give_nothing_away() {
        let text = r#"
            node { name: "secret" op: "NoOp" experimental_debug_info { original_node_names: "secret" } }
            node { name: "y" op: "NoOp" input: "^secret" attr { key: "_class" value { list { s: "loc:@secret" } } } }
            library { function { signature { name: "f" } node_def { name: "secret" op: "NoOp" } } }
            debug_info { files: "secret.py" }"#;
        let graph = Model::from_bytes(text, &LoadOptions::default()).unwrap().graph;
        let (graph, _) = try_on(graph, "obfuscate_names").unwrap();
        assert!(mentions(&graph, "loc:@0") && !mentions(&graph, "secret"), "{graph:?}");
    }

    #[test]
    fn a_loop_loses_its_name_and_still_runs() {
        let graph = in_loop("next = Sin(body)");
        assert!(graph.contains("the_loop") && !mentions(&run("obfuscate_names", &graph).0, "the_loop"));
        assert_same_results("obfuscate_names", &graph, 0.0);
    }

    #[test]
    fn short_names_never_repeat() {
        assert_eq!((0..5000).map(super::short_name).collect::<crate::support::HashSet<_>>().len(), 5000);
    }
}
