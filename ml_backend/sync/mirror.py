"""Bringing the store's copy of a project's tasks up to date, reading only what has changed."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice

from aicl.io.tables import DOMAIN_FIELDS
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.label_studio.addresses import address_key
from ml_backend.label_studio.annotations import AnnotationReader, Source, is_correction
from ml_backend.label_studio.config import EVIDENCE_FIELD, LabellingConfig, TaskChoices
from ml_backend.label_studio.config_history import EDIT_SECONDS, last_shown_at
from ml_backend.label_studio.control_tags import options_key
from ml_backend.label_studio.names import MODEL_VERSION, OUR_VERSIONS
from ml_backend.label_studio.panel_tag import is_quotable
from ml_backend.label_studio.replies import Json, Prediction, RemoteProject, RemoteTask
from ml_backend.label_studio.task_data import field_value
from ml_backend.planning.queue import Stamp
from ml_backend.planning.setup import Setup
from ml_backend.project.services import Services
from ml_backend.store.rows import JOINER, Scope, TaskRow, item_name
from ml_backend.store.tasks import Address, Counts, MirroredTask

# A change shows only once its transaction has ended, so each read goes this many seconds back into the last.
OVERLAP_SECONDS = 3
# A task's question or domain is cut to this many characters.
MAX_TEXT_LENGTH = 2000
# The grid filters by fields of up to this many characters.
MAX_FIELD_LENGTH = 100
# And by this many first ones of a task.
MAX_FIELDS = 30
SUPERSEDED_VERSION = f"{MODEL_VERSION}-duplicate"


class Mirror:
    def __init__(self, services: Services, setup: Setup, between_pages: Callable[[], None] = lambda: None) -> None:
        """`between_pages` is called during a long read, when the store holds the tasks so far."""
        self._between_pages = between_pages
        self._label_studio, self._store = services.label_studio, services.store
        self._project, self._config = setup.project, setup.config
        self._domain_fields = [setup.settings.domain_field] if setup.settings.domain_field else DOMAIN_FIELDS
        self._settings = setup.settings
        self._choices, self._history = setup.task_choices, setup.config_history
        self._reader = AnnotationReader(self._config, self._history)

    def refresh(self, remote: RemoteProject) -> None:
        """`remote` is the project as Label Studio had it just now. Its counts reveal changes that leave no trace."""
        project, last, tasks, now = self._project, self._project.mirror, self._store.tasks, self._their_time()
        self._history.note(self._config, last.read_until or 0, now)
        read_as = self._interpretation()
        ours = self._read_tasks(last.read_until if read_as == last.read_as else None)
        # An annotation may have shown a control to be older than was thought when others were read.
        misread = self._interpretation() != read_as and any(task.unasked for task in tasks.rows(Scope(project.id)))
        if ours.tasks < remote.task_number or misread:
            ours = self._read_tasks(None)
        if (ours.tasks, ours.annotations) != (remote.task_number, remote.annotation_count):
            # The counts also differ when people have been at work since they were taken.
            later = self._label_studio.project(project.id)
            if ours.tasks > max(remote.task_number, later.task_number):
                self._store.deletions.tasks(project.id, tasks.ids(project.id) - self._label_studio.task_ids(project.id))
                ours = tasks.counts(project.id)
            if ours.annotations != remote.annotation_count == later.annotation_count:
                ours = self._read_tasks(None)
        if self._take_choices_from_tasks():
            self._history.note(self._config, last.read_until or 0, now)
            ours = self._read_tasks(None)
        if ours.predictions != remote.total_predictions_number:
            self.read_predictions()
        with self._store.mirrors.edit(project.id) as mirror:
            mirror.config_history = self._history.model_dump(mode="json")
            mirror.task_choices = {name: found.model_dump() for name, found in self._choices.items()} or None
            # If it was cleared meanwhile, someone has asked for every task to be read again.
            if mirror.read_as == last.read_as:
                mirror.read_as = self._interpretation()
            mirror.read_until, mirror.looked_at = now - OVERLAP_SECONDS, self._store.clock()

    def read_predictions(self) -> None:
        by_task = defaultdict(list)
        for prediction in self._label_studio.predictions(self._project.id):
            by_task[prediction.task].append(prediction)
        changes = {}
        for task in self._store.tasks.rows(Scope(self._project.id)):
            if not (task.id in by_task or task.prediction_id or task.prediction_count):
                continue
            columns = self.prediction_columns(task, by_task.get(task.id, []))
            if any(getattr(task, name) != value for name, value in columns.items()):
                changes[task.id] = columns
        self._store.tasks.update(self._project.id, changes)

    def prediction_columns(self, before: TaskRow, predictions: list[Prediction]) -> Json:
        """What a task's row says of its predictions, given what it said before."""
        ours = sorted((p for p in predictions if p.model_version in OUR_VERSIONS), key=lambda p: p.id)
        # A write that was cut off may have landed after all. A browser may hold either copy, so neither is deleted.
        for duplicate in ours[1:]:
            self._label_studio.change_prediction(duplicate.id, {"model_version": SUPERSEDED_VERSION})
        kept = ours[0] if ours else None
        result, score = (kept.result, kept.score) if kept else ([], None)
        predicted, fill_times = self._config.read(result), before.fill_times or []
        # A result for a control that has gone reads as empty, and must be rewritten all the same.
        if result and not predicted:
            predicted = {"": ()}
        changed_at, filled_or_emptied = before.predicted_at, bool(predicted) != len(fill_times) % 2
        if predicted != before.predicted or filled_or_emptied:
            changed_at = kept.updated_at if kept else self._their_time()
        if filled_or_emptied:
            fill_times = [*fill_times, changed_at]
        unchanged = (predicted, score) == (before.predicted, before.score)
        return {
            "prediction_count": len(predictions),
            "prediction_id": kept.id if kept else None,
            "queued": kept is not None and kept.model_version == MODEL_VERSION,
            "predicted": predicted,
            "score": score,
            "fill_times": fill_times or None,
            "predicted_at": changed_at,
            **{name: getattr(before, name) if unchanged else None for name in Stamp._fields},
        }

    def _take_choices_from_tasks(self) -> bool:
        """Returns whether that has changed the controls, so that every annotation has to be read again."""
        found = {name: self._choices_of(name) for name in self._config.choice_fields}
        before, self._choices = self._config.controls, {name: one for name, one in found.items() if one}
        if found:
            self._config = LabellingConfig.parse(self._project.mirror.config, self._settings, self._choices)
            self._reader = AnnotationReader(self._config, self._history)
        return self._config.controls != before

    def _choices_of(self, control: str) -> TaskChoices | None:
        firsts, known = self._store.tasks.first_with_each_choices(self._project.id, control), self._choices.get(control)
        if len(firsts) != 1:
            return TaskChoices(differing=[task_id for task_id, _ in firsts]) if firsts else None
        if known and not known.differing and fingerprint(options_key(known.options)) == firsts[0][1]:
            return known
        tasks = next(self._label_studio.task_data(self._project.id), [])
        return TaskChoices(options=self._config.options_in(tasks[0].data)[control]) if tasks else None

    def _their_time(self) -> float:
        return self._store.clock() + self._project.clock_offset

    def _interpretation(self) -> str:
        fields = self._config.question_field, self._domain_fields, self._settings.group_field
        return fingerprint(self._project.mirror.config, fields, self._settings.renames, self._history.affects_all_tasks)

    def _read_tasks(self, changed_since: float | None) -> Counts:
        """Returns the mirror's counts afterwards."""
        project_id, store = self._project.id, self._store
        counts, rows = store.tasks.counts(project_id), store.tasks.by_id(project_id)
        for number, page in enumerate(self._label_studio.tasks(project_id, changed_since)):
            self._history.learn(self._config, (annotation for task in page for annotation in task.annotations))
            before = (rows.get(task.id) or TaskRow(task.id, project_id, wave=counts.examples) for task in page)
            store.tasks.mirror(project_id, list(map(self._row, page, before, strict=True)))
            with store.mirrors.edit(project_id) as mirror:
                mirror.last_change_at = store.clock()
            if number == 1 and page[-1].id not in rows:
                # This is a long read of new tasks, and embedding need not wait for its end.
                store.jobs.wake(project_id, Lane.EMBED)
            elif number > 1:
                self._between_pages()
        if (after := store.tasks.counts(project_id)).tasks > counts.tasks:
            with store.mirrors.edit(project_id) as mirror:
                mirror.last_arrival_at = store.clock()
        return after

    def _row(self, task: RemoteTask, before: TaskRow) -> MirroredTask:
        data, question_field = task.data, self._config.question_field
        images = [Address(one, address_key(one), is_quotable(one), slot) for slot, one in self._config.images(data)]
        options = self._config.options_in(data)
        group_field = self._settings.group_field
        domains = (field_value(data, field) for field in self._domain_fields)
        prediction = self.prediction_columns(before, task.predictions)
        row = {
            "id": task.id,
            "text": _as_text(field_value(data, question_field) if question_field else None),
            "domain": _as_text(next((domain for domain in domains if domain is not None), None)).casefold(),
            "group_name": _as_text(field_value(data, group_field) if group_field else None).casefold(),
            "choice_keys": {name: fingerprint(options_key(found)) for name, found in options.items()} or None,
            "wave": before.wave,
            "has_old_panel": EVIDENCE_FIELD in data,
            "fields": _short_fields(data, [image.address for image in images]) or None,
            "annotation_count": len(task.annotations),
            **vars(self._reader.verdict(task, prediction["fill_times"] or ())),
            **prediction,
        }
        # Deleting a prediction removes the only sign that some annotations were made on top of it.
        if row["saved_at"] == before.saved_at and (before.source, row["source"]) == (Source.REVIEWED, Source.EXPERT):
            row["source"] = before.source
        if (
            row["source"] == Source.REVIEWED
            and not row["in_grid"]
            and (suggested := self._config.renamed(row["predicted"]))
        ):
            latest = max((one for one in task.annotations if not one.was_cancelled), key=lambda one: one.updated_at)
            row["corrected"] = is_correction(
                latest, not suggested.items() <= row["labels"].items(), row["predicted_at"]
            )
        moved = before.address_key not in ("", JOINER.join(image.address_key for image in images))
        return MirroredTask(row | self._replacement(task, row, before, moved), images, before.labelled_item)

    def _replacement(self, task: RemoteTask, row: Json, before: TaskRow, moved: bool) -> Json:
        """Whether the task's image or question is another than people were shown, and since when."""
        earlier, replaced_at, resaved = before.labelled_item, before.replaced_at, row["saved_at"] > before.saved_at
        if moved or before.text not in ("", row["text"]):
            if resaved or not before.image_changed:
                earlier = item_name(before.content, before.text) or earlier
            replaced_at = task.updated_at
            # If a later annotation has set the task's time, all that is known is that it was after the last read.
            if resaved and replaced_at < row["saved_at"] + EDIT_SECONDS:
                replaced_at = (self._project.mirror.read_until or 0) + OVERLAP_SECONDS
        if resaved and last_shown_at(max(task.annotations, key=lambda one: one.updated_at)) >= replaced_at:
            earlier = row["labelled_item"]
        return {"labelled_item": earlier, "replaced_at": replaced_at}


def _short_fields(data: Json, addresses: list[str]) -> dict[str, str]:
    plain = ((name, value) for name, value in data.items() if isinstance(value, str | int | float))
    texts = ((name, _as_text(value)) for name, value in plain if value not in addresses and name != EVIDENCE_FIELD)
    return dict(islice(((name, text) for name, text in texts if 0 < len(text) <= MAX_FIELD_LENGTH), MAX_FIELDS))


def _as_text(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())[:MAX_TEXT_LENGTH]
