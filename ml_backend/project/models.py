"""A project's vote as a model that works without the service."""

from dataclasses import replace

import numpy as np

from aicl.errors import AiclError
from aicl.model import Guess, Model
from aicl.portable.embedding import Embedding, Retraining
from aicl.portable.familiarity import Familiarity
from aicl.portable.tasks import checksum
from aicl.strategies import Depth
from aicl.voting.zero_shot import Baseline
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.task_data import field_in
from ml_backend.planning.snapshot import caption_vectors
from ml_backend.planning.state import State
from ml_backend.project.pool_questions import Pools
from ml_backend.project.pools import pool_views
from ml_backend.project.states import States
from ml_backend.store import Store
from ml_backend.store.schema import EncoderVersion


def project_model(store: Store, pools: Pools, project_id: int) -> Model:
    """A retrained encoder's weights can be large, so they do not pass through the coordinator."""
    model, version = pools.ask(_without_retraining, project_id)
    if version is None:
        return model
    weights = np.frombuffer(store.versions.weights(version.key), np.uint8)
    retraining = Retraining(Depth(version.summary["depth"]), weights)
    return replace(model, embedding=replace(model.embedding, retraining=retraining))


def _without_retraining(states: States, project_id: int) -> tuple[Model, EncoderVersion | None]:
    state = states.current(project_id)
    setup, snapshot = state.setup, state.snapshot
    if why := setup.config.why_left_to_annotators:
        raise AiclError(f"There is no model. {why}")
    if snapshot is None or not _has_every_example(state):
        cause = "The project's images are still being embedded" if state.embedding else "No image has been read"
        raise AiclError(f"There is no model yet. {cause}. The project's status shows the progress.")

    captions = {question: caption_vectors(question, state.captions) for question in state.vote.zero_shot}
    guesses = {q.name: Guess(own, Baseline.of(snapshot.matches(q, own))) for q, own in captions.items()}
    tasks = {state.row_of[task.id]: task for task in state.in_scope if task.id in state.row_of}
    familiarity = Familiarity.fit(
        snapshot.pool,
        np.array(sorted(tasks)),
        lambda rows: pool_views(states.services.store, setup, [tasks[row] for row in rows], snapshot.slot_views),
    )
    checksums = {row: checksum(task.digests, task.slots, task.text) for row, task in state.examples.items()}
    embedding = Embedding(setup.encoder, None, _inputs(setup.config), snapshot.slot_views, setup.config.question_field)
    return Model.of(state.vote, embedding, guesses, familiarity, checksums), setup.version


def _has_every_example(state: State) -> bool:
    """Whether the pool does, under today's encoder."""
    assert state.snapshot is not None
    in_pool = all(task.id in state.row_of or task.error for task in state.labelled_tasks)
    return in_pool and bool(state.row_of) and state.snapshot.encoders == state.setup.encoder_keys


def _inputs(config: LabellingConfig) -> tuple[str, ...]:
    """Each Image tag's field, or its name where the fields would not tell the tags apart."""
    fields = tuple(field_in(slot.value) or "" for slot in config.slots)
    return fields if len(set(fields)) == len(fields) else tuple(slot.name for slot in config.slots)
