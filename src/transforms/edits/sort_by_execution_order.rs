use crate::transforms::Transform;

pub(super) const TRANSFORM: Transform =
    Transform::new("sort_by_execution_order", "Puts every node after its inputs.", |graph, _, _| {
        graph.sort();
        Ok(())
    });

#[cfg(test)]
mod tests {
    use crate::transforms::testing::{assert_leaves, assert_rewrites};

    #[test]
    fn inputs_and_controls_come_first() {
        let before = "y = Sin(x, ^first)\nx = float[] {1}\nfirst = NoOp()";
        assert_rewrites("sort_by_execution_order", before, "x = float[] {1.0}\nfirst = NoOp()\ny = Sin(x, ^first)");
    }

    #[test]
    fn a_sorted_graph_keeps_its_order() {
        assert_leaves("sort_by_execution_order", "b = float[] {1}\na = float[] {2}\ny = Add(a, b)");
    }
}
