"""Checking a report, with no server."""

import hashlib
import re
from pathlib import Path

from pydantic import ValidationError

from aicl.audit.target import Verdict
from aicl.audit.trail import recompute
from aicl.errors import AiclError


def verify(report: Path, labels: Path | None) -> Verdict:
    page = report.read_text(encoding="utf-8", errors="replace")
    trail = re.search(r'<script id="trail" type="application/json">([^<]*)</script>', page)
    digest = re.search(r'<pre id="hash">(\w+)</pre>', page)
    if not (trail and digest):
        raise AiclError(
            f"{report} holds no audit trail. Only `aicl report --output` for a project with a target has one."
        )
    if labels:
        with labels.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest[1]:
                raise AiclError(
                    f"{labels} is not the export that {report} is about. Saving it in a spreadsheet changes it too."
                )
    try:
        return recompute(trail[1])
    except ValidationError, ValueError, IndexError:
        raise AiclError(f"The audit trail in {report} is damaged.") from None
