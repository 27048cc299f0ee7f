"""Studies: resuming, and running on a Dask cluster."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from distributed import LocalCluster

from rheedd.cli.training_common import framed
from rheedd.config import Config
from rheedd.label.label_file import write_labels
from rheedd.train.recipe import Recipe
from rheedd.train.study_design import folds
from rheedd.train.study_runner import dask_executor, fold_name, local_executor, run_study
from tests.train.labs import make_wafer

RECIPE = Recipe(steps=2, batch_size=8)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    first = make_wafer(folder, 0)
    labels = [first, replace(first, video=shutil.copy(first.video, folder / "copy.mp4"), wafer="copy")]
    write_labels(folder / "labels.csv", labels)
    return folder, labels


def test_an_interrupted_study_runs_only_what_is_missing(lab, tmp_path):
    first, _ = folds(lab[1], framed(RECIPE, Config(), lab[1]), [1], 2)
    with ThreadPoolExecutor(1) as executor:
        run_study([first], tmp_path, executor)
    (stored,) = tmp_path.iterdir()
    content = stored.read_bytes()
    options = ["--recipe", "fast", "--steps", "2", "--batch-size", "8", "--repeats", "2", "--trust-labels"]
    command = [
        sys.executable,
        "-m",
        "rheedd",
        "evaluate",
        lab[0] / "labels.csv",
        "--study",
        tmp_path,
        "--json",
    ]
    done = subprocess.run(command + options, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert stored.read_bytes() == content  # a second run would differ in its training time
    assert (len(list(tmp_path.glob("*.json"))), len(list(tmp_path.glob("*.png")))) == (2, 3)
    result = json.loads(done.stdout)
    low, high = result["bare_mae_interval_deg"]
    assert (result["split"], result["runs"]) == ("1/1", 2)
    assert low <= result["bare_mae_deg"] <= high


def test_an_error_ends_the_running_folds():
    with pytest.raises(KeyboardInterrupt), local_executor(1) as executor:
        executor.submit(int).result()
        endless = executor.submit(time.sleep, 3600)
        raise KeyboardInterrupt
    assert endless.done()


def test_a_changed_label_or_setting_is_another_fold(lab):
    (fold,) = folds(lab[1], RECIPE, [1], 1)
    relabelled = replace(fold, held_out=(replace(fold.held_out[0], zero_frame=3),))
    longer = replace(fold, recipe=fold.recipe.model_copy(update={"steps": 3}))
    assert len({fold_name(fold), fold_name(relabelled), fold_name(longer)}) == 3


def test_folds_run_on_a_dask_cluster(lab, tmp_path):
    planned = folds(lab[1], RECIPE, [1], 2)
    settings = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, dask_executor(cluster.scheduler_address) as executor:
        runs = run_study(planned, tmp_path, executor)
        assert cluster.scheduler.n_tasks >= 2
    assert [run.held_out_wafers for run in runs] == [[fold.held_out[0].wafer] for fold in planned]
    assert all(run.scores[0].status == "locked" for run in runs)
