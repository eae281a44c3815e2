"""Who someone is in Label Studio, going by their own token. It is used only to ask that, and is never stored."""

import re

from aicl.errors import AiclError
from ml_backend.label_studio.client import LabelStudio, LabelStudioError, LabelStudioUnreachable
from ml_backend.project.services import Services

# Label Studio is asked again after this many seconds whether a token still opens a project.
RECHECK_SECONDS = 300
# Its answers to a token that it does not take, or that does not open the project.
DENIALS = (400, 401, 403, 404)


class NotAllowed(AiclError):
    pass


class Reviewer:
    def __init__(self, services: Services, token: str) -> None:
        rejected = NotAllowed("Label Studio does not take that token. Copy it again from Account & Settings.")
        if not re.fullmatch(r"[\w.-]+", token, re.ASCII):
            raise rejected
        self._label_studio, self._clock = LabelStudio(services.label_studio.url, token), services.clock
        self._checked_at: dict[int, float] = {}
        try:
            self.user = self._label_studio.check_access()
        except LabelStudioError as error:
            raise rejected if error.status in DENIALS else error from None
        if self.user.active_organization != services.label_studio.check_access().active_organization:
            raise NotAllowed("That token belongs to another organization in Label Studio.")

    def can_open(self, project_id: int) -> bool:
        """While Label Studio is down, its last answer holds."""
        last = self._checked_at.get(project_id)
        if last is not None and self._clock() - last < RECHECK_SECONDS:
            return True
        try:
            self._label_studio.project(project_id)
        except LabelStudioError as error:
            if error.status in DENIALS:
                self._checked_at.pop(project_id, None)
                return False
            if last is None or not isinstance(error, LabelStudioUnreachable):
                raise
        self._checked_at[project_id] = self._clock()
        return True
