import numpy as np
import pytest

from trainmake.drawing import boxes, fonts

BLACK, BOX = np.zeros((200, 400, 3), np.uint8), np.array([[0, 0.1, 0.2, 0.4, 0.4, 0]])


def drawn(name):
    return boxes.drawn(BLACK, boxes.class_marks([name], BOX))


@pytest.mark.parametrize(
    ("name", "other"), [("café", "cafè"), ("größe", "grüße"), ("кот", "код"), ("γάτα", "γάλα")]
)
def test_names_that_differ_in_one_letter_are_drawn_differently(name, other):
    assert not np.array_equal(drawn(name), drawn(other))


def test_a_name_that_no_font_has_is_drawn_as_its_number_and_explained(monkeypatch, capfd):
    monkeypatch.setattr(fonts, "_path_for", lambda letters: None)
    assert np.array_equal(drawn("裂纹"), drawn("#0"))
    assert "'裂纹', so pictures show that class as #0" in capfd.readouterr().err
