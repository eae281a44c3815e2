"""Keeping a project's queue of picks."""

import statistics
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from aicl.missing_classes import likely_members
from aicl.selection import LEAST_LEAD, Picker
from aicl.shift import Shift, find_shift
from ml_backend.fingerprint import fingerprint
from ml_backend.planning.queue import SPARE_SCORE, Forecast, Write, choose_spares, other_writes, pick_writes
from ml_backend.planning.state import State
from ml_backend.store.rows import TaskRow

# Picks that are chosen ahead for each annotator.
LEAD_PER_ANNOTATOR = 3
# One more is for every so many tasks, since a pass over a large project takes longer.
TASKS_PER_EXTRA_LEAD = 10_000
# No more than this are chosen ahead.
MOST_LEAD = 60
# At least this many of the chosen picks are put in Label Studio's queue.
FEWEST_SHOWN_PICKS = 10
# Spares that stand behind the picks for each annotator.
SPARES_PER_ANNOTATOR = 20
# And for all of them together.
MOST_SPARES = 200
# Label Studio keeps a task from others for a day once someone has opened it, and does not tell us which it has.
LOCK_SECONDS = 24 * 3600
# A pick is replaced once it has been open for this many times the usual gap between labels. A late label still counts.
PATIENCE_FACTOR = 4
# But never after fewer seconds than this.
LEAST_PATIENCE = 180
# And always after this many.
MOST_PATIENCE = 3600
# Extra picks for a class that has been added, at most.
PICKS_FOR_A_NEW_CLASS = 6
# They end once it has this many examples.
EXAMPLES_OF_A_NEW_CLASS = 3
# The usual gap is taken from this many latest labels.
PACE_LABELS = 10


class Plan(BaseModel):
    """The picks not yet labelled, in order, and what they were chosen from."""

    tasks: list[int] = []
    method: str = ""
    newest_task: int = 0
    last_annotation: int = 0
    passed_over: int = 0
    """The labels in a row that were given on blank spares while more picks waited than people can hold."""
    opened: dict[int, float] = {}
    """For the picks that someone has probably opened and not submitted, since when."""
    classes: list[str] = []
    """Those that the project had at the last pass."""
    sought: dict[str, int] = {}
    """For each class that was added and is being looked for, the number of examples at which that ends."""
    extra: list[int] = []
    """The first of the tasks, which are picked for those classes whatever the budget."""
    early: bool = False
    """There are pre-annotations that only a manager's wish has brought about. They go if that is taken back."""

    def changes_with_time(self, since: float, now: float) -> bool:
        """Whether an opened pick may have come to count as abandoned, or its lock have lapsed, between those times."""
        return any(since < opened + MOST_PATIENCE or opened + LOCK_SECONDS <= now for opened in self.opened.values())


class PickDecision(NamedTuple):
    plan: Plan
    tasks: list[TaskRow]
    """Those of the plan."""
    shift: Shift
    withdrawals: list[Write]
    """Of surplus blank tasks. These go first, so that the budget holds wherever the process is cut off."""
    writes: list[Write]
    budget_was_spent: bool
    preannotate_all: bool
    early: bool
    """Only a manager's wish has started the pre-annotation."""


def decide_picks(state: State, now: float) -> PickDecision:
    shift = shift_in(state)
    plan = next_plan(state, shift, now)
    by_id = {task.id: task for task in state.tasks}
    picks = [by_id[task_id] for task_id in plan.tasks]
    audited = state.audits.to_label() if state.active else []
    writes, withdrawals = list(pick_writes([*audited, *picks], len(audited) + _picks_shown(state))), []
    if writes:
        others = not_for_experts(state, state.tasks, picks)
        blanks = [task for task in others if task.queued and not (task.predicted or task.closed)]
        spares = choose_spares(blanks, state.row_of, room_for_blanks(state, picks))
        withdrawals = other_writes([task for task in blanks if task.id not in spares], Forecast(state.row_of), (), ())

    spent = state.setup.project.queue.preannotating or (state.budget_spent and state.budget > 0)
    due = state.preannotation_due or (not picks and not state.arriving and bool(state.examples))
    started = state.snapshot is not None and (due or state.setup.settings.preannotate_now)
    left_over = plan.early and not due and any(task.predicted and not task.finished for task in state.tasks)
    plan = plan.model_copy(update={"early": (started and not due) or left_over})
    return PickDecision(plan, picks, shift, withdrawals, writes, spent, started, early=started and not due)


