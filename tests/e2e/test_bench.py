"""`aicl bench`, on real encoders."""

import time

import pytest
from PIL import Image

from tests.support.drawings import drawing
from tests.support.fake_lmm import Gallery, answer
from tests.support.users import Aicl, User

DRAWINGS = [(drawing(seed, seed % 2, not seed % 2, seed % 3 == 0), ("disc", "square")[seed % 2]) for seed in range(48)]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    lines = ["image,label,domain"]
    for seed, (png, label) in enumerate(DRAWINGS):
        (folder / f"{seed}.png").write_bytes(png)
        lines.append(f"{seed}.png,{label},{'light' if seed % 3 else 'dark'}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


def command(home, **variables):
    return Aicl(home, User("http://127.0.0.1:1", "unused"), **variables)


def test_accuracy_with_peers_the_papers_methods_and_plots(dataset, home, tmp_path):
    options = [
        "--encoder",
        "clip",
        "--budget",
        12,
        "--seeds",
        2,
        "--peers",
        "--grid",
        "--ablations",
        "--plots",
        tmp_path,
    ]
    report = command(home).json("bench", "accuracy", dataset, *options)
    results = {result["method"]: result for result in report["results"]}
    assert len(results) == 1 + 8 + 20 + 12
    ours = results["aicl"]
    assert (report["lmm"], ours["means"]["classes_found"]) == (None, 2)
    assert ours["means"]["accuracy"] > 95 > 75 > results["RandomAL + RandomPR"]["means"]["accuracy"]
    assert results["DropQuery, our features"]["means"]["accuracy"] > 75
    assert {"balanced_accuracy", "calibration_error", "ce_cs"} <= ours["margins"].keys()
    assert all(Image.open(tmp_path / f"{name}.png").width > 300 for name in ("accuracy", "reliability", "tsne"))


def test_only_the_experts_labels_reach_the_method(dataset, home):
    options = ["--encoder", "clip", "--budget", 20, "--seeds", 1, "--wrong-labels", 1]
    assert command(home).json("bench", "accuracy", dataset, *options)["results"][0]["means"]["accuracy"] < 20


def test_an_lmm_is_asked_within_the_cap_and_never_twice(dataset, home, fake_lmm):
    gallery = Gallery([png for png, _ in DRAWINGS])
    fake_lmm.respond = lambda seen: answer(DRAWINGS[gallery.index(seen.images[-1])][1])
    aicl = command(home, AICL_LMM="openai:local", AICL_LMM_URL=fake_lmm.url + "/v1")
    arguments = ["bench", "accuracy", dataset, "--encoder", "clip", "--budget", 40, "--seeds", 1]
    assert "cap is reached after 30 requests" in aicl.fails(*arguments, "--request-cap", 30)
    assert len(fake_lmm.seen) == 30
    results = {result["method"]: result["means"] for result in aicl.json(*arguments, "--grid")["results"]}
    assert results["aicl + LMM"]["accuracy"] == results["BeginAL + RandomPR"]["accuracy"] == 100
    prompts = [repr(seen.parts) for seen in fake_lmm.seen]
    assert len(prompts) == len(set(prompts))


def test_requests_in_flight_do_not_end_a_run_short_of_its_spend_cap(dataset, home, fake_lmm):
    fake_lmm.respond = lambda _: time.sleep(0.05) or answer(DRAWINGS[0][1])
    aicl = command(home, AICL_LMM="gemini", AICL_LMM_URL=fake_lmm.url, GEMINI_API_KEY="test-key")
    options = ["--encoder", "clip", "--budget", 12, "--seeds", 1, "--spend-cap", 0.02]
    assert "cap is reached" in aicl.fails("bench", "accuracy", dataset, *options)
    assert 0.01 < len(fake_lmm.seen) * 0.00055 <= 0.02


def test_shift_and_stream(dataset, home):
    shift = command(home).json("bench", "shift", dataset)
    assert shift["domains"].keys() == {"dark", "light"}
    assert shift["cci"] == pytest.approx(sum(domain["cci"] for domain in shift["domains"].values()) / 2, abs=0.01)
    assert min(shift["frozen"], shift["cls_only"], shift["cci"]) > 70
    table = command(home)("bench", "stream", dataset, "--encoder", "clip", "--budget", 12, "--seeds", 1)
    assert float(table.splitlines()[-1].split()[1]) > 80


def test_finishing_beside_the_peer(dataset, home):
    options = ["--encoder", "clip", "--seeds", 1, "--audits", 50, "--target", "80%"]
    figures = command(home).json("bench", "finish", dataset, *options)
    assert 20 < figures["labelled"] < min(figures["peer"], 80)
    assert figures["target_missed"] == 0


def test_speed_compares_with_plain_open_clip(dataset, home):
    figures = command(home).json("bench", "speed", dataset, "--limit", 8, "--quick")
    assert figures["min_cosine"] > 0.99
    assert figures["embed_ratio"] == pytest.approx(
        figures["embedding"]["per_second"] / figures["embedding"]["plain_per_second"], rel=0.1
    )
