"""Values on their way in and out."""

import numpy as np
import pytest

import graph_transforms as gt

SAME_NAMES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint64", "complex64", "complex128"]
NUMPY_TYPES = {"FLOAT": "float32", "DOUBLE": "float64", "HALF": "float16"} | {name.upper(): name for name in SAME_NAMES}


@pytest.fixture
def passed_through(chain):
    return lambda dtype, value: gt.load(chain("Identity", dtype=f"DT_{dtype}")).run({"x": value}, "n0")["n0"]


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_any_layout_of_an_array_keeps_its_values(passed_through, dtype):
    array = np.arange(6).reshape(2, 3).astype(NUMPY_TYPES[dtype])
    for value in (array, array.T, array[:, ::2], array[:0], array[1, 1], array.astype(array.dtype.newbyteorder())):
        result = passed_through(dtype, value)
        assert (result.dtype, result.shape, result.tolist()) == (array.dtype, value.shape, value.tolist())
        assert result.flags.writeable


def test_numbers_are_converted_only_if_they_fit(passed_through):
    assert passed_through("FLOAT", [1, 2]).dtype == np.float32
    assert passed_through("UINT8", [255]).tolist() == [255]
    for value in (256, -1, 0.5, "1"):
        with pytest.raises(gt.RunError, match="`x` takes uint8"):
            passed_through("UINT8", value)


def test_strings_keep_every_byte(passed_through):
    assert passed_through("STRING", [[b"a\0"], [b""]]).tolist() == [[b"a\0"], [b""]]
    assert passed_through("STRING", "né").item() == "né".encode()


@pytest.mark.parametrize("value", [None, [1, "a"], [[1], [1, 2]], np.datetime64("2020")])
def test_what_is_no_tensor_is_refused(passed_through, value):
    with pytest.raises(gt.UsageError, match="the value for `x`"):
        passed_through("FLOAT", value)


@pytest.mark.parametrize(
    ("dtype", "stored", "expected"),
    [
        ("FLOAT", "float_val: 1.5", np.float32([1.5, 1.5])),
        ("BFLOAT16", "half_val: [16320, 49152]", np.float32([1.5, -2])),
        ("QUINT8", "int_val: [1, 200]", np.uint8([1, 200])),
    ],
)
def test_constants_are_read(dtype, stored, expected):
    tensor = f"tensor {{ dtype: DT_{dtype} tensor_shape {{ dim {{ size: 2 }} }} {stored} }}"
    attrs = f"attr {{ key: 'dtype' value {{ type: DT_{dtype} }} }} attr {{ key: 'value' value {{ {tensor} }} }}"
    graph = gt.load(f"node {{ name: 'c' op: 'Const' {attrs} }}".encode())
    graph.constant("c")[:] = 0
    np.testing.assert_array_equal(graph.constant("c"), expected, strict=True)
