"""What the LMM has been asked about a project, and what it is to be asked next."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from aicl.kinship import with_their_groups
from aicl.lmm.caps import Caps
from aicl.lmm.fusion import Fusion
from aicl.lmm.models import ModelName
from aicl.lmm.prompts import Album, Brief, Case
from aicl.lmm.replies import Answer, Failure
from aicl.lmm.retrieval import Retriever
from aicl.questions import Labels
from aicl.voting.predictions import Predictions
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.annotations import Source
from ml_backend.planning.lmm_batch import PromptImage, Request, RequestBatch
from ml_backend.planning.state import State
from ml_backend.reports.status import LmmStatus
from ml_backend.store.rows import AnswerRow, TaskRow

# Examples that the LMM is tested on, if the project has that many.
FEWEST_CHECKS = 20
# No more are tested, however many there are.
MOST_CHECKS = 200
# Requests stop if a smaller share of the answers can be used.
LEAST_USABLE_SHARE = 0.25


@dataclass(frozen=True)
class LmmFacts:
    """What planning needs besides the project's state."""

    model: ModelName
    caps: Caps
    """The project's, within the server's ceilings."""
    concurrency: int
    lenders: list[int]
    """Those that let their images go to the LMM."""
    answers: Mapping[str, Sequence[AnswerRow]]
    """Oldest first, by prompt: for the present one, and for the one that was approved."""


def brief_for(state: State) -> Brief:
    setup, settings = state.setup, state.setup.settings
    slots = tuple(slot.name for slot in setup.config.slots) if state.has_several_images else ()
    return Brief(state.questions, settings.instructions or setup.project.mirror.instructions, settings.prompting, slots)


def case_of(state: State, task: TaskRow, labels: Labels | None = None) -> Case[PromptImage]:
    if not state.has_several_images:
        return Case(task.id, task.text, labels)
    album = Album[PromptImage]([(slot, (task.id, position)) for position, slot in enumerate(task.slots)])
    return Case(album, task.text, labels)


def prompt_name(state: State, model: ModelName) -> str:
    """The examples are left out of this, so that a new label does not have every task asked again."""
    settings, wording = state.setup.settings, brief_for(state).prompt([], Case(0))
    return fingerprint(model, wording, settings.prompting, settings.neighbours, settings.distance)


