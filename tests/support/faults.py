"""A head, for `imports:`, that goes wrong on cue: FAULT="action rank call" acts at that training call of that rank."""

import os
import signal
import time

import paddle

from toolkit import HEADS, DataError
from toolkit.modeling.heads.segments import TSMHead
from toolkit.runtime.ranks import rank


def stall():
    time.sleep(600)


def refuse():
    raise DataError("clip.mp4 is cursed")


def announce():
    """Tell the test that training is under way, and give it time to act."""
    with open(os.environ["FAULT_CUE"], "w") as cue:
        cue.write(str(os.getpid()))
    time.sleep(2)


ACTIONS = {
    "SIGINT": lambda: signal.raise_signal(signal.SIGINT),
    "SIGTERM": lambda: signal.raise_signal(signal.SIGTERM),
    "die": lambda: signal.raise_signal(signal.SIGKILL),
    "freeze": lambda: signal.raise_signal(signal.SIGSTOP),
    "stall": stall,
    "refuse": refuse,
    "announce": announce,
}


@HEADS.register()
class HeadWithASpare(TSMHead):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.spare = self.create_parameter([4, 4])


@HEADS.register()
class FaultyHead(TSMHead):
    calls = 0

    def forward(self, x, num_seg=1):
        action, culprit, call = os.environ.get("FAULT", "none -1 0").split()
        if self.training != action.endswith("_in_validation") and rank() == int(culprit):
            self.calls += 1
            if (action == "nan_once" and self.calls == int(call)) or (action == "nan" and self.calls >= int(call)):
                return super().forward(x, num_seg) * paddle.full([], float("nan"))
            if action == "dawdle":  # For as long as the test keeps its cue.
                time.sleep(2 * os.path.exists(os.environ["FAULT_CUE"]))
            elif self.calls == int(call) and action == "die_in_backward":  # Once the other rank waits for gradients.
                x.register_hook(lambda _: time.sleep(1) or ACTIONS["die"]())
            elif self.calls == int(call):
                ACTIONS[action.removesuffix("_in_validation")]()
        return super().forward(x, num_seg)
