"""The LMM path through a real Label Studio and backend, with a simulated LMM behind real HTTP.

    python -m tests.benchmarks.lmm_service accuracy DATASET...
    python -m tests.benchmarks.lmm_service faults DATASET

A data set is a folder with `images/` and a single-choice `labels.csv` (`image,label`).
"""

import argparse
import csv
import json
import random
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from label_config import template
from tests.support.fake_lmm import FakeLmm, Fault, Gallery, answer
from tests.support.programs import new_label_studio
from tests.support.users import Aicl, Project, User, eventually

BUDGET, CONCURRENCY, ANSWER_SECONDS = 70, 32, 2


class Trial:
    """A project whose picks have been labelled, with nothing sent to the LMM yet."""

    def __init__(self, manager, aicl, lmm, dataset, size):
        with (dataset / "labels.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))[:size]
        files = [((dataset / "images" / row["image"]).read_bytes(), row["label"]) for row in rows]
        self.truth, self.gallery = [label for _, label in files], Gallery([file for file, _ in files])
        self.classes, self.aicl, self.lmm = sorted(set(self.truth)), aicl, lmm
        self.project = Project(manager, template("single_choice", self.classes).replace("$aicl_evidence", "-"))
        self.project.upload(files, Path(rows[0]["image"]).suffix)
        aicl("connect", self.project.id, "--budget", BUDGET, "--lmm-share", 0)
        aicl.wait(self.project)
        self.labelled = self.project.label_picks(BUDGET)

    def simulate(self, right, seed):
        """An LMM that is right that often, independently of the vote, and always states 0.95."""

        def respond(seen):
            index = self.gallery.index(seen.images[-1])
            luck = random.Random(f"{seed} {index}")
            wrong = [name for name in self.classes if name != self.truth[index]]
            return answer(self.truth[index] if luck.random() < right else luck.choice(wrong), 0.95)

        return respond

    def start(self, respond, name, share=1):
        """New instructions make a new prompt, so no earlier answer is reused."""
        self.lmm.seen.clear()
        self.lmm.respond = respond
        self.aicl("set", self.project.id, "--instructions", name, "--lmm-share", share)
        self.aicl("approve", self.project.id, "--yes")

    def accuracy(self):
        self.aicl.wait(self.project)
        return round(100 * self.project.accuracy(self.labelled), 1)


def accuracy(manager, aicl, lmm, datasets):
    results = []
    with aicl.serving():
        for dataset in datasets:
            trial = Trial(manager, aicl, lmm, dataset, 700)
            result = {"vote": trial.accuracy()}
            trial.start(trial.simulate(1 / len(trial.classes), f"{dataset.name} random"), "random")
            result |= {"random": trial.accuracy(), "random_requests": len(lmm.seen)}
            for name, share in (("good_third", 1 / 3), ("good", 1)):
                trial.start(trial.simulate(0.95, f"{dataset.name} good"), "good", share)
                result[name] = trial.accuracy()
            scores = [p["score"] for p in trial.project.preannotations(trial.labelled).values()]
            results.append(result | {"good_mean_score": round(100 * statistics.mean(scores), 1)})
            print(dataset.name, json.dumps(results[-1]), flush=True)
    print("mean", json.dumps({name: round(statistics.mean(r[name] for r in results), 1) for name in results[0]}))


def faults(manager, aicl, lmm, datasets):
    answered, luck = Counter(), random.Random(0)

    def slowly(fault_share):
        good = trial.simulate(0.95, "faults")

        def respond(seen):
            if (lot := luck.random()) < fault_share:
                return Fault("busy", retry_after=1) if lot < fault_share / 2 else Fault("broken")
            reply = good(seen)
            time.sleep(max(ANSWER_SECONDS - (time.monotonic() - seen.at), 0))
            answered[seen.images[-1]] += 1
            return reply

        return respond

    with aicl.serving():
        trial = Trial(manager, aicl, lmm, datasets[0], 1000 + BUDGET)
        trial.accuracy()
        trial.start(slowly(0), "no faults")
        trial.accuracy()
        seconds = lmm.seen[-1].at + ANSWER_SECONDS - lmm.seen[0].at
        share = len(lmm.seen) / seconds / (CONCURRENCY / ANSWER_SECONDS)
        print(f"no faults: {len(lmm.seen)} requests in {seconds:.1f} s, {share:.0%} of what the concurrency allows")
        print(f"most in flight: {lmm.most_in_flight}", flush=True)

        answered.clear()
        trial.start(slowly(0.2), "faults")
        eventually(lambda: len(answered) > 500, seconds=600)
        aicl.process.kill()
    with aicl.serving():
        report = aicl.wait(trial.project)["lmm"]
        print(
            f"20% faults and a kill: {report['answered']} tasks and {report['checks']} checks answered, "
            f"{sum(report['failures'].values())} lost, {answered.total() - len(answered)} repeated, "
            f"{len(lmm.seen) - answered.total()} faults, accuracy {trial.accuracy()}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["accuracy", "faults"])
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--home", type=Path, help="keeps the embeddings for another run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, FakeLmm().serving() as lmm:
        server = new_label_studio(Path(folder, "label-studio"))
        with server.started():
            manager = User(server.url, server.token)
            variables = {"AICL_LMM": "gemini", "AICL_LMM_URL": lmm.url, "GEMINI_API_KEY": "simulated"}
            home = arguments.home or Path(folder, "aicl")
            aicl = Aicl(home, manager, AICL_LMM_CONCURRENCY=str(CONCURRENCY), **variables)
            {"accuracy": accuracy, "faults": faults}[arguments.benchmark](manager, aicl, lmm, arguments.datasets)


if __name__ == "__main__":
    main()
