"""The descriptors to try, in order. Only the size of the pictures changes the list."""

from dataclasses import dataclass
from functools import partial

from toolkit.fitting.descriptors.agitation import Agitation
from toolkit.fitting.descriptors.base import Descriptor
from toolkit.fitting.descriptors.histograms import Histograms, Outlines
from toolkit.fitting.descriptors.maps import Maps
from toolkit.fitting.descriptors.networks import Dino, ResNetFeatures, XClip
from toolkit.fitting.descriptors.texture import Texture
from toolkit.fitting.descriptors.track import Track

Rung = tuple[Descriptor, ...]
"""Forms of one descriptor, the cheapest first. A fit takes at most one."""

_dino = partial(Dino, "facebook/dinov2-small")
_dino_base = partial(Dino, "facebook/dinov2-base", variant="base")
_resnet18 = partial(ResNetFeatures, "timm/resnet18.a1_in1k", depth=18)
_resnet50 = partial(ResNetFeatures, "timm/resnet50.a1_in1k")
_xclip = partial(XClip, "microsoft/xclip-base-patch32")

# Short sides, in pixels.
_TINY, _SMALL, _LARGE = 32, 96, 300


@dataclass(frozen=True)
class Ladder:
    """`first` has each kind that is cheap enough to try blind, and `richer` gets the time that is left.

    The `essential` descriptors are worth more than having every sample of a large set.
    """

    first: list[Rung]
    richer: list[Rung]
    essential: list[Descriptor]

    @property
    def descriptors(self) -> list[Descriptor]:
        return [descriptor for rung in self.first + self.richer for descriptor in rung]


def ladder_for(side: int, still: bool, also: list[Descriptor]) -> Ladder:
    """`also` holds the user's own descriptors, which are tried right after the first."""
    first, richer = _for_images(side) if still else _for_videos(side)
    first[1:1] = [(descriptor,) for descriptor in also if not any(descriptor in rung for rung in first)]
    networks = [rung[0] for rung in first if isinstance(rung[0], Dino | ResNetFeatures)]
    return Ladder(first, [rung for rung in richer if not set(rung) & set(also)], [first[0][0], *also, *networks[:1]])


def _for_videos(side: int) -> tuple[list[Rung], list[Rung]]:
    first: list[Rung] = [(Histograms("mover"),), (Track("mover"),), (Maps("mover"),)]
    richer: list[Rung] = []
    if side >= _TINY:
        first.append((_dino(size=112), _dino()) if side >= _SMALL else (_dino(size=112),))
        richer += [(_resnet18("motion", "mover", 8, 96),), (_resnet18("close_ups", "figure", 8, 96),)]
    first += [(Histograms("whole"),), (Agitation("whole"),), (Histograms("figure"),), (Track("figure"),)]
    first += [(Maps("figure"),), (Histograms("motion"),), (Maps("motion"),)]
    if side >= _SMALL:
        first += [(Histograms("speck"),), (Track("speck"),), (Maps("speck"),)]
        richer.insert(
            0, (_xclip("action", "motion", 4, 160), _xclip("action", "motion", 4), _xclip("action", "motion", 8))
        )
        richer += [(_dino(count=4), _dino(count=8)), (_xclip(count=8),), (_dino_base(count=2), _dino_base(count=4))]
    return first, richer


def _for_images(side: int) -> tuple[list[Rung], list[Rung]]:
    first: list[Rung] = [(Texture(),), (Outlines(),)]
    if side < _TINY:
        return first, [(_resnet18(size=64),)]
    sizes = (56, 112, 224) if side >= _SMALL else (56, 112)
    first += [tuple(_resnet50(size=max(size, 64)) for size in sizes), tuple(_dino(size=size) for size in sizes)]
    size = sizes[-1]
    richer: list[Rung] = [(_resnet18(size=size),), (_dino_base(size=size), _dino_base(count=2, size=size))]
    if side >= _LARGE:
        richer += [(_dino(size=336), _dino(size=448)), (_resnet50(size=448),)]
    return first, richer
