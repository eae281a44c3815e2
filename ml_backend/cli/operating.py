"""The operator's commands."""

import json
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from aicl.errors import AiclError
from ml_backend.cli.arguments import PROJECT_ID, AsJson
from ml_backend.cli.display import console, plain
from ml_backend.config.environment import DEFAULT_PORT, Environment
from ml_backend.config.lanes import Work
lazy from ml_backend.demo.run import run_demo
lazy from ml_backend.doctor import Doctor
lazy from ml_backend.serve import serve as serve_backend
lazy from ml_backend.store.database import copy_sqlite
lazy from ml_backend.store.moving import copy_to_postgres
lazy from ml_backend.worker import work

app = typer.Typer()

OUTCOME_STYLES = {"ok": "green", "failed": "bold red", "skipped": "dim"}


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="0.0.0.0 listens on every network.")] = "127.0.0.1",
    leave: Annotated[list[Work] | None, typer.Option(help="Leave this work to `aicl worker`; repeatable.")] = None,
) -> None:
    """Run the backend."""

    serve_backend(Environment.read(), host, port, leave or ())


@app.command()
def worker(
    only: Annotated[Work | None, typer.Option(help="gpu is embedding and training, on any device.")] = None,
) -> None:
    """Share the embedding, training and LMM work of a backend that uses PostgreSQL and Redis."""

    work(Environment.read(), only)


@app.command()
def doctor(project_id: Annotated[int | None, PROJECT_ID] = None, as_json: AsJson = False) -> None:
    """Check the set-up, and give the fix for each failure. Run it with the environment of `aicl serve`."""

    findings = []
    for finding in Doctor(Environment.read()).examine(project_id):
        findings.append(finding)
        if not as_json:
            outcome = plain(f"{finding.outcome:8}", OUTCOME_STYLES[finding.outcome])
            console.print(outcome + plain(finding.check, "bold") + plain(f"  {finding.detail}"), soft_wrap=True)
    if as_json:
        print(json.dumps([finding.model_dump() for finding in findings], indent=2))
    if any(finding.outcome == "failed" for finding in findings):
        raise typer.Exit(1)


@app.command()
def backup(output: Annotated[Path, typer.Argument(dir_okay=False, help="The file to write.")]) -> None:
    """Copy the SQLite store into one file. The backend may be running."""

    environment = Environment.read()
    if environment.database_url:
        raise AiclError("The store is in PostgreSQL. Back it up with pg_dump.")
    if not environment.store_file.exists():
        raise AiclError(f"There is no store in {environment.home}. Set AICL_HOME as for `aicl serve`.")
    if output.exists():
        raise AiclError(f"{output} exists already. Choose another name.")
    with tempfile.TemporaryDirectory(prefix=".aicl-", dir=output.resolve().parent) as scratch:
        (copy := Path(scratch, "copy")).touch(0o600)
        copy_sqlite(environment.store_file, copy)
        copy.replace(output)
    print(f"Wrote {output}.")


@app.command()
def move_store(
    backup: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="A backup. Default: the store in AICL_HOME.")
    ] = None,
) -> None:
    """Copy the SQLite store into the empty PostgreSQL database at AICL_DATABASE_URL. Stop the backend first."""

    environment = Environment.read()
    if environment.database_url is None:
        raise AiclError("Set AICL_DATABASE_URL to the PostgreSQL database that the store is to move to.")
    if not (source := backup or environment.store_file).exists():
        raise AiclError(
            f"There is no store in {environment.home}. Set AICL_HOME as for `aicl serve`, or name a backup."
        )
    with (
        nullcontext() if backup else environment.sole_use("Stop it first, or what it writes meanwhile would be lost."),
        tempfile.TemporaryDirectory(prefix=".aicl-", dir=environment.data_folder) as scratch,
    ):
        copy_sqlite(source, copy := Path(scratch, "copy"))
        rows = copy_to_postgres(copy, environment.database_url.get_secret_value())
    names = {"projects": "projects", "tasks": "tasks", "embeddings": "embeddings", "lmm_answers": "LMM answers"}
    print(f"Copied {'; '.join(f'{name}: {rows[table]:,}' for table, name in names.items())}.")
    print(f"Start `aicl serve` with this AICL_DATABASE_URL. {source} is unchanged.")


@app.command()
def secret() -> None:
    """Print the password of the console, and for connecting under Settings > Model with the user name aicl."""
    print(Environment.read().secret)


@app.command()
def demo(
    images: Annotated[Path | None, typer.Option(exists=True, file_okay=False, help="Default: digits.")] = None,
    labels: Annotated[str | None, typer.Option(help="The classes of --images, separated by commas.")] = None,
    budget: Annotated[str | None, typer.Option(help="Expert labels wanted: a count or a percentage.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Label Studio's. Default: 8080 if free.")] = None,
) -> None:
    """Start a Label Studio and the backend on this machine, with a project to try."""

    run_demo(Environment.read(), images, labels, budget, port)
