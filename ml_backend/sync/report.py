"""A project's state, summed up for its status."""

from collections.abc import Iterator
from statistics import fmean

from aicl.missing_classes import skipped_alike
from ml_backend.label_studio.addresses import without_credentials
from ml_backend.label_studio.annotations import Source
from ml_backend.label_studio.replies import RemoteProject
from ml_backend.planning.state import State
from ml_backend.project.services import Services
from ml_backend.reports.status import (
    MAX_LISTED_FAILURES,
    EmbeddingStatus,
    ImageFailure,
    Labelling,
    Pace,
    Preannotation,
    Status,
    named_tasks,
    task_count,
)
from ml_backend.store.rows import TaskRow
from ml_backend.sync.label_problems import label_problems, unknown_classes


def describe(services: Services, state: State, remote: RemoteProject, tasks: list[TaskRow]) -> Status:
    """`tasks` are the project's, after this round's writes."""
    setup = state.setup
    failed = [task for task in tasks if task.error]
    listed = services.store.images.of_tasks([task.id for task in failed[:MAX_LISTED_FAILURES]]).values()
    scores = [task.confidence for task in tasks if task.is_preannotated]
    embedded, unknown = len(tasks) - len(failed), unknown_classes(setup.config, tasks)
    if state.embedding:
        embedded = services.store.images.count_embedded_tasks(setup.project.id, setup.encoder_keys[-1])
    return Status(
        project=setup.project.id,
        title=remote.title or "",
        tasks=len(tasks),
        embedding=EmbeddingStatus(
            done=embedded,
            failed=len(failed),
            failures=[
                ImageFailure(task=image.task_id, address=without_credentials(image.address), cause=image.error)
                for images in listed
                for image in images
                if image.error
            ],
            encoder=setup.encoder_name,
        ),
        labelling=Labelling(
            budget=min(state.budget, len(tasks) - len(failed)) if tasks else state.budget,
            labelled=state.labelled,
            reviewed=sum(task.source == Source.REVIEWED for task in tasks),
            last_saved_at=max((task.saved_at for task in tasks), default=0),
            borrowed=sum(task.project_id != setup.project.id for task in state.labelled_tasks),
        ),
        preannotation=Preannotation(
            done=len(scores),
            total=sum(not task.finished and not task.error for task in tasks),
            accepted_in_bulk=sum(task.source == Source.BULK for task in tasks),
            mean_score=fmean(scores) if scores else None,
        ),
        encoder_version=setup.version.number if setup.version else None,
        audits=state.audits.reports(),
        unknown_classes=unknown,
        label_problems=list(label_problems(setup, tasks, unknown)),
        changed_images=sum(task.image_changed for task in tasks),
        left_to_annotators=setup.config.why_left_to_annotators,
        notes=list(_notes(services, state)),
    )


def add_time_left(status: Status, earlier: dict[str, Pace], now: float) -> None:
    """Extrapolate each stage from when it last had nothing to do, or was given more."""
    # People start when they please.
    unbegun = {"labelling": not status.labelling.labelled, "audit": status.audits and not status.audits[-1].labelled}
    for stage, left in status.work_left().items():
        if left > 0 and not unbegun.get(stage):
            pace = earlier[stage] if stage in earlier and left <= earlier[stage].left else Pace(since=now, left=left)
            status.paces[stage] = pace
            if left < pace.left:
                status.seconds_left[stage] = round((now - pace.since) * left / (pace.left - left))


def with_earlier_estimates(status: Status, earlier: Status) -> Status:
    """A copy to show while the new estimates are being made."""
    shown = status.model_copy(update={"outlook": earlier.outlook}, deep=True)
    if shown.target and earlier.target and shown.target.accuracy == earlier.target.accuracy:
        shown.target.effort = earlier.target.effort
    return shown


def _notes(services: Services, state: State) -> Iterator[str]:
    setup, environment = state.setup, services.environment
    if setup.config.unhandled:
        yield f"These controls are left to the annotators: {', '.join(setup.config.unhandled)}."
    if (field := setup.settings.group_field) and state.tasks and not any(task.group_name for task in state.tasks):
        yield f"No task has a value in {field}, which is the group field. So no tasks are kept together in estimates."
    if hidden := sum(not task.showable for task in state.tasks):
        outcome = (
            "They are pre-annotated, but never picked." if state.unviewable else "Experts need a viewer that does."
        )
        yield (
            f"Most browsers do not show TIFF or DICOM images, and the project has {hidden:,}. {outcome} "
            "The console's grid shows them. Images that are added in the console are converted for Label Studio."
        )
    if unknown := setup.settings.descriptions.keys() - {name for q in state.questions for name in q.classes}:
        yield f"These descriptions are not used, as there is no such class: {', '.join(sorted(unknown))}."
    if services.lmm and setup.settings.spend_cap > environment.max_spend:
        yield f"The server lowers the spend cap to US${environment.max_spend:g}. AICL_MAX_SPEND sets that."
    if services.lmm and setup.settings.request_cap > environment.max_requests:
        yield f"The server lowers the request cap to {environment.max_requests:,}. AICL_MAX_REQUESTS sets that."
    early = state.preannotation_due or setup.settings.preannotate_now
    if early and not state.labelled_tasks and not setup.encoder.language_model:
        yield "This encoder cannot read class names, so pre-annotation starts with the first label."
    if ties := sum(task.agreement <= 0.5 for task in state.tasks):
        yield (
            f"People disagree on {task_count(ties)} with no majority. They export as disputed, and are not used as "
            "examples. To settle one, correct an annotation or mark the right one as ground truth."
        )
    if (
        state.snapshot
        and len(state.skipped_rows)
        and len(alike := set(skipped_alike(state.vote, state.skipped_rows).tolist()))
    ):
        skipped = [task.id for task in state.tasks if task.skipped and state.row_of.get(task.id) in alike]
        yield (
            f"Experts have skipped {named_tasks(skipped)} that look alike, so a class may be missing. If so, add it to "
            "the labelling config, and some images are picked for it. Until then its images get other classes."
        )
    for lender in setup.lenders if services.lmm and setup.settings.lmm_share else ():
        if not services.lets_images_out(lender):
            yield f"Project {lender} sends nothing to the LMM, so its examples are left out of the prompts."
    lent = {task.project_id for task in state.labelled_tasks}
    for lender in sorted(set(setup.settings.borrow_from) - lent):
        yield f"Project {lender} lends nothing: it is not connected, or has no examples of these classes."
