"""Which descriptors and samples a fit keeps for an update."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from toolkit.config.node import Config
from toolkit.fitting.describer import Describer
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor
from toolkit.fitting.earlier import Earlier
from toolkit.fitting.gathering import Gathering
from toolkit.fitting.kept import MOST_SAMPLES, Contents, KeptRecording, KeptSample, model_digest, write_kept
from toolkit.fitting.merged import recording_of, sample_of
from toolkit.fitting.shelf import MOST_BYTES
from toolkit.fitting.store import ContentKeys, digest_of
from toolkit.loader.dataset import Dataset
from toolkit.runs.folder import KEPT, RunFolder
from toolkit.solver.ridge import in_turns

log = logging.getLogger(__name__)

_SHARE_HELD_OUT = 5  # If room is short, one sample in so many is a held-out one.
_VEILED = re.compile(r"#[0-9a-f]{12}")


def worth_keeping(tried: Iterable[Descriptor], used: Sequence[Descriptor]) -> list[Descriptor]:
    """One with no share may tell a later class. But a network with no share is not in the weights."""
    return [each for each in tried if each in used or not isinstance(each.base, NetworkDescriptor)]


def start_keeping(
    gathering: Gathering,
    used: Sequence[Descriptor],
    valid: Dataset | None,
    has_time: Callable[[Sequence[Descriptor]], bool],
) -> None:
    """Shelves the landmarks, and has the describer shelve the other clips when it comes to them."""
    describer, order, kept = gathering.describer, gathering.order, worth_keeping(gathering.rows, used)
    if len(order) + len(valid or ()) > _room_for(kept) or not has_time(kept):
        kept = list(used)
    room = _room_for(kept)
    held = min(len(valid or ()), max(room // _SHARE_HELD_OUT, room - len(order)))
    wanted = {gathering.train: set(order[: room - held].tolist())}
    if valid:
        wanted[valid] = set(in_turns(valid.labels, np.random.default_rng(0))[:held].tolist())
    describer.keep(kept, wanted)
    describer.shelve(gathering.train, gathering.landmarks, {each: gathering.rows[each] for each in kept})


def keep_copies(gathering: Gathering, valid: Dataset | None) -> None:
    """If there is room for them beside the validation set."""
    describer = gathering.describer
    size = sum(rows.nbytes for copy in gathering.copies for rows in copy.values())
    if describer.shelf.size + size + len(valid or ()) * _bytes_a_sample(describer.keeping) <= MOST_BYTES:
        for number, copy in enumerate(gathering.copies, 1):
            describer.shelve(gathering.train, gathering.landmarks, copy, number)


def keep(
    folder: RunFolder,
    splits: tuple[Dataset, Dataset | None],
    describer: Describer,
    used: Sequence[Descriptor],
    head: Mapping[str, np.ndarray],
    earlier: Earlier | None,
) -> None:
    cfg, samples, recordings = folder.description.config, list[KeptSample](), dict[str, KeptRecording]()
    for held_out, split in zip((False, True), splits, strict=True):
        if split:
            digests = ContentKeys(split.samples)
            for index in describer.shelved(split):
                samples.append(sample := sample_of(split.samples, index, digests.of_file(index) or "", held_out))
                if split.pipeline.by_moment and sample.digest not in recordings:
                    recordings[sample.digest] = recording_of(split.samples, index)
    if not samples:  # A user's dataset has opened them itself.
        return
    if describer.unshelved:
        log.warning(
            "%s has room for only %d of the samples, and an update will forget the others. Keep their files.",
            *(KEPT, len(samples)),
        )
    columns = describer.shelf.only(worth_keeping(describer.keeping, used))
    pattern = cfg.DATASET.get("group") or (earlier.pattern if earlier else None)
    contents = Contents(
        model=model_digest(head),
        seed=cfg.seed,
        drawn=_is_drawn(cfg) and (earlier is None or earlier.contents.drawn),
        pattern=None if cfg.get("private") else pattern,
        samples=_nameless(samples) if cfg.get("private") else samples,
        recordings=recordings,
        columns=list(columns),
        keys=list(dict.fromkeys(key for entries in columns.values() for key in entries)),
    )
    try:
        write_kept(folder.work / KEPT, contents, describer.shelf)
    except OSError as error:  # The weights are saved, and are of use without it.
        log.warning("Could not write %s (%s), so this model cannot be updated.", folder.path / KEPT, error.strerror)


def veiled(group: str) -> str:
    """It hides a group's name, and an update can still tell whether it has met the group before."""
    return group if _VEILED.fullmatch(group) else f"#{digest_of(group)[:12]}"


def _nameless(samples: Sequence[KeptSample]) -> list[KeptSample]:
    """Numbers keep the order of the names, which the folds go by."""
    names = sorted({each.name for each in samples}, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    numbers = {name: f"sample {number}" for number, name in enumerate(names, 1)}
    return [each.but(name=numbers[each.name], group=each.group and veiled(each.group)) for each in samples]


def _is_drawn(cfg: Config) -> bool:
    return bool(cfg.DATASET.get("held_out") or not cfg.DATASET.get("valid"))


def _room_for(descriptors: Sequence[Descriptor]) -> int:
    return min(MOST_BYTES // _bytes_a_sample(descriptors), MOST_SAMPLES)


def _bytes_a_sample(descriptors: Sequence[Descriptor]) -> int:
    return np.dtype(np.float32).itemsize * sum(each.width for each in descriptors)
