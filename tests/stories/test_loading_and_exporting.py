import json

import pytest

from ml_backend.label_studio.annotations import GridNote, Source, Statement
from tests.support.drawings import SHAPES, config_of, drawing, import_shapes, inline
from tests.support.users import Project, choice

FOLDER = "the task with this file name is in another folder"
NO_TASK, SEVERAL = "no task has this file name", "several tasks have this file name"


def load(aicl, project, text):
    (table := aicl.home / "labels.csv").write_text(text)
    return aicl.json("load", project.id, table)


def test_a_row_never_labels_another_image(aicl, manager):
    cases = [
        (["/data/local-files/?d=siteA/001.jpg"], "siteB/001.jpg", FOLDER),
        (["s3://bucket/siteA/img/002.jpg"], "siteB\\img\\002.jpg", FOLDER),
        (["s3://siteA/003.jpg"], "s3://siteB/003.jpg", FOLDER),
        (["/data/local-files/?d=scan(1).jpg"], "scan1.jpg", NO_TASK),
        (["/data/local-files/?d=scan2.jpg"], "scan(2).jpg", NO_TASK),
        (["s3://bucket/view?id=1"], "s3://bucket/view?id=2", NO_TASK),
        (["s3://bucket/a/004.jpg", "s3://bucket/b/004.jpg"], "004.jpg", SEVERAL),
        (["s3://bucket/a/005.jpg", "s3://bucket/b/005.jpg"], "B/005.JPG", 1),
        (["/data/local-files/?d=siteA/006.jpg"], "C:\\scans\\siteA\\006.jpg", 0),
        (["s3://bucket/x.jpg", "s3://bucket/X.jpg"], "X.jpg", 1),
        (["/data/upload/1/0123abcd-scan_7.jpg"], "scans/scan (7).jpg", 0),
        (["s3://bucket/008.jpg?signature=a"], "s3://bucket/008.jpg?signature=b", 0),
    ]
    project = Project(manager, SHAPES)
    tasks = [project.import_tasks([{"image": address} for address in addresses]) for addresses, _, _ in cases]
    aicl("connect", project.id)
    report = load(aicl, project, "image,label\n" + "".join(f"{row},disc\n" for _, row, _ in cases))
    causes = {int(row.split()[1][:-1]) - 2: cause for cause, rows in report["left_out"].items() for row in rows}
    labelled = {task for task, row in aicl.exported(project).items() if row["label"]}
    assert labelled == {ids[outcome] for ids, (*_, outcome) in zip(tasks, cases, strict=True) if outcome in (0, 1)}
    assert causes == {number: outcome for number, (*_, outcome) in enumerate(cases) if isinstance(outcome, str)}


@pytest.mark.parametrize("rows", [("a/scan1.jpg", "b/scan1.jpg"), ("scan1.jpg", "scan(1).jpg")])
def test_an_upload_that_two_files_could_be_gets_neither_label(aicl, manager, rows):
    project = Project(manager, SHAPES)
    project.import_tasks([{"image": "/data/upload/1/0123abcd-scan1.jpg"}])
    aicl("connect", project.id)
    report = load(aicl, project, "image,label\n" + "".join(f"{row},disc\n" for row in rows))
    assert (report["loaded"], list(report["left_out"])) == (0, ["rows for different files lead to one task"])


def test_an_open_quote_loads_nothing(aicl, manager):
    project = Project(manager, SHAPES)
    project.import_tasks([{"image": f"s3://bucket/{number}.png"} for number in range(3)])
    aicl("connect", project.id)
    (table := aicl.home / "labels.csv").write_text('image,label,notes\n0.png,disc,\n1.png,disc,"unsure\n2.png,disc,\n')
    assert "line 3: a quotation mark is not closed" in aicl.fails("load", project.id, table)
    assert aicl.wait(project)["labelling"]["labelled"] == 0


