"""CPU time of INT8 exports and of the no-config mode's frozen networks, and of `--predict` from process start.

The exports are made once, which takes minutes, and kept in --folder. They have pretrained backbones and new heads.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Measure, Table, add_rows_option, cpu_ms, wall_ms

from toolkit import Predictor, build_model, export, get_config
from toolkit.config.node import plain
from toolkit.fitting.descriptors.networks import Dino, ResNetFeatures, XClip
from toolkit.runtime.device import choose_device
from toolkit.runtime.files import cache_home

ROOT = Path(__file__).parents[1]
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
TWO_CLASSES = "MODEL.head.num_classes=2"
FROZEN = [
    ("DINOv2-small", Dino(count=8, bfloat16=True)),
    ("DINOv2-small", Dino(count=1, bfloat16=True)),
    ("ResNet-50", ResNetFeatures(count=8, bfloat16=True)),
    ("ResNet-50", ResNetFeatures(count=1, bfloat16=True)),
    ("ResNet-18", ResNetFeatures(count=8, size=96, depth=18, bfloat16=True)),
    ("X-CLIP", XClip(count=8, bfloat16=True)),
]


class Torch:
    """A process that runs inference_baselines.py."""

    def __init__(self, process: subprocess.Popen) -> None:
        self._process = process

    def measures(self, name: str, items: int, **work: Any) -> dict[str, Measure]:
        from toolkit.modeling.cpu.onednn import has_bfloat16

        precisions = ["float32", "bfloat16"] if has_bfloat16() else ["float32"]
        return {f"PyTorch {each}": partial(self._cost, items, name=name, precision=each, **work) for each in precisions}

    def _cost(self, items: int, **request: Any) -> float:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            sys.exit("The baseline needs torch and transformers. Install them, or name another Python with --torch.")
        return float(answer) / items


@contextmanager
def torch_in(python: str) -> Iterator[Torch]:
    command = [python, str(Path(__file__).with_name("inference_baselines.py")), sysconfig.get_path("purelib")]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | KEEP_FREED_MEMORY, **pipes) as process:
        yield Torch(process)


def exported(recipe: str, precision: str, data: Path, folder: Path) -> Path:
    from toolkit.modeling.weights.files import write_weights
    from toolkit.modeling.weights.state import state_arrays

    if not (folder / f"{recipe}-{precision}" / "export" / "model.onnx").exists():
        cfg = get_config(recipe, [f"output_dir={folder / f'{recipe}-{precision}'}", TWO_CLASSES])
        if not (weights := folder / f"{recipe}.pdparams").exists():
            model = build_model(cfg.MODEL)
            # One class is always ahead, so how much stays in float depends on the features alone.
            model.state_dict()[model.classifier_names()[1]].set_value(np.float32([1, 0]))
            write_weights(weights, state_arrays(model), {"config": plain(cfg)})
        export(weights, "onnx", precision=precision, data=data if precision == "int8" else None, config=cfg)
    return folder / f"{recipe}-{precision}" / "export"


def predicting(export_folder: Path, files: list[str]) -> Measure:
    predictor = Predictor(export_folder)
    return cpu_ms(lambda: [predictor.predict(file) for file in files], len(files))


def frozen_rows(table: Table, torch: Torch) -> None:
    from toolkit.fitting.frozen import frozen_network, run_network

    for name, descriptor in FROZEN:
        if table.wants(work := f"Frozen {name}, {descriptor.count} x {descriptor.size} px"):
            clips = [np.random.default_rng(0).integers(0, 256, descriptor.shape, np.uint8)]
            ours = cpu_ms(partial(run_network, frozen_network(descriptor), clips), descriptor.count)
            table.compare(work, ours, torch.measures(name, descriptor.count, shape=descriptor.shape))


def whole_command(checkout: Path, export_folder: Path, file: str, bytecode: Path, cpu: bool) -> Measure:
    """With compiled bytecode, as after `pip install`."""
    command = [sys.executable, "-m", "toolkit", "--predict", file, "-w", str(export_folder)]
    env = os.environ | {
        "PYTHONPATH": str(checkout),
        "PYTHONPYCACHEPREFIX": str(bytecode),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    run = partial(subprocess.run, command, cwd=checkout, env=env, check=True, capture_output=True)

    def cpu_of_child() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run()
        return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 1000

    return cpu_of_child if cpu else wall_ms(run)


def start_rows(table: Table, args: argparse.Namespace, recipe: str, data: Path, file: str) -> None:
    """The earlier checkout runs its own float32 export of the same weights."""
    for precision, clock in ((precision, clock) for precision in ("float32", "int8") for clock in ("CPU", "wall")):
        if not table.wants(work := f"Start: {recipe}, {precision}, {clock}"):
            continue
        ours, theirs = exported(recipe, precision, data, args.folder), args.folder / f"{recipe}-earlier"
        if not (theirs / "export" / "model.onnx").exists():
            # With its own recipe, since it may not know every key of the config that these weights store.
            words = ["--export", "--format", "onnx", "-c", recipe, "-w", f"{args.folder / recipe}.pdparams"]
            words += ["-o", TWO_CLASSES, "-o", f"output_dir={theirs}"]
            subprocess.run([sys.executable, "-m", "toolkit", *words], cwd=args.earlier, check=True, capture_output=True)
        measure = partial(whole_command, file=file, bytecode=args.folder / "bytecode", cpu=clock == "CPU")
        table.compare(work, measure(ROOT, ours), {"earlier, float32": measure(args.earlier, theirs / "export")})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = partial(parser.add_argument, type=lambda text: Path(text).resolve())
    add("--shared", default=str(ROOT.parent / "shared"), help="holds data/hymenoptera, data/weizmann and data/clips")
    add("--folder", default=str(cache_home() / "benchmarks" / "inference"))
    add("--earlier", help="another checkout, whose --predict is the baseline from process start")
    parser.add_argument("--torch", default=sys.executable, help="a Python that has torch and transformers")
    parser.add_argument("--repeats", type=int, default=5)
    add_rows_option(parser)
    args = parser.parse_args()
    choose_device()
    pictures, videos = args.shared / "data" / "hymenoptera" / "val", args.shared / "data" / "weizmann" / "val"
    files, clip = sorted(map(str, pictures.glob("*/*.jpg")))[::20], str(args.shared / "data/clips/arm_wrestling.mp4")
    table = Table(
        f"Inference on {os.environ['OMP_NUM_THREADS']} thread(s), for each picture or clip", args.repeats, args.rows
    )
    with torch_in(args.torch) as torch:
        if table.wants(work := "INT8 DINOv2-small, file to scores"):
            ours = predicting(exported("dinov2_small", "int8", pictures, args.folder), files)
            table.compare(work, ours, torch.measures("DINOv2-small", len(files), files=files))
        frozen_rows(table, torch)
    if table.wants(work := "INT8 TSM ResNet-50, file to scores"):
        small_clip = [str(min(videos.glob("*/*")))]
        ours, usual = (
            predicting(exported("tsm_r50", each, videos, args.folder), small_clip) for each in ("int8", "float32")
        )
        table.compare(work, ours, {"our float32 export": usual})
    if args.earlier:
        start_rows(table, args, "tsm_r50", videos, clip)
        start_rows(table, args, "dinov2_small", pictures, files[0])


if __name__ == "__main__":
    main()
