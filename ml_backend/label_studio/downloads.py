"""Fetching a task's image. Anyone who can import a task chooses its address, so the address is not trusted."""

import os
import re
import socket
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import httpx

from aicl.errors import ImageUnavailable, UnreadableImage
from ml_backend.label_studio.addresses import is_in_cloud_storage, resolve_path, upload_address
from ml_backend.label_studio.client import LabelStudio

# The size of one image file.
MAX_BYTES = 200 * 2**20
# For one download in all.
MAX_SECONDS = 120
# For one download.
MAX_REDIRECTS = 5
DOWNLOADS_AT_ONCE = min(max(os.cpu_count() or 1, 4), 16)
# A download fails when nothing has arrived for this long.
STALL_SECONDS = 30
# The token goes only with these, or a task could have the backend call any of Label Studio's routes as its user.
FILE_ROUTES = re.compile(r"(data|storage-data)/|(tasks|projects)/\d+/(resolve|presign)/")
# Label Studio answers 424 to any error of a cloud storage.
PASSING_REFUSALS = (401, 424, 429)
IPV4_INSIDE = [ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")]


class ServerSilent(ImageUnavailable):
    """The image's server took the connection, or seemed to, and then sent nothing in time."""


class Downloader:
    def __init__(
        self, label_studio: LabelStudio, allowed_hosts: Collection[str], browser_url: str | None = None
    ) -> None:
        self._label_studio = label_studio
        self._base, self._browser_base = httpx.URL(f"{label_studio.url}/"), f"{browser_url or label_studio.url}/"
        self._allowed_hosts = {host.lower().rpartition("://")[2].rstrip("/") for host in allowed_hosts}
        # Requests go to a checked IP address, so a kept connection could be reused for another host's name.
        self._anonymous = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0))

    def fetch(self, task_id: int, address: str) -> bytes:
        """Raises UnreadableImage for a fault of this image, and LabelStudioError for one that would hit them all."""
        if not (address := address.strip()):
            raise UnreadableImage("the task's image field is empty")
        deadline = time.monotonic() + MAX_SECONDS
        try:
            target = _inline(address) if address[:5].lower() == "data:" else self._locate(task_id, address)
            for _ in range(MAX_REDIRECTS + 1):
                if isinstance(target, httpx.URL):
                    target = self._get(target, deadline)
        except (httpx.InvalidURL, ValueError) as error:
            raise UnreadableImage(f"the address is malformed ({type(error).__name__})") from error
        if isinstance(target, httpx.URL):
            raise UnreadableImage(f"the address redirects more than {MAX_REDIRECTS} times")
        return target

    def _locate(self, task_id: int, address: str) -> httpx.URL:
        if is_in_cloud_storage(address):
            return self._base.join(resolve_path(task_id, address))
        # A Label Studio that keeps its uploads in object storage gives a task the bare name.
        if address.startswith("upload/"):
            return self._base.join(upload_address(".", address))
        if address.startswith(self._browser_base):
            address = self._base.path + address.removeprefix(self._browser_base)
        url = httpx.URL(address)
        path = url.raw_path.decode()
        # Local-file addresses carry the host name that browsers use, which need not be the one that we use.
        if "/data/local-files/?" in path:
            return self._base.join(path[path.index("data/local-files/?") :])
        if url.scheme or url.host:
            return self._base.join(url)
        own_path = path.removeprefix(self._base.path)
        if own_path == path or self._base.path == "/":
            own_path = path.removeprefix(httpx.URL(self._browser_base).path)
        return self._base.join(f"./{own_path.lstrip('/')}")

    def _get(self, url: httpx.URL, deadline: float) -> bytes | httpx.URL:
        """The body, or the address redirected to."""
        if url.scheme not in ("http", "https"):
            raise UnreadableImage(f"addresses that start with {url.scheme}: are not supported")
        at_label_studio = (url.scheme, url.netloc) == (self._base.scheme, self._base.netloc)
        route = unquote(url.path).removeprefix(self._base.path)
        if at_label_studio and FILE_ROUTES.match(route) and ".." not in route.split("/"):
            return self._get_with_token(url, deadline)
        try:
            with (
                _cut_off_at(deadline) as trace,
                self._anonymous.stream(
                    "GET",
                    url if at_label_studio else url.copy_with(host=self._checked_ip(url)),
                    headers={"Host": url.netloc.decode(), "Accept-Encoding": "identity"},
                    extensions={"sni_hostname": url.raw_host.decode(), "trace": trace},
                    timeout=STALL_SECONDS,
                ) as reply,
            ):
                return _read(url, reply, deadline)
        except (httpx.RequestError, OSError) as error:
            _check_time(deadline)
            kind = ServerSilent if isinstance(error, httpx.TimeoutException) else ImageUnavailable
            raise kind(f"cannot reach {url.host}: {error or type(error).__name__}") from error

    def _get_with_token(self, url: httpx.URL, deadline: float) -> bytes | httpx.URL:
        label_studio = self._label_studio
        try:
            with label_studio.http.stream("GET", url, timeout=STALL_SECONDS) as reply:
                return _read(url, reply, deadline)
        except (ImageUnavailable, httpx.HTTPError) as error:
            # The image is to blame only if Label Studio is up and takes the token.
            label_studio.check_access()
            raise ImageUnavailable(str(error) or type(error).__name__) from error

    def _checked_ip(self, url: httpx.URL) -> str:
        """Resolve the host once, so that the address which is checked is the one connected to."""
        found = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        addresses = sorted((ip_address(entry[4][0]) for entry in found), key=lambda ip: ip.version)
        listed = not self._allowed_hosts.isdisjoint({url.host, url.netloc.decode()})
        if not listed and not all(map(is_public, addresses)):
            raise UnreadableImage(
                f"{url.host} is a private address; to allow it, add {url.netloc.decode()} to AICL_IMAGE_HOSTS "
                "and restart the backend"
            )
        return str(addresses[0])