def not_for_experts(state: State, tasks: list[TaskRow], picks: list[TaskRow]) -> list[TaskRow]:
    """Those that are neither picks nor being audited."""
    for_experts = {task.id for task in [*picks, *state.audits.to_label()] if state.active}
    return [task for task in tasks if task.id not in for_experts]


def room_for_blanks(state: State, picks: list[TaskRow]) -> int:
    """How many spares may be blank, given that a label on one counts towards the budget. A target needs more anyway."""
    if state.target.verdict and not state.target.verdict.met:
        return spares_for(state)
    left = state.budget - state.labelled - min(len(picks), _picks_shown(state))
    return min(max(left, 0), spares_for(state))


def _picks_shown(state: State) -> int:
    return max(lead_for(state), FEWEST_SHOWN_PICKS)


def lead_for(state: State) -> int:
    """How many picks to keep ahead. More would be chosen with fewer labels known; fewer could run out."""
    lead = LEAD_PER_ANNOTATOR * (state.annotators + 1) + len(state.tasks) // TASKS_PER_EXTRA_LEAD
    return min(max(lead, LEAST_LEAD), MOST_LEAD)


def spares_for(state: State) -> int:
    """Enough to keep the annotators going through a restart of the backend. Each is rewritten as labels come in."""
    return min(SPARES_PER_ANNOTATOR * max(state.annotators, 2), MOST_SPARES)


def picks_nearly_done(state: State) -> bool:
    """From then on the spares are pre-annotated, so that whoever comes after the last pick does not pass the budget.

    A team spends half of a small budget in seconds, so that is waited for only while a class has no example.
    """
    left = state.budget - state.labelled
    return left <= spares_for(state) // 2 and (left <= state.budget // 2 or not state.classes_without_example)


def next_plan(state: State, shift: Shift, now: float) -> Plan:
    """Carry on with the stored plan, unless the pool has grown or the method has changed since it was made."""
    settings = state.setup.settings
    plan = Plan.model_validate(state.setup.project.queue.plan or {})
    if state.snapshot is None:
        servable = {task.id for task in state.tasks if task.servable and state.active}
        return plan.model_copy(update={"tasks": [task for task in plan.tasks if task in servable]})
    newly_labelled = [task for task in state.tasks if task.served and task.first_annotation > plan.last_annotation]
    opened_spares = _opened_spares(plan, state, newly_labelled)
    plan, patience = _with_opened_picks(plan, state, newly_labelled, now), _patience(state)
    abandoned = {task for task, since in plan.opened.items() if now - since > patience}
    method = fingerprint(settings.selection, settings.batches, state.snapshot.encoders[0])
    newest = max(state.row_of, default=0)
    if method != plan.method or newest > plan.newest_task:
        # Experts who are at work label the first few before others can replace them, which would pass the budget.
        kept = plan.tasks[: 2 * (state.annotators + 1)] if plan.opened and method == plan.method else []
        plan = plan.model_copy(update={"tasks": kept, "method": method, "newest_task": newest})

    candidates = _candidates(state, abandoned)
    left, lead = max(state.budget - state.labelled, 0), lead_for(state)
    plan, extra_before = _with_new_classes(plan, state, candidates), plan.extra
    if plan.extra:
        candidates = {row: task for row, task in candidates.items() if task not in plan.extra}
    regular = (task for task in dict.fromkeys([*plan.tasks, *opened_spares]) if task not in extra_before)
    queue = [state.row_of[task] for task in regular if state.row_of.get(task) in candidates][:left]
    if len(queue) < min(lead, left):
        picker = Picker(state.budget, settings.selection, settings.batches)
        queue = picker.top_up(state.vote, queue, state.labelled, lead, candidates, urgent=shift.imported)
    return plan.model_copy(update={"tasks": [*plan.extra, *(candidates[row] for row in queue)]})


