"""Which controls an annotator had on screen. Label Studio keeps no history of a config, and an annotation with nothing
ticked looks the same as one from before its control existed.
"""

from collections.abc import Iterable

from pydantic import BaseModel

from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.controls import Control, is_under, result_items
from ml_backend.label_studio.replies import Annotation

# The editor opens the next task within this many seconds of a submit. Reloading the page takes longer.
NEXT_TASK_SECONDS = 3
# The annotations of one import are created within this many seconds, in no particular order.
IMPORT_SECONDS = 60
# An annotation that is saved this many seconds after its creation has been edited.
EDIT_SECONDS = 1


class Added(BaseModel):
    """When a control came into the config. All times are on Label Studio's clock."""

    after: float
    """The last time that the config was seen without it; 0 if it never was."""
    by: float
    """The first time that it was seen in the config or in an annotation."""
    old_tabs: dict[int, float] = {}
    """By annotator, the last submit from a tab that was open at that time. A tab keeps its config until a reload."""


class ConfigHistory(BaseModel):
    added: dict[str, Added] = {}
    reused: dict[str, float] = {}
    """When a name that the manager had mapped to another became a class again."""

    def note(self, config: LabellingConfig, last_look: float, now: float) -> None:
        if self.added:
            new = Added(after=last_look, by=now)
        else:
            new = Added(after=0, by=now if config.unhandled or len(config.controls) > 1 else 0)
        # A control whose choices the tasks do not agree on for now is still on screen.
        waiting = {key: one for key, one in self.added.items() if key.rpartition(" ")[0] in config.choice_fields}
        served = {_key(c): self.added.get(_key(c)) or new.model_copy(deep=True) for c in config.controls}
        self.added = waiting | served
        mapped = (name for c in config.controls for old in c.renames for name in c.stored if is_under(name, old))
        self.reused = {name: self.reused.get(name, now) for name in mapped}

    def learn(self, config: LabellingConfig, annotations: Iterable[Annotation]) -> None:
        unsure = [(control, self.added[_key(control)]) for control in config.controls if self.added[_key(control)].by]
        for annotation in sorted(annotations, key=lambda annotation: annotation.id) if unsure else ():
            person, opened, created = (
                annotation.completed_by or 0,
                opened_at(annotation),
                annotation.created_at,
            )
            for control, added in unsure:
                if control.read(annotation.result) is not None:
                    imported = annotation.updated_by is None and annotation.parent_prediction is None
                    shown = last_shown_at(annotation) - imported * IMPORT_SECONDS
                    added.by = max(min(added.by, shown), added.after)
                elif added.after and created > added.by:
                    last_submit = added.old_tabs.get(person, 0)
                    if opened < max(added.by, last_submit + NEXT_TASK_SECONDS):
                        added.old_tabs[person] = max(created, last_submit)

    def asked(self, config: LabellingConfig, annotation: Annotation) -> set[str]:
        """The names of the controls that were on screen when the annotation was last saved."""
        added = {control.name: self.added[_key(control)] for control in config.controls}
        shown, saved = last_shown_at(annotation), annotation.updated_at
        asked = {
            name
            for name, one in added.items()
            if shown >= one.by and saved > one.old_tabs.get(annotation.completed_by or 0, -EDIT_SECONDS) + EDIT_SECONDS
        }
        from_the_start = {name for name, one in added.items() if not one.after}
        if not (asked or result_items(annotation.result)):
            # It was submitted under some control, and so under the oldest.
            asked = {name for name in from_the_start if added[name].by == min(one.by for one in added.values())}
        # Stars beside the classes are often left empty, so that is no sign that they were added later.
        return asked | (from_the_start & {c.name for c in config.controls if c.kind == "rating" and not c.required})

    def reused_since(self, annotation: Annotation) -> set[str]:
        return {name for name, since in self.reused.items() if since > last_shown_at(annotation)}

    @property
    def affects_all_tasks(self) -> object:
        """The part that calls for reading every annotation again when it changes."""
        return {name: one.by for name, one in self.added.items()}, self.reused


def opened_at(annotation: Annotation) -> float:
    """When the editor showed the task that the annotation was first submitted for."""
    return annotation.created_at - (annotation.lead_time or 0)


def was_edited(annotation: Annotation) -> bool:
    return annotation.updated_at - annotation.created_at > EDIT_SECONDS


def last_shown_at(annotation: Annotation) -> float:
    return annotation.updated_at if was_edited(annotation) else opened_at(annotation)


def _key(control: Control) -> str:
    """An empty answer means something else once a control takes several classes."""
    return f"{control.name} {control.question.multiple}"
