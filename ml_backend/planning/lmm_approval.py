"""What a manager has agreed to pay an LMM for.

Connecting a project to a server that has an LMM agrees to one run, as does raising the project's share. Whatever else
would start a run waits until the manager has seen its price.
"""

from pydantic import BaseModel

from ml_backend.store.schema import Project


class Approval(BaseModel):
    model: str = ""
    prompt: str | None = None
    """The fingerprint of the prompt's fixed part. None stands for whichever is sent first."""
    classes: str | None = None
    """A fingerprint of the classes in that prompt."""
    early: bool = False
    """It holds before the budget is spent, too."""

    @classmethod
    def of(cls, project: Project) -> Approval:
        return cls.model_validate(project.lmm.approval or {})

    def why_lacking(self, model: str, prompt: str, early: bool) -> str | None:
        if model != self.model:
            return "This project has not used the server's present LMM."
        if self.prompt not in (None, prompt):
            return "The prompt has changed, so every task would be asked again."
        return "Pre-annotation has started before the budget is spent." if early and not self.early else None
