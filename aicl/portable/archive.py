"""A model's file: a ZIP archive of its description in JSON and its arrays in safetensors. Neither can hold code."""

import json
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
from pydantic import ConfigDict, TypeAdapter
from safetensors import SafetensorError
from safetensors.numpy import load, save

from aicl.encoders.presets import REVISION
from aicl.errors import AiclError

# Raise it when a field of the model changes, or a constant that it is applied with.
FORMAT = 1
DESCRIPTION, ARRAYS = "model.json", "arrays.safetensors"
# In the JSON, an object with this key alone stands for an array.
ARRAY_KEY = "$array"
# Unpacked. A model with a wholly retrained ViT-L has 1.3 GB.
MAX_BYTES = 4 * 2**30


def write_archive(model: object, file: Path | str | IO[bytes]) -> None:
    """`model` is a tree of dataclasses, plain values and arrays. The same model gives the same bytes."""
    arrays: dict[str, Any] = {}

    def plain(value: Any) -> Any:
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        arrays[str(len(arrays))] = np.ascontiguousarray(value)
        return {ARRAY_KEY: len(arrays) - 1}

    description = json.dumps({"format": FORMAT, "encoder_revision": REVISION, "model": model}, default=plain)
    with ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(DESCRIPTION), description)
        archive.writestr(ZipInfo(ARRAYS), save(arrays))


def read_archive[T](kind: type[T], file: Path | str) -> T:
    try:
        with ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise AiclError(f"{file} holds more than {MAX_BYTES // 2**30} GB, so it is not a model.")
            description = json.loads(text := archive.read(DESCRIPTION))
            _check_version(file, description["format"], description["encoder_revision"])
            arrays = load(archive.read(ARRAYS))

        def with_arrays(found: dict[str, Any]) -> Any:
            return arrays[str(found[ARRAY_KEY])] if isinstance(found.get(ARRAY_KEY), int) else found

        adapter: TypeAdapter[list[T]] = TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[valid-type]
        return adapter.validate_python([json.loads(text, object_hook=with_arrays)["model"]])[0]
    except OSError as error:
        raise AiclError(f"Cannot read {file}: {error.strerror}.") from None
    except (
        BadZipFile,
        SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        NotImplementedError,
        RuntimeError,
        zlib.error,
    ):
        raise AiclError(f"{file} is not a model, or is damaged. Export the model again.") from None


def _check_version(file: Path | str, format_number: int, revision: int) -> None:
    if format_number > FORMAT or revision > REVISION:
        raise AiclError(f"{file} was made by a later version of label-studio-aicl. Upgrade this one.")
    if (format_number, revision) != (FORMAT, REVISION):
        raise AiclError(f"{file} was made by an earlier version of label-studio-aicl. Export the model again.")
