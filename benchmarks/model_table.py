"""Print the size and cost of every recipe, as the table in docs/models.md.

    python -m benchmarks.model_table [RECIPE ...]

Each model is built as a static graph at its test size and never run, so this reads no data or weights. As in the
papers, a FLOP is one multiply-add of a convolution or a matrix product, those of attention included.
"""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

from toolkit import build_model, get_config
from toolkit.loader.media.source import ArraySource
from toolkit.loader.pipeline.build import build_pipeline, evaluation_rng, evaluation_views

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
RECIPES = (
    "quickstart.yaml",
    "video/*.yaml",
    "image/*.yaml",
    "auto/image.yaml",
    "auto/video.yaml",
    "auto/*_scratch.yaml",
)
HEADER = "| Recipe | Backbone | Input | Test views | Parameters (M) | GFLOPs a view |\n|---|---|---|--:|--:|--:|"


def multiply_adds(op: Any) -> int:
    kind = op.name().removeprefix("pd_op.")
    if kind in ("conv2d", "conv3d", "depthwise_conv2d"):
        terms = math.prod(op.operand_source(1).shape[1:])
    elif kind in ("matmul", "linear_v2"):
        terms = op.operand_source(0).shape[-2 if op.attrs().get("transpose_x") else -1]
    else:
        return 0
    return terms * math.prod(op.result(0).shape)


def measure(model_cfg: Any, shapes: list[tuple[int, ...]]) -> tuple[int, int]:
    """Parameters and FLOPs. Of a distillation, the student's."""
    import paddle

    paddle.enable_static()
    program = paddle.static.Program()
    with paddle.static.program_guard(program, paddle.static.Program()):
        model = build_model(model_cfg, pretrained=False)
        model = getattr(model, "student", model)
        model.eval()
        model([paddle.static.data(f"x{index}", [1, *shape]) for index, shape in enumerate(shapes)], mode="test")
    weights = [value for name, value in model.named_parameters() if not name.endswith(("._mean", "._variance"))]
    return sum(math.prod(value.shape) for value in weights), sum(map(multiply_adds, program.global_block().ops))


def row(recipe: str | Path) -> str:
    cfg = get_config(recipe)
    pipeline = build_pipeline(cfg.PIPELINE.test)
    source = ArraySource(np.zeros((1, 48, 64, 3), np.uint8))
    views = pipeline.run(source, evaluation_rng(0), views=evaluation_views(cfg.DATASET.test)).pixels
    parameters, flops = measure(cfg.MODEL, [part.shape for part in pipeline.inputs.item(views[:1])])
    folder = "auto/" if Path(recipe).parent.name == "auto" else ""
    size = " x ".join(map(str, views.shape[1 if views.shape[1] > 1 else 2 : 4]))
    cells = (
        f"`{folder}{Path(recipe).stem}`",
        backbone_name(cfg),
        size,
        len(views),
        f"{parameters / 1e6:.1f}",
        f"{flops / 1e9:.2f}",
    )
    return f"| {' | '.join(map(str, cells))} |"


def backbone_name(cfg: Any) -> str:
    members = {name: member for entry in cfg.MODEL.get("models", []) for name, member in entry.items()}
    return members.get("Student", cfg.MODEL).backbone.name


if __name__ == "__main__":
    print(HEADER)
    for name in sys.argv[1:] or [path for pattern in RECIPES for path in sorted(CONFIGS.glob(pattern))]:
        print(row(name), flush=True)
