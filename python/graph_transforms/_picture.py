"""A graph's picture."""

from __future__ import annotations

from . import _native, _options


class Picture:
    """A graph folded by name scope, as `Graph.draw` gives it. A notebook shows it."""

    def __init__(self, native: _native.Picture) -> None:
        self._native = native

    def to_svg(self) -> str:
        """One `<svg>` element, with no script or link."""
        return self._native.to_svg()

    def to_dot(self) -> str:
        """The same boxes and arrows in Graphviz's language."""
        return self._native.to_dot()

    def save(self, path: _options.Path) -> None:
        """Writes an `.svg` or a `.dot` file, as the name says, whole or not at all."""
        self._native.save(_options.file_name(path))

    def _repr_svg_(self) -> str:
        return self.to_svg()
