"""The forms that a task's image address takes."""

import re
from base64 import urlsafe_b64encode
from urllib.parse import parse_qs, unquote

CLOUD_SCHEMES = ("s3", "gs", "azure-blob")
MAX_SHOWN_LENGTH = 200


def is_in_cloud_storage(address: str) -> bool:
    return address.partition("://")[0] in CLOUD_SCHEMES


def resolve_path(task_id: int, cloud_address: str) -> str:
    """Where, under Label Studio's address, a task's file in cloud storage is served."""
    return f"tasks/{task_id}/resolve/?fileuri={urlsafe_b64encode(cloud_address.encode()).decode()}"


def file_name(address: str) -> str:
    """The name that the image's file had for its owner; empty for an inline image."""
    if address.startswith("data:"):
        return ""
    path, _, query = address.partition("?")
    named = parse_qs(query)
    path = next((named[key][0] for key in ("d", "filepath") if key in named), unquote(path))
    # Label Studio puts eight random hex digits before an upload's name.
    return re.sub(r"(upload/\d+/)[0-9a-f]{8}-", r"\1", path).rpartition("/")[2]


def without_credentials(address: str) -> str:
    """Short enough to show, and without the user name, password or signature that an address may carry."""
    scheme, slashes, rest = address.partition("://")
    if slashes:
        place = rest if "/data/local-files/" in rest else rest.partition("?")[0]
        host, slash, path = place.partition("/")
        address = f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
    return address[:MAX_SHOWN_LENGTH]
