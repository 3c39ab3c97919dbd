"""AttentionLSTM, which is all head: its inputs are the features of a video's frames."""

from collections.abc import Sequence
from typing import Any, Literal

import paddle
from paddle import ParamAttr, Tensor, nn
from paddle.nn import functional as F
from paddle.regularizer import L2Decay
from pydantic import PositiveInt

from toolkit.modeling.argument_types import ClassCount, Pair
from toolkit.modeling.heads.base import BaseHead
from toolkit.modeling.losses import is_real
from toolkit.registry import HEADS

_OUTSIDE = -1e9


class _LSTM(nn.LSTM):
    def flatten_parameters(self) -> None:
        """--dry_run builds a model without memory for its weights, which Paddle would try to move here."""
        if not paddle.in_dynamic_mode() or self.weight_ih_l0._is_initialized():
            super().flatten_parameters()


@HEADS.register()
class AttentionLstmHead(BaseHead):
    """Reads pictures and sound with an LSTM each, in both directions, and pools the frames by attention.

    It takes each stream's features `[N, T, width]`, lengths and mask. The lengths say all that the mask does.
    """

    def __init__(
        self,
        num_classes: ClassCount = 3862,
        feature_num: Literal[2] = 2,
        feature_dims: Pair = (1024, 128),
        embedding_size: PositiveInt = 512,
        lstm_size: PositiveInt = 1024,
        hidden_sizes: Pair = (8192, 4096),
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, **kwargs)
        self.streams = [
            (
                self.add_sublayer(f"fc_feature{number}", nn.Linear(width, embedding_size)),
                self.add_sublayer(f"bi_lstm{number}", _LSTM(embedding_size, lstm_size, direction="bidirectional")),
                self.add_sublayer(f"att_fc{number}", nn.Linear(2 * lstm_size, 1)),
            )
            for number, width in enumerate(feature_dims)
        ]
        self.dropout = nn.Dropout(0.5)
        self.fc_out1 = _dense(2 * lstm_size * feature_num, hidden_sizes[0])
        self.fc_out2 = _dense(*hidden_sizes)
        self.fc_logit = _dense(hidden_sizes[1], num_classes)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        pooled = []
        for number, (embed, lstm, attend) in enumerate(self.streams):
            x, lengths = inputs[3 * number], inputs[3 * number + 1].astype("int64").reshape([-1]).clip(min=1)
            if paddle.in_dynamic_mode():
                x = x[:, : int(lengths.max())]
            states = self.dropout(_both_ways(lstm, paddle.tanh(embed(x)), lengths))
            outside = (paddle.arange(x.shape[1]) >= lengths.unsqueeze(1)).astype("float32")
            weights = F.softmax(attend(states).squeeze(2).astype("float32") + _OUTSIDE * outside)
            pooled.append(paddle.matmul(weights.unsqueeze(1), states).squeeze(1))
        return self.fc_logit(paddle.tanh(self.fc_out2(F.relu(self.fc_out1(paddle.concat(pooled, axis=1))))))

    def loss(self, scores: Tensor, labels: Sequence[Tensor], *arguments: Any, **options: Any) -> dict[str, Tensor]:
        """The sum over the batch, against which the config's weight decay was chosen."""
        found = super().loss(scores, labels, *arguments, **options)
        return found | {"loss": found["loss"] * is_real(labels).sum()}


def _dense(source: int, out: int) -> nn.Linear:
    return nn.Linear(source, out, bias_attr=ParamAttr(initializer=nn.initializer.Normal(), regularizer=L2Decay(0.0)))


def _both_ways(lstm: nn.LSTM, x: Tensor, lengths: Tensor) -> Tensor:
    """The states of padded sequences. Those of the padding mean nothing."""
    if paddle.in_dynamic_mode():
        return lstm(x, sequence_length=lengths)[0]
    # The ONNX converter drops the lengths. So the backward states come from a copy that has its padding in front.
    steps = paddle.arange(x.shape[1])
    to_end = (steps.unsqueeze(1) - steps == (x.shape[1] - lengths).reshape([-1, 1, 1])).astype("float32")
    forward, backward = lstm(x)[0], paddle.matmul(to_end, lstm(paddle.matmul(to_end, x))[0], transpose_x=True)
    return paddle.concat([forward[:, :, : lstm.hidden_size], backward[:, :, lstm.hidden_size :]], axis=2)
