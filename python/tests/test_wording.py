"""The library's advice is put in terms of this package's arguments."""

import re
from pathlib import Path

import pytest

from graph_transforms._wording import with_arguments

SOURCE = Path(__file__).resolve().parents[2] / "src"


def test_each_flag_in_a_message_of_the_library_has_an_argument() -> None:
    flags = set()
    for path in SOURCE.rglob("*.rs"):
        place = path.relative_to(SOURCE)
        # These write whole commands, or text for the programs alone.
        if place.parts[0] in ("bin", "cli", "report") or {"tests", "tests.rs", "reference.rs"} & set(place.parts):
            continue
        code = re.split(r"#\[cfg\(.*test.*\)\]\nmod \w+ \{", path.read_text(encoding="utf-8"))[0]
        flags.update(re.findall(r"(?<![\w-])--[a-z_]+", re.sub(r"//.*|`\w+_graphs? .*?`", "", code)))
    assert "--inputs" in flags
    assert sorted(flag for flag in flags if with_arguments(flag) == flag) == []


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("give --input_shape=a/b=-1,3.", 'give `input_shapes={"a/b": [-1, 3]}`.'),
        ("cut with `--inputs=a,b`", 'cut with `inputs="a,b"`'),
        ("none\n--verify_input=NAME=FILE.npy sets it", "none\n`VerifyOptions.feeds` sets it"),
        ("run `transform_graph --inputs=a`", "run `transform_graph --inputs=a`"),
    ],
)
def test_a_flag_takes_its_value_along(message: str, reworded: str) -> None:
    assert with_arguments(message) == reworded
