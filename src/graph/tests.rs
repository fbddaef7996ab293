use super::testing::{assert_graph, graph, unchecked_graph};
use super::*;
use crate::Error;
use crate::ops::Operation;
use crate::support::wire;

const CALLER: &str = r#"
    x = Placeholder() dtype=float
    w = float[2] {1.0, 2.0} (^x)
    y = PartitionedCall(x, w) Tout=[float] _class=["loc:@w"] f=@outer
    function outer(a, b) -> (parts:1) {
      product = Mul(a, b)
      parts = Unpack(product) num=2
    }
"#;

fn reloaded(graph: &Graph) -> Graph {
    Graph::decode(&graph.encode().unwrap().to_vec().into()).unwrap()
}

fn problem(text: &str) -> String {
    unchecked_graph(text).validate().unwrap_err().to_string()
}

#[test]
fn encoding_and_decoding_keep_nodes_and_functions() {
    assert_graph(&reloaded(&graph(CALLER)), CALLER);
}

#[test]
fn fields_that_the_schema_lacks_are_carried_byte_for_byte() {
    let (mut node, mut file) = (Vec::new(), Vec::new());
    for (number, text) in [(1, "n"), (2, "Custom"), (4, "/gpu:0"), (99, "of the node")] {
        wire::put_delimited(number, text.as_bytes(), &mut node);
    }
    wire::put_delimited(1, &node, &mut file);
    wire::put_delimited(77, b"of the graph", &mut file);
    assert_eq!(Graph::decode(&file.clone().into()).unwrap().encode().unwrap().to_vec(), file);
}

#[test]
fn colocations_follow_a_rename_and_go_with_their_target() {
    let mut graph = graph(CALLER);
    let (w, y) = (graph.find("w").unwrap(), graph.find("y").unwrap());
    graph.rename(w, "weights");
    assert!(format!("{:?}", reloaded(&graph)).contains("loc:@weights"));
    graph.redirect(w.into(), graph[y].input(0).unwrap());
    graph.remove(w);
    assert!(!format!("{:?}", reloaded(&graph)).contains("_class"));
}

#[test]
fn a_failed_transaction_leaves_no_trace() {
    let mut graph = graph(CALLER);
    let before = graph.encode().unwrap().to_vec();
    let outcome: crate::Result<()> = graph.transaction(|graph| {
        let (x, y) = (graph.find("x").unwrap(), graph.find("y").unwrap());
        graph.rename(x, "renamed");
        graph.add("x", Operation::new("Sin"), [x.into()]);
        graph.remove_orphans([y]);
        graph.remove_uncalled_functions(|_| true);
        Err(Error::Transform("changed its mind".into()))
    });
    assert!(outcome.is_err());
    assert_eq!(graph.encode().unwrap().to_vec(), before);
    assert_eq!((graph.len(), graph.find("renamed")), (3, None));
}

#[test]
fn broken_structure_is_named() {
    assert!(problem("y = Sin(nowhere)").contains("`y` reads `nowhere`"));
    assert!(problem("x = float[] {1}\ny = Sin(x:3)").contains("`x:3`, but `x` has 1 output"));
    assert!(problem("a = Sin(c)\nb = Sin(a)\nc = Sin(b)").contains("a -> b -> c -> a"));
    let recursive = "function f(a) -> (b) {\nb = g(a)\n}\nfunction g(a) -> (b) {\nb = f(a)\n}";
    assert!(problem(recursive).contains("recursive (f -> g -> f)"));
}

#[test]
fn a_loop_is_no_cycle_and_keeps_its_order() {
    let graph = graph("x = float[] {1}\nenter = Enter(x)\nmerge = Merge(enter, next)\nnext = NextIteration(merge)");
    assert_eq!(graph.execution_order(), graph.ids());
}

#[test]
fn misspelt_names_get_the_nearest() {
    let graph = graph("head/probabilities = float[] {1}");
    assert!(graph.port("head/probabilit").unwrap_err().to_string().contains("`head/probabilities`"));
    assert!(graph.port("head/probabilities:1").unwrap_err().to_string().contains("has 1 output"));
    assert!(graph.port(" head/probabilities:0").is_ok());
}
