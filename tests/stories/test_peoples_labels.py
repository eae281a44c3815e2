"""What a person said is exported as they said it, whatever happens to the project afterwards."""

import pytest

from tests.support.drawings import SHAPES, config_of, drawing, import_shapes, inline
from tests.support.users import Project, choice, chosen

TAXONOMY = (
    '<View><Image name="image" value="$image"/><Taxonomy name="label" toName="image">'
    '<Choice value="shape"><Choice value="square"/><Choice value="disc"/></Choice></Taxonomy></View>'
)


def said(rows, tasks, column="label"):
    return [(rows[task][column], rows[task]["source"]) for task in tasks]


def path(*names):
    return {"from_name": "label", "to_name": "image", "type": "taxonomy", "value": {"taxonomy": [list(names)]}}


@pytest.fixture
def shapes(aicl, manager):
    """A pre-annotated project, its six examples and the other tasks."""
    project = Project(manager, SHAPES)
    labelled, others = import_shapes(project, range(6), labelled=True), import_shapes(project, range(6, 20))
    aicl("connect", project.id, "--budget", 6)
    aicl.wait(project)
    manager.pause(5)
    return project, labelled, others


def test_a_renamed_class_is_kept_reported_and_mapped_in_one_step(aicl, shapes):
    project, labelled, others = shapes
    discs = labelled[::2]
    assert "still a class" in aicl.fails("rename", project.id, "disc", "square")
    project.configure(SHAPES.replace('"disc"', '"circle"'))
    status = aicl.wait(project)
    assert said(aicl.exported(project), discs) == [("disc", "expert")] * 3
    assert said(aicl.exported(project), others) == [("", "none"), ("square", "model")] * 7
    assert status["unknown_classes"] == [{"control": "label", "name": "disc", "tasks": 3}]
    assert f"aicl rename {project.id} disc NEW_NAME" in aicl.words("status", project.id)
    assert (status["labelling"]["labelled"], status["labelling"]["queued"]) == (6, 0)

    assert "no class 'ring'" in aicl.fails("rename", project.id, "disc", "ring")
    assert "Labels mended: 3" in aicl("rename", project.id, "disc", "circle")
    assert aicl.wait(project)["label_problems"] == []
    rows = aicl.exported(project)
    assert said(rows, discs) == [("circle", "expert")] * 3
    assert said(rows, others[::2]) == [("circle", "model")] * 7
    assert project.tasks()[discs[0]]["annotations"][0]["result"] == [choice("disc")]


def test_a_mapped_name_can_be_used_again_for_another_class(aicl, manager, shapes):
    project, labelled, others = shapes
    project.configure(config_of(label=["square", "circle"]))
    aicl("rename", project.id, "disc", "circle")
    project.configure(config_of(label=["square", "circle", "disc"]))
    manager.pause(5)
    project.open(task_id=others[0]).tick("disc").submit()
    assert said(aicl.exported(project), [labelled[0], others[0]]) == [("circle", "expert"), ("disc", "reviewed")]


def test_renaming_one_of_several_ticked_classes_drops_none(aicl, manager):
    project = Project(manager, config_of(label={"Atelectasis", "Mass"}))
    [task, *_] = import_shapes(project, range(4))
    project.submit(task, [choice(["Atelectasis", "Mass"])])
    aicl("connect", project.id)
    project.configure(config_of(label={"Atelectasis", "Tumour"}))
    assert aicl.exported(project)[task]["label"] == "Atelectasis|Mass"
    aicl("rename", project.id, "Mass", "Tumour")
    assert aicl.exported(project)[task]["label"] == "Atelectasis|Tumour"


def test_a_class_added_while_labelling_and_a_renamed_branch(aicl, manager):
    project = Project(manager, TAXONOMY)
    ids = import_shapes(project, range(12))
    for task in ids[:4]:
        project.submit(task, [path("shape", project.truth[task])])
    aicl("connect", project.id, "--budget", 4)
    aicl.wait(project)
    project.submit(ids[4], [path("quarry")])
    assert said(aicl.exported(project), [ids[4]]) == [("quarry", "expert")]
    assert 'lacks the class "quarry"' in aicl.words("status", project.id)
    aicl("export", project.id, "--folders", "--output", aicl.home / "classes")
    assert [file.name for file in (aicl.home / "classes" / "quarry").iterdir()] == [f"{ids[4]}.png"]

    project.configure(TAXONOMY.replace('"shape"', '"form"'))
    aicl("rename", project.id, "shape", "form")
    assert said(aicl.exported(project), ids[:2]) == [("form / disc", "expert"), ("form / square", "expert")]


def test_several_classes_survive_a_change_to_single_choice(aicl, manager):
    project = Project(manager, config_of(label={"a", "b"}))
    [task, *_] = import_shapes(project, range(4))
    project.submit(task, [choice(["a", "b"])])
    aicl("connect", project.id)
    project.configure(config_of(label=["a", "b"]))
    assert said(aicl.exported(project), [task]) == [("a|b", "expert")]
    assert f"takes one class, but has several in task {task}" in aicl.words("status", project.id)


