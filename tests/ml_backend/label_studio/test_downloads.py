"""Every address here is of a server that the test starts."""

import gzip
import os
import subprocess
import sys
import time
import zlib
from base64 import b64encode
from ipaddress import ip_address

import pytest
from PIL import Image

from aicl.errors import ImageUnavailable, UnreadableImage
from ml_backend.label_studio import downloads
from ml_backend.label_studio.client import LabelStudio, LabelStudioError
from ml_backend.label_studio.downloads import Downloader, is_public
from tests.support.pictures import saved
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
        if request.path == "/ls/data/away":
            return 302, {"Location": elsewhere[0]}, b""
        return 200, {}, b"{}" if "whoami" in request.path else request.path.encode()

    with http_server(respond) as url:
        yield LabelStudio(f"{url}/ls", "secret")


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("/data/upload/4/é a.png", "/ls/data/upload/4/%C3%A9%20a.png"),
        ("upload/4/0123abcd-é.png", "/ls/data/upload/4/0123abcd-%C3%A9.png"),
        ("/ls/data/upload/4/a.png", "/ls/data/upload/4/a.png"),
        ("https://public.example/data/local-files/?d=a%20b.png", "/ls/data/local-files/?d=a%20b.png"),
        ("s3://b/Dog (8).jpg", "/ls/tasks/7/presign/?fileuri=czM6Ly9iL0RvZyAoOCkuanBn"),
        ("gs://b/a.jpg", "/ls/tasks/7/presign/?fileuri=Z3M6Ly9iL2EuanBn"),
        ("azure-blob://b/a.jpg", "/ls/tasks/7/presign/?fileuri=YXp1cmUtYmxvYjovL2IvYS5qcGc="),
        ("/storage-data/uploaded/?filepath=upload/4/é.png", "/ls/storage-data/uploaded/?filepath=upload/4/%C3%A9.png"),
        ("https://browsers.example/studio/data/upload/4/a.png", "/ls/data/upload/4/a.png"),
    ],
)
@pytest.mark.reported("label-studio-ml-backend#376")
def test_addresses_that_label_studio_serves(label_studio, address, path):
    assert Downloader(label_studio, [], "https://browsers.example/studio").fetch(7, address).decode() == path


def test_inline_images(label_studio):
    assert Downloader(label_studio, []).fetch(7, f"data:x/y;base64,{b64encode(b'pixels').decode()}") == b"pixels"


@pytest.mark.parametrize("address", ["/api/projects/1/next", "/data/../api/x", "/data/%2e%2e/api/x", "/etc/passwd"])
def test_the_token_goes_only_to_label_studios_file_routes(label_studio, address):
    with pytest.raises(UnreadableImage, match="answered 401"):
        Downloader(label_studio, []).fetch(7, address)


def test_which_addresses_are_public():
    inside = ["10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::", "fe80::1", "fd00::1", "fec0::1"]
    wrapped = ["::ffff:127.0.0.1", "::ffff:100.64.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::", "::10.0.0.1"]
    outside = ["93.184.216.34", "2606:4700::1", "64:ff9b::93.184.216.34"]
    assert [text for text in (*inside, *wrapped, *outside) if is_public(ip_address(text))] == outside


@pytest.mark.parametrize("host", ["localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
def test_other_spellings_of_a_private_address(label_studio, elsewhere, host):
    url, requests = elsewhere
    with pytest.raises(UnreadableImage, match="private address"):
        Downloader(label_studio, []).fetch(7, url.replace("127.0.0.1", host))
    assert not requests


def test_a_server_that_drips_its_headers_is_cut_off(label_studio, monkeypatch):
    def drip(request, _):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
        while True:
            request.wfile.write(b"z")
            time.sleep(0.05)

    monkeypatch.setattr(downloads, "MAX_SECONDS", 0.5)
    with http_server(drip) as url, pytest.raises(ImageUnavailable, match=r"more than 0\.5 seconds"):
        Downloader(label_studio, ["127.0.0.1"]).fetch(7, url)


@pytest.mark.slow
def test_bombs_are_refused_under_a_memory_cap():
    zeros = gzip.compress(bytes(50 * 2**20))
    packer = zlib.compressobj(wbits=31)
    gigabytes = packer.compress(bytes(50 * 2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    gigabytes += (packer.compress(bytes(50 * 2**20)) + packer.flush(zlib.Z_FULL_FLUSH)) * 80

    def respond(request, _):
        if request.path == "/endless":
            request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                request.wfile.write(bytes(2**20))
        return replies[request.path]

    replies = {
        "/announced": (200, {"Content-Length": 2**40}, b""),
        "/gzip": (200, {"Content-Encoding": "gzip"}, gigabytes),
        "/nested": (200, {"Content-Encoding": "gzip, gzip"}, gzip.compress(zeros)),
        "/pixels": (200, {}, saved(Image.new("1", (13_000, 13_000)), "PNG")),
    }

    script = """if True:
        import resource, sys
        from aicl.io.images import decode
        from ml_backend.label_studio.client import LabelStudio
        from ml_backend.label_studio.downloads import Downloader, UnreadableImage
        resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2)
        downloader = Downloader(LabelStudio("http://127.0.0.1:1", ""), ["127.0.0.1"])
        for path in sys.argv[2:]:
            try:
                decode(downloader.fetch(1, sys.argv[1] + path), 224)
            except UnreadableImage as error:
                print(error)
    """
    with http_server(respond) as url:
        command = [sys.executable, "-c", script, url, "/announced", "/endless", "/gzip", "/nested", "/pixels"]
        printed = subprocess.check_output(command, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert printed.splitlines() == [
        *["the file is larger than 200 MB"] * 3,
        "127.0.0.1 sent it in an encoding other than gzip",
        "the image has more than 80,000,000 pixels",
    ]


def test_a_private_host_needs_listing_even_by_redirect_and_never_gets_the_token(label_studio, elsewhere):
    url, requests = elsewhere
    host = url.removeprefix("http://")
    for address in (url, "/data/away"):
        with pytest.raises(UnreadableImage, match=f"add {host} to AICL_IMAGE_HOSTS"):
            Downloader(label_studio, []).fetch(7, address)
    assert not requests
    for address in (url, "/data/away"):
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


def test_a_storage_error_behind_label_studio_may_pass():
    user = b'{"id": 1, "email": "a@example.com", "active_organization": 1}'
    with (
        http_server(lambda request, _: (200, {}, user) if "whoami" in request.path else (424, {}, b"")) as url,
        pytest.raises(ImageUnavailable, match="answered 424"),
    ):
        Downloader(LabelStudio(url, "secret"), ()).fetch(7, "s3://b/a.png")
