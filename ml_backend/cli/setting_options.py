"""An option for each project setting, made from the settings model so that the two cannot drift apart."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from aicl.errors import AiclError
from ml_backend.config.project_settings import ProjectSettings

RESTORE_DEFAULT = "default"
PAIR_OPTIONS = {"descriptions": ("--describe", "CLASS=TEXT"), "recall": ("--recall", "CLASS=SHARE")}
"""For the settings that map classes to values: the option, which can be repeated, and its form."""


def with_setting_options(command: Callable[..., None]) -> Callable[..., None]:
    """Have Typer pass the settings in the command's `**options`."""
    signature = inspect.signature(command)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_option(name))
        for name in ProjectSettings.model_fields
        if name != "renames"
    ]
    command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
    return command


def changes_in(options: dict[str, Any]) -> dict[str, Any]:
    changes = {
        name: None if value == RESTORE_DEFAULT else value for name, value in options.items() if value is not None
    }
    for setting, (option, form) in PAIR_OPTIONS.items():
        pairs = changes.pop(setting, None)
        if pairs == [RESTORE_DEFAULT] and setting == "recall":
            changes[setting] = None
        elif pairs:
            if not all("=" in pair for pair in pairs):
                raise AiclError(f'Write it as {option} "{form}".')
            # A description can hold an equals sign, and so can the name of a class.
            split = str.split if setting == "descriptions" else str.rsplit
            changes[setting] = {name.strip(): text.strip() for name, text in (split(pair, "=", 1) for pair in pairs)}
    return changes


def _option(name: str) -> Any:
    field = ProjectSettings.model_fields[name]
    shared: dict[str, Any] = {"help": field.description, "show_default": False, "rich_help_panel": "Project settings"}
    if name in PAIR_OPTIONS:
        option, form = PAIR_OPTIONS[name]
        return Annotated[list[str] | None, typer.Option(option, metavar=form, **shared)]
    if field.default not in (None, "", []) and field.annotation is not bool:
        shared["help"] += f" Default: {field.default}."
    if field.annotation is bool:
        return Annotated[bool | None, typer.Option(**shared)]
    return Annotated[str | None, typer.Option(metavar="VALUE", **shared)]
