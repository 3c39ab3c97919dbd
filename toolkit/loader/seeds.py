"""Random numbers that depend on what they are for, and never on what was drawn before."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    SAMPLE = 1
    ORDER = 2
    MIX = 3
    HOLD_OUT = 4
    BACKGROUND = 5


def generator(seed: int, purpose: Purpose, *position: int) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, *position])
