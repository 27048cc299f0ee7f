"""Runs folds through an executor, and keeps each result in a folder, so that a study can be resumed.

A result's file name holds a digest of its recipe, videos and labels. Studies can therefore share a folder,
and a changed label or setting is never answered from an old result.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from rheedd.errors import InputError, RheeddError
from rheedd.files import replacing
from rheedd.measure.model import Model
from rheedd.train.provenance import digest
from rheedd.train.scoring import score_video
from rheedd.train.study_design import Fold, FoldResult, wafers_of

CONNECT_TIMEOUT_S = 10


@contextmanager
def local_executor(jobs: int) -> Iterator[Executor]:
    """Processes that share this machine's cores."""
    threads = max(1, (os.cpu_count() or 1) // jobs)
    context = multiprocessing.get_context("spawn")  # a forked process cannot use CUDA
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, context, _start_worker, (threads,)) as executor:
        try:
            yield executor
        except BrokenProcessPool as error:
            raise RheeddError(
                "a fold was killed, perhaps for memory: lower --jobs or --batch-size"
            ) from error
        finally:
            # After an error or Ctrl-C, the pool would first finish its folds, which can take hours.
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Its workers need rheedd, and the videos and the study's folder at the same paths."""
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise RheeddError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]


def run_study(
    folds: Sequence[Fold],
    folder: Path,
    executor: Executor,
    finished: Callable[[FoldResult], None] = lambda run: None,
) -> list[FoldResult]:
    """The result of each fold, in order. `finished` is told of each, stored ones first."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder.absolute() / f"{fold_name(fold)}.json" for fold in folds]
    runs = {path: _stored(path) for path in paths if path.exists()}
    for run in runs.values():
        finished(run)
    waiting = {
        executor.submit(run_fold, fold, path): path
        for fold, path in zip(folds, paths, strict=True)
        if path not in runs
    }
    try:
        for future in as_completed(waiting):
            runs[waiting[future]] = future.result()
            finished(future.result())
    finally:
        for future in waiting:
            future.cancel()
    return [runs[path] for path in paths]


def fold_name(fold: Fold) -> str:
    key = digest(fold.recipe, [*fold.training, *fold.held_out])
    return f"{fold.recipe.name}-{len(wafers_of(fold.training))}-{fold.repeat}-{key}"


def run_fold(fold: Fold, path: Path) -> FoldResult:
    """Trains and scores. The worker stores the result, so it is kept even if the study is interrupted."""
    from rheedd.train.training import train_model

    with tempfile.TemporaryDirectory() as scratch:
        model_path = Path(scratch, "model.onnx")
        trained = train_model(fold.training, fold.recipe, model_path, checkpoints=path.parent)
        model = Model(model_path)
    run = FoldResult(
        recipe=fold.recipe,
        repeat=fold.repeat,
        training_wafers=wafers_of(fold.training),
        held_out_wafers=wafers_of(fold.held_out),
        training_s=trained.seconds,
        device=trained.device,
        scores=[
            score_video(model, label, fold.recipe.preparation, fold.recipe.fps) for label in fold.held_out
        ],
    )
    with replacing(path) as draft:
        draft.write_text(run.model_dump_json(), encoding="utf-8")
    return run


def _stored(path: Path) -> FoldResult:
    try:
        return FoldResult.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged, or from a newer rheedd; delete it to run that fold again"
        ) from error


def _start_worker(threads: int) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))  # torch is not imported yet
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """An orphan would go on training, and share its checkpoint with the resumed study."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
