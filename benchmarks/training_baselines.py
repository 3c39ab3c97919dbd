"""TSM ResNet-50 as one would write it in plain Paddle and in PyTorch, behind the usual decord and Pillow loader.

training.py runs this in a process of its own. It imports nothing of Reelkit, whose settings would speed Paddle up.
It prints the seconds a clip of each round, as JSON.
"""

import argparse
import importlib
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from loading_baselines import CROP, FRAMES, MEAN, SHORT_SIDE, STD, decord_clip
from PIL import Image

CLASSES = 400
STAGE_BLOCKS = (3, 4, 6, 3)


class PaddleKit:
    def __init__(self) -> None:
        self.lib = paddle = importlib.import_module("paddle")
        self.Module, self.Norm, self.MaxPool = paddle.nn.Layer, paddle.nn.BatchNorm2D, paddle.nn.MaxPool2D
        self.tensor = paddle.to_tensor

    def conv(self, inputs: int, outputs: int, side: int, stride: int) -> Any:
        return self.lib.nn.Conv2D(inputs, outputs, side, stride, side // 2, bias_attr=False)

    def shift(self, x: Any) -> Any:
        return self.lib.nn.functional.temporal_shift(x, FRAMES, 1 / FRAMES)

    def updater(self, net: Any) -> Callable[[], object]:
        optimizer = self.lib.optimizer.Momentum(1e-3, 0.9, net.parameters(), weight_decay=1e-4)
        return lambda: (optimizer.step(), optimizer.clear_grad())


class TorchKit:
    def __init__(self) -> None:
        self.lib = torch = importlib.import_module("torch")
        self.Module, self.Norm, self.MaxPool = torch.nn.Module, torch.nn.BatchNorm2d, torch.nn.MaxPool2d
        self.tensor = torch.from_numpy

    def conv(self, inputs: int, outputs: int, side: int, stride: int) -> Any:
        return self.lib.nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)

    def shift(self, x: Any) -> Any:
        # Slices and one concatenation: assigning into zeros would cost a full tensor for each slice's gradient.
        fold, pad = x.shape[1] // FRAMES, self.lib.nn.functional.pad
        later, earlier, rest = x.reshape(-1, FRAMES, *x.shape[1:]).split([fold, fold, x.shape[1] - 2 * fold], 2)
        parts = pad(later, (0,) * 6 + (1, -1)), pad(earlier, (0,) * 6 + (-1, 1)), rest
        return self.lib.cat(parts, 2).reshape(x.shape)

    def updater(self, net: Any) -> Callable[[], object]:
        optimizer = self.lib.optim.SGD(net.parameters(), 1e-3, 0.9, weight_decay=1e-4)
        return lambda: (optimizer.step(), optimizer.zero_grad())


class ChannelsLastKit(TorchKit):
    def conv(self, inputs: int, outputs: int, side: int, stride: int) -> Any:
        return super().conv(inputs, outputs, side, stride).to(memory_format=self.lib.channels_last)

    def shift(self, x: Any) -> Any:
        fold, pad, pixels = x.shape[1] // FRAMES, self.lib.nn.functional.pad, x.permute(0, 2, 3, 1)
        later, earlier, rest = pixels.unflatten(0, (-1, FRAMES)).split([fold, fold, x.shape[1] - 2 * fold], 4)
        parts = pad(later, (0,) * 6 + (1, -1)), pad(earlier, (0,) * 6 + (-1, 1)), rest
        return self.lib.cat(parts, 4).flatten(0, 1).permute(0, 3, 1, 2)


