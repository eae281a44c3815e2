"""People do anything in any order, and after each step the export agrees with a plain record of what they did.

AICL_RANDOM_RUNS=200 tries more sequences.
"""

import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support.drawings import config_of, drawing
from tests.support.memory.world import World
from tests.support.users import Project, choice

TASKS, BUDGET, PEOPLE = 14, 4, 2
numbers, people = st.integers(0, 99), st.integers(0, PEOPLE - 1)


@dataclass
class Said:
    """One annotation. `flaws` is None if that control was not on screen."""

    annotation: int | None
    label: str | None
    flaws: str | None
    source: str


@dataclass
class TaskRecord:
    file: str
    annotations: list[Said] = field(default_factory=list)
    """The last saved comes last."""
    image_changed: bool = False

    @property
    def by_people(self):
        return [said for said in self.annotations if said.source != "bulk"]


class Labelling(RuleBasedStateMachine):
    @initialize(labelled=st.sampled_from([0, BUDGET - 1, BUDGET]))
    def start(self, labelled):
        self.cleanup = ExitStack()
        self.world = self.cleanup.enter_context(
            World(Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))).networked()
        )
        self.aicl, manager = self.cleanup.enter_context(self.world.aicl().serving()), self.world.manager
        self.classes, self.has_flaws, self.new_numbers = ["square", "disc"], False, count()
        self.project, self.people = Project(manager, self.config()), [manager, manager.invite()]
        self.screens, self.renames, self.unmapped = {}, {}, {}
        files = [self.new_file() for _ in range(TASKS)]
        ids = self.project.import_tasks([{"image": self.address(file)} for file in files])
        self.tasks = {task: TaskRecord(file) for task, file in zip(ids, files, strict=True)}
        self.aicl("connect", self.project.id, "--budget", BUDGET)
        self.aicl.wait(self.project)
        for number in range(labelled):
            self.label(0, number, False, False)

    def teardown(self):
        if hasattr(self, "cleanup"):
            self.cleanup.close()

    def config(self):
        return config_of(label=self.classes, **({"flaws": {"blurred"}} if self.has_flaws else {}))

    def new_file(self):
        number = next(self.new_numbers)
        self.world.add_local_file(f"{number}.png", drawing(number, number % 2, not number % 2))
        return f"{number}.png"

    def address(self, file):
        return f"/data/local-files/?d={file}"

    def some(self, number, among=None):
        among = list(among or self.tasks)
        return among[number % len(among)]

    def files(self):
        return {task: record.file for task, record in self.tasks.items()}

    def annotated(self):
        return [task for task, record in self.tasks.items() if record.annotations]

    @rule(person=people)
    def open_a_task(self, person):
        """The person's tab keeps the config and the image that it has now, until the task is submitted."""
        if (
            person not in self.screens
            and self.people[person].http.get(f"/api/projects/{self.project.id}/next").is_success
        ):
            # Taking a while to load the page also parts this task from the one before.
            self.world.sleep(4)
            self.screens[person] = (
                self.project.open(self.people[person]),
                list(self.classes),
                self.has_flaws,
                self.files(),
            )

    @rule(person=people, number=numbers, blurred=st.booleans(), untick_first=st.booleans())
    def label(self, person, number, blurred, untick_first):
        self.open_a_task(person)
        if person not in self.screens:
            return
        screen, classes, has_flaws, files = self.screens.pop(person)
        if untick_first:
            screen.untick()
        screen.tick(label := self.some(number, classes))
        if has_flaws:
            screen.tick(["blurred"] * blurred, "flaws")
        source, flaws = "reviewed" if screen.ticked else "expert", "blurred" * blurred if has_flaws else None
        self.saved(screen.task, Said(screen.submit(2)["id"], label, flaws, source))
        self.tasks[screen.task].image_changed = files[screen.task] != self.tasks[screen.task].file

    def saved(self, task, said):
        self.tasks[task].annotations.append(said)
        self.tasks[task].image_changed = False

    @rule(person=people)
    def skip(self, person):
        self.open_a_task(person)
        if person in self.screens:
            self.screens.pop(person)[0].skip()

    @rule()
    def walk_away(self):
        self.world.sleep(400)

    @precondition(lambda self: self.annotated())
    @rule(number=numbers, new=numbers)
    def edit(self, number, new):
        task = self.some(number, self.annotated())
        said, self.world.clock.now = self.tasks[task].annotations.pop(0), self.world.clock.now + 2
        [before] = [one for one in self.project.tasks()[task]["annotations"] if one["id"] == said.annotation]
        kept = next((item for item in before["result"] if item["from_name"] == "label"), {})
        result = [
            kept
            | choice(
                label := self.some(new, self.classes),
                origin=kept.get("origin", "prediction-changed" if "id" in kept else "manual"),
            )
        ]
        self.project.user("PATCH", f"/api/annotations/{said.annotation}", {"result": result})
        source = said.source if said.source != "bulk" else "reviewed" if said.label else "expert"
        self.saved(task, Said(said.annotation, label, "" if self.has_flaws else None, source))

    @precondition(lambda self: self.annotated())
    @rule(number=numbers)
    def delete_annotations(self, number):
        record = self.tasks[self.some(number, self.annotated())]
        while record.annotations:
            self.project.user("DELETE", f"/api/annotations/{record.annotations.pop().annotation}")
        record.image_changed = False

    @rule(number=numbers, mapped_at_once=st.booleans())
    def rename_a_class(self, number, mapped_at_once):
        old, new = self.some(number, self.classes), f"class {next(self.new_numbers)}"
        self.classes[self.classes.index(old)] = new
        self.unmapped = {name: new if now == old else now for name, now in self.unmapped.items()} | {old: new}
        self.project.configure(self.config())
        if mapped_at_once:
            self.map_the_old_names()

    @precondition(lambda self: self.unmapped)
    @rule()
    def map_the_old_names(self):
        for old, new in self.unmapped.items():
            self.aicl("rename", self.project.id, old, new)
        self.renames, self.unmapped = self.renames | self.unmapped, {}

    @rule()
    def add_a_class(self):
        self.classes.append(f"class {next(self.new_numbers)}")
        self.project.configure(self.config())

    @precondition(lambda self: not self.has_flaws)
    @rule()
    def add_a_control(self):
        self.has_flaws = True
        self.project.configure(self.config())

    @rule(number=numbers)
    def replace_an_image(self, number):
        record = self.tasks[task := self.some(number)]
        record.file, record.image_changed = self.new_file(), bool(record.annotations)
        self.project.user("PATCH", f"/api/tasks/{task}", {"data": {"image": self.address(record.file)}})

    @rule(number=numbers)
    def accept_in_bulk(self, number):
        chosen = [task for task in self.tasks if task % 4 == number % 4 and not self.tasks[task].annotations]
        self.project.accept_in_bulk(chosen)
        tasks = self.project.tasks()
        for task in chosen:
            for copy in (one for one in tasks[task]["annotations"] if not one["was_cancelled"]):
                ticked = {item["from_name"]: "|".join(item["value"]["choices"]) for item in copy["result"]}
                self.saved(task, Said(copy["id"], ticked.get("label"), ticked.get("flaws"), "bulk"))

    @rule(number=numbers, new=numbers)
    def load(self, number, new):
        record, label = self.tasks[task := self.some(number)], self.some(new, self.classes)
        (table := self.aicl.home / "labels.csv").write_text(f"image,label\n{record.file},{label}\n")
        assert self.aicl.json("load", self.project.id, table)["loaded"] == (not record.by_people)
        if not record.by_people:
            newest = max(annotation["id"] for annotation in self.project.tasks()[task]["annotations"])
            self.saved(task, Said(newest, label, None, "expert"))

    @rule()
    def export_and_load_again(self):
        self.aicl("export", self.project.id, "--output", table := self.aicl.home / "export.csv")
        assert self.aicl.json("load", self.project.id, table)["loaded"] == 0

    def name_now(self, given):
        name = given
        while name in self.renames:
            name = self.renames[name]
        return name if name in self.classes else given

    @invariant()
    def the_export_agrees(self):
        status, rows = self.aicl.wait(self.project), self.aicl.records(self.project)
        predictions = self.project.predictions()
        for task, record in self.tasks.items():
            row, said = rows[task], record.by_people or record.annotations
            label, flaws = row.get("label:label", row.get("label")), row.get("label:flaws")
            assert row["image_changed"] == record.image_changed
            if not said:
                shown = [item["value"]["choices"][0] for item in predictions.get(task, {"result": []})["result"][:1]]
                assert (row["source"], label) == (("model", *shown) if shown else ("none", None))
                assert label in (None, *self.classes)
            elif len(said) == 1:
                [one] = said
                assert (label, flaws, row["disputed"]) == (self.name_now(one.label), one.flaws, False)
                assert row["source"] == (one.source if one.label else "none")
            else:
                labels, answers = [self.name_now(one.label) for one in said], {one.flaws for one in said} - {None}
                assert label == max(reversed(labels), key=labels.count)
                assert flaws in (answers or {None})
                assert row["disputed"] == (len(set(labels)) > 1 or len(answers) > 1)
                assert row["source"] in {one.source for one in said}
        labels = {row.get("label:label", row.get("label")) for row in rows.values()}
        assert {one["name"] for one in status["unknown_classes"]} == labels - {None, *self.classes}
        sources = [row["source"] for row in rows.values()]
        counts = (
            status["preannotation"]["done"],
            status["preannotation"]["accepted_in_bulk"],
            status["labelling"]["reviewed"],
        )
        assert counts == tuple(map(sources.count, ("model", "bulk", "reviewed")))


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(
    max_examples=int(os.environ.get("AICL_RANDOM_RUNS", "4")),
    stateful_step_count=20,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
