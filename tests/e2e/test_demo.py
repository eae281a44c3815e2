import re
import signal
import socket
import subprocess
from contextlib import contextmanager

from tests.support.programs import new_label_studio
from tests.support.users import AICL, SMALL_ENCODER, Aicl, User


@contextmanager
def demo(env, *options):
    """Yields the address and the project that the demo prints, and ends it with Ctrl-C."""
    with subprocess.Popen([AICL, "demo", *options], env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = "".join(
                iter(lambda: process.stdout.readline() or "Ctrl-C stops everything.\n", "Ctrl-C stops everything.\n")
            )
            assert "Password:" in printed
            url, project_id = re.search(r"Open (\S+)/projects/(\d+)/data", printed).groups()
            yield url, project_id
        finally:
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0


def test_the_demo_starts_everything_stops_everything_and_carries_on(digits, tmp_path):
    (tmp_path / "scans" / "more").mkdir(parents=True)
    for number, (png, _) in enumerate(digits[:24]):
        (tmp_path / "scans" / ("more" if number % 2 else "") / f"é {number // 2}.PNG").write_bytes(png)
    aicl = Aicl(tmp_path / "home", User("http://127.0.0.1:1", "not-the-demos"), **SMALL_ENCODER)
    new_label_studio(aicl.home / "demo" / "label-studio")
    options = ["--images", str(tmp_path / "scans"), "--labels", "odd, even", "--port", str(aicl.port)]
    assert "at least two classes" in aicl.fails("demo", *options[:2])

    with demo(aicl.env, *options) as (url, project_id):
        expert = User(url, (aicl.home / "demo" / "label-studio" / "token").read_text())
        pick = expert("GET", f"/api/projects/{project_id}/next")
        assert pick["predictions"][0]["score"] < 0.01
        result = [{"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": ["even"]}}]
        expert("POST", f"/api/tasks/{pick['id']}/annotations", {"result": result})
    for address in (url, (aicl.home / "demo" / "address").read_text()):
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) != 0

    with demo(aicl.env, *options) as again:
        assert again == (url, project_id)
        status = Aicl(aicl.home / "demo", expert).json("status", project_id)
        assert (status["tasks"], status["labelling"]["labelled"]) == (24, 1)
