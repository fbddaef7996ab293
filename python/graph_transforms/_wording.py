"""The library's advice names the programs' flags. Here it is put in terms of this package's arguments."""

from __future__ import annotations

import re

_ARGUMENTS = {
    "--in_graph": "`source`",
    "--inputs": "`inputs`",
    "--outputs": "`outputs`",
    "--input_shape": "`input_shapes`",
    "--tags": "`tags`",
    "--signature": "`signature`",
    "--input_checkpoint": "`input_checkpoint`",
    "--out_format": "`format`",
    "--onnx_opset": "`onnx_opset`",
    "--inputs_as_nchw": "`inputs_as_nchw`",
    "--outputs_as_nchw": "`outputs_as_nchw`",
    "--c_weights_source": "`c_weights_source`",
    "--moving_averages": "`moving_averages=True`",
    "--expose_state": "`expose_state=True`",
    "--list_transforms": "`list_transforms()`",
    "--verbose": "the step's `kept`",
    "--verify": "`verify`",
    "--verify_input": "`VerifyOptions.feeds`",
    "--verify_shape": "`VerifyOptions.shapes`",
    "--verify_tolerance": "`VerifyOptions.tolerance`",
}
# What stands in backticks is a name or a whole command, and stays. A flag's sample value goes with the flag.
_QUOTED_OR_FLAG = re.compile(r"`[^`]*`|(?<![^ (])(--[a-z_]+)(?:=[^\s;]*[^\s;,.])?")


def with_arguments(message: str) -> str:
    return _QUOTED_OR_FLAG.sub(lambda found: _ARGUMENTS.get(found[1], found[0]), message)
