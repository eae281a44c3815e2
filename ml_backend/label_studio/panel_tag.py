"""The part of a labelling config that shows the evidence panel.

A manager writes `<Markdown value="$aicl_evidence"/>`. While the project is connected, that value is replaced by an
embedded page of the backend's, which learns the task from its address. So nothing is written into tasks.
"""

import re
from collections.abc import Sequence
from html import escape

from ml_backend.label_studio.config import EVIDENCE_FIELD

PLACEHOLDER = f"${EVIDENCE_FIELD}"
FIELD_SEPARATOR = "~~~"
# Unlike a frame, an object shows nothing if the backend cannot be reached. The fields come after the `#`, which
# keeps them out of servers' logs.
PANEL = (
    '<div><object class="aicl-evidence" aria-label="Evidence" type="text/html" data="{url}#{fields}" '
    'style="display:block;width:100%;height:300px;color-scheme:light"></object></div>'
)
MARKDOWN_TAG = re.compile(r"<markdown\b[^>]*>", re.IGNORECASE)
EMBEDDED = re.compile(r"&lt;div&gt;&lt;object class=&quot;aicl-evidence&quot;.*?&lt;/div&gt;")


def with_panel(config: str, url: str, values: Sequence[str]) -> str:
    """`values` are as a tag's, such as `$image`."""
    panel = escape(PANEL.format(url=url, fields=FIELD_SEPARATOR.join(values)))
    return MARKDOWN_TAG.sub(lambda tag: tag[0].replace(PLACEHOLDER, panel), without_panel(config))


def without_panel(config: str) -> str:
    """As the manager wrote it."""
    return EMBEDDED.sub(PLACEHOLDER, config)


def without_panel_tag(config: str) -> str:
    """For an editor that does not know the tag, and would show an error instead of the task."""
    return MARKDOWN_TAG.sub(lambda tag: "" if PLACEHOLDER in tag[0] and tag[0].endswith("/>") else tag[0], config)


def is_quotable(text: str) -> bool:
    """The editor puts a field into the tag unescaped, so with these characters it could become markup."""
    return not re.search(r'["<\r\n]', text)
