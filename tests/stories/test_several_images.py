"""Tasks that show several images, and the other ways in which a labelling config names its images and classes."""

import json
import re
from html import unescape
from itertools import product
from zipfile import ZipFile

import httpx
import pytest

from tests.support.drawings import drawing, inline
from tests.support.fake_lmm import Gallery, Say
from tests.support.users import Project, choice, chosen

SHAPES = '<Choice value="disc"/><Choice value="square"/>'
TWO_IMAGES = '<Image name="image" value="$before"/><Image name="later" value="$after"/>'
CHANGE = '<Choices name="change" toName="image"><Choice value="same"/><Choice value="changed"/></Choices>'
ONE_EACH = "".join(
    f'<Choices name="{n}" toName="{to}">{SHAPES}</Choices>' for n, to in [("a", "image"), ("b", "later")]
)
PAIRS = list(product(["disc", "square"], repeat=2))


def shape(seed, name):
    return drawing(seed, **{name: True})


def pair_labels(first, second):
    return {"a": first, "b": second, "change": "same" if first == second else "changed"}


def ticked(prediction):
    return {item["from_name"]: item["value"]["choices"][0] for item in prediction["result"]}


def connected(aicl, config, tasks, results, *options):
    """The first tasks are labelled with the `results`. Returns the project, and its other tasks' ids."""
    project = Project(aicl.user, f"<View>{config}</View>")
    ids = project.import_tasks(tasks)
    for task, result in zip(ids, results, strict=False):
        project.submit(task, result)
    aicl("connect", project.id, "--budget", len(results), *options)
    aicl.wait(project)
    return project, ids[len(results) :]


def connected_pairs(aicl, tags="", *options):
    """Twelve labelled pairs of shapes, and then one of each of the `PAIRS`."""
    tasks = [
        {"before": inline(shape(2 * seed, first)), "after": inline(shape(2 * seed + 1, second))}
        for seed, (first, second) in enumerate(PAIRS * 4)
    ]
    results = [[choice(label, name) for name, label in pair_labels(*pair).items()] for pair in PAIRS * 3]
    return connected(aicl, TWO_IMAGES + ONE_EACH + CHANGE + tags, tasks, results, *options)


def test_each_control_is_answered_shown_and_exported_from_its_own_images(world, aicl):
    project, others = connected_pairs(aicl, '<Markdown value="$aicl_evidence"/>')
    assert [ticked(project.predictions()[task]) for task in others] == [pair_labels(*pair) for pair in PAIRS]

    world.sleep(5)
    data, url = project.tasks()[others[1]]["data"], re.search(r'data="(.*?)#', unescape(project.config))[1]
    assert "#$before~~~~~~$after" in project.config
    panel = httpx.post(url + "content", json={"address": data["before"], "others": [data["after"]]}).json()
    assert panel["suggested"] == "disc; square; changed"
    pictures = [httpx.get(url + path).content for path in panel["examples"][0]["thumbnails"]]
    assert list(map(Gallery.is_reddish, pictures)) == [False, True]
    assert httpx.post(url + "content", json={"address": data["before"], "others": [data["before"]]}).json() is None

    assert data.items() <= aicl.records(project)[others[1]].items()
    aicl("export", project.id, "--output", file := world.folder / "images.zip", "--source", "model")
    with ZipFile(file) as archive:
        held = [(name.split("/")[:2], archive.read(name)) for name in archive.namelist()]
    assert len(held) == len(set(archive.namelist())) == 4 * (1 + 1 + 2)
    assert all(Gallery.is_reddish(image) == (name == "square") for (of, name), image in held if of != "change")


@pytest.mark.parametrize(
    ("images", "to_name", "data"),
    [
        (TWO_IMAGES, "image,later", lambda blank, telling: {"before": blank, "after": telling}),
        ('<Image name="image" valueList="$all"/>', "image", lambda blank, telling: {"all": [blank, blank, telling]}),
        ('<Image name="image" value="$a.b[1]"/>', "image", lambda blank, telling: {"a": {"b": [blank, telling]}}),
        (
            '<Image name="image" value="/data/local-files/?d=$name"/>',
            "image",
            lambda _, telling: {"name": telling.partition("=")[2]},
        ),
    ],
    ids=["two tags", "list", "index", "longer address"],
)
def test_the_image_that_tells_the_class_is_found(world, aicl, images, to_name, data):
    names, blank = ["disc", "square"] * 4, world.add_local_file("blank.png", drawing(0))
    tasks = [data(blank, world.add_local_file(f"{n}.png", shape(n, name))) for n, name in enumerate(names)]
    config = f'{images}<Choices name="label" toName="{to_name}">{SHAPES}</Choices>'
    project, others = connected(aicl, config, tasks, [[choice(name)] for name in names[:4]])
    assert [chosen(project.predictions()[task]) for task in others] == names[4:]
    assert 'toName="image"' in project.config
    assert tasks[-1].items() <= aicl.records(project)[others[-1]].items()