def test_a_task_that_is_filled_in_while_it_is_open_was_labelled_blind(aicl, manager):
    project = Project(manager, SHAPES)
    import_shapes(project, range(20))
    aicl("connect", project.id, "--budget", 4)
    aicl.wait(project)
    project.label_picks(3)
    skipped = project.open(manager.invite())
    skipped.skip()
    screen = project.open()
    assert (screen.task, screen.ticked) == (skipped.task, {})
    aicl.wait(project)
    aicl("preannotate", project.id)
    assert project.predictions()[screen.task]["result"]

    screen.tick(project.truth[screen.task]).submit(5)
    labelling = aicl.wait(project)["labelling"]
    assert (labelling["labelled"], labelling["reviewed"], labelling["queued"]) == (4, 0, 0)
    assert aicl.exported(project)[screen.task]["source"] == "expert"


def test_a_task_that_is_made_blank_while_it_is_open_was_reviewed(aicl, manager, shapes):
    project, _, others = shapes
    screens = [project.open(task_id=task) for task in others]
    aicl("set", project.id, "--budget", 8)
    aicl.wait(project)
    screen = next(screen for screen in screens if screen.task in project.open_picks())
    screen.untick()
    screen.tick("disc").submit()
    assert aicl.exported(project)[screen.task]["source"] == "reviewed"


def test_unticking_a_suggestion_and_choosing_nothing_is_not_replaced_by_it(aicl, shapes):
    project, *_ = shapes
    screen = project.open()
    screen.untick()
    screen.submit()
    assert said(aicl.exported(project), [screen.task]) == [("", "none")]
    assert f"No class was chosen in task {screen.task}" in aicl.words("status", project.id)


@pytest.mark.parametrize("connected_first", [True, False])
def test_annotations_older_than_a_control_do_not_answer_it(aicl, manager, connected_first):
    project = Project(manager, config_of(label=["square", "disc"]))
    old = import_shapes(project, range(4))
    import_shapes(project, range(4, 20))
    for task in old:
        project.submit(task)
    if connected_first:
        aicl("connect", project.id, "--budget", 4)
        aicl.wait(project)
    project.configure(config_of(label=["square", "disc"], flaws={"blurred", "dark"}))
    aicl("connect", project.id, "--budget", 4)
    assert aicl.wait(project)["labelling"]["queued"] == 4
    assert said(aicl.records(project), old, "label:flaws") == [(None, "expert")] * 4
    assert aicl.exported(project)[old[0]]["unanswered"] == "flaws"
    assert "flaws is unanswered in 4 tasks" in aicl.words("status", project.id)
    assert not any(item["from_name"] == "flaws" for p in project.predictions().values() for item in p["result"])

    screen = project.open().tick("disc")
    screen.submit()
    assert said(aicl.records(project), [screen.task], "label:flaws") == [("", "expert")]


def test_a_tab_that_was_open_when_a_control_was_added_does_not_answer_it(aicl, manager, shapes):
    project, *_ = shapes
    screens = [project.open()]
    manager.pause(1)
    project.configure(config_of(label=["square", "disc"], flaws={"blurred"}))
    for reloading in (0, 0, 10):
        screens[-1].tick("disc").submit(5)
        manager.pause(reloading)
        screens.append(project.open())
    screens[-1].tick("disc").submit(5)
    assert [aicl.records(project)[screen.task]["label:flaws"] for screen in screens] == [None, None, None, ""]


def test_a_tie_is_disputed_and_teaches_nothing(aicl, manager):
    project = Project(manager, config_of(label=["square", "disc", "other"]), maximum_annotations=3)
    tied, outvoted, *examples = import_shapes(project, range(8))
    [copy] = project.import_tasks([project.tasks()[tied]["data"]])
    people = [manager, manager.invite(), manager.invite()]
    for task, labels in ((tied, ["disc", "square", "other"]), (outvoted, ["square", "square", "disc"])):
        for person, label in zip(people, labels, strict=True):
            project.submit(task, [choice(label)], user=person)
    for task in examples:
        project.submit(task)
    aicl("connect", project.id, "--budget", 8)
    aicl.wait(project)
    rows = aicl.records(project)
    assert rows[copy]["label"] == "disc"
    assert [(rows[task]["disputed"], round(rows[task]["score"], 2)) for task in (tied, outvoted, examples[0])] == [
        (True, 0.33),
        (True, 0.67),
        (False, 1),
    ]
    assert "People disagree on 1 " in aicl.words("status", project.id)