class LmmPlanner:
    def __init__(self, state: State, facts: LmmFacts, earlier_prompt: str | None = None) -> None:
        """With `earlier_prompt`, it holds the answers that were given to that one."""
        assert state.snapshot is not None
        self._state, self._model, self._items = state, facts.model, list(state.snapshot.rows)
        prompt = earlier_prompt or prompt_name(state, facts.model)
        stored = facts.answers[prompt]
        self.batch = RequestBatch(
            model=str(facts.model),
            setup=prompt,
            brief=brief_for(state),
            caps=facts.caps,
            last_answer=stored[-1].id if stored else 0,
            lenders=facts.lenders,
        )
        senders = {state.setup.project.id, *facts.lenders}
        self._withheld = {row for row, task in state.examples.items() if task.project_id not in senders}

        # A label given with our pre-annotation in view may echo the LMM, so it is a check only if there are few others.
        blind = sum(task.source == Source.EXPERT for task in state.examples.values())
        unfit = with_their_groups(state.groups, state.snapshot.trained_on) | self._withheld
        fair = [row for row in state.examples if row not in unfit]
        self.checks = fair[: min(max(blind, FEWEST_CHECKS), MOST_CHECKS)]
        self._labels = {self._items[row]: fingerprint(task.labels) for row, task in state.examples.items()}
        self.answers: dict[int, Answer] = {}
        """By row, the latest answer whose prompt is still true."""
        checks, rows = set(self.checks), state.snapshot.rows
        for answer in stored:
            row = rows.get(answer.item)
            if row is None or not answer.shown.items() <= self._labels.items():
                continue
            if row in state.examples and not (row in checks and self._is_blind(row, answer.shown)):
                continue
            failure = Failure(answer.failure) if answer.failure else None
            self.answers[row] = Answer(answer.labels, answer.confidence, answer.reason, failure)
        about_picks = {self._items[row] for row, task in state.examples.items() if task.source == Source.EXPERT}
        self._answered_tasks = len({answer.item for answer in stored} - about_picks)

    @cached_property
    def fusion(self) -> Fusion:
        return Fusion(self._state.vote, self.answers)

    @cached_property
    def predictions(self) -> Predictions:
        return self.fusion.predictions()

    def unasked_checks(self) -> list[int]:
        return [row for row in self.checks if row not in self.answers]

    def unasked_tasks(self, picks: set[int], share: float, ranked: bool = True) -> list[int]:
        """Rows within the share, least certain first unless only their number matters."""
        state = self._state
        rows = [row for row in state.unsettled_tasks if row not in state.examples and row not in picks]
        unasked = [row for row in rows if row not in self.answers]
        if ranked and state.vote.predictions:
            scores = state.vote.predictions.scores
            unasked.sort(key=lambda row: scores[row])
        if share == 1:
            return unasked
        reviewed = sum(task.source == Source.REVIEWED for task in state.tasks)
        return unasked[: max(math.ceil(share * (len(rows) + reviewed)) - self._answered_tasks, 0)]

    def request(self, row: int) -> Request:
        state = self._state
        shown = self._retriever.examples_for(row, self.batch.brief.prompting)
        examples = [case_of(state, task, task.labels) for task in map(state.examples.__getitem__, shown)]
        task = state.examples.get(row) or state.open_tasks[row][0]
        return Request(
            item=self._items[row],
            prompt=self.batch.brief.prompt(examples, case_of(state, task)),
            shown={self._items[other]: self._labels[self._items[other]] for other in shown},
        )

    def why_stopped(self) -> str | None:
        ledger, batch = self._state.setup.project.lmm, self.batch
        if self._state.setup.settings.lmm_share == 0:
            return "The share that goes to the LMM is 0, so nothing is sent."
        if ledger.pause:
            return ledger.pause
        failures = Counter(answer.failure for answer in self.answers.values() if answer.failure)
        enough = len(self.answers) >= min(len(self.checks) or FEWEST_CHECKS, FEWEST_CHECKS)
        if enough and failures.total() > (1 - LEAST_USABLE_SHARE) * len(self.answers):
            cause = failures.most_common(1)[0][0]
            detail = next(answer.reason for answer in self.answers.values() if answer.failure == cause)
            return (
                f"{failures.total()} of {len(self.answers)} answers were unusable, mostly: {cause}"
                f"{f' ({detail})' if detail else ''}. Try another model or other instructions."
            )
        if not self.unasked_checks() and not self.fusion.useful:
            return "On the expert-labelled tasks the LMM adds nothing to the vote, so no more are sent."
        if ledger.cap_reached == batch.caps_name:
            if not self._model.has_price:
                return f"The cap of {batch.caps.requests:,} requests is reached. Raise the request cap to go on."
            return f"The spend cap of US${batch.caps.spend:g} is reached. Raise the spend cap to go on."
        return None

    def report(self, unasked: int) -> LmmStatus:
        checks = len(self.checks) - len(self.unasked_checks())
        priced = self._model.has_price
        return LmmStatus(
            model=str(self._model),
            checks=checks,
            checks_wanted=len(self.checks) if unasked else checks,
            answered=len(self.answers) - checks,
            wanted=len(self.answers) - checks + unasked,
            failures=Counter(answer.failure.value for answer in self.answers.values() if answer.failure),
            accuracy=self.fusion.accuracies(),
            request_cap=None if priced else self.batch.caps.requests,
            spend_cap=self.batch.caps.spend if priced else None,
            stopped=self.why_stopped() if unasked or self.unasked_checks() or not self.answers else None,
        )

    @cached_property
    def _retriever(self) -> Retriever:
        settings = self._state.setup.settings
        return Retriever(self._state.vote, settings.neighbours, settings.distance, self._withheld)

    def _is_blind(self, row: int, shown: dict[str, str]) -> bool:
        return not any(self._items[copy] in shown for copy in self._retriever.kin_of(row))
