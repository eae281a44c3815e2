"""Telling annotators that the work is finished, at the top of the instructions that Label Studio shows them first."""

import re

from ml_backend.label_studio.replies import RemoteProject
from ml_backend.project.services import Services
from ml_backend.store.schema import Project

NOTICE = "<p><b>This data set is finished.</b> {guarantee} No more labels are needed.</p>"
ANY_NOTICE = re.compile(re.escape(NOTICE).replace(re.escape("{guarantee}"), "[^<]*"))


def without_notice(instructions: str | None) -> str:
    """As the manager wrote them."""
    return ANY_NOTICE.sub("", instructions or "")


def show_finished(services: Services, project: Project, remote: RemoteProject, guarantee: str | None) -> None:
    """With no `guarantee`, the notice is taken out, and the instructions are shown only if they were before."""

    def wanted(instructions: str | None) -> str:
        return (NOTICE.format(guarantee=guarantee) if guarantee else "") + without_notice(instructions)

    if wanted(remote.expert_instruction) == (remote.expert_instruction or ""):
        return
    # Read again, so as not to undo what a manager has saved since this pass began.
    latest, shown_before = services.label_studio.project(project.id), project.queue.instructions_were_shown
    if not ANY_NOTICE.search(latest.expert_instruction or ""):
        with services.store.queues.edit(project.id) as queue:
            queue.instructions_were_shown = shown_before = latest.show_instruction
    changes = {
        "expert_instruction": wanted(latest.expert_instruction),
        "show_instruction": bool(guarantee or shown_before),
    }
    services.label_studio.change_project(project.id, changes)
