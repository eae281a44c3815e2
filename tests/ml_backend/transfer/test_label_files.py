"""Label files as people have them. Tasks are numbered from 0."""

import io
import json
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from aicl.errors import AiclError
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.transfer.loading.options import LabelFile, LoadOptions
from ml_backend.transfer.loading.table import open_table
from ml_backend.transfer.loading.task_matching import Candidate, TaskFinder
from tests.support.drawings import config_of
from tests.support.users import choice

ONE, SEVERAL = config_of(label=["cat", "dog", "red fox"]), config_of(label={"cat", "dog", "red fox"})
TWO_CONTROLS = config_of(animal=["cat", "dog"], blurred=["yes", "no"])
UPLOADS = [f"/data/upload/1/0123abcd-{name}.jpg" for name in "abc"]
CAT, DOG, FOX, BOTH = ("cat",), ("dog",), ("red fox",), ("cat", "dog")
ELSEWHERE, DISAGREE = "the task with this file name is in another folder", "rows for one image disagree"


def table_of(content, config=ONE, tasks=UPLOADS, name="labels.csv", **options):
    """A task is its address, a list of addresses, or an address and the name that an import gave it."""
    file = LabelFile.of(content.encode() if isinstance(content, str) else content, LoadOptions(name=name, **options))
    finder = TaskFinder(
        Candidate(n, "", [task[0]], task[1])
        if type(task) is tuple
        else Candidate(n, "", task if type(task) is list else [task])
        for n, task in enumerate(tasks)
    )
    return open_table(file, LabellingConfig.parse(config, ProjectSettings()), finder)


def read(*arguments, **options):
    """Each task's labels, and then the causes for which rows were left out."""
    table = table_of(*arguments, **options)
    found = {
        task: [label for one in said.annotations for label in one.labels.values()]
        for task, said in table.read().items()
    }
    return {task: labels[0] if len(labels) == 1 else labels for task, labels in found.items()}, *table.left_out


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "code,finding\na,Cat\nb,red  fox\n",
        "a.jpg,cat\nb.jpg,red fox\n",
        "Study 7;;\n;;\nnumber;finding;scan\n1;cat;a.jpg\n2;red fox;C:\\scans\\b.jpg\n",
        "Exported,today\nscan,CAT,DOG,RED_FOX\na,1.0,0.0,0.0\nb,0.0,0.0,1.0\n",
        "scan;label_cat;label_dog;label_red fox\na;1,0;0,0;0,0\nb;FALSE;;TRUE\n",
        "scan\tfinding\tprediction\na\tcat\tdog\nb\tred fox\tdog\n",
        ",scan,path to it,finding\n0,a.jpg,x/a.jpg,cat\n1,b.jpg,x/b.jpg,red fox\n",
        "image,label,value\na,cat,1\na,dog,0\nb,cat,0\nb,red fox,1\n",
    ],
)
@pytest.mark.parametrize("config", [ONE, SEVERAL], ids=["one class", "several"])
def test_columns_are_found_by_their_contents(text, config):
    assert read(text, config) == ({0: CAT, 1: FOX},)


def test_codes_are_used_only_when_they_are_given():
    coded = "code,grade\na,1\nb,0.0\nc,7\n"
    assert not table_of(coded).has_labels
    assert read(coded, map=["0=cat,1=Red fox"]) == ({0: FOX, 1: CAT}, "unknown class '7'")
    assert read("image,label\na,1\n") == ({}, "unknown class '1'")
    assert read("image,C,D\na,0,1\n", map=["C=cat", "D=dog"]) == ({0: DOG},)
    for_each = {"label_column": ["animal=x", "blurred=y"], "map": ["0=cat,1=dog", "0=no,1=yes"]}
    assert read("image,x,y\na,0,1\n", TWO_CONTROLS, **for_each) == ({0: [CAT, ("yes",)]},)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("image,ann,bob\na,cat,dog\n", {}, "it could be 'ann' and 'bob'"),
        ("scan,twin,label\na,b,cat\n", {}, "could name the images: 'scan' and 'twin'"),
        ("scan,label\nx,cat\n", {}, "images, such as 'a.jpg'"),
        ("image,label\na,cat\n", {"label_column": ["grade"]}, "no column 'grade'. It has 'image' and 'label'"),
        ("image,label\na,0\n", {"map": ["0=cow"]}, "'cow', which is not a class"),
        ("image,label\na,0\n", {"map": ["0=cat,0=dog"]}, "given two classes"),
        ("image,cat,dog,rd fox\na,0,0,1\n", {"config": SEVERAL}, "no column for red fox"),
        ("file_name,label,score,probability:cat\na.jpg,cat,0.9,0.9\n", {}, "a model's predictions"),
        ("image,label\n", {}, "no rows"),
        ("", {}, "no rows"),
        ("image,label\na,cat\n", {"name": "labels.xlsx"}, "not a table of the kind"),
        ("[1]", {"name": "labels.json"}, "not a list of tasks"),
    ],
)
def test_what_is_unclear_is_refused(text, options, message):
    with pytest.raises(AiclError, match=message):
        table_of(text, **options)


