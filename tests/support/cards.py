"""Whether the tests of `make test-gpu` can run. As a script, it exits with the reason if they cannot."""

import os
import sys

ON_CPU = os.environ.get("REELKIT_TEST_ON_CPU") == "1"


def obstacle():
    if ON_CPU:
        return None
    try:
        from toolkit.runtime.device import choose_device

        if choose_device() == "gpu":
            return None
    except ImportError as error:
        return f"{sys.executable} cannot import {error.name}. Install Reelkit and then paddlepaddle-gpu: see README.md."
    if sys.modules["paddle"].device.is_compiled_with_cuda():
        return "Paddle finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    return (
        f"These tests need a GPU, and {sys.executable} has Paddle's CPU build. Replace it with paddlepaddle-gpu: see "
        "README.md. REELKIT_TEST_ON_CPU=1 runs them on the CPU, which proves nothing about a GPU."
    )


if __name__ == "__main__":
    sys.exit(obstacle())
