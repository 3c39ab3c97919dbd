"""The last step of every training and fit: the model goes into service, and is compared with the one before it."""

from dataclasses import replace

from toolkit.comparing.refit import compare_with_displaced
from toolkit.inference.evaluate import Evaluation
from toolkit.loader.dataset import Dataset
from toolkit.runs.displaced import earlier_run_of
from toolkit.runs.folder import RunFolder
from toolkit.runs.provenance import Provenance
from toolkit.runs.result import Result
from toolkit.runtime.log import for_shell, say_once


def finish(
    folder: RunFolder, result: Result, provenance: Provenance, valid: Dataset | None, evaluation: Evaluation | None
) -> Result:
    folder.finish(provenance.model_copy(update={"scores": result.scores()}))
    result.write_summary()
    if run := earlier_run_of(export := folder.path / "export"):
        command = for_shell("reelkit", "--export", "-w", str(folder.path))
        say_once(f"{export} still serves the model in {run}. To replace it: {command}")
    if valid and evaluation and (found := evaluation.predictions.by_class):
        return replace(result, comparison=compare_with_displaced(folder, valid, found))
    if folder.displaced:
        command = for_shell("reelkit", "--test", "-w", str(folder.displaced), "-w", str(folder.path), "--data", "PATH")
        say_once(f"To compare it with the earlier model: {command}")
    return result