def is_public(ip: IPv4Address | IPv6Address) -> bool:
    if isinstance(ip, IPv6Address):
        inside = IPv4Address(ip.packed[-4:]) if any(ip in network for network in IPV4_INSIDE) else ip.sixtofour
        return is_public(inside) if inside else ip in ip_network("2000::/3") and ip.is_global
    return ip.is_global and not ip.is_multicast


def _inline(address: str) -> bytes:
    header, _, payload = address.partition(",")
    content = unquote_to_bytes(payload) if "%" in payload else payload.encode()
    # Browsers do without the padding.
    return b64decode(content + b"==") if header.lower().endswith(";base64") else content


@contextmanager
def _cut_off_at(deadline: float) -> Iterator[Callable[[str, dict[str, Any]], None]]:
    """An httpx trace that hangs up at the deadline. Its own time-outs never fire on a server that drips its headers."""

    def hang_up(connection: socket.socket) -> None:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    def trace(event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            connection = cleanup.enter_context(details["return_value"].get_extra_info("socket").dup())
            timer = threading.Timer(deadline - time.monotonic(), hang_up, [connection])
            cleanup.callback(timer.cancel)
            timer.start()

    with ExitStack() as cleanup:
        yield trace


def _read(url: httpx.URL, reply: httpx.Response, deadline: float) -> bytes | httpx.URL:
    if reply.has_redirect_location:
        return url.join(reply.headers["Location"])
    if reply.status_code != 200:
        kind = ImageUnavailable if reply.is_server_error or reply.status_code in PASSING_REFUSALS else UnreadableImage
        raise kind(f"{url.host} answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}")
    # Each piece is inflated whole, and anything but one round of gzip can turn a piece into gigabytes.
    if reply.headers.get("Content-Encoding", "identity").lower() not in ("identity", "gzip"):
        raise UnreadableImage(f"{url.host} sent it in an encoding other than gzip")
    _check_size(int(reply.headers.get("Content-Length", 0)))
    pieces, size = [], 0
    for piece in reply.iter_bytes():
        pieces.append(piece)
        _check_size(size := size + len(piece))
        _check_time(deadline)
    _check_time(deadline)
    return b"".join(pieces)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnreadableImage(f"the file is larger than {MAX_BYTES >> 20} MB")


def _check_time(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise ImageUnavailable(f"the download took more than {MAX_SECONDS} seconds")
