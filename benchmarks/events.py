"""`--events` on one core: its speed on 720p against real time, and its peak memory against a video ten times as long.

Each measure is a whole command, start-up included. Without `--weights`, a no-config model is first fitted to generated
recordings. A model's cost depends on the descriptors that its fit chose, so give the weights that you mean to use.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from harness import Table, add_rows_option

FPS, LOOP_SECONDS = 25, 10
RANGES = {"across": (1, 4), "down": (6, 9)}
REELKIT = (sys.executable, "-m", "toolkit")


def scene(size: tuple[int, int], seed: int) -> Iterator[np.ndarray]:
    """A textured room with a camera's noise, in which a disc moves during each of the ranges."""
    rng, (width, height) = np.random.default_rng(seed), size
    room = cv2.resize(rng.integers(40, 160, (36, 64, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)
    noises, lane = rng.integers(0, 6, (7, height, width, 3), np.uint8), rng.uniform(0.3, 0.7)
    for number in range(FPS * LOOP_SECONDS):
        frame = cv2.add(room, noises[number % len(noises)])
        for name, (start, end) in RANGES.items():
            if 0 <= (done := (number / FPS - start) / (end - start)) < 1:
                x, y = (done, lane) if name == "across" else (lane, done)
                cv2.circle(frame, (round(x * width), round(y * height)), height // 8, (240, 220, 200), -1)
        yield frame


def encode(path: Path, frames: Iterable[np.ndarray], size: tuple[int, int]) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "g": str(2 * FPS)})
        stream.width, stream.height = size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def repeated(loop: Path, seconds: int) -> Path:
    path = loop.with_name(f"{loop.stem}_{seconds}.mkv")
    with av.open(str(path), "w") as container:
        for start in range(0, seconds, LOOP_SECONDS):
            with av.open(str(loop)) as source:
                if not start:
                    stream = container.add_stream_from_template(source.streams.video[0])
                for packet in (packet for packet in source.demux() if packet.size):
                    shift = round(start / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    container.mux(packet)
    return path


def fitted(folder: Path, budget: float) -> Path:
    rows, size = ["video,start,end,label"], (320, 180)
    for seed in range(8):
        encode(folder / f"room{seed}.mp4", scene(size, seed), size)
        rows += [f"room{seed}.mp4,{start},{end},{name}" for name, (start, end) in RANGES.items()]
    (folder / "rooms.csv").write_text("\n".join(rows))
    command = [*REELKIT, "--data", "rooms.csv", "--budget", str(budget)]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder / "output" / "rooms" / "rooms_best.pdparams"


def cost(weights: Path, video: Path, piped: bool = False) -> tuple[float, float]:
    """The command's seconds and its peak megabytes."""
    command = [*REELKIT, "--predict", "-" if piped else str(video), "-w", str(weights), "--events", "--json"]
    with ExitStack() as stack:
        feed = stack.enter_context(subprocess.Popen(["cat", video], stdout=subprocess.PIPE)).stdout if piped else None
        started = time.perf_counter()
        child = subprocess.Popen(command, stdin=feed, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def seconds_of(weights: Path, video: Path) -> float:
    return cost(weights, video)[0]


def megabytes_of(weights: Path, video: Path, piped: bool) -> float:
    return cost(weights, video, piped)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, help="weights or an export")
    parser.add_argument("--budget", type=float, default=0.7, help="minutes for the fit, without --weights")
    parser.add_argument("--seconds", type=int, default=60, help="of the 720p video; a multiple of 10")
    parser.add_argument("--memory_seconds", type=int, default=20, help="of the shorter video, at 360p")
    parser.add_argument("--repeats", type=int, default=1)
    add_rows_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        weights = options.weights or fitted(Path(scratch), options.budget)
        hd, small = (
            encode(Path(scratch, f"{size[1]}p.mp4"), scene(size, seed=99), size) for size in ((1280, 720), (640, 360))
        )
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        table = Table("Events", options.repeats, options.rows)
        speed = partial(seconds_of, weights, repeated(hd, options.seconds))
        work = f"speed: {options.seconds} s of 720p H.264 at {FPS} fps"
        table.compare(work, speed, {"real time": lambda: options.seconds}, unit="s", warm_up=False)
        short, long = (repeated(small, times * options.memory_seconds) for times in (1, 10))
        for kind, piped in (("file", False), ("pipe", True)):
            ours, baseline = (partial(megabytes_of, weights, video, piped) for video in (long, short))
            work = f"memory: {10 * options.memory_seconds} s from a {kind}"
            table.compare(work, ours, {"a tenth as long": baseline}, unit="MB", warm_up=False)


if __name__ == "__main__":
    main()
