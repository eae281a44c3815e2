"""What differs between Label Studio's releases and editions."""

import re

from pydantic import BaseModel

# The oldest that is tested.
OLDEST = (1, 16)
# The first whose editor knows the Markdown tag, in which the evidence panel is shown.
FIRST_WITH_MARKDOWN = (1, 22)


class Release(BaseModel):
    release: str = ""
    edition: str = ""

    def __str__(self) -> str:
        return f"{self.edition} {self.release}".strip()

    @property
    def has_markdown(self) -> bool:
        return not self._is_before(FIRST_WITH_MARKDOWN)

    @property
    def keeps_task_order(self) -> bool:
        """A project with several members is served at random, and only the paid editions have members."""
        return self.edition in ("", "Community")

    @property
    def shortcomings(self) -> list[str]:
        possible = {
            f"Releases before {_dotted(OLDEST)} are not supported.": self._is_before(OLDEST),
            f"The evidence panel needs {_dotted(FIRST_WITH_MARKDOWN)} or later.": not self.has_markdown,
            "This edition serves tasks at random in a project with several members.": not self.keeps_task_order,
        }
        return [text for text, applies in possible.items() if applies]

    def _is_before(self, other: tuple[int, int]) -> bool:
        numbers = tuple(map(int, re.findall(r"\d+", self.release)[:2]))
        return bool(numbers) and numbers < other


def _dotted(numbers: tuple[int, int]) -> str:
    return ".".join(map(str, numbers))
