"""DALI's two graphs: one decodes videos, the other images. Both then resample a box and mirror it."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, types

from toolkit.loader.pipeline.view import View

logger = logging.getLogger(__name__)

_CPU_CODECS = {"vp8", "vp9", "mjpeg"}
_GPU_CODECS = {*_CPU_CODECS, "h264", "hevc", "mpeg4", "av1"}
_GEOMETRY = ("start", "end", "size", "mirror")


@dataclass(frozen=True, eq=False)
class Request:
    """One clip to make: from the bytes of one video, or of an image for each frame."""

    files: list[np.ndarray]
    video: bool
    view: View
    source_size: tuple[int, int]

    def inputs(self) -> dict[str, list[np.ndarray]]:
        """The graph's inputs, with an entry for each file. Corners are shares of the picture, height first."""
        box, window = self.view.box.scaled(1 / self.source_size[0], 1 / self.source_size[1]), self.view.window
        shared = {
            "start": np.array([box.top, box.left], np.float32),
            "end": np.array([box.top + box.height, box.left + box.width], np.float32),
            "size": np.array([window.height, window.width], np.float32),
            "mirror": np.array(self.view.mirrored, np.int32),
        }
        if self.video:
            shared["frames"] = np.array(self.view.frames, np.int32)
        return {"encoded": self.files} | {name: [value] * len(self.files) for name, value in shared.items()}


class Graphs:
    """Runs on the GPU numbered `gpu`, or on the CPU. Threads take turns."""

    def __init__(self, gpu: int | None, threads: int) -> None:
        self.codecs = _CPU_CODECS if gpu is None else _GPU_CODECS
        self._gpu, self._threads = gpu, threads
        self._built: dict[tuple[bool, bool], Any] = {}
        self._lock = threading.Lock()
        self._warned = False

    def render(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """A clip [T, H, W, 3] for each request. They must be all videos or all images. Raises RuntimeError."""
        inputs = [request.inputs() for request in requests]
        fed = {name: [value for one in inputs for value in one[name]] for name in inputs[0]}
        kind = requests[0].video, requests[0].view.resampling.filter.cubic
        with self._lock:
            # A graph that has failed cannot run again, so it is put back only after a success.
            graph = self._built.pop(kind, None)
            if graph is None or graph.max_batch_size < len(fed["encoded"]):
                graph = self._build(*kind, capacity=len(fed["encoded"]))
            (output,) = graph.run(**fed)
            pictures = iter([np.array(sample) for sample in output.as_cpu()])
            self._built[kind] = graph
        if requests[0].video:
            return list(pictures)
        return [np.stack([next(pictures) for _ in request.files]) for request in requests]

    def note_fallback(self, what: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("DALI cannot decode %s. Such samples go through the usual decoder.", what)

    def _build(self, video: bool, cubic: bool, capacity: int) -> Any:
        graph = Pipeline(capacity, self._threads, self._gpu, prefetch_queue_depth=1)
        device = "cpu" if self._gpu is None else "mixed"
        with graph:
            encoded = fn.external_source(name="encoded", dtype=types.UINT8)
            start, end, size, mirror = (fn.external_source(name=name) for name in _GEOMETRY)
            if video:
                pictures = fn.decoders.video(encoded, frames=fn.external_source(name="frames"), device=device)
            else:
                pictures = fn.decoders.image(encoded, output_type=types.RGB, device=device)
            interpolation = types.INTERP_CUBIC if cubic else types.INTERP_LINEAR
            resized = fn.resize(
                pictures, size=size, roi_start=start, roi_end=end, roi_relative=True, interp_type=interpolation
            )
            graph.set_outputs(fn.flip(resized, horizontal=mirror))
        graph.build()
        return graph