@pytest.mark.parametrize(
    "kind", ["csv", "json", *(pytest.param(k, marks=pytest.mark.slow) for k in ("jsonl", "parquet"))]
)
@pytest.mark.parametrize("others", [{}, {"shape": ["a|b", "=c"]}], ids=["one control", "two controls"])
def test_a_round_trip_changes_nothing(aicl, manager, kind, others):
    config = config_of(label={"a", "b", "a|b", "c\\", "none of these", "-x"}, **others)
    labels = [[], ["a|b"], ["a", "b"], ["c\\", "a"], ["none of these"], ["-x", "b"]]
    project, copy, tasks = Project(manager, config), Project(manager, config), [inline(drawing(n)) for n in range(9)]
    *ids, tied, reviewed, partial = project.import_tasks([{"image": image} for image in tasks])
    for one in (project, copy):
        aicl("connect", one.id, "--budget", 6)
    manager.pause(5)
    shape = [choice("a|b", "shape")] if others else []
    for task, label in zip([*ids, tied, tied], [*labels, ["a"], ["b"]], strict=True):
        project.submit(task, [*([choice(label)] if label else []), *shape])
    aicl.wait(project)
    manager.pause(5)
    project.open(task_id=reviewed).tick([]).submit()
    load(aicl, project, f'image,{"label:shape" if others else "label"}\n"{tasks[-1]}",{"=c" if others else "b"}\n')

    aicl("export", project.id, "--output", file := aicl.home / f"out.{kind}")
    if kind == "json":
        copy.import_tasks(json.loads(file.read_text()))
    else:
        copy.import_tasks([{"image": image} for image in tasks])
        assert aicl.json("load", copy.id, file)["left_out"] == {}
    original = aicl.records(project)
    assert [row | {"task_id": 0} for row in aicl.records(copy).values()] == [
        row | {"task_id": 0} for row in original.values()
    ]
    column = "label:label" if others else "label"
    assert [original[task][column] for task in ids[:3]] == ["", "a\\|b", "a|b"]
    assert (original[reviewed]["source"], original[tied]["disputed"]) == ("reviewed", True)
    assert original[partial][column] == (None if others else "b")


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_a_label_that_was_only_confirmed_in_the_grid_is_still_so_when_it_is_loaded(aicl, manager, kind):
    project, copy = Project(manager, SHAPES), Project(manager, SHAPES)
    statements = [Statement(source=Source.REVIEWED, grid=GridNote(page="7")), Statement(source=Source.REVIEWED)]
    names = [{"image": f"s3://bucket/=1+{number}.png"} for number in range(2)]
    for task, statement in zip(project.import_tasks(names), statements, strict=True):
        project.submit(task, [choice("disc") | {"meta": {"aicl": statement.model_dump()}}])
    ids = copy.import_tasks(names[::-1])
    for one in (project, copy):
        aicl("connect", one.id)
    aicl("export", project.id, "--output", file := aicl.home / f"out.{kind}")
    assert aicl.json("load", copy.id, file)["loaded"] == 2
    assert [(row["source"], row["in_grid"]) for row in aicl.records(copy).values()] == [
        ("reviewed", False),
        ("reviewed", True),
    ]
    assert aicl.store.tasks.by_id(copy.id)[ids[1]].only_confirmed


def test_a_table_answers_a_control_that_was_added_later(aicl, manager):
    project = Project(manager, config_of(label=["square", "disc"]))
    [task] = project.import_tasks([{"image": "s3://bucket/a.png"}], ["disc"])
    project.submit(task)
    aicl("connect", project.id)
    aicl.wait(project)
    project.configure(config_of(label=["square", "disc"], flaws={"blurred"}))
    assert load(aicl, project, "image,label,flaws\na.png,disc,none of these\n")["loaded"] == 1
    assert aicl.wait(project)["label_problems"] == []
    assert aicl.records(project)[task].items() >= {"label:label": "disc", "label:flaws": ""}.items()


def test_the_json_export_keeps_boxes_and_every_persons_annotation(aicl, manager):
    extra = '<RectangleLabels name="box" toName="image"><Label value="spot"/></RectangleLabels></View>'
    project = Project(manager, config_of(label=["square", "disc"]).replace("</View>", extra))
    area = {"x": 1, "y": 2, "width": 3, "height": 4}
    box = {"id": "b", "from_name": "box", "to_name": "image", "type": "rectanglelabels", "value": area}
    edge = box | {"from_name": "edge", "type": "choices", "value": area | {"choices": ["sharp"]}}
    boxed, both, *_ = import_shapes(project, range(6))
    project.submit(boxed, [box])
    project.submit(both, [box, edge, choice("square")], ground_truth=True)
    project.submit(both, [choice("disc")], user=manager.invite())
    aicl("connect", project.id, "--budget", 1)
    aicl.wait(project)
    aicl("export", project.id, "--output", aicl.home / "out.json")
    first, second, *_ = json.loads((aicl.home / "out.json").read_text())
    assert ([one["result"] for one in first["annotations"]], len(first["predictions"])) == ([[box]], 1)
    assert [(one["result"][0]["value"], one["result"][1:], one["ground_truth"]) for one in second["annotations"]] == [
        ({"choices": ["square"]}, [box, edge], True),
        ({"choices": ["disc"]}, [], False),
    ]


def test_an_export_says_how_many_labels_are_missing(aicl, manager):
    project = Project(manager, SHAPES)
    import_shapes(project, range(2), labelled=True)
    import_shapes(project, range(2, 20))
    aicl.stalled_lanes.add("embed")
    aicl("connect", project.id, "--budget", 2)
    missing = "Of the project's tasks, 18 have no label: 18 still being embedded."
    assert f"20 rows. {missing}" in aicl("export", project.id, "--output", aicl.home / "out.csv")
    assert f"0 rows. {missing}" in aicl.run("export", project.id, "--source", "model").stderr
    aicl.stalled_lanes.clear()
    aicl.wait(project)
    assert aicl("export", project.id, "--output", aicl.home / "out.csv").endswith(": 20 rows.\n")
