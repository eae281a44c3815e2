"""The panel beside the image that tells an annotator why a task was pre-annotated as it was."""

from collections.abc import Mapping
from functools import cached_property
from html import escape

from aicl.lmm.prompts import spelled
from aicl.lmm.replies import Answer
from aicl.lmm.retrieval import Retriever
from ml_backend.fingerprint import fingerprint
from ml_backend.jobs.queue import FRONT, is_preannotated
from ml_backend.jobs.state import State
from ml_backend.label_studio.addresses import is_in_cloud_storage, resolve_path
from ml_backend.label_studio.client import Json
from ml_backend.store import Store
from ml_backend.store.tasks import TaskRow

NEIGHBOURS = 3
THUMBNAIL_WIDTH = 96


class Evidence:
    def __init__(self, store: Store, state: State, answers: Mapping[int, Answer], path_prefix: str) -> None:
        self._store, self._state, self._answers, self._path_prefix = store, state, answers, path_prefix

    def outdated(self, tasks: list[TaskRow]) -> list[tuple[int, TaskRow]]:
        """The tasks whose panel is no longer true, or is missing near the front, each with its place in the queue.

        A nearer example does not outdate a panel, or each new label would rewrite a good part of the project.
        """
        if not self._state.setup.config.shows_evidence:
            return []
        waiting = [
            task for task in tasks if is_preannotated(task) and not task.closed and task.id in self._state.row_of
        ]
        labels = {str(task.id): fingerprint(task.labels) for task in self._state.labelled_tasks}
        return [
            (place, task)
            for place, task in enumerate(sorted(waiting, key=lambda task: task.score or 0))
            if (self._is_untrue(task, labels) if task.has_evidence else place < FRONT)
        ]

    def panel(self, task: TaskRow) -> tuple[str, Json]:
        """The markup, and what it rests on. It is one HTML block, inside which Markdown is not interpreted."""
        row = self._state.row_of[task.id]
        copied = [row] if row in self._state.examples else []
        examples = [self._state.examples[other] for other in [*copied, *self._retriever.examples_for(row)][:NEIGHBOURS]]
        parts = [f"<p>Suggested: <b>{_text(spelled(task.predicted))}</b>, {task.score or 0:.0%} likely.</p>"]
        if examples:
            addresses = self._store.tasks.whole([example.id for example in examples])
            cells = [self._example(example, addresses[example.id].address) for example in examples]
            parts.append(f'<p>Nearest labelled examples:</p><div style="display:flex;gap:8px">{"".join(cells)}</div>')
        if (answer := self._answers.get(row)) and not answer.failure:
            parts.append(f"<p>The LMM says <b>{_text(spelled(answer.labels))}</b>. <i>{_text(answer.reason)}</i></p>")
        basis = {"verdict": self._verdict(task), "shown": {str(e.id): fingerprint(e.labels) for e in examples}}
        return f"<div>{''.join(parts)}</div>", basis

    @cached_property
    def _retriever(self) -> Retriever:
        return Retriever(self._state.vote, NEIGHBOURS, self._state.setup.settings.distance)

    def _is_untrue(self, task: TaskRow, labels: dict[str, str]) -> bool:
        basis = task.evidence_basis
        return not (basis and basis["verdict"] == self._verdict(task) and basis["shown"].items() <= labels.items())

    def _verdict(self, task: TaskRow) -> str:
        answer = self._answers.get(self._state.row_of[task.id], Answer())
        return fingerprint(
            task.predicted, task.score, answer.labels, answer.reason, self._state.setup.project.encoder_version
        )

    def _example(self, example: TaskRow, address: str) -> str:
        if is_in_cloud_storage(address):
            address = f"{self._path_prefix}/{resolve_path(example.id, address)}"
        image = f'<img src="{_text(address)}" width="{THUMBNAIL_WIDTH}" alt="Task {example.id}">'
        question = f"{_text(example.text)}<br>" if example.text else ""
        # Label Studio's Markdown drops inline images.
        picture = image if example.showable and not address.startswith("data:") else ""
        label = f"<b>{_text(spelled(example.labels))}</b>"
        style = f"width:{THUMBNAIL_WIDTH}px;font-size:12px;overflow-wrap:anywhere"
        return f'<div style="{style}">{picture}{question}{label}</div>'


def _text(text: str) -> str:
    """A blank line would end the HTML block, and Label Studio fills in anything that starts with a dollar sign."""
    return escape(" ".join(text.splitlines())).replace("$", "&#36;")