def training_flops(width: int) -> int:
    """Of one clip's convolutions: forward, and backward to the weights and to all inputs but the first."""
    side, channels, products = CROP // 4, width, 0
    for stage, count in enumerate(STAGE_BLOCKS):
        inner = width << stage
        for index in range(count):
            products += side**2 * channels * inner
            side //= 2 if stage and not index else 1
            products += side**2 * (9 * inner * inner + 4 * inner * inner + (0 if index else 4 * inner * channels))
            channels = 4 * inner
    stem = (CROP // 2) ** 2 * 7 * 7 * 3 * width
    return 2 * FRAMES * (3 * products + 2 * stem)


def tsm_resnet50(kit: PaddleKit | TorchKit, width: int) -> Any:
    nn = kit.lib.nn

    def conv_bn(inputs: int, outputs: int, side: int, stride: int = 1) -> Any:
        return nn.Sequential(kit.conv(inputs, outputs, side, stride), kit.Norm(outputs))

    class Block(kit.Module):
        def __init__(self, inputs: int, inner: int, stride: int) -> None:
            super().__init__()
            layers = conv_bn(inputs, inner, 1), nn.ReLU(), conv_bn(inner, inner, 3, stride), nn.ReLU()
            self.branch = nn.Sequential(*layers, conv_bn(inner, 4 * inner, 1))
            self.short = nn.Identity() if inputs == 4 * inner else conv_bn(inputs, 4 * inner, 1, stride)

        def forward(self, x: Any) -> Any:
            return nn.functional.relu(self.branch(kit.shift(x)) + self.short(x))

    class Net(kit.Module):
        def __init__(self) -> None:
            super().__init__()
            layers, channels = [conv_bn(3, width, 7, 2), nn.ReLU(), kit.MaxPool(3, 2, 1)], width
            for stage, count in enumerate(STAGE_BLOCKS):
                for index in range(count):
                    layers.append(Block(channels, width << stage, 2 if stage and not index else 1))
                    channels = 4 * width << stage
            self.body, self.head = nn.Sequential(*layers), nn.Sequential(nn.Dropout(0.5), nn.Linear(channels, CLASSES))

        def forward(self, clips: Any) -> Any:
            features = self.body(clips.reshape([-1, *clips.shape[2:]])).mean([2, 3])
            return self.head(features).reshape([-1, FRAMES, CLASSES]).mean(1)

    return Net()


def centre_clip(path: Path) -> np.ndarray:
    import decord

    video = decord.VideoReader(str(path), num_threads=1)
    crops = []
    for frame in video.get_batch([len(video) // FRAMES * segment for segment in range(FRAMES)]).asnumpy():
        image = Image.fromarray(frame)
        width, height = (side * SHORT_SIDE // min(image.size) for side in image.size)
        left, top = (width - CROP) // 2, (height - CROP) // 2
        crops.append(
            image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + CROP, top + CROP))
        )
    pixels = (np.stack(crops).astype(np.float32) / 255 - np.float32(MEAN)) / np.float32(STD)
    return pixels.transpose(0, 3, 1, 2)


def batches(load: Callable[[], np.ndarray], count: int, size: int) -> Iterator[np.ndarray]:
    """Loads the next batch while this one is in use."""

    def batch() -> np.ndarray:
        return np.ascontiguousarray(np.stack([load() for _ in range(size)]))

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(batch)
        for left in reversed(range(count)):
            ready, coming = coming.result(), pool.submit(batch) if left else coming
            yield ready


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["paddle", "torch"])
    parser.add_argument("work", choices=["train", "test"])
    parser.add_argument("video", type=Path)
    for name in ("width", "batch_size", "steps", "rounds"):
        parser.add_argument(name, type=int)
    for name in ("--autocast", "--channels_last"):
        parser.add_argument(name, action="store_true", help="PyTorch only")
    args = parser.parse_args()
    kit = PaddleKit() if args.library == "paddle" else ChannelsLastKit() if args.channels_last else TorchKit()
    net, rng = tsm_resnet50(kit, args.width), np.random.default_rng(0)
    update, labels = kit.updater(net), kit.tensor(np.zeros(args.batch_size, np.int64))

    def train() -> None:
        for clips in batches(lambda: decord_clip(args.video, rng), args.steps, args.batch_size):
            with kit.lib.autocast("cpu", kit.lib.bfloat16) if args.autocast else nullcontext():
                loss = kit.lib.nn.functional.cross_entropy(net(kit.tensor(clips)), labels)
            loss.backward()
            update()

    def test() -> None:
        net.eval()
        with kit.lib.no_grad():
            for clips in batches(lambda: centre_clip(args.video), args.steps, args.batch_size):
                net(kit.tensor(clips)).numpy()

    seconds = []
    for _ in range(args.rounds):
        start = time.perf_counter()
        train() if args.work == "train" else test()
        seconds.append((time.perf_counter() - start) / (args.steps * args.batch_size))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
