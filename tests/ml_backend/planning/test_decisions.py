"""Decisions from a state alone, with no store and no Label Studio."""

from copy import deepcopy
from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from aicl.encoders.presets import EncoderSpec
from aicl.pool import Pool
from ml_backend.config.project_settings import ProjectSettings
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.planning.audits import Audits
from ml_backend.planning.picks import decide_picks
from ml_backend.planning.preannotations import decide_preannotations
from ml_backend.planning.queue import is_pick
from ml_backend.planning.setup import Setup
from ml_backend.planning.snapshot import Snapshot
from ml_backend.planning.state import State
from ml_backend.planning.target import TargetAudits
from ml_backend.store.rows import TaskRow
from ml_backend.store.schema import Project, QueueState
from tests.support.drawings import config_of
from tests.support.synthetic import blobs

VECTORS, GROUPS = blobs([15, 15])
CLASSES = ["a", "b"]
KINDS = {
    "new": {},
    "skipped": {"skipped": True},
    "blank pick": {"prediction_id": 1, "queued": True, "score": 1e-7},
    "wrongly filled": {"prediction_id": 1, "queued": True, "score": 0.9, "predicted": {"label": ("gone",)}},
}


@cache
def snapshot():
    rows = {f"image {row}": row for row in range(len(VECTORS))}
    return Snapshot(["encoder"], "version", rows, Pool({"view": VECTORS}), frozenset(), None)


def task(number, kind):
    labelled = {"labels": {"label": (CLASSES[GROUPS[number]],)}, "source": "expert", "closed": True}
    return TaskRow(number + 1, 1, content=f"image {number}", **KINDS.get(kind, labelled))


def state_of(tasks, budget, queue):
    settings = ProjectSettings(budget=budget)
    config = LabellingConfig.parse(config_of(label=CLASSES), settings)
    setup = Setup(
        Project(id=1, queue=QueueState(**queue)), settings, config, "clip", EncoderSpec.parse("clip"), None, []
    )
    return State(setup, tasks, Audits(config, tasks, [], {}), TargetAudits(setup, tasks, []), snapshot())


def written(tasks, writes):
    assert len({write.task.id for write in writes}) == len(writes)
    changes = {
        write.task.id: {
            "predicted": write.labels,
            "score": write.score,
            "queued": write.queued,
            **write.stamp._asdict(),
        }
        for write in writes
    }
    return [one._replace(prediction_id=1, **changes[one.id]) if one.id in changes else one for one in tasks]


def one_pass(state):
    """Returns the writes, the picks, and the state afterwards."""
    picks = decide_picks(state, now=0)
    tasks = written(state.tasks, [*picks.withdrawals, *picks.writes])
    urgent, swept, sweep = decide_preannotations(state, tasks, picks, None)
    queue = {
        "plan": picks.plan.model_dump(),
        "preannotating": picks.budget_was_spent,
        "sweep": sweep and sweep.after([]).model_dump(),
    }
    after = state_of(written(tasks, [*urgent, *swept]), state.budget, queue)
    return [*picks.withdrawals, *picks.writes, *urgent, *swept], picks.plan.tasks, after


@given(st.lists(st.sampled_from([*KINDS, "new", "labelled"]), min_size=1, max_size=30), st.integers(1, 20))
def test_one_pass_leaves_blank_picks_within_the_budget_and_nothing_for_a_second(kinds, budget):
    tasks = [task(number, kind) for number, kind in enumerate(kinds)]
    state, untouched = state_of(tasks, budget, {"preannotating": False}), deepcopy(tasks)
    writes, picks, after = one_pass(state)
    assert (one_pass(state)[:2], tasks) == ((writes, picks), untouched)

    waiting = [one for one in after.tasks if one.queued and not one.closed]
    assert all(one.id in picks and not one.predicted for one in waiting if is_pick(one))
    assert sum(not one.predicted for one in waiting) <= max(budget - state.labelled, 0)
    assert all(one.predicted["label"][0] in CLASSES for one in waiting if one.predicted)
    assert [one.labels for one in after.tasks] == [one.labels for one in tasks]
    if state.budget_spent:
        assert all(one.is_preannotated for one in after.tasks if not one.closed)
    assert one_pass(after)[:2] == ([], picks)
