"""A project's model as a file, and labelling new folders with it."""

import csv
import json
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from PIL import Image

from aicl.encoders.presets import EncoderSpec
from aicl.folder import FileEmbedder
from tests.support.drawings import config_of, drawing, inline
from tests.support.memory.encoder import PixelEncoder
from tests.support.users import Project, choice

NAMES = ["=disc", "square"]


@pytest.fixture(autouse=True)
def pixel_encoder(monkeypatch):
    monkeypatch.setattr("aicl.portable.embedding.load_encoder", lambda spec, _: PixelEncoder(spec.models[0]))


def shape(seed):
    return drawing(seed, square=seed % 2, disc=not seed % 2)


def write(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (folder / f"{seed}.png").write_bytes(shape(seed))
    return folder


def exported_model(aicl, project, results):
    for task, result in zip(project.tasks(), results, strict=False):
        project.submit(task, result)
    aicl("connect", project.id, "--budget", len(results))
    aicl.wait(project)
    aicl("export-model", project.id, "--output", file := aicl.home / "shapes.aicl")
    return file


def predicted(aicl, model, folder, *options):
    """The rows by file name, and what the command printed."""
    said = aicl.words("predict", model, folder, "--output", output := aicl.home / "new.csv", *options)
    with output.open(encoding="utf-8-sig") as file:
        return {row["file_name"]: row for row in csv.DictReader(file)}, said


@pytest.fixture
def shapes(aicl, tmp_path):
    """A project of 30 images with 8 labels, of which the first is wrong; its folder; and its model."""
    folder = write(tmp_path / "private-ward", range(30))
    project = Project(aicl.user, config_of(label=NAMES))
    aicl("import", folder, "--project", project.id)
    seeds = [int(task["data"]["file_name"].removesuffix(".png")) for task in project.tasks().values()]
    results = [[choice(NAMES[(seed + (not place)) % 2])] for place, seed in enumerate(seeds[:8])]
    aicl("set", project.id, "--target", "default")
    return project, folder, exported_model(aicl, project, results)


def test_on_the_projects_own_images_it_agrees_with_the_service(aicl, shapes):
    project, folder, model = shapes
    rows, _ = predicted(aicl, model, folder)
    for served in aicl.records(project, "--probabilities").values():
        row = rows.pop(served["file_name"])
        assert (row["label"].lstrip("'"), row["unfamiliar"]) == (served["label"], "false")
        assert float(row["score"]) == pytest.approx(served["score"], abs=0.01)
        if served["source"] == "model":
            assert float(row["probability:square"]) == pytest.approx(served["probability:square"], abs=0.001)
    assert rows == {}

    with ZipFile(model) as archive:
        assert archive.namelist() == ["model.json", "arrays.safetensors"]
    assert [
        text for text in (b"private-ward", b".png", b"/data/", b"http", b"PNG\r\n") if text in model.read_bytes()
    ] == []


def test_a_new_folder_with_damaged_and_foreign_images_needs_no_backend(aicl, shapes, tmp_path):
    folder, model = write(tmp_path / "new" / "été", range(100, 110)).parent, shapes[2]
    write(folder / ".cache", [1])
    (folder / "cut.png").write_bytes(shape(1)[:100])
    Image.fromarray(np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype=np.uint8)).save(folder / "noise.TIF")
    aicl.env["AICL_URL"] = "http://nowhere.test"
    rows, said = predicted(aicl, model, folder)
    assert (rows.pop("noise.TIF")["unfamiliar"], "damaged" in said, "cut.png" in said) == ("true", True, True)
    assert {name: row["label"] for name, row in rows.items()} == {
        f"été/{seed}.png": ("'=disc", "square")[seed % 2] for seed in range(100, 110)
    }
    assert sum(row["unfamiliar"] == "true" for row in rows.values()) <= 2

    aicl.env["AICL_URL"] = aicl.url
    before = (output := aicl.home / "new.csv").read_bytes()
    assert "a model's predictions" in aicl.fails("load", shapes[0].id, output)
    (write(tmp_path / "bad", []) / "empty.png").touch()
    assert "No image in" in aicl.fails("predict", model, tmp_path / "bad", "--output", output)
    assert output.read_bytes() == before


