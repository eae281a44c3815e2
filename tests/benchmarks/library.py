"""The library and `aicl predict` on a folder of any size, with a stand-in for the encoder, whose speed is known.

python -m tests.benchmarks.library DATASET FILES
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from aicl.bench.datasets import Dataset
from aicl.labeller import Labeller
from tests.benchmarks.importing import write_files
from tests.support import stand_ins
from tests.support.users import AICL

PICKS = 70


def measure(dataset, count, scratch):
    variables, seconds = stand_ins.installed(scratch), {}
    sys.path.append(str(scratch))
    write_files(dataset, count, folder := scratch / "images")

    def timed(name, action):
        started, outcome = time.perf_counter(), action()
        seconds[name] = round(time.perf_counter() - started, 1)
        return outcome

    def label_the_picks():
        for file in labeller.picks(PICKS):
            labeller.label(file, dataset.rows[int(file.stem) % len(dataset.rows)].label[0])

    labeller = timed("reading", lambda: Labeller(folder, dataset.question.classes, "standin:0"))
    timed("picks", label_the_picks)
    timed("predictions", labeller.predictions)
    timed("save", lambda: labeller.save(scratch / "model.aicl"))
    command = [AICL, "predict", scratch / "model.aicl", folder, "--output", scratch / "labels.csv"]
    timed("aicl predict", lambda: subprocess.run(command, env=os.environ | variables, check=True, capture_output=True))
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Dataset.read(Path(sys.argv[1])), int(sys.argv[2]), Path(scratch))))
