import csv
import io
import json
from base64 import b64encode
from zipfile import ZipFile

import pyarrow.parquet
import pytest

from label_config import template
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.addresses import resolve_path
from ml_backend.label_studio.annotations import Source
from ml_backend.label_studio.client import LabelStudio
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.downloads import Downloader
from ml_backend.transfer.export_folders import write_class_folders
from ml_backend.transfer.export_formats import WRITERS
from ml_backend.transfer.export_rows import ExportRow
from tests.support.drawings import drawing, inline

OWN_COLUMNS = [
    "task_id",
    "image",
    "file_name",
    "label",
    "score",
    "source",
    "certified",
    "model_version",
    "disputed",
    "image_changed",
    "in_grid",
]


def row(task_id, label="a", image="x.png", **data):
    return ExportRow(
        task_id, image, {"image": image, **data}, Source.MODEL, {"label": (label,)}, 0.75, True, "aicl/clip/0"
    )


def written(writer, rows, classes=("a", "b")):
    file = io.BytesIO()
    writer(rows, LabellingConfig.parse(template("single_choice", classes), ProjectSettings()), file)
    return io.BytesIO(file.getvalue())


def csv_rows(rows):
    return list(csv.reader(io.TextIOWrapper(written(WRITERS["csv"], rows), "utf-8-sig", newline="")))


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("-1", "-1"),
        ("+", "+"),
        ('é,"b"\n', 'é,"b"\n'),
    ],
)
def test_no_cell_or_heading_is_a_formula_and_plain_text_is_left_alone(text, cell):
    assert csv_rows([row(5, text, file_name=text, **{text: text})]) == [
        [*OWN_COLUMNS, cell],
        ["5", "x.png", cell, cell, "0.75", "model", "true", "aicl/clip/0", "false", "false", "false", cell],
    ]


def test_data_fields_that_come_late_clash_or_vary_in_kind():
    rows = [row(1, age=40, label_=None, mixed=1), row(2, age=2.5, mixed={"é": [1]}, score="theirs", huge=2**70)]
    header, *cells = csv_rows(rows)
    assert header == [*OWN_COLUMNS, "age", "label_", "mixed", "data:score", "huge"]
    assert [line[11:] for line in cells] == [["40", "", "1", "", ""], ["2.5", "", '{"é": [1]}', "theirs", str(2**70)]]

    table = pyarrow.parquet.read_table(written(WRITERS["parquet"], rows)).to_pydict()
    assert list(table) == header
    assert (table["age"], table["mixed"], table["certified"]) == ([40, 2.5], ["1", '{"é": [1]}'], [True, True])
    assert [json.loads(line)["mixed"] for line in written(WRITERS["jsonl"], rows)] == [1, {"é": [1]}]


def test_an_empty_export_is_valid_in_every_format():
    assert csv_rows([]) == [OWN_COLUMNS]
    assert pyarrow.parquet.read_table(written(WRITERS["parquet"], [])).column_names == OWN_COLUMNS
    assert json.load(written(WRITERS["json"], [])) == []


def test_class_names_cannot_leave_the_folder_or_share_one():
    classes = ["plain name", "../../up", "a/b", "a:b", "Cat", "cat", "..", "é"]
    image = f"data:;base64,{b64encode(drawing(0)).decode()}"
    downloader = Downloader(LabelStudio("http://127.0.0.1:1", "unused"), [])
    rows = [row(number, name, image) for number, name in enumerate(classes)]
    archive = ZipFile(written(lambda *arguments: write_class_folders(downloader, *arguments), rows, classes))
    folders, files = zip(*(name.split("/") for name in archive.namelist()), strict=True)
    assert list(files) == [f"{number}.png" for number in range(8)]
    assert len({folder.casefold() for folder in folders} - {"", ".", ".."}) == 8
    assert (folders[0], folders[-1], archive.read("é/7.png")) == ("plain name", "é", drawing(0))


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("/data/upload/3/0123abcd-scan_%C3%A9.png", "scan_é.png"),
        ("https://ls.example/data/local-files/?d=set/a%20b.png", "set/a b.png"),
        ("s3://bucket/2027/50%25.png", "2027/50%25.png"),
        (resolve_path(7, "gs://bucket/a/b.png"), "a/b.png"),
        ("https://ann:secret@cdn.example/a/b%20c.png?signature=1", "a/b c.png"),
        ("data:image/png;base64,AAAA", ""),
    ],
)
def test_every_format_has_the_images_original_name(address, name):
    rows = [row(1, image=address)]
    assert csv_rows(rows)[1][2] == json.load(written(WRITERS["jsonl"], rows))["file_name"] == name
    assert json.load(written(WRITERS["json"], rows))[0]["meta"]["file_name"] == name


def test_images_keep_their_names_in_class_folders_and_none_replaces_another():
    paths = {
        "x/Scan (é) #1.PNG": "a/x/Scan (é) #1.PNG",
        "X/scan (é) #1.png": "a/X/scan (é) #1 (task 1).png",
        "slice.tif": "a/slice.tif.png",
        "IM0001": "a/IM0001.png",
        "/../..\\up/c:d.png": "a/up/c_d.png",
    }
    rows = [row(number, image=inline(drawing(0)), file_name=name) for number, name in enumerate(paths)]
    downloader = Downloader(LabelStudio("http://127.0.0.1:1", "unused"), [])
    archive = ZipFile(written(lambda *arguments: write_class_folders(downloader, *arguments), rows))
    assert archive.namelist() == list(paths.values())
