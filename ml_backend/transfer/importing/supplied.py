"""The labels and task fields that come with an import's files, from class folders or a table."""

from collections.abc import Mapping

from aicl.errors import AiclError
from aicl.questions import Label
from ml_backend.label_studio.annotations import Statement
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.label_studio.replies import Json
from ml_backend.reports.status import Loading
from ml_backend.transfer.importing.models import Offer
from ml_backend.transfer.loading.classes import class_readers
from ml_backend.transfer.loading.merging import Given, new_annotations
from ml_backend.transfer.loading.options import LabelFile
from ml_backend.transfer.loading.sheet import Unusable
from ml_backend.transfer.loading.table import TaskLabels, open_table
from ml_backend.transfer.loading.task_matching import Candidate, TaskFinder


class Supplied:
    """Files go by their place in the offer."""

    def __init__(self, offer: Offer, paths: Mapping[int, str], config: LabellingConfig) -> None:
        self._config, self._paths = config, paths
        self._labels: dict[int, TaskLabels] = {}
        self._fields: Mapping[int, dict[str, str]] = {}
        self.report = Loading()
        if offer.table:
            self._read_table(offer.table, needs_labels=not offer.labels_from_folders)
        if offer.labels_from_folders:
            self._read_folders(offer)

    def has_any_for(self, place: int) -> bool:
        return place in self._labels or bool(self.fields(place))

    def fields(self, place: int) -> dict[str, str]:
        return {name: text for name, text in self._fields.get(place, {}).items() if text}

    def annotations(self, place: int, present: dict[str, Label]) -> list[Json]:
        """Those to add to a task with the `present` labels, counted in the report."""
        if (said := self._labels.pop(place, None)) is None:
            return []
        try:
            new = new_annotations(self._config, said.annotations, present)
        except Unusable as cause:
            self._leave_out(str(cause), said.places)
            return []
        self.report.total = self.report.loaded = self.report.loaded + bool(new)
        self.report.already_there += not new
        return new

    def _read_table(self, file: LabelFile, needs_labels: bool) -> None:
        finder = TaskFinder(Candidate(place, "", [""], path) for place, path in self._paths.items())
        table = open_table(file, self._config, finder)
        self._labels, self._fields = table.read(), table.fields
        self.report.left_out, self.report.notes = table.left_out, table.notes
        if names := dict.fromkeys(name for place in self._fields for name in self.fields(place)):
            self.report.notes.append(f"The tasks' fields from the table are {', '.join(names)}.")
        if needs_labels and not table.has_labels:
            self.report.notes.append(table.why_no_labels)

    def _read_folders(self, offer: Offer) -> None:
        """The folder nearest to the file that has a class's name decides, as in train/benign/patient 7/1.png."""
        readers, unlabelled = class_readers(self._config, offer.map), []
        for place, path in self._paths.items():
            folders = [offer.folder, *path.split("/")[:-1]]
            labels = {one.control.name: one.label(name) for one in readers for name in folders if one.is_label(name)}
            if not labels:
                unlabelled.append(place)
            elif place not in self._labels:
                self._labels[place] = TaskLabels([path], [Given(labels, Statement())])
            elif any(one.labels != one.labels | labels for one in self._labels[place].annotations):
                self._leave_out("the table and the folder disagree", self._labels.pop(place).places)
        if len(unlabelled) == len(self._paths):
            raise AiclError(
                "No image is in a folder that has the name of a class. Name the classes as the folders are named. "
                "Or say what each folder stands for, as in --map FOLDER=CLASS."
            )
        if rest := dict.fromkeys(self._paths[one].rpartition("/")[0] or "." for one in unlabelled):
            self._leave_out("not a class's folder", list(rest))

    def _leave_out(self, cause: str, places: list[str]) -> None:
        self.report.left_out.setdefault(cause, []).extend(places)
