"""Loading labels that people have, and exporting in each format."""

import json

import pyarrow.parquet
import pytest

from tests.support.users import Project


@pytest.mark.slow
def test_labels_in_and_out(aicl, manager, project, digits, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("files")
    names = ["scan (1) é.png", *(f"{number}.png" for number in range(1, 30))]
    manager(
        "POST",
        f"/api/projects/{project.id}/import",
        files={n: (n, png) for n, (png, _) in zip(names, digits, strict=False)},
    )
    twins = project.import_tasks([{"image": f"s3://bucket/{site}/twin.png", "site": site} for site in "ab"])
    aicl("connect", project.id, "--budget", 12)
    rows = [f"{name.upper()};{label};" for name, (_, label) in zip(names[:10], digits, strict=False)]
    rows += [
        "10;0;",
        "C:\\scans\\11.png;1;expert",
        "b/twin.png;3;",
        ";;",
        "twin.png;3;",
        "gone.png;1;",
        "12.png;twelve;",
    ]
    rows += ["13.png;3;model", "14.png;4;", "14.png;5;", "15.png;;", "16.png;1|2;"]
    (table := tmp_path / "labels.csv").write_text(
        "\r\n".join(["Our labels", "File name;Label;Source", *rows]), "utf-8-sig"
    )

    assert aicl.json("load", project.id, table, "--dry-run")["loaded"] == 0
    report = aicl.json("load", project.id, table)
    assert (report["loaded"], report["left_out"]) == (
        13,
        {
            "several tasks have this file name": ["line 17: twin.png"],
            "no task has this file name": ["line 18: gone.png"],
            "unknown class 'twelve'": ["line 19: 12.png"],
            "not a person's label": ["line 20: 13.png"],
            "rows for one image disagree": ["line 21: 14.png", "line 22: 14.png"],
            "no label": ["line 23: 15.png"],
            "several classes, where the project takes one": ["line 24: 16.png"],
        },
    )
    table.write_text("image,label\n1.png,1\n2.png,7\n")
    assert "Loaded 0 labels; 1 were there already.\nLeft out, the task already has another" in aicl(
        "load", project.id, table
    )
    assert aicl.wait(project)["labelling"]["labelled"] == 13

    for extension in ("parquet", "json", "csv"):
        aicl("export", project.id, "--output", tmp_path / f"out.{extension}")
    exported = {row["task_id"]: row for row in pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()}
    assert [(exported[task]["site"], exported[task]["label"]) for task in twins] == [("a", None), ("b", "3")]
    assert {(row["source"], row["model_version"]) for row in exported.values()} == {
        ("expert", None),
        ("model", "aicl/clip/0"),
        ("none", None),
    }
    assert aicl.json("load", project.id, tmp_path / "out.csv")["already_there"] == 13

    copy = Project(manager)
    ids = copy.import_tasks(json.loads((tmp_path / "out.json").read_text()))
    assert len(manager("GET", f"/api/predictions?project={copy.id}")) == 18
    aicl("connect", copy.id, "--budget", 12)
    people = {task: row["label"] for task, row in zip(ids, exported.values(), strict=True) if row["source"] == "expert"}
    assert {task: row["label"] for task, row in aicl.exported(copy).items() if row["source"] == "expert"} == people

    # An image that cannot be fetched fails the whole export, and leaves nothing behind.
    assert f"task {twins[1]}" in aicl.fails("export", project.id, "--folders", "--output", tmp_path / "classes")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.csv", "out.csv", "out.json", "out.parquet"]
    middle = sorted(row["score"] for row in exported.values() if row["source"] == "model")[9]
    aicl(
        "export", project.id, "--folders", "--output", tmp_path / "classes", "--source", "model", "--min-score", middle
    )
    assert {(file.name, file.parent.name) for file in tmp_path.glob("classes/*/*.png")} == {
        (row["file_name"], row["label"])
        for row in exported.values()
        if row["source"] == "model" and row["score"] >= middle
    }
