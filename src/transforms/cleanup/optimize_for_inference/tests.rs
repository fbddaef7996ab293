use crate::transforms::testing::{assert_leaves, assert_same_values, ops, run};

const OPTIMIZE: &str = "optimize_for_inference";

const TRAINING_GRAPH: &str = r#"
    x = Placeholder() dtype=float shape=shape[?,3]
    training = FLAG
    w = float[3,2]
    w/read = Identity(w)
    product = StatefulPartitionedCall(x, w/read) Tout=[float] f=@dense
    mean = float[2] {1, 2}
    data = Switch(product, training)
    average = RefSwitch(mean, training)
    update = AssignSub(average:1, data:1)
    trained = Identity(data:1, ^update)
    centred = Sub(data, mean)
    scaled = Mul(centred, mean)
    merged = Merge(scaled, trained)
    y = Relu(merged)
    unused = Neg(y)
    function dense(a, b) -> (product) {
      product = MatMul(a, b)
    }"#;

#[test]
fn one_step_opens_the_way_for_the_next() {
    let graph = assert_same_values(OPTIMIZE, &TRAINING_GRAPH.replace("FLAG", "bool[] {false}"));
    assert_eq!((ops(&graph).as_str(), graph.len()), ("MatMul BiasAdd Relu", 6));
}

#[test]
fn no_flag_is_guessed() {
    let (graph, log) = run(OPTIMIZE, &TRAINING_GRAPH.replace("FLAG", "Placeholder() dtype=bool"));
    assert!(ops(&graph).contains("Merge") && !ops(&graph).contains("Assign"));
    assert!(log.warnings()[0].contains("freeze_inputs(name=training, value=false)"));
    assert_eq!(log.notes(), ["no --inputs given; taking `x`, `training`"]);
}

#[test]
fn quantized_weights_stay_quantized() {
    let layer = "x = Placeholder() dtype=float\nproduct = MatMul(x, w)\ntwo = float[] {2}\ny = Mul(product, two)";
    let range = "low = float[] {-1}\nhigh = float[] {1}";
    for weights in [
        &format!("q = quint8[2,2] {{1,2,3,4}}\n{range}\nw = Dequantize(q, low, high)"),
        "h = half[16,16]\nw = Cast(h) DstT=float",
    ] {
        assert_leaves(OPTIMIZE, &format!("{weights}\n{layer}"));
        assert_eq!(ops(&run("fold_constants", &format!("{weights}\n{layer}")).0), "MatMul Mul");
    }
}
