"""The choice between a GPU and the CPU."""

import builtins
import logging
import os
import warnings
from functools import cache
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from types import ModuleType
from typing import Any

from toolkit.runtime.cpu import keep_freed_memory, threads
from toolkit.runtime.signals import reclaim_sigterm

log = logging.getLogger(__name__)

# Paddle gives these on every run, and there is nothing to do about them.
warnings.filterwarnings("ignore", "No ccache found|When training, we now always track|Current global rank .* is not in")
warnings.filterwarnings("ignore", r"\s*Non compatible API")  # Paddle 3.2 says so wherever PyTorch's call differs.


@cache
def choose_device() -> str:
    """Put Paddle on this rank's GPU if it has one, else on the tuned CPU. Returns "gpu" or "cpu"."""
    paddle = _import_paddle()
    cuda_build = paddle.device.is_compiled_with_cuda()
    if cuda_build and paddle.device.cuda.device_count() > 0:
        paddle.set_device(f"gpu:{os.environ.get('FLAGS_selected_gpus', '0').split(',')[0]}")  # noqa: SIM112
        return "gpu"
    if not cuda_build and any(distributions(name="paddlepaddle-gpu")):
        log.warning(
            "The CPU build of Paddle has overwritten the GPU build, as happens when Reelkit or an extra is installed "
            "after it. Run pip uninstall paddlepaddle paddlepaddle-gpu, then install paddlepaddle-gpu again."
        )
    elif not cuda_build and _has_nvidia_gpu():
        log.warning(
            "This machine has an NVIDIA GPU, but Paddle is the CPU build. To use the GPU, uninstall paddlepaddle "
            "and install paddlepaddle-gpu 3.x: https://www.paddlepaddle.org.cn/en/install/quick"
        )
    paddle.set_device("cpu")
    keep_freed_memory()
    # Paddle starts on one thread if it was imported before the toolkit.
    paddle.base.core.set_num_threads(threads())
    return "cpu"


def _import_paddle() -> ModuleType:
    """On import, Paddle prints advice against our thread count, and turns on every library's INFO lines."""
    real_print, root_level = builtins.print, logging.getLogger().level

    def filtered_print(*values: Any, **options: Any) -> None:
        if "OMP_NUM_THREADS" not in str(values[:1]):
            real_print(*values, **options)

    builtins.print = filtered_print
    try:
        return import_module("paddle")
    finally:
        builtins.print = real_print
        logging.getLogger().setLevel(root_level)
        reclaim_sigterm()


def _has_nvidia_gpu() -> bool:
    if os.name == "nt":
        return Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "nvcuda.dll").exists()
    return any(Path("/dev").glob("nvidia[0-9]*")) or Path("/usr/lib/wsl/lib/nvidia-smi").exists()
