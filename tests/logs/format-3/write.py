"""Writes this folder's log and rows.csv. Once format 3 is released, never run it: the log stands for users' logs."""

import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from mock_server import completion, mock_server  # noqa: E402

import steinerscale  # noqa: E402
from steinerscale import api  # noqa: E402
from steinerscale.logs import store, writing  # noqa: E402

NOT_COMPARED = ["run", "started", "finished", "response"]


def write(folder):
    study, log = folder / "study.yaml", folder / "log"
    grader = (folder / "near.py").read_text()
    (folder / "near.py").write_text(grader.replace("0.25 **", "0.5 **"))

    def run(*overrides):
        steinerscale.run(study, log, overrides=overrides)

    # Another label, subset and token limit, which the study then leaves behind. The cut replies are continued.
    run("tasks.0.label=chains", "tasks.1.subset=dev", "max_tokens=12", "rounds=1", "protocol=debate")
    run()
    run("name=mistake", "seed=1", "rounds=1", "protocol=debate")
    api.set_hidden(log, True, runs=["last"])
    run("name=hot", "temperature=1", "rounds=1", "protocol=debate", "models=[gamma]")
    api.set_hidden(log, True, teams=["gamma"])

    # A second study, with another reference, on a server under `max_cost`. Its replies are left in a journal.
    (folder / "other.jsonl").write_text((folder / "chains.jsonl").read_text().replace('"answer": 19', '"answer": 20'))
    with mock_server(lambda _: completion("FINAL: 20", top={"model": "served-1"})) as (base_url, _):
        served = {
            "name": "served",
            "tasks": [{"path": str(folder / "other.jsonl"), "kind": "number", "label": "sums"}],
            "models": [{"id": "served", "version": "1", "price": {"input": 1, "output": 4}}],
            "team_sizes": [2],
            "rounds": 1,
            "max_cost": 1,
            "engine": {"name": "server", "options": {"base_url": base_url}},
        }
        steinerscale.run(served, log)
        with patch.object(store.Journal, "remove"), patch.object(writing.LogWriter, "_keep_writing"):
            steinerscale.run(served, log, overrides=["repeats=2"])

    (folder / "theirs.csv").write_text("item,reference,response\neggs,19,FINAL: 19\neggs,19,FINAL: 24\n")
    steinerscale.import_file(folder / "theirs.csv", "number", log, task="sums", model="theirs")
    (folder / "near.py").write_text(grader)
    api.regrade(log, plugins=folder / "near.py")


if __name__ == "__main__":
    shutil.rmtree(HERE / "log", ignore_errors=True)
    with tempfile.TemporaryDirectory() as temporary:
        copy = Path(shutil.copytree(HERE, Path(temporary, "project"))).resolve()
        write(copy)
        for record in copy.glob("log/runs/*.json"):
            record.write_text(record.read_text().replace(str(copy), "/moved/away"))
        shutil.copytree(copy / "log", HERE / "log")
    steinerscale.read_logs(HERE / "log").drop(columns=NOT_COMPARED).to_csv(HERE / "rows.csv", index=False)
