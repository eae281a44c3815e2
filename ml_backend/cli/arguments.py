"""Arguments that several commands take."""

from typing import Annotated

import typer

PROJECT_ID = typer.Argument(min=1, max=2**31, help="The number after /projects/ in the project's address.")
ProjectId = Annotated[int, PROJECT_ID]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