def test_row_numbers_are_not_taken_for_file_names():
    tasks = ["s3://bucket/1.jpg", "s3://bucket/2.jpg"]
    assert read("number,scan,label\n1,2.jpg,cat\n2,1.jpg,dog\n", tasks=tasks) == ({0: DOG, 1: CAT},)
    with pytest.raises(AiclError, match="No column"):
        table_of("number,scan,label\n1,x.jpg,cat\n", tasks=tasks)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("a,cat\nb,dog\na,dog", ({0: BOTH, 1: DOG},)),
        ("a,cat\na,dog\nb,cat|dog", ({1: BOTH}, DISAGREE)),
        ("a,cat\na,none of these", ({}, DISAGREE)),
        ("a,cat,Ann\na,dog,Bob\nb,cat,Ann\nb,dog,Ann", ({1: BOTH}, DISAGREE)),
        ("a,cat\na,dgo", ({}, "unknown class 'dgo'", "another row for this image has an unknown class")),
        ("a,dog cat\nb,\"dog, cat\"\nc,\"['dog', 'cat']\"", ({0: BOTH, 1: BOTH, 2: BOTH},)),
        ("a,red fox\nb,[]", ({0: FOX, 1: ()},)),
    ],
)
def test_several_classes_in_rows_or_in_a_cell(text, outcome):
    assert read(f"image,label,rater\n{text}\n", SEVERAL) == outcome


def test_one_hot_rows_with_no_class_or_too_many():
    text = "image,cat,dog,red fox\na,0,0,0\nb,1,1,0\nc,0.7,0,0\n"
    unsure = "the cell for 'cat' is neither 1 nor 0"
    assert read(text, SEVERAL) == ({0: (), 1: BOTH}, unsure)
    assert read(text) == ({}, "no label", "several classes, where the project takes one", unsure)


def local(*paths):
    return [f"/data/local-files/?d={path}" for path in paths]


IMPORTED = [(UPLOADS[0], "1.jpg"), (UPLOADS[1], "x/1.jpg"), (UPLOADS[2], "x/50% (é)?.tif")]


@pytest.mark.parametrize(
    ("tasks", "paths", "outcome"),
    [
        (local("set/x/1.jpg", "set/y/1.jpg"), ["/home/ann/set/y/1.jpg", "x\\1"], ({1: CAT, 0: DOG},)),
        (local("set/x/1.jpg", "set/y/1.jpg"), ["set/z/1.jpg"], ({}, ELSEWHERE)),
        (local("set/x/1.jpg", "set/y/1.jpg"), ["other/y/1.jpg", "set/x/1.jpg"], ({0: DOG}, ELSEWHERE)),
        (local("set/x/1.jpg", "set/y/1.jpg"), ["D:\\copy\\y\\1.jpg"], ({1: CAT},)),
        (local("set/x/1.jpg"), ["other/x/1.jpg"], ({}, ELSEWHERE)),
        (["s3://bucket/1.jpg"], ["/home/ann/1.jpg"], ({0: CAT},)),
        (["s3://one/1.jpg", "s3://two/1.jpg"], ["two/1.jpg", "three/1.jpg"], ({1: CAT}, ELSEWHERE)),
        (IMPORTED, ["/home/ann/x/1.jpg", "1.jpg"], ({1: CAT, 0: DOG},)),
        (IMPORTED, ["1.jpg", "50% (é)?.tif"], ({2: DOG}, "several tasks have this file name")),
        (local("scan (1).jpg"), ["/data/upload/9/89abcdef-scan_1.jpg"], ({0: CAT},)),
        ([["a.jpg", "b.jpg"], ["a.jpg", "c.jpg"], ["c.jpg", "a.jpg"]], ["c.jpg|a.jpg", "b"], ({2: CAT, 0: DOG},)),
        ([["a.jpg", "b.jpg"]], ["a.jpg|z.jpg"], ({}, "no task has this file name")),
        ([["a.jpg", "b.jpg"]], ["a.jpg", "b.jpg"], ({}, DISAGREE)),
    ],
)
def test_the_longest_shared_ending_decides(tasks, paths, outcome):
    rows = "".join(f"{path},{label}\n" for path, label in zip(paths, ["cat", "dog"], strict=False))
    assert read(f"image,label\n{rows}", tasks=tasks) == outcome


