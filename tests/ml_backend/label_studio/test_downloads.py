"""Every address here is of a server that the test starts."""

from base64 import b64encode

import pytest

from aicl.errors import UnreadableImage
from ml_backend.label_studio import downloads
from ml_backend.label_studio.client import LabelStudio, LabelStudioError
from ml_backend.label_studio.downloads import Downloader, ImageUnavailable
from tests.support.server import http_server


@pytest.fixture
def elsewhere():
    """Another server's address, and the requests that it has had."""
    requests = []

    def respond(request, _):
        requests.append(request)
        return {"/loop": (302, {"Location": "/loop"}, b""), "/down": (503, {}, b"")}.get(
            request.path, (200, {}, b"far")
        )

    with http_server(respond) as url:
        yield url, requests


@pytest.fixture
def label_studio(elsewhere):
    """Under a path prefix. It answers with the path asked for, or redirects to the other server."""

    def respond(request, _):
        if request.headers["Authorization"] != "Token secret":
            return 401, {}, b""
        return (302, {"Location": elsewhere[0]}, b"") if "away" in request.path else (200, {}, request.path.encode())

    with http_server(respond) as url:
        yield LabelStudio(f"{url}/ls", "secret")


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("/data/upload/4/é a.png", "/ls/data/upload/4/%C3%A9%20a.png"),
        ("/ls/data/upload/4/a.png", "/ls/data/upload/4/a.png"),
        ("https://public.example/data/local-files/?d=a%20b.png", "/ls/data/local-files/?d=a%20b.png"),
        ("s3://b/Dog (8).jpg", "/ls/tasks/7/resolve/?fileuri=czM6Ly9iL0RvZyAoOCkuanBn"),
    ],
)
def test_addresses_that_label_studio_serves(label_studio, address, path):
    assert Downloader(label_studio, []).fetch(7, address).decode() == path


def test_inline_images(label_studio):
    assert Downloader(label_studio, []).fetch(7, f"data:x/y;base64,{b64encode(b'pixels').decode()}") == b"pixels"


def test_a_private_host_needs_listing_even_by_redirect_and_never_gets_the_token(label_studio, elsewhere):
    url, requests = elsewhere
    host = url.removeprefix("http://")
    for address in (url, "/away"):
        with pytest.raises(UnreadableImage, match=f"add {host} to AICL_IMAGE_HOSTS"):
            Downloader(label_studio, []).fetch(7, address)
    assert not requests
    for address in (url, "/away"):
        assert Downloader(label_studio, [host]).fetch(7, address) == b"far"
    assert [request.headers["Authorization"] for request in requests] == [None, None]


def test_limits_and_faults(label_studio, elsewhere, monkeypatch):
    downloader = Downloader(label_studio, ["127.0.0.1"])
    with pytest.raises(UnreadableImage, match="redirects more than 5"):
        downloader.fetch(7, elsewhere[0] + "/loop")
    with pytest.raises(ImageUnavailable, match="503"):
        downloader.fetch(7, elsewhere[0] + "/down")
    for address in (" ", "http://127.0.0.1:port/", "data:;base64,a"):
        with pytest.raises(UnreadableImage, match=r"empty|malformed"):
            downloader.fetch(7, address)
    monkeypatch.setattr(downloads, "MAX_BYTES", 2)
    with pytest.raises(UnreadableImage, match="larger than"):
        downloader.fetch(7, elsewhere[0])


def test_a_rejected_token_is_not_blamed_on_the_image(label_studio):
    with pytest.raises(LabelStudioError, match="LABEL_STUDIO_API_KEY"):
        Downloader(LabelStudio(label_studio.url, "stale"), []).fetch(7, "/data/upload/1/a.png")
