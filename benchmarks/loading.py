"""How fast training samples load, through build_dataset and build_dataloader, beside the usual ways.

All rows use PP-TSM's training pipeline (8 x 224 x 224). Our batches are uint8, since the model's device normalises
them; the rows that say "as floats" take `dataset[i]`, which normalises on the CPU as the baselines do.

    python benchmarks/loading.py [--rows "video files"]
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import loading_baselines as baselines
import loading_media as media
import numpy as np
from harness import Comparison, Measure, Table, add_rows_option, cpu_ms, geometric_mean, interleave, wall_ms

from toolkit import build_dataloader, build_dataset
from toolkit.loader.dataset import Dataset
from toolkit.loader.media.kinds import VIDEO_SUFFIXES
from toolkit.runtime.cpu import usable_cores

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
WAYS = ("Video files", "Files as floats", "Raw cache", "Raw cache as floats", "JPEG cache")
DECORD, TORCHCODEC, PILLOW = "decord + Pillow", "torchcodec + Pillow", "Pillow op by op"
VIDEO_BASELINES = {
    DECORD: ("decord", baselines.decord_clip),
    TORCHCODEC: ("torchcodec.decoders", baselines.torchcodec_clip),
}
TRANSFORM = [
    {"Scale": {"short_size": baselines.SHORT_SIDE}},
    {"MultiScaleCrop": {"target_size": baselines.SHORT_SIDE}},
    {"RandomCrop": {"target_size": baselines.CROP}},
    {"RandomFlip": None},
    {"Image2Array": None},
    {"Normalization": {"mean": baselines.MEAN, "std": baselines.STD}},
]
DECODERS = {"VideoDataset": "VideoDecoder", "FrameDataset": "FrameDecoder", "ImageDataset": "ImageDecoder"}

Load = Callable[[Path, np.random.Generator], np.ndarray]


class Benchmark:
    def __init__(self, scratch: Path, clips: list[Path], images: list[Path], repeats: int, rows: Sequence[str]) -> None:
        self.scratch, self.clip_paths, self.image_paths = scratch, clips, images
        self.table = Table("Loading, in CPU time for each sample", repeats, rows)

    def clips(self) -> None:
        """Each way of ours against one measurement of the baseline, over all clips."""
        if not any(self.table.wants(way) for way in WAYS):
            return
        if reason := baselines.why_missing("decord"):
            self.table.skip("Video files, and the cache", DECORD, reason)
            return
        per_clip = [interleave(self._ways_to_load(clip), self.table.repeats) for clip in self.clip_paths]
        for way in filter(self.table.wants, WAYS):
            if way == WAYS[0]:
                for clip, costs in zip(self.clip_paths, per_clip, strict=True):
                    self.table.row(f"{way}: {clip.name}", DECORD, Comparison(costs[way], costs[DECORD]))
            mean = geometric_mean([Comparison(costs[way], costs[DECORD]) for costs in per_clip])
            self.table.row(f"{way}, geometric mean", DECORD, mean)

    def large(self) -> None:
        videos = {
            "720p H.264": lambda: media.generated_video(1280, 720),
            "1080p H.264": lambda: media.generated_video(1920, 1080),
            "10 minutes of H.264": lambda: media.repeated_video(media.generated_video(340, 256), 60),
        }
        for work in filter(self.table.wants, videos):
            video, rivals = videos[work](), {}
            for name, (module, load) in VIDEO_BASELINES.items():
                if reason := baselines.why_missing(module):
                    self.table.skip(work, name, reason)
                else:
                    rivals[name] = _baseline(load, [video])
            if rivals:
                self.table.compare(work, _loader(self._dataset("VideoDataset", [video])), rivals)

    def frames(self) -> None:
        if not self.table.wants("Frame folders"):
            return
        comparisons = []
        for number, clip in enumerate(self.clip_paths):
            folders = [self.scratch / f"frames_{number}"] * 16
            count = media.frame_folder(clip, folders[0])
            ours = _loader(self._dataset("FrameDataset", folders, f"{count} 0", suffix="img_{:05}.jpg"))
            theirs = _baseline(partial(baselines.pillow_clip, count=count), folders)
            comparisons.append(Comparison(**interleave({"ours": ours, "baseline": theirs}, self.table.repeats)))
        self.table.row("Frame folders, geometric mean", PILLOW, geometric_mean(comparisons))

    def images(self) -> None:
        sets = {
            f"{len(self.image_paths)} JPEG images": self.image_paths,
            "A 3-megapixel JPEG": [media.photograph(self.scratch / "photograph.jpg", 2048, 1536)] * 4,
        }
        for work, paths in sets.items():
            ours = _loader(self._dataset("ImageDataset", paths))
            self.table.compare(work, ours, {PILLOW: _baseline(baselines.pillow_image, paths)})

    def workers(self) -> None:
        work = "Two workers, wall time"
        if usable_cores() < 2:
            self.table.skip(work, "one worker", "one core")
            return
        for source, count, keys in (("uncached", 36, {}), ("cache", 384, self._cache_keys())):
            if not self.table.wants(f"{work}, {source}"):
                continue
            dataset = self._dataset("VideoDataset", (self.clip_paths * count)[:count], **keys)
            one, two = (_loader(dataset, workers, wall_ms) for workers in (1, 2))
            self.table.compare(f"{work}, {source}", two, {"one worker": one})

    def _ways_to_load(self, clip: Path) -> dict[str, Measure]:
        files = self._dataset("VideoDataset", [clip] * 4)
        raw, jpeg = (self._dataset("VideoDataset", [clip] * 32, **self._cache_keys()) for _ in range(2))
        # A set gets JPEG when it is too large to be stored raw, which these few clips never are.
        jpeg.cache.encoding = "jpeg"
        ways = zip(WAYS, (_loader(files), _items(files), _loader(raw), _items(raw), _loader(jpeg)), strict=True)
        ours = {way: measure for way, measure in ways if self.table.wants(way)}
        return {DECORD: _baseline(baselines.decord_clip, [clip] * 4), **ours}

    def _cache_keys(self) -> dict[str, Any]:
        return {"cache": True, "cache_dir": str(self.scratch / "cache")}

    def _dataset(self, kind: str, paths: Sequence[Path], columns: str = "0", **keys: Any) -> Dataset:
        listing = self.scratch / "train.list"
        listing.write_text("".join(f"{path} {columns}\n" for path in paths))
        pipeline = {"decode": {"name": DECODERS[kind]}, "transform": TRANSFORM}
        if kind != "ImageDataset":
            pipeline["sample"] = {"name": "Sampler", "num_seg": baselines.FRAMES, "seg_len": 1, "valid_mode": False}
        return build_dataset(({"format": kind, "file_path": str(listing), **keys}, pipeline))


def _loader(dataset: Dataset, workers: int = 0, clock: Callable[..., Measure] = cpu_ms) -> Measure:
    loader, epochs = build_dataloader(dataset, batch_size=4, num_workers=workers), itertools.count()

    def one_epoch() -> None:
        for batch in loader.epoch(next(epochs)):
            if batch.failures:
                raise SystemExit(batch.failures[0].reason)

    return clock(one_epoch, len(dataset))


def _items(dataset: Dataset) -> Measure:
    def one_pass() -> None:
        dataset.seed += 1  # Other frames each time, as in another epoch.
        for index in range(len(dataset)):
            dataset[index]

    return cpu_ms(one_pass, len(dataset))


def _baseline(load: Load, paths: Sequence[Path]) -> Measure:
    rng = np.random.default_rng(0)

    def one_pass() -> None:
        for path in paths:
            load(path, rng)

    return cpu_ms(one_pass, len(paths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, default=SHARED / "clips", help="a folder of videos")
    parser.add_argument("--images", type=Path, default=SHARED / "hymenoptera", help="a folder of JPEG files")
    parser.add_argument("--repeats", type=int, default=5)
    add_rows_option(parser)
    options = parser.parse_args()
    clips = sorted(path.resolve() for path in options.clips.glob("*") if path.suffix.lower() in VIDEO_SUFFIXES)
    images = sorted(options.images.resolve().rglob("*.jpg"))[:100]
    with tempfile.TemporaryDirectory() as scratch:
        if not clips:
            print(f"No videos in {options.clips}; generating one.")
            clips = [media.generated_video(340, 256)]
        if not images:
            print(f"No JPEG files in {options.images}; generating one.")
            images = [media.photograph(Path(scratch, "small.jpg"), 500, 375)] * 50
        benchmark = Benchmark(Path(scratch), clips, images, options.repeats, options.rows)
        for section in (benchmark.clips, benchmark.large, benchmark.frames, benchmark.images, benchmark.workers):
            section()


if __name__ == "__main__":
    main()
