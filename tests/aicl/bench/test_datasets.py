import pytest

from aicl.bench.datasets import Dataset
from aicl.errors import AiclError


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("a.png", "b é.png", "c.png"):
        (tmp_path / "images" / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    "table",
    [
        "image,label,domain\na.png,cat,x\nb é.png,dog,y\nc.png,cat,x\n",
        "\ufeffMy labels\r\n\r\nDomain;File Name;LABEL\r\n"
        'x;a.png;cat\r\n;;\r\ny;"b é.png"; dog \r\nX;images\\c.png;Cat',
        "sep=\t\nimage\tlabel\thospital\tnotes\na.png\tcat\tx\nb é.png\tdog\ty\t1,2\n"
        "image\tlabel\thospital\nc.png\tcat\tx",
    ],
)
def test_tables_as_people_save_them(folder, table):
    (folder / "labels.csv").write_bytes(table.encode())
    rows = [(row.image.name, row.label, row.domain) for row in Dataset.read(folder).rows]
    assert rows == [("a.png", ("cat",), "x"), ("b é.png", ("dog",), "y"), ("c.png", ("cat",), "x")]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (b"a.png,cat\nc.png,dog", "no header"),
        (b"image,label\na.png,cat\nd.png,dog", "line 3: there is no image 'd.png'"),
        (b"image,label\na.png,\nc.png,dog", "line 2: the label is empty"),
        (b"image,label\na.png,cat", "at least two classes"),
        ("image,label\na.png,é".encode("cp1252"), "not UTF-8"),
    ],
)
def test_tables_that_cannot_be_read(folder, table, words):
    (folder / "labels.csv").write_bytes(table)
    with pytest.raises(AiclError, match=words):
        Dataset.read(folder)


def test_several_labels_to_a_row(folder):
    (folder / "labels.csv").write_text("image,label\na.png,b|a\nc.png,a")
    dataset = Dataset.read(folder / "labels.csv")
    assert (dataset.question.multiple, dataset.question.classes, dataset.rows[0].label) == (
        True,
        ("a", "b"),
        ("a", "b"),
    )


def test_the_first_rows_of_class_folders_are_mixed(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        for number in range(20):
            (tmp_path / name / f"{number}.JPG").touch()
    rows = Dataset.read(tmp_path, limit=10).rows
    assert {row.label for row in rows} == {("cat",), ("dog",)}
    assert all(row.label == (row.image.parent.name,) for row in rows)
