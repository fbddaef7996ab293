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
    "--draw_scope": "`scope`",
    "--draw_around": "`around`",
    "--draw_boxes": "`boxes`",
    "--list_transforms": "`list_transforms()`",
    "--verbose": "the step's `kept`",
    "--verify": "`verify`",
    "--verify_allow_unknown_ops": "`VerifyOptions(allow_unknown_ops=True)`",
    "--verify_input": "`VerifyOptions.feeds`",
    "--verify_shape": "`VerifyOptions.shapes`",
    "--verify_tolerance": "`VerifyOptions.tolerance`",
}
# Advice to run a program.
_COMMANDS = {
    "`summarize_graph`": "`summarize`",
    "`summarize_graph --find=REGEX` searches the names": "`nodes()` lists them",
}
# What stands in backticks is a name or a whole command, and stays. A flag's sample value goes with the flag.
_QUOTED_OR_FLAG = re.compile(r"`(--inputs|--outputs)=([^`]*)`|`[^`]*`|(?<![^\s(])(--[a-z_]+)(?:=([^\s;]*[^\s;,.]))?")
_NAMED_SIZES = re.compile(r"(.+)=((?:[-\d,]|SIZE)+)")


def with_arguments(message: str) -> str:
    for command, call in _COMMANDS.items():
        message = message.replace(command, call)
    return _QUOTED_OR_FLAG.sub(_argument, message)


def _argument(found: re.Match[str]) -> str:
    flag, value = found[1] or found[3], found[2] or found[4]
    if flag not in _ARGUMENTS:
        return found[0]
    argument = _ARGUMENTS[flag].strip("`")
    if value and flag in ("--inputs", "--outputs", "--out_format"):
        return f'`{argument}="{value}"`'
    if value and flag == "--input_shape" and (shape := _NAMED_SIZES.fullmatch(value)):
        return f'`{argument}={{"{shape[1]}": [{shape[2].replace(",", ", ")}]}}`'
    return _ARGUMENTS[flag]
