"""The process that runs Paddle's launcher, with workarounds for Paddle 3.2 and 3.3.

The launcher writes its whole environment to three kinds of log file, lets `POD_IP` and `PADDLE_*` override its flags,
and renames `http_proxy` and `https_proxy`. So it gets almost no environment, and each rank fetches the real one from
the parent (see `lifeline`). It also asks DNS for this machine's name, though it is told the address.
"""

import os
import shutil
import sys
import threading

_NEEDED = ("LD_LIBRARY_PATH", "PYTHONHOME", "PORT_RANGE")  # By Python to start, and by the launcher to choose ports.


def run_launcher() -> None:
    """The arguments are the launcher's own."""
    threading.Thread(target=_follow_parent, name="lifeline", daemon=True).start()
    import paddle
    from paddle.distributed.launch.context.node import Node
    from paddle.distributed.launch.main import launch

    for name in list(os.environ):
        # With this variable, the launcher would look for a GPU for each rank even in Paddle's CPU build.
        chooses_gpus = name == "CUDA_VISIBLE_DEVICES" and paddle.device.is_compiled_with_cuda()
        if name not in _NEEDED and not chooses_gpus:
            del os.environ[name]
    Node.get_host_ip = lambda _: _option("--host")
    launch()


def _option(name: str) -> str:
    return sys.argv[sys.argv.index(name) + 1]


def _follow_parent() -> None:
    """Without its parent, a launcher that waits for other nodes would wait for ever."""
    os.read(0, 1)
    shutil.rmtree(_option("--log_dir"), ignore_errors=True)
    os._exit(1)
