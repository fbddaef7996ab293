from xml.etree import ElementTree

import pytest

import graph_transforms as gt


def texts(svg):
    return " ".join(ElementTree.fromstring(svg).itertext())


def test_a_notebook_shows_a_graph_and_its_picture(facenet):
    assert facenet._repr_svg_() == facenet.draw()._repr_svg_()
    assert "embeddings" in texts(facenet._repr_svg_()) and "phase_train" in texts(facenet._repr_svg_())


def test_a_part_is_drawn_alone(facenet):
    assert "embeddings" not in texts(facenet.draw(around="input").to_svg())
    assert len(facenet.draw(boxes=10).to_dot()) < len(facenet.draw(boxes=200).to_dot())


def test_the_name_chooses_the_form(facenet, tmp_path):
    picture = facenet.draw()
    for name, content in [("graph.svg", picture.to_svg()), ("graph.dot", picture.to_dot())]:
        picture.save(tmp_path / name)
        assert (tmp_path / name).read_text(encoding="utf-8") == content
    with pytest.raises(gt.UsageError, match="ends in `.svg` or `.dot`"):
        picture.save(tmp_path / "graph.png")


@pytest.mark.parametrize(
    "arguments", [{"scope": "none"}, {"around": "none"}, {"boxes": 2}, {"scope": "a", "around": "b"}]
)
def test_bad_arguments_are_refused_in_pythons_terms(facenet, arguments):
    with pytest.raises(gt.UsageError) as refusal:
        facenet.draw(**arguments)
    assert "--" not in str(refusal.value)
