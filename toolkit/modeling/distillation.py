"""Several 2D recognizers that train together, of which the student is evaluated."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import paddle
from paddle import Tensor, nn

from toolkit.errors import suggest
from toolkit.modeling.heads.base import accuracy
from toolkit.modeling.layers import freeze
from toolkit.modeling.losses import DistillationCELoss, DistillationDMLLoss, is_real, soft_target
from toolkit.modeling.recognizer_base import Model
from toolkit.modeling.recognizers import Recognizer2D
from toolkit.registry import LOSSES, RECOGNIZERS

STUDENT, LABELS = "Student", "GroundTruth"


class _Member(Recognizer2D):
    """Keeps its parts under the state keys `0` and `1`, as released checkpoints do."""

    def _adopt(self, backbone: nn.Layer, head: nn.Layer) -> None:
        self.add_sublayer("0", backbone)
        self.add_sublayer("1", head)

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__({"backbone": "0", "head": "1"}.get(name, name))


class _Term(NamedTuple):
    loss: nn.Layer
    first: str
    second: str


@RECOGNIZERS.register()
class RecognizerDistillation(Model):
    """`models` is a list of `{name: {backbone, head}}`. Each loss compares the two names in its `model_name_pairs`."""

    def __init__(
        self,
        models: list[dict[str, dict[str, Any]]],
        loss: dict[Literal["Train", "Val"], list[dict[str, Any]]],
        freeze_params_list: list[bool] | None = None,
    ) -> None:
        super().__init__()
        members = [item for entry in models for item in entry.items()]
        self.names = [name for name, _ in members]
        frozen = freeze_params_list or [False] * len(members)
        _check_members(members, frozen)
        if not loss.get("Train"):
            raise ValueError("loss.Train must list at least one loss.")
        for (name, parts), is_frozen in zip(members, frozen, strict=True):
            member = self.add_sublayer(name, _Member(parts["backbone"], parts["head"]))
            if is_frozen:
                freeze(member)
        counts = {name: self._sub_layers[name].num_classes for name in self.names}
        if len(set(counts.values())) > 1:
            raise ValueError(f"The models must have the same number of classes, but they have {counts}.")
        student_loss = [{"name": "DistillationCELoss", "model_name_pairs": [STUDENT, LABELS]}]
        self.train_terms = self._terms(loss["Train"], "Train")
        self.valid_terms = self._terms(loss.get("Val") or student_loss, "Val")

    @property
    def student(self) -> Recognizer2D:
        return self._sub_layers[STUDENT]

    @property
    def num_classes(self) -> int:
        return self.student.num_classes

    def classifier_names(self) -> list[str]:
        return [f"{name}.{key}" for name in self.names for key in self._sub_layers[name].classifier_names()]

    def embed(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.student.embed(inputs)

    def check_clip_frames(self, frames: int) -> None:
        self.student.check_clip_frames(frames)

    def train_step(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        return self._step(batch, self.train_terms)

    def val_step(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        return self._step(batch, self.valid_terms)

    def test_step(self, batch: Sequence[Tensor]) -> Tensor:
        return self.student.test_step(batch)

    def _step(self, batch: Sequence[Tensor], terms: list[_Term]) -> dict[str, Tensor]:
        needed = {STUDENT, *(term.first for term in terms), *(term.second for term in terms)}
        outputs = {name: self._sub_layers[name].clip_scores(batch) for name in self.names if name in needed}
        outputs[LABELS] = batch[1:]
        target = soft_target(batch[1:], outputs[STUDENT].shape[-1])
        loss = paddle.add_n([term.loss(outputs[term.first], outputs[term.second]) for term in terms])
        top1, top5 = accuracy(outputs[STUDENT], target)
        # A batch that is only padding has no labels, but its models would still be pulled together.
        return {"loss": loss * is_real(batch[1:]).max(), "top1": top1, "top5": top5}

    def _terms(self, entries: list[dict[str, Any]], mode: str) -> list[_Term]:
        terms = []
        for index, entry in enumerate(entries):
            where, arguments = f"MODEL.loss.{mode}.{index}", dict(entry)
            pair = arguments.pop("model_name_pairs", None)
            if not isinstance(pair, list) or len(pair) != 2:
                raise ValueError(f"{where} needs model_name_pairs: two names, such as [{STUDENT}, {LABELS}].")
            for name, choices in zip(pair, (self.names, [*self.names, LABELS]), strict=True):
                if name not in choices:
                    raise ValueError(f"{where}.model_name_pairs: there is no model '{name}'. {suggest(name, choices)}")
            loss = LOSSES.build(arguments, where=where)
            if isinstance(loss, DistillationDMLLoss if pair[1] == LABELS else DistillationCELoss):
                raise ValueError(
                    f"{where}: DistillationCELoss compares a model with {LABELS}, and DistillationDMLLoss two models. "
                    "Change the name or the pair."
                )
            terms.append(_Term(loss, *pair))
        return terms


def _check_members(members: list[tuple[str, dict[str, Any]]], frozen: list[bool]) -> None:
    names = [name for name, _ in members]
    if STUDENT not in names or len(set(names)) < len(names):
        raise ValueError(f"models must have distinct names, one of them {STUDENT}; they are {names}.")
    if len(frozen) != len(names):
        raise ValueError(f"freeze_params_list has {len(frozen)} entries; give one for each of {names}.")
    for name, parts in members:
        if set(parts) != {"backbone", "head"}:
            raise ValueError(f"Model {name} must have the keys backbone and head, not {sorted(parts)}.")
