import pytest

from ml_backend.label_studio import rate_limits
from ml_backend.label_studio.client import LabelStudio, LabelStudioUnreachable
from tests.support.server import http_server


def test_a_refused_upload_is_sent_again_whole(monkeypatch):
    monkeypatch.setattr(rate_limits, "USUAL_DELAY", 0.01)
    bodies = []

    def refuse_twice(_request, body):
        bodies.append(body)
        return (429 if len(bodies) < 3 else 201), {}, b"{}"

    with http_server(refuse_twice) as url:
        LabelStudio(url, "token").upload(1, {"a.png": b"pixels"})
    assert [b"pixels" in body for body in bodies] == [True] * 3


def test_a_long_wait_counts_as_an_outage():
    with (
        http_server(lambda *_: (429, {"Retry-After": 600}, b"")) as url,
        pytest.raises(LabelStudioUnreachable, match="answered 429"),
    ):
        LabelStudio(url, "token").projects()
