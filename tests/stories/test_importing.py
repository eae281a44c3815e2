"""From a folder of images to a connected project."""

import os
from io import BytesIO
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from PIL import Image

from tests.support.drawings import SHAPES, config_of, drawing
from tests.support.pictures import dicom
from tests.support.users import Project


def write(folder, files):
    """A number stands for a drawing."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(drawing(content, disc=True) if isinstance(content, int) else content)
    return folder


def held(world, project_id):
    """Each task's image, by its `file_name`. No name may be there twice."""
    tasks = [task["data"] for task in world.label_studio.tasks.where(project=project_id)]
    files = {data["file_name"]: world.label_studio.files[data["image"]] for data in tasks}
    assert len(files) == len(tasks)
    return files


def counts(outcome):
    return outcome["added"], outcome["already_there"]


@pytest.fixture
def scans(tmp_path):
    return write(tmp_path / "scans", {"a/1.png": 1, "b/1.png": 2, "scan (é) #3.PNG": 3, "copy.png": 3})


def test_a_folder_becomes_a_connected_project_and_bad_files_are_listed(aicl, world, scans):
    write(scans, {".thumbs/1.png": 4, "a/._1.png": b"", "__MACOSX/1.png": 5, "notes.txt": b"", "README": b"Read me"})
    write(scans, {"cut.png": drawing(6)[:200], "empty.jpg": b"", os.fsdecode(b"caf\xe9.png"): 7})
    (scans / "b" / "circle").symlink_to(scans)
    outcome = aicl.json("import", scans, "--classes", "square, <disc> & more")
    project = outcome["project"]
    assert outcome["url"] == f"{world.manager.url}/projects/{project}/data"
    assert held(world, project) == {
        name: drawing(seed, disc=True)
        for name, seed in {"a/1.png": 1, "b/1.png": 2, "scan (é) #3.PNG": 3, "copy.png": 3, "caf\\xe9.png": 7}.items()
    }
    assert [(one["name"], "damaged" in one["cause"]) for one in outcome["skipped"]] == [
        ("cut.png", True),
        ("empty.jpg", False),
    ]
    assert outcome["ignored"] == {".txt": 1, "": 1}
    assert aicl.json("wait", project)["embedding"]["done"] == 5
    assert aicl.json("set", project)["target"] == 0.95
    assert aicl.services.setup(project).config.questions[0].classes == ("square", "<disc> & more")


def test_a_second_run_carries_on_whatever_was_renamed_and_keeps_the_settings(aicl, world, scans):
    project = aicl.json("import", scans, "--classes", "square,disc", "--target", "90%")["project"]
    world.manager("PATCH", f"/api/projects/{project}", {"title": "Another title"})
    (scans / "a").rename(scans / "c")
    write(scans, {"new.png": 8, "another copy.png": 3})
    again = aicl.json("import", scans, "--classes", "disc,square")
    assert (again["project"], *counts(again)) == (project, 2, 4)
    assert counts(aicl.json("import", scans / "b", "--project", project)) == (0, 1)
    assert (len(held(world, project)), aicl.json("set", project)["target"]) == (6, 0.9)
    assert aicl.json("import", scans, "--classes", "other,classes")["project"] != project


@pytest.mark.parametrize("lands", [False, True])
def test_an_import_that_was_cut_off_doubles_nothing(aicl, world, scans, monkeypatch, lands):
    def fail_once(request):
        if "return_task_ids" in request.url.params and world.label_studio.tasks:
            if lands:
                world.label_studio(request)
            world.servers[world.manager.url] = world.label_studio
            raise httpx.ReadError("reset")
        return world.label_studio(request)

    monkeypatch.setattr("ml_backend.transfer.importing.run.FILES_PER_UPLOAD", 1)
    monkeypatch.setattr("ml_backend.transfer.importing.run.TASKS_PER_REQUEST", 1)
    world.servers[world.manager.url] = fail_once
    assert "Cannot reach Label Studio" in aicl.fails("import", scans, "--classes", "square,disc")
    outcome = aicl.json("import", scans, "--classes", "square,disc")
    assert counts(outcome) == ((2, 2) if lands else (3, 1))
    assert (len(held(world, 1)), aicl.json("set", 1)["target"]) == (4, 0.95)


def test_another_image_with_a_known_name_is_added_under_its_folders(aicl, world, scans, tmp_path):
    project = aicl.json("import", scans, "--classes", "square,disc")["project"]
    march = write(tmp_path / "march", {"a/1.png": 9, "b/1.png": 2})
    outcome = aicl.json("import", march, "--project", project)
    assert (*counts(outcome), outcome["renamed"]) == (1, 1, {"a/1.png": "march/a/1.png"})
    assert counts(aicl.json("import", march, "--project", project)) == (0, 2)
    assert held(world, project)["march/a/1.png"] == drawing(9, disc=True)


def test_files_that_were_uploaded_in_label_studio_are_recognised(aicl, manager, scans):
    project = Project(manager, SHAPES)
    manager("POST", f"/api/projects/{project.id}/import", files={"file": ("1.png", drawing(2, disc=True))})
    assert counts(aicl.json("import", scans, "--project", project.id)) == (3, 1)


