"""The last step of every training and fit: the model goes into service."""

from toolkit.inference.evaluate import Evaluation
from toolkit.loader.dataset import Dataset
from toolkit.runs.folder import RunFolder
from toolkit.runs.provenance import Provenance
from toolkit.runs.result import Result


def finish(
    folder: RunFolder, result: Result, provenance: Provenance, valid: Dataset | None, evaluation: Evaluation | None
) -> Result:
    folder.finish(Provenance(**dict(provenance.stored(), scores=result.scores())))
    result.write_summary()
    return result