@pytest.mark.parametrize("overwritten", [False, True])
def test_a_prediction_follows_its_image_anywhere_in_the_queue(world, aicl, manager, monkeypatch, overwritten):
    monkeypatch.setattr("ml_backend.planning.sweep.FRONT", 0)
    project = Project(manager, SHAPES)
    import_shapes(project, range(6), labelled=True)
    [task] = project.import_tasks([{"image": world.add_local_file("a.png", drawing(7, square=True))}])
    aicl("connect", project.id, "--budget", 6)
    aicl.wait(project)
    assert chosen(project.predictions()[task]) == "square"

    address = world.add_local_file("a.png" if overwritten else "b.png", drawing(8, disc=True))
    if overwritten:
        aicl("retry", project.id)
    else:
        aicl.stalled_lanes.add("embed")
        manager("PATCH", f"/api/tasks/{task}", {"data": {"image": address}})
        assert said(aicl.exported(project), [task]) == [("", "none")]
        aicl.stalled_lanes.clear()
    aicl.wait(project)
    assert chosen(project.predictions()[task]) == aicl.exported(project)[task]["label"] == "disc"


@pytest.mark.parametrize("overwritten", [False, True])
def test_a_label_says_when_its_image_has_been_replaced(world, aicl, manager, overwritten):
    project, disc = Project(manager, SHAPES), drawing(8, disc=True)
    import_shapes(project, range(6), labelled=True)
    task, copy = project.import_tasks(
        [{"image": world.add_local_file("a.png", drawing(7, square=True))}, {"image": inline(disc)}], ["square"]
    )
    project.submit(task)
    aicl("connect", project.id, "--budget", 7)
    aicl.wait(project)
    manager("PATCH", f"/api/tasks/{task}", {"data": {"image": world.add_local_file("ba"[overwritten] + ".png", disc)}})
    aicl("retry", project.id)
    rows = aicl.records(project)
    assert (rows[copy]["label"], rows[task]["label"], rows[task]["image_changed"]) == ("disc", "square", True)
    assert f"aicl keep-labels {project.id}" in aicl.words("status", project.id)

    assert "Labels kept: 1" in aicl("keep-labels", project.id)
    aicl("retry", project.id)
    rows = aicl.records(project)
    assert (rows[copy]["label"], rows[task]["image_changed"]) == ("square", False)


def test_a_new_address_for_the_same_image_changes_nothing(world, aicl, manager, shapes):
    project, labelled, _ = shapes
    before = aicl.records(project)[labelled[0]]
    address = world.add_local_file("moved.png", drawing(0, disc=True))
    manager("PATCH", f"/api/tasks/{labelled[0]}", {"data": {"image": address, "hospital": "False"}})
    assert aicl.wait(project)["label_problems"] == []
    assert aicl.records(project)[labelled[0]] == before | {"image": address, "file_name": "moved.png"}


@pytest.mark.parametrize(
    "unseen",
    [
        '<Video name="clip" value="$after"/>',
        '<Repeater on="$all"><Image name="i{{idx}}" value="$all[{{idx}}]"/></Repeater>',
    ],
)
def test_a_control_is_never_answered_from_part_of_what_the_expert_sees(aicl, shapes, unseen):
    project, labelled, others = shapes
    project.configure(config_of(label=["square", "disc"]).replace("</View>", f"{unseen}</View>"))
    aicl.wait(project)
    assert project.preannotations() == {}
    assert "leaves label to the annotators" in aicl.words("status", project.id)
    assert said(aicl.exported(project), [labelled[0], others[0]]) == [("disc", "expert"), ("", "none")]


def test_a_proxys_wrong_date_hides_no_annotation_or_edit(world, aicl, manager, shapes):
    project, labelled, others = shapes
    world.label_studio.date_offset = 600
    aicl.wait(project)
    project.submit(others[0])
    [annotation] = manager("GET", f"/api/tasks/{labelled[0]}/annotations")
    manager("PATCH", f"/api/annotations/{annotation['id']}", {"result": [choice("square")]})
    assert said(aicl.exported(project), [others[0], labelled[0]]) == [("disc", "expert"), ("square", "expert")]


def test_an_annotation_that_left_no_trace_is_found_by_the_counts(world, aicl, shapes):
    project, _, [task, *_] = shapes
    aicl.wait(project)
    before = world.label_studio.tasks[task]["updated_at"]
    project.submit(task)
    world.label_studio.tasks[task]["updated_at"] = before
    assert aicl.exported(project)[task]["source"] == "expert"


@pytest.mark.parametrize("noticed_first", [False, True])
@pytest.mark.parametrize("opened_first", [False, True])
def test_a_label_is_for_the_image_that_was_on_screen(aicl, manager, shapes, noticed_first, opened_first):
    project, _, [task, *_] = shapes
    screen = project.open(task_id=task)
    aicl.wait(project)
    manager("PATCH", f"/api/tasks/{task}", {"data": {"image": inline(drawing(99, square=True))}})
    if noticed_first:
        aicl.wait(project)
    (screen if opened_first else project.open(task_id=task)).tick("disc").submit(0.5)
    aicl.wait(project)
    assert aicl.records(project)[task]["image_changed"] == opened_first
