"""Fetching a task's image. Anyone who can import a task chooses its address, so the address is not trusted."""

import ipaddress
import re
import socket
import time
from base64 import b64decode, urlsafe_b64encode
from collections.abc import Collection
from urllib.parse import parse_qs, unquote, unquote_to_bytes

import httpx

from aicl.errors import UnreadableImage
from ml_backend.label_studio.client import LabelStudio

MAX_BYTES = 200 * 2**20
MAX_SECONDS = 120
MAX_REDIRECTS = 5
DOWNLOADS_AT_ONCE = 4
STALL_SECONDS = 30
CLOUD_SCHEMES = ("s3", "gs", "azure-blob")


class ImageUnavailable(UnreadableImage):
    """The image's server failed in a way that may pass."""


class Downloader:
    def __init__(self, label_studio: LabelStudio, allowed_hosts: Collection[str]) -> None:
        self._label_studio = label_studio
        self._base = httpx.URL(label_studio.url + "/")
        self._allowed_hosts = {host.lower() for host in allowed_hosts}
        # Requests go to a checked IP address, so a kept connection could be reused for another host's name.
        self._anonymous = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0))

    def fetch(self, task_id: int, address: str) -> bytes:
        """Raises UnreadableImage for a fault of this image, and LabelStudioError for one that would hit them all."""
        if not address.strip():
            raise UnreadableImage("the task's image field is empty")
        deadline = time.monotonic() + MAX_SECONDS
        try:
            if address.startswith("data:"):
                header, _, payload = address.partition(",")
                return b64decode(payload) if header.endswith(";base64") else unquote_to_bytes(payload)
            target: httpx.URL | bytes = self._locate(task_id, address.strip())
            for _ in range(MAX_REDIRECTS + 1):
                assert isinstance(target, httpx.URL)
                target = self._get(target, deadline)
                if isinstance(target, bytes):
                    return target
        except (httpx.InvalidURL, ValueError) as error:
            raise UnreadableImage(f"the address is malformed: {error}") from error
        raise UnreadableImage(f"the address redirects more than {MAX_REDIRECTS} times")

    def _locate(self, task_id: int, address: str) -> httpx.URL:
        if address.partition("://")[0] in CLOUD_SCHEMES:
            return self._base.join(resolve_path(task_id, address))
        url = httpx.URL(address)
        path = url.raw_path.decode()
        # Local-file addresses carry the host name that browsers use, which need not be the one that we use.
        if "/data/local-files/?" in path:
            return self._base.join(path[path.index("data/local-files/?") :])
        if url.scheme or url.host:
            return self._base.join(url)
        return self._base.join(path.removeprefix(self._base.path).lstrip("/"))

    def _get(self, url: httpx.URL, deadline: float) -> bytes | httpx.URL:
        """The body, or the address redirected to."""
        if url.scheme not in ("http", "https"):
            raise UnreadableImage(f"addresses that start with {url.scheme}: are not supported")
        if (url.scheme, url.netloc) == (self._base.scheme, self._base.netloc):
            client = self._label_studio.http
            with self._label_studio.explained_errors(), client.stream("GET", url, timeout=STALL_SECONDS) as reply:
                if reply.status_code == 401:
                    reply.raise_for_status()
                return _read(url, reply, deadline)
        try:
            with self._anonymous.stream(
                "GET",
                url.copy_with(host=self._checked_ip(url)),
                headers={"Host": url.netloc.decode()},
                extensions={"sni_hostname": url.raw_host.decode()},
                timeout=STALL_SECONDS,
            ) as reply:
                return _read(url, reply, deadline)
        except (httpx.RequestError, OSError) as error:
            raise ImageUnavailable(f"cannot reach {url.host}: {error or type(error).__name__}") from error

    def _checked_ip(self, url: httpx.URL) -> str:
        """Resolve the host once, so that the address which is checked is the one connected to."""
        found = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        addresses = sorted((ipaddress.ip_address(entry[4][0]) for entry in found), key=lambda ip: ip.version)
        listed = not self._allowed_hosts.isdisjoint({url.host, url.netloc.decode()})
        if not listed and not all(ip.is_global for ip in addresses):
            raise UnreadableImage(
                f"{url.host} is a private address; to allow it, add {url.netloc.decode()} to AICL_IMAGE_HOSTS "
                "and restart `aicl serve`"
            )
        return str(addresses[0])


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


def _read(url: httpx.URL, reply: httpx.Response, deadline: float) -> bytes | httpx.URL:
    if reply.has_redirect_location:
        return url.join(reply.headers["Location"])
    if reply.status_code != 200:
        kind = ImageUnavailable if reply.is_server_error or reply.status_code == 429 else UnreadableImage
        raise kind(f"{url.host} answered {reply.status_code} {reply.reason_phrase}")
    body = bytearray()
    for chunk in reply.iter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise UnreadableImage(f"the file is larger than {MAX_BYTES >> 20} MB")
        if time.monotonic() > deadline:
            raise ImageUnavailable(f"the download took more than {MAX_SECONDS} seconds")
    return bytes(body)
