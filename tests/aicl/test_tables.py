import pytest
from hypothesis import given
from hypothesis import strategies as st

from aicl.errors import AiclError
from aicl.io.tables import IMAGE_COLUMN, LABEL_COLUMN, class_names, joined_classes, read_table


def images_in(notes):
    text = "image,label,notes\n" + "".join(f"{number}.png,a,{note}\n" for number, note in enumerate(notes))
    rows = read_table("file", text.encode(), {"image": IMAGE_COLUMN, "label": LABEL_COLUMN})
    return [cells["image"] for _, cells in rows]


@pytest.mark.parametrize("later", ["", '"sure"', 'about 5"', 'a "big" one'])
def test_a_quote_that_is_left_open_is_an_error_whatever_follows(later):
    with pytest.raises(AiclError, match="line 3: a quotation mark is not closed"):
        images_in(["", '"unsure', "", later, ""])


@given(st.lists(st.sampled_from(["", '"two\nlines, really"', '"a ""b"""', '5" wide', '"big" one', '"x" ']), max_size=6))
def test_other_quotes_lose_no_row(notes):
    assert images_in(notes) == [f"{number}.png" for number in range(len(notes))]


@given(st.lists(st.text("a|\\", min_size=1), max_size=4))
def test_any_classes_share_a_cell_and_come_apart_again(names):
    assert class_names(joined_classes(names)) == names
