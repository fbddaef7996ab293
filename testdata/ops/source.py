"""Cases for the ops that bring values into a graph or pass them on."""

from oracle import add, floats, ints, tf, write

add("Const", tf.make_tensor_proto(2.5, shape=[3, 2]), tf.float32, answer=lambda: tf.fill([3, 2], 2.5))
add("NoOp")
add("IdentityN", [floats(2), ints(), ["a", ""]])
add("PlaceholderWithDefault", floats(2, 3), [2, 3])
add("EnsureShape", floats(2, 3), [None, 3])
add("EnsureShape", floats(2, 3), [None, 4])
for op in ["Identity", "PreventGradient", "Snapshot", "StopGradient"]:
    add(op, floats(2, 3))
    add(op, ints(3))
write(__file__)
