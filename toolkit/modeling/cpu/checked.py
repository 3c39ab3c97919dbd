"""Where this package may run. It calls a C library by hand and reads private attributes of Paddle's layers."""

import ctypes
import logging
import os
import platform
from pathlib import Path

import paddle

log = logging.getLogger(__name__)

# Paddle's release series, each with its oneDNN's. Add one once tests/modeling/cpu passes under REELKIT_ONEDNN=1.
CHECKED_VERSIONS = {("3.3", "3.6")}
CHECKED_PLATFORMS = {("Linux", "x86_64")}


def open_checked_library() -> ctypes.CDLL | None:
    """Paddle's copy of oneDNN, or None if Paddle's own kernels should do the work."""
    choice, path = os.environ.get("REELKIT_ONEDNN"), Path(paddle.__file__).parent / "libs" / "libdnnl.so.3"
    if choice == "0" or (platform.system(), platform.machine()) not in CHECKED_PLATFORMS or not path.is_file():
        return None
    dnnl = ctypes.CDLL(str(path))
    dnnl.dnnl_version.restype = ctypes.POINTER(ctypes.c_int * 2)
    versions = ".".join(paddle.__version__.split(".")[:2]), "{}.{}".format(*dnnl.dnnl_version().contents)
    if choice == "1" or versions in CHECKED_VERSIONS:
        return dnnl
    log.warning(
        "The fast CPU kernels have not been checked against Paddle %s with oneDNN %s, so Paddle's slower ones are "
        "used. Install Paddle %s, or set REELKIT_ONEDNN=1 to use them unchecked.",
        *(*versions, max(CHECKED_VERSIONS)[0]),
    )
    return None