def test_a_rating_is_a_class_for_each_number_of_stars(aicl):
    def stars(count):
        return {"from_name": "grade", "to_name": "image", "type": "rating", "value": {"rating": count}}

    tasks = [{"image": inline(shape(seed, name))} for seed, name in enumerate(["disc", "square"] * 3)]
    config = '<Image name="image" value="$image"/><Rating name="grade" toName="image" maxRating="4"/>'
    project, others = connected(aicl, config, tasks, [[stars(count)] for count in (1, 4, 1, 4)])
    assert [project.predictions()[task]["result"][0]["value"] for task in others] == [{"rating": 1}, {"rating": 4}]
    assert [row["label"] for row in aicl.exported(project).values()] == ["1", "4"] * 3


def test_choices_from_the_tasks_are_used_while_all_tasks_have_the_same(aicl):
    names, options = ["disc", "square"] * 3, [{"value": "disc"}, {"value": "square"}]
    tasks = [{"image": inline(shape(seed, name)), "options": options} for seed, name in enumerate(names)]
    config = '<Image name="image" value="$image"/><Choices name="label" toName="image" value="$options"/>'
    project, others = connected(aicl, config, tasks, [[choice(name)] for name in names[:4]])
    assert [chosen(project.predictions()[task]) for task in others] == names[4:]

    [odd] = project.import_tasks([tasks[0] | {"options": [{"value": "ring"}, {"value": "star"}]}])
    why = aicl.wait(project)["left_to_annotators"]
    assert f"reads its choices from $options in the task, and those of tasks 1 and {odd} differ" in why
    assert project.preannotations(project.submitted) == {}
    assert [row["label"] for row in aicl.exported(project).values()] == [*names[:4], "", "", ""]


@pytest.mark.slow
def test_the_lmm_is_shown_every_image_by_name(aicl_with_gemini, fake_lmm):
    def rightly(seen):
        labels = pair_labels(*("square" if Gallery.is_reddish(image) else "disc" for image in seen.images[-2:]))
        return Say(json.dumps({f"answer_{n}": label for n, label in enumerate(labels.values(), 1)}))

    fake_lmm.respond = rightly
    project, _ = connected_pairs(aicl_with_gemini, "", "--neighbours", 2)
    assert aicl_with_gemini.wait(project)["lmm"]["accuracy"]["lmm"]["value"] == 1
    for seen in fake_lmm.seen:
        assert (len(seen.images), seen.parts.count('"image":'), seen.parts.count('"later":')) == (6, 3, 3)
        assert '(b), going by "later"' in seen.text


@pytest.mark.slow
def test_a_check_is_never_shown_an_example_of_its_own_group(aicl_with_gemini, fake_lmm):
    names, fake_lmm.respond = ["disc", "square"] * 7, lambda _: Say('{"answer": "disc"}')
    files, patients = [shape(seed, name) for seed, name in enumerate(names)], [seed % 4 for seed in range(14)]
    tasks = [{"image": inline(file), "Patient": patient} for file, patient in zip(files, patients, strict=True)]
    config = f'<Image name="image" value="$image"/><Choices name="label" toName="image">{SHAPES}</Choices>'
    results = [[choice(name)] for name in names[:12]]
    project, _ = connected(aicl_with_gemini, config, tasks, results, "--group-field", "patient")
    prompts = [list(map(Gallery(files).index, seen.images)) for seen in fake_lmm.seen]
    checks = [[patients[number] for number in prompt] for prompt in prompts if prompt[-1] < 12]
    assert len(checks) == 12
    assert all(examples and query not in examples for *examples, query in checks)
    aicl_with_gemini("set", project.id, "--group-field", "client")
    assert "No task has a value in client" in aicl_with_gemini.words("wait", project.id)
