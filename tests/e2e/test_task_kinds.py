"""Each kind of task, from picks through prompts, the vote and training to the export."""

import json
from base64 import b64encode
from dataclasses import dataclass
from itertools import product

import pytest

from label_config import template
from tests.support.drawings import drawing
from tests.support.fake_lmm import Gallery, Say
from tests.support.users import Project, choice

BUDGET = 32
QUESTIONS = {"Is there a red square?": "square", "Is the background dark?": "dark"}


@dataclass(frozen=True)
class Scene:
    image: bytes
    square: bool
    disc: bool
    dark: bool
    question: str


SCENES = [
    Scene(drawing(seed, *shown), *shown, list(QUESTIONS)[seed // 8 % 2])
    for seed, shown in enumerate(list(product([False, True], repeat=3)) * 8)
]


class MultiLabel:
    config = template("multi_label", ["square", "disc"])
    in_prompt = "none of these"

    def answers(self, scene):
        return {"answer": [name for name in ("square", "disc") if getattr(scene, name)]}

    def result(self, scene):
        return [choice(ticked)] if (ticked := self.answers(scene)["answer"]) else []

    def cells(self, scene):
        return {"label": "|".join(self.answers(scene)["answer"])}


class VisualQuestion:
    config = template("visual_question")
    in_prompt = "The question for the query image is"

    def answers(self, scene):
        return {"answer": "yes" if getattr(scene, QUESTIONS[scene.question]) else "no"}

    def result(self, scene):
        return [choice(self.answers(scene)["answer"])]

    def cells(self, scene):
        return {"question": scene.question, "label": self.answers(scene)["answer"]}


class SeveralChoices:
    config = template("several_choices").replace("<Markdown", '<TextArea name="notes" toName="image"/><Markdown')
    in_prompt = "Answer Choice 2"

    def answers(self, scene):
        return {"answer_1": "Malignant" if scene.square else "Benign", "answer_2": "Blurred" if scene.dark else "Sharp"}

    def result(self, scene):
        return [choice(label, name.removeprefix("label:")) for name, label in self.cells(scene).items()]

    def cells(self, scene):
        return dict(zip(["label:diagnosis", "label:quality"], self.answers(scene).values(), strict=True))


class Taxonomy:
    config = template("taxonomy").replace('value="Naevus"', 'value="Naevus" alias="nv"')
    in_prompt = '"Benign / Naevus"'

    def answers(self, scene):
        leaves = ["Benign / Naevus", "Benign / Keratosis", "Malignant / Melanoma", "Malignant / Basal cell carcinoma"]
        return {"answer": leaves[2 * scene.square + scene.dark]}

    def result(self, scene):
        path = self.answers(scene)["answer"].replace("Naevus", "nv").split(" / ")
        return [{"from_name": "label", "to_name": "image", "type": "taxonomy", "value": {"taxonomy": [path]}}]

    def cells(self, scene):
        return {"label": self.answers(scene)["answer"]}


@pytest.mark.parametrize(
    "kind", [MultiLabel(), VisualQuestion(), SeveralChoices(), Taxonomy()], ids=lambda k: type(k).__name__
)
def test_from_picks_to_export(aicl_with_gemini, gemini, manager, kind):
    aicl, project, gallery = aicl_with_gemini, Project(manager, kind.config), Gallery([scene.image for scene in SCENES])
    gemini.seen.clear()
    gemini.respond = lambda seen: Say(json.dumps(kind.answers(SCENES[gallery.index(seen.images[-1])])))
    aicl("connect", project.id, "--budget", BUDGET, "--lmm-share", 0)
    tasks = [{"image": f"data:image/png;base64,{b64encode(s.image).decode()}", "question": s.question} for s in SCENES]
    project.import_tasks(tasks, SCENES)
    aicl.wait(project)
    labelled = project.label_picks(BUDGET, result_for=kind.result)

    def share_right():
        status, rows = aicl.wait(project), aicl.exported(project)
        assert {task: row["source"] for task, row in rows.items()} == {
            task: "expert" if task in labelled else "model" for task in project.truth
        }
        assert ("notes" in str(status["notes"])) == isinstance(kind, SeveralChoices)
        right = {task for task, scene in project.truth.items() if kind.cells(scene).items() <= rows[task].items()}
        assert labelled.keys() <= right
        return (len(right) - BUDGET) / (len(SCENES) - BUDGET)

    assert share_right() >= 0.75
    assert aicl.json("train", project.id)["judged_on"] >= 5
    aicl("set", project.id, "--lmm-share", 1)
    assert share_right() >= 0.9
    assert aicl.wait(project)["lmm"]["accuracy"]["lmm"]["value"] == 1
    for seen in gemini.seen:
        assert kind.in_prompt in seen.text
        assert seen.schema["required"][:-2] == list(kind.answers(SCENES[0]))
    if isinstance(kind, VisualQuestion):
        asked = [
            (SCENES[gallery.index(seen.images[-1])].question, seen.parts[3], seen.parts[-1]) for seen in gemini.seen
        ]
        assert all(question in nearest and question in request for question, nearest, request in asked)