def _candidates(state: State, abandoned: set[int]) -> dict[int, int]:
    """For each row that may be picked, its first task that is open and not frozen."""
    row_of, frozen = state.row_of, state.frozen
    free = [task for task in state.tasks if not task.closed and task.id in row_of and task.id not in frozen]
    first = {row_of[task.id]: task.id for task in reversed(free)}
    passed_over = (row_of[task.id] for task in free if task.skipped or task.id in abandoned)
    unviewable = (row_of[task] for task in state.unviewable if first.get(row_of.get(task, -1)) == task)
    for row in {*state.examples, *passed_over, *unviewable}:
        first.pop(row, None)
    return first


def _with_new_classes(plan: Plan, state: State, candidates: dict[int, int]) -> Plan:
    """A class that appears while people's labels name one that has gone is taken for that one, renamed."""
    config, examples = state.setup.config, len(state.labelled_tasks)
    added = [name for name in state.classes_without_example if plan.classes and name not in plan.classes]
    if added and any(task.is_example and config.allowed(task.labels) != task.labels for task in state.tasks):
        added = []
    sought, extra = {}, list[int]()
    for question in state.questions if state.examples and state.labelled else ():
        for name in (name for name in question.classes if name in added or name in plan.sought):
            end = plan.sought.get(name, examples + PICKS_FOR_A_NEW_CLASS)
            found = sum(name in task.labels.get(question.name, ()) for task in state.labelled_tasks)
            if (wanted := min(end - examples, EXAMPLES_OF_A_NEW_CLASS - found)) > 0 and candidates:
                free = np.sort([row for row, task in candidates.items() if task not in extra]).astype(int)
                best = likely_members(state.vote, question, name, free, state.skipped_rows) if len(free) else free
                sought[name] = end
                extra += [candidates[row] for row in best[:wanted].tolist()]
    classes = [name for question in state.questions for name in question.classes]
    return plan.model_copy(update={"classes": classes, "sought": sought, "extra": extra[:MOST_LEAD]})


def _patience(state: State) -> float:
    times = sorted(task.saved_at for task in state.tasks if task.served)[-PACE_LABELS:]
    gap = statistics.median_low(np.diff(times)) * state.annotators if len(times) > 2 else 0
    return min(max(PATIENCE_FACTOR * gap, LEAST_PATIENCE), MOST_PATIENCE)


def _opened_spares(plan: Plan, state: State, new: list[TaskRow]) -> list[int]:
    """Those that people have probably opened because the picks ran out, as in an outage.

    They become picks. Withdrawn, they would still be labelled, and pass the budget.
    """
    people, planned = state.annotators + 1, set(plan.tasks)
    if state.target.target or all(task.id in planned or task.predicted for task in new):
        return []
    if sum(task.servable for task in state.tasks if task.id in planned) >= people:
        return []
    return [task.id for task in state.tasks if task.servable and task.queued and task.score == SPARE_SCORE][:people]


def _with_opened_picks(plan: Plan, state: State, new: list[TaskRow], now: float) -> Plan:
    """Each label from the queue shows that the picks ahead of it are held by others, and opens the next one."""
    planned = {*plan.opened, *plan.tasks}
    waiting = {task.id for task in state.tasks if task.id in planned and task.servable}
    opened = {task: since for task, since in plan.opened.items() if task in waiting and now - since < LOCK_SECONDS}
    # A pick that has been replaced came before all that are left.
    places = dict.fromkeys(plan.opened, -1) | {task: place for place, task in enumerate(plan.tasks)}
    if new:
        furthest = max(places.get(task.id, len(plan.tasks)) for task in new)
        reached = [task for task in plan.tasks[: furthest + 2] if task in waiting]
        opened = dict.fromkeys(reached[: state.annotators + 1], now) | opened
    last = max((task.first_annotation for task in new), default=plan.last_annotation)
    in_turn = len(plan.tasks) <= state.annotators + 1 or any(task.id in places for task in new)
    strays = sum(task.id not in state.audits.sampled and not task.predicted for task in new if not state.target.target)
    passed_over = 0 if in_turn else plan.passed_over + strays
    return plan.model_copy(update={"opened": opened, "last_annotation": last, "passed_over": passed_over})


def shift_in(state: State) -> Shift:
    if len({task.wave for task in state.tasks}) < 2:
        return Shift()
    arrivals = [(state.row_of[task.id], task.wave) for task in state.tasks if task.id in state.row_of]
    return find_shift(state.vote, *np.array(arrivals).T) if arrivals else Shift()
