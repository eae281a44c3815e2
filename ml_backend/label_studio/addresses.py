"""The forms that a task's image address takes."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from urllib.parse import parse_qs, quote, unquote

from ml_backend.fingerprint import fingerprint

CLOUD_SCHEMES = ("s3", "gs", "azure-blob")
# An address in a message is cut to this many characters.
MAX_SHOWN_LENGTH = 200
# Label Studio puts eight random hex digits before an upload's name.
UPLOAD = re.compile(r"(?:\A|[/=])(upload/\d+/[0-9a-f]{8}-([^/?&]*))\Z")
SERVER = re.compile(r"\A[a-zA-Z][\w+.-]+://([^/?]*)")
RESOLVED = re.compile(r"/(?:resolve|presign)/\?fileuri=([\w=-]+)\Z")


def is_in_cloud_storage(address: str) -> bool:
    return address.partition("://")[0] in CLOUD_SCHEMES


def resolve_path(task_id: int, cloud_address: str) -> str:
    """Where, under Label Studio's address, a task's file in cloud storage is served. All versions have this route."""
    return f"tasks/{task_id}/presign/?fileuri={urlsafe_b64encode(cloud_address.encode()).decode()}"


def address_key(address: str) -> str:
    """A fingerprint that is the same for an address as a task stores it and as the editor is given it."""
    address = unquote(_as_stored(address).strip())
    return fingerprint(upload[1] if (upload := UPLOAD.search(address)) else address)


def is_upload(address: str) -> bool:
    return UPLOAD.search(unquote(address)) is not None


def upload_address(base_path: str, stored_name: str) -> str:
    """Where Label Studio, served under `base_path`, serves an upload."""
    return f"{base_path}/data/{quote(stored_name)}"


def as_uploaded(name: str) -> str:
    """Label Studio turns an upload's spaces into underscores, and drops its other punctuation."""
    return re.sub(r"[^\w.-]", "", name.replace(" ", "_"))


def file_path(address: str) -> list[str]:
    """The folders and the name that the image's file had for its owner, as far as the address tells them."""
    address = _as_stored(address.strip())
    if address.startswith("data:"):
        return []
    if upload := UPLOAD.search(unquote(address)):
        return [upload[2]]
    path, _, query = address.partition("?")
    named = parse_qs(query)
    # A cloud address holds the file's name as it is.
    path = SERVER.sub("", path) if is_in_cloud_storage(address) else unquote(SERVER.sub("", path))
    return path_parts(next((named[key][0] for key in ("d", "filepath") if key in named), path))


def path_parts(path: str) -> list[str]:
    """Of a path with slashes of either kind."""
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]


def original_name(address: str) -> str:
    """As `file_path`, with forward slashes. Empty for an inline image."""
    return "/".join(file_path(address))


def bucket_or_host(address: str) -> str:
    """Empty for a path, and for a file of Label Studio's own, which it serves under any name."""
    address = _as_stored(address.strip())
    server = None if is_upload(address) or "/data/local-files/" in address else SERVER.match(address)
    return server[1].rpartition("@")[2] if server else ""


def without_credentials(address: str) -> str:
    """Short enough to show, and without the user name, password or signature that an address may carry."""
    scheme, slashes, rest = address.partition("://")
    if slashes:
        place = rest if "/data/local-files/" in rest else rest.partition("?")[0]
        host, slash, path = place.partition("/")
        address = f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
    return address[:MAX_SHOWN_LENGTH]


def server_of(address: str) -> str:
    """Who is asked for the image first, as a message can name it."""
    web = re.match(r"\s*https?://(?:[^/?#]*@)?([^/?#]{1,300})", address, re.IGNORECASE)
    return web[1] if web else "Label Studio"


def _as_stored(address: str) -> str:
    """The editor, and Label Studio's exports, may be given a cloud address inside one of Label Studio's."""
    if resolved := RESOLVED.search(address):
        with suppress(ValueError):
            return urlsafe_b64decode(resolved[1]).decode()
    return address