def test_a_file_that_is_no_model_is_named(aicl, shapes, tmp_path, monkeypatch):
    _, folder, model = shapes

    def refusal(file):
        return " ".join(aicl.fails("predict", file, folder, "--output", tmp_path / "out.csv").split())

    def edited(**changes):
        with ZipFile(model) as old, ZipFile(file := tmp_path / "edited.aicl", "w", ZIP_DEFLATED) as new:
            new.writestr("model.json", json.dumps(json.loads(old.read("model.json")) | changes))
            new.writestr("arrays.safetensors", old.read("arrays.safetensors"))
        return file

    (cut := tmp_path / "cut.aicl").write_bytes(model.read_bytes()[:2000])
    assert all("is not a model, or is damaged" in refusal(file) for file in (cut, folder / "1.png", edited(model={})))
    assert "a later version" in refusal(edited(format=99))
    assert "Cannot read" in refusal(tmp_path / "missing.aicl")
    monkeypatch.setattr("aicl.portable.archive.MAX_BYTES", 100)
    assert "holds more than" in refusal(model)


def test_there_is_no_model_before_the_first_label(aicl, tmp_path):
    project = Project(aicl.user, config_of(label=NAMES))
    project.import_tasks([{"image": inline(shape(seed))} for seed in range(4)])
    aicl("connect", project.id)
    aicl.wait(project)
    assert "Label some picks first" in aicl.fails("export-model", project.id, "--output", tmp_path / "early.aicl")
    assert not (tmp_path / "early.aicl").exists()


def test_tasks_with_two_images_and_two_controls_come_from_a_table(aicl, tmp_path):
    config = config_of(first=NAMES, shown={"a|b", "square"})
    project = Project(aicl.user, config.replace("/>", '/><Image name="later" value="$later"/>', 1))
    pairs = [(seed, 100 + seed // 2) for seed in range(16)]
    project.import_tasks([{"image": inline(shape(one)), "later": inline(shape(other))} for one, other in pairs])
    ticks = [["a|b"], ["a|b", "square"]]
    model = exported_model(
        aicl, project, [[choice(NAMES[a % 2], "first"), choice(ticks[b % 2], "shown")] for a, b in pairs]
    )
    folder = write(tmp_path / "new" / "in", range(200, 204)).parent
    assert "the columns image, later" in aicl.fails("predict", model, folder, "--output", tmp_path / "out.csv")

    (table := tmp_path / "pairs.csv").write_text(
        "March\nLater;Image\nin/201.png;in\\200.png\n\nin/202.png;in/203.png\nx.png;in/200.png"
    )
    rows, said = predicted(aicl, model, folder, "--table", table)
    assert [(name, row["label:first"], row["label:shown"]) for name, row in rows.items()] == [
        ("in/200.png|in/201.png", "'=disc", r"a\|b|square"),
        ("in/203.png|in/202.png", "square", r"a\|b"),
    ]
    assert "x.png" in said


def test_one_new_file_is_the_only_one_embedded_again(tmp_path, monkeypatch):
    class Counting(PixelEncoder):
        def embed(self, images):
            embedded.append(len(images))
            return super().embed(images)

    monkeypatch.setattr("aicl.folder.load_encoder", lambda *_: Counting("pixels"))
    embedder, embedded = FileEmbedder(EncoderSpec.parse("clip"), cache=tmp_path / "cache"), []
    first = embedder.images(files := sorted(write(tmp_path / "images", range(5)).iterdir()))
    again = embedder.images([files[0].rename(tmp_path / "moved.png"), *files[1:], write(tmp_path, [9]) / "9.png"])
    assert embedded == [5, 1]
    assert all(np.array_equal(again[name][:5], view) for name, view in first.items())
