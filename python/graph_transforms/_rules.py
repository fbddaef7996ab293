"""Rewrites that are written in Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Union

from . import _native
from ._errors import UsageError
from ._options import listed
from ._tensor import Tensor, TensorLike, formula

if TYPE_CHECKING:
    from ._native import _Part

Pattern = Callable[..., Tensor]
Replacement = Callable[..., Union[TensorLike, None]]


class Rule:
    """Says what a pattern equals. `Graph.transform` takes it among the names of transforms.

    Args:
        pattern: Is called once, with a variable for each parameter, and gives the formula to look for. A variable
            stands for any tensor or, given as an attribute, for any value. Other attributes must have their defaults.
        replacement: Is called for each match, with those variables and named nodes of the pattern that it has
            parameters for. It gives the new formula, a tuple of one for each output, or None to leave the match.
        name: The name in steps and errors. By default that of `replacement`, or else of the pattern's last op.
        once: Whether the rule leaves its own results alone. By default it is applied until nothing matches.
    """

    def __init__(self, pattern: Pattern, replacement: Replacement, *, name: str | None = None, once: bool = False):
        variables = _parameters(pattern)
        found = pattern(**{variable: Tensor(_native.Formula.variable(variable)) for variable in variables})
        if not isinstance(found, Tensor):
            raise TypeError(f"a pattern must give a Tensor, not {type(found).__name__}")
        self._pattern = _native.Pattern(found._native, bool(once))
        self._replacement = replacement
        known = self._pattern.names()
        self._wanted = _parameters(replacement, known)
        for wanted in self._wanted:
            if wanted not in known:
                raise UsageError(f"the replacement takes `{wanted}`, but the pattern has only: {', '.join(known)}")
        own_name = getattr(replacement, "__name__", "")
        self.name = name or (own_name if own_name.isidentifier() else f"rule for {found.op or found.name}")

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"

    def _replace(self, node: str, captures: dict[str, object]) -> list[_native.Formula] | None:
        arguments = {name: captures[name] for name in self._wanted}
        arguments |= {name: Tensor(it) for name, it in arguments.items() if isinstance(it, _native.Formula)}
        try:
            result = self._replacement(**arguments)
            if result is None:
                return None
            return list(map(formula, result if isinstance(result, tuple) else [result]))
        except Exception as error:
            if hasattr(error, "add_note"):
                error.add_note(f"in {self.name}, at the node `{node}`")
            raise


def rule(pattern: Pattern, *, name: str | None = None, once: bool = False) -> Callable[[Replacement], Rule]:
    """Makes a `Rule` of the function that it decorates, which is the replacement."""
    return lambda replacement: Rule(pattern, replacement, name=name, once=once)


def _parameters(function: Callable[..., object], offered: Iterable[str] = ()) -> list[str]:
    """The names that a function needs, and those of the `offered` that it takes."""
    # Here, because importing it takes longer than all the rest.
    import inspect

    names: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f"a rule's functions get their arguments by name, which `{parameter}` cannot")
        if parameter.kind == parameter.VAR_KEYWORD:
            names.extend(offered)
        elif parameter.default is parameter.empty or parameter.name in offered:
            names.append(parameter.name)
    return names


Transforms = Union[str, Rule, Iterable[Union[str, Rule]]]


def parts(transforms: Transforms) -> list[_Part]:
    """Strings that follow each other are one text, so that a transform's arguments may be spread over several."""
    found: list[_Part] = []
    for is_text, group in itertools.groupby(listed(transforms), lambda item: isinstance(item, str)):
        if is_text:
            found.append(" ".join(map(str, group)))
            continue
        for item in group:
            if not isinstance(item, Rule):
                kind = type(item).__name__
                raise TypeError(f"transforms must be a string or a list of strings and rules; found {kind}")
            found.append((item.name, item._pattern, item._replace))
    return found