def test_label_studios_flat_exports_keep_each_annotation_and_its_aliases():
    config = (
        SEVERAL.replace("$image", "$photo")
        .replace('"cat"', '"cat" alias="dog"')
        .replace('value="dog"', 'value="dog" alias="2"')
    )
    said = [("a", {"choices": ["2", "dog"]}), ("b", None), ("c", "dog"), ("c", "2")]
    records = [
        {"id": 5, "photo": f"/data/upload/9/89abcdef-{name}.jpg", "annotator": 1, "annotation_id": 2, "label": label}
        for name, label in said
    ]
    records.append({"id": 6, "photo": "b.jpg", "annotator": "", "annotation_id": ""})
    assert read(json.dumps(records), config, name="min.json") == (
        {0: BOTH, 1: (), 2: [CAT, DOG]},
        "not a person's label",
    )


def test_a_taxonomy_as_label_studio_writes_it():
    tags = '<Choice value="pet"><Choice value="cat"/></Choice><Choice value="wild"><Choice value="cat"/></Choice>'
    config = f'<View><Image name="image" value="$image"/><Taxonomy name="kind" toName="image">{tags}</Taxonomy></View>'
    text = 'image\tkind\na\t[{"taxonomy": [["wild", "cat"]]}]\nb\tcat\n'
    assert read(text, config) == ({0: ("wild / cat",)}, "unknown class 'cat'")


def test_whole_tasks_give_only_what_people_said():
    def task(name, *annotations):
        predictions = [{"result": [choice("dog", "pet")]}]
        return {
            "data": {"image": f"{name}.jpg", "label": "dog"},
            "annotations": annotations,
            "predictions": predictions,
        }

    def annotation(label, **fields):
        return {"result": [choice(label, "pet")], "updated_by": 1, "completed_by": {"id": 1}, **fields}

    tasks = [
        task("a", annotation("cat", ground_truth=True), annotation("dog", was_cancelled=True), annotation("red fox")),
        task("b", annotation("dog", updated_by=None, parent_prediction=3)),
        task("c"),
    ]
    table = table_of(json.dumps(tasks), name="export.json")
    [(task_id, said)] = table.read().items()
    assert (task_id, [(one.labels["label"], one.ground_truth) for one in said.annotations]) == (
        0,
        [(CAT, True), (FOX, False)],
    )
    assert table.left_out == {"not a person's label": ["entry 2: b.jpg", "entry 3: c.jpg"]}


def test_the_sheet_about_the_images_is_read():
    tasks, labels = local("7.jpg", "8.jpg"), [["Study"], [], ["scan", "cat", "dog"], [7, True, None], [8.0, 0, 1]]
    file = workbook(about=[["Written by", "Ann"], ["Classes", "cat"]], first=labels)
    assert read(file, tasks=tasks, name="a.XLSX") == ({0: CAT, 1: DOG},)
    file = workbook(first=labels, second=[["image", "label"], [7, "dog"]])
    with pytest.raises(AiclError, match="'first', 'second'"):
        table_of(file, tasks=tasks, name="a.xlsx")
    assert read(file, tasks=tasks, name="a.xlsx", sheet="Second") == ({0: DOG},)


def test_a_workbook_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr("ml_backend.transfer.loading.formats.MAX_UNPACKED_BYTES", 2**20)
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**21))
    with pytest.raises(AiclError, match="more than 1 MB once it is unpacked"):
        table_of(file.getvalue(), name="a.xlsx")
