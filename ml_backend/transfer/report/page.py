"""Filling in the report's page."""

import hashlib
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple

import jinja2

from aicl.audit.trail import trail_of
from aicl.errors import AiclError
from ml_backend.planning.setup import Setup
from ml_backend.project.pool_questions import ClassProbabilities
from ml_backend.project.services import Services
from ml_backend.project.status import current_status
from ml_backend.reports.outlook import percent, percent_down
from ml_backend.reports.status import dollars
from ml_backend.transfer.export_formats import write_csv
from ml_backend.transfer.export_rows import Export, Filters
from ml_backend.transfer.report import figures

# With more labels than this, a confusion matrix would not fit a page, and its largest errors are listed instead.
MOST_IN_A_MATRIX = 16
# The length of that list.
MOST_PAIRS = 25


class Confusions(NamedTuple):
    names: list[str]
    """Of the matrix's rows and columns; empty if there are too many."""
    counts: Mapping[tuple[str, str], float]
    largest: list[tuple[str, str]]

    @classmethod
    def of(cls, counts: Mapping[tuple[str, str], float]) -> Confusions:
        names = sorted({name for pair in counts for name in pair})
        errors = sorted((pair for pair in counts if pair[0] != pair[1]), key=lambda pair: -counts[pair])
        return cls(names if len(names) <= MOST_IN_A_MATRIX else [], counts, errors[:MOST_PAIRS])


def quality_report(services: Services, setup: Setup, probabilities: ClassProbabilities) -> str:
    """The verdict, the tables and the hash all come from one reading of the tasks."""
    if why := setup.config.why_left_to_annotators:
        raise AiclError(why)
    export, questions = Export(services, setup, Filters()), setup.config.questions
    with tempfile.TemporaryFile(dir=services.environment.data_folder) as file:
        write_csv(export.rows(with_annotations=False), setup.config, file)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    tasks, verdict = list(export.tasks.values()), export.target.verdict
    matrices = {
        question.name: Confusions.of(figures.estimated_confusions(question, tasks, probabilities))
        for question in questions
        if question.name in probabilities.by_control and not question.multiple
    }
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters |= {"percent": percent, "percent_down": percent_down, "dollars": dollars, "number": "{:,.0f}".format}
    return pages.get_template("report.html").render(
        status=current_status(services.store, setup.project.id),
        setup=setup,
        written=datetime.fromtimestamp(services.clock(), UTC),
        version=version("label-studio-aicl"),
        size=len(tasks),
        done=export.done,
        verdict=verdict,
        digest=digest,
        deciders=figures.deciders(tasks, export.target),
        annotators=figures.annotators(tasks),
        classes=list(figures.class_estimates(questions, tasks, probabilities, export.target)),
        matrices=matrices,
        audited=verdict and Confusions.of(figures.audit_confusions(verdict)),
        trail=verdict and trail_of(verdict),
    )