@pytest.mark.parametrize("is_busy", [False, True])
def test_class_folders_and_a_table_supply_labels_and_fields(aicl, world, tmp_path, is_busy):
    world.label_studio.is_busy = is_busy
    folder = write(tmp_path / "set", {"train/Disc/1.png": 1, "train/sq/1.png": 2, "new/1.png": 3, "new/2.png": 4})
    (table := tmp_path / "facts.csv").write_text("scan,patient\nsq/1,007\nnew/1,008\n")
    options = ["--labels-from-folders", "--map", "sq=square", "--table", table]
    outcome = aicl.json("import", folder, "--classes", "square,disc", *options)
    assert (outcome["labels"]["loaded"], outcome["labels"]["left_out"]) == (2, {"not a class's folder": ["new"]})

    table.write_text("scan,patient,finding\nsq/1,x,disc\nnew/2,009,square\n")
    again = aicl.json("import", folder, "--classes", "square,disc", "--table", table)
    assert (again["added"], again["labels"]["loaded"], list(again["labels"]["left_out"])) == (
        0,
        1,
        ["the task already has another label"],
    )
    rows = aicl.records(SimpleNamespace(id=outcome["project"])).values()
    assert {row["file_name"]: (row["source"] == "expert" and row["label"], row.get("patient")) for row in rows} == {
        "train/Disc/1.png": ("disc", None),
        "train/sq/1.png": ("square", "007"),
        "new/1.png": (False, "008"),
        "new/2.png": ("square", "009"),
    }


def test_tiff_and_dicom_go_up_as_pictures_that_browsers_show(aicl, world, tmp_path):
    levels, tiff = np.arange(64, dtype=np.uint16).reshape(8, 8) * 60, BytesIO()
    Image.fromarray(levels).save(tiff, "TIFF")
    folder = write(tmp_path / "ct", {"slice.tif": tiff.getvalue(), "IM0001": dicom(levels), "1.2.3": dicom(levels.T)})
    project = aicl.json("import", folder, "--classes", "square,disc")["project"]
    shown = {name: Image.open(BytesIO(file), formats=["PNG"]) for name, file in held(world, project).items()}
    stretched = np.rint(levels * (255 / levels.max()))
    for name, wanted in {"slice.tif": stretched, "IM0001": stretched, "1.2.3": stretched.T}.items():
        assert np.array_equal(shown[name], wanted)
    assert counts(aicl.json("import", folder, "--project", project)) == (0, 3)


def test_mistakes_are_named_before_a_project_is_made(aicl, world, scans, tmp_path):
    assert "at least two classes" in aicl.fails("import", scans, "--classes", "one,one,")
    assert "'$5'" in aicl.fails("import", scans, "--classes", "$5,other")
    assert "target" in aicl.fails("import", scans, "--classes", "a,b", "--target", "lots")
    assert "holds no image" in aicl.fails("import", write(tmp_path / "text", {"a.txt": b""}), "--classes", "a,b")
    assert "no project 7" in aicl.fails("import", scans, "--project", 7)
    assert not world.label_studio.projects
    with_text = config_of(label="ab").replace("</View>", '<Text name="question" value="$question"/></View>')
    assert "a file alone" in aicl.fails("import", scans, "--project", Project(world.manager, with_text).id)


def test_the_routes_connect_a_new_project_and_let_a_later_import_take_over(aicl, world):
    http = httpx.Client(base_url=f"{aicl.url}/api/projects", auth=("aicl", aicl("secret").strip()))
    asked = {"title": "x", "classes": ["a", "b"]}
    assert http.post("/", json=asked | {"settings": {"encoder": "none such"}}).status_code == 400
    assert not world.label_studio.projects
    project = http.post("/", json=asked | {"settings": {"target": "95%"}}).json()["project"]
    assert aicl.json("set", project)["target"] == 0.95

    sizes = {".hidden/a.png": 1, "a.png": 1, "huge.png": 2**30, "gone.png": 1}
    offer = {"files": [{"path": path, "size": size} for path, size in sizes.items()]}
    earlier, later = (http.post(f"/{project}/imports", json=offer).json() for _ in range(2))
    assert later["batches"] == [[1, 3]]
    sent = [
        http.post(f"/{project}/imports/{one['key']}/files", files={"1": drawing(1)}) for one in (earlier, later, later)
    ]
    assert [reply.status_code for reply in sent] == [400, 200, 200]
    outcome = http.post(f"/{project}/imports/{later['key']}/finish").json()
    assert ([one["name"] for one in outcome["skipped"]], outcome["added"]) == (["huge.png", "gone.png"], 1)


@pytest.mark.parametrize(("release", "has_panel"), [("1.20.0", False), ("1.22.0", True), ("2.30.1", True)])
def test_a_new_project_has_no_tag_that_the_editor_lacks(aicl, world, manager, scans, release, has_panel):
    world.label_studio.release["release"] = release
    project = Project(manager, existing=aicl.json("import", scans, "--classes", "a,b")["project"])
    assert ("<Markdown" in project.config) == has_panel
