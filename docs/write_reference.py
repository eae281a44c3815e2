"""Writes docs/reference.md from the settings models and the commands. `make reference` runs it."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, get_args

import typer
from pydantic import BaseModel

from ml_backend.cli.main import app
from ml_backend.config.environment import Environment
from ml_backend.config.project_settings import ProjectSettings

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

`make reference` writes this page from the code.

## Project settings

`aicl set ID` shows them. `aicl set` and `aicl connect` take each as an option (`--lmm-share 30%`; for descriptions,
`--describe "CLASS=TEXT"`), and the value `default` restores one. They are kept as the model's extra params, where every
Label Studio user can edit them.
"""
ENVIRONMENT = """
## Environment

Keys, addresses, paths and ceilings come only from here. An LMM's key goes in `GEMINI_API_KEY`, `ANTHROPIC_API_KEY` or
`OPENAI_API_KEY`.
"""


def reference() -> str:
    commands = _commands(typer.main.get_command(app), "aicl")
    lines = [INTRODUCTION, *_settings(ProjectSettings), ENVIRONMENT, *_settings(Environment), "", "## Commands"]
    return "\n".join([*lines, *commands, ""])


def _settings(model: type[BaseModel]) -> Iterator[str]:
    rows = (
        (f"`{field.alias or name}`", field.description, field.default) for name, field in model.model_fields.items()
    )
    return _table("Name", rows)


def _commands(group: Any, prefix: str) -> Iterator[str]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix} {name}")
            continue
        own = [
            parameter
            for parameter in command.params
            if parameter.name not in ProjectSettings.model_fields or prefix != "aicl" or name == "demo"
        ]
        options = [parameter for parameter in own if parameter.param_type_name == "option"]
        arguments = (p.name.upper() if p.required else f"[{p.name.upper()}]" for p in own if p not in options)
        yield from ("", f"### `{' '.join([prefix, name, *arguments])}`", "", command.help)
        if options:
            yield ""
            yield from _table("Option", ((_spelling(option), option.help, option.default) for option in options))


def _spelling(option: Any) -> str:
    kind = option.type_descriptor.annotation
    kind = next(iter(get_args(kind)), kind)
    choices = list(kind) if isinstance(kind, type) and issubclass(kind, StrEnum) else []
    names = ", ".join(f"`{name}`" for name in [*option.opts, *option.secondary_opts])
    return f"{names} ({', '.join(choices)})" if choices else names


def _table(heading: str, rows: Iterator[tuple[str, str | None, object]]) -> Iterator[str]:
    yield from (f"| {heading} | Meaning | Default |", "|---|---|---|")
    for name, meaning, default in rows:
        values = default if isinstance(default, list) else [default]
        shown = ", ".join(str(v) for v in values if isinstance(v, str | int | float) and not isinstance(v, bool))
        yield f"| {name} | {meaning or ''} | {shown} |"


if __name__ == "__main__":
    PAGE.write_text(reference())
