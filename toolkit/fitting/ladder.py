"""The descriptors to try, in order. Only the size of the pictures, or the form of the skeletons, changes the list."""

from dataclasses import dataclass, field, replace
from functools import partial

from toolkit.fitting.descriptors.agitation import Agitation
from toolkit.fitting.descriptors.base import Descriptor, NetworkDescriptor, require_one_kind
from toolkit.fitting.descriptors.histograms import Histograms, Outlines
from toolkit.fitting.descriptors.instants import Instant
from toolkit.fitting.descriptors.maps import Maps
from toolkit.fitting.descriptors.networks import Dino, ResNetFeatures, XClip
from toolkit.fitting.descriptors.of_poses import PoseDescriptor
from toolkit.fitting.descriptors.skeletons import (
    Directions,
    Distances,
    Interaction,
    Positions,
    Travel,
    Upright,
    Velocities,
)
from toolkit.fitting.descriptors.texture import Texture
from toolkit.fitting.descriptors.track import Track
from toolkit.fitting.kernels import MOST_LANDMARKS

Rung = tuple[Descriptor, ...]
"""Forms of one descriptor, the cheapest first. A fit takes at most one."""

_dino = partial(Dino, "facebook/dinov2-small", bfloat16=True)
_dino_base = partial(Dino, "facebook/dinov2-base", variant="base", bfloat16=True)
_resnet18 = partial(ResNetFeatures, "timm/resnet18.a1_in1k", depth=18, bfloat16=True)
_resnet50 = partial(ResNetFeatures, "timm/resnet50.a1_in1k", bfloat16=True)
_xclip = partial(XClip, "microsoft/xclip-base-patch32", bfloat16=True)

_COPIES = 4
_MOST_POSE_NUMBERS = 200_000_000  # For all landmarks together.
# Short sides, in pixels.
_TINY, _SMALL, _LARGE = 32, 96, 300


@dataclass(frozen=True)
class Ladder:
    """`first` is tried blind, with a share of the time `held_back` for `richer`, which follows what helped.

    `without_hub`, if it has rungs, stands in for `first` where that needs a download.
    """

    first: list[Rung]
    richer: list[Rung]
    held_back: float = 0.0
    copies: int = 0
    without_hub: list[Rung] = field(default_factory=list)
    asked_for: list[Descriptor] = field(default_factory=list)

    @property
    def descriptors(self) -> list[Descriptor]:
        return [descriptor for rung in self.first + self.richer + self.without_hub for descriptor in rung]

    @property
    def essential(self) -> list[Descriptor]:
        """The first descriptor and the first network are worth more than having every sample of a large set."""
        return [self.first[0][0], *[rung[0] for rung in self.first if isinstance(rung[0], NetworkDescriptor)][:1]]


def ladder_for(side: int, still: bool, also: list[Descriptor], copies: int | None = None) -> Ladder:
    """`also` holds the user's own descriptors, which are tried right after the first. `copies` is the most to make."""
    return _with_requests(_for_images(side) if still else _for_videos(side), also, copies)


def ladder_of_skeletons(
    forms: list[PoseDescriptor], samples: int, also: list[Descriptor], copies: int | None = None
) -> Ladder:
    """Each of the `forms` holds the arguments of one way to read the sequences. Memory, not time, ends this list."""
    offered: list[PoseDescriptor] = []
    for form in forms:
        kinds = [Positions, *[Interaction] * (form.people > 1), Distances, Travel, Velocities, Upright, Directions]
        own = [kind(**vars(form)) for kind in kinds]
        offered += own
        if form.people > 1:
            offered += [replace(each, order="listed") for each in own[:2]] + [
                replace(each, order="any") for each in own
            ]
    first: list[Rung] = []
    room = _MOST_POSE_NUMBERS // min(samples, MOST_LANDMARKS)
    for each in offered:
        if each.width <= room or not first:
            first.append((each,))
            room -= each.width
    shape = {name: value for name, value in vars(forms[0]).items() if name != "order"}
    also = [replace(each, **shape) if isinstance(each, PoseDescriptor) else each for each in also]
    return _with_requests(Ladder(first, [], copies=_COPIES), also, copies)


def _with_requests(ladder: Ladder, also: list[Descriptor], copies: int | None) -> Ladder:
    require_one_kind([ladder.first[0][0], *also], "LINEAR_FIT.also_try")
    most = ladder.copies if copies is None else copies

    def joined(rungs: list[Rung]) -> list[Rung]:
        others = [rung for rung in rungs if not set(rung) & set(also)]
        return [*others[:1], *((descriptor,) for descriptor in also), *others[1:]] if rungs else []

    return replace(
        ladder, first=joined(ladder.first), without_hub=joined(ladder.without_hub), copies=most, asked_for=also
    )


def ladder_of_moments(side: int, also: list[Descriptor]) -> list[Descriptor]:
    """For the moments of uncut recordings, in order of worth."""
    close_up = _resnet18("close_ups", "mover", 1, 96)
    rest: list[Descriptor] = [Instant("figure"), Instant("whole"), *([close_up] if side >= _TINY else [])]
    if side >= _SMALL:
        rest = [_dino("action", "mover"), Instant("whole"), _xclip(), Instant("figure"), close_up]
    return list(dict.fromkeys([Instant("mover"), *(each.base for each in also), *rest]))


def _for_videos(side: int) -> Ladder:
    first: list[Rung] = [(Histograms("mover"),), (Track("mover"),), (Maps("mover"),)]
    first += [(_dino(size=112),)] if side >= _TINY else []
    first += [(Histograms("whole"),), (Agitation("whole"),), (Histograms("figure"),), (Track("figure"),)]
    first += [(Maps("figure"),), (Histograms("motion"),), (Maps("motion"),)]
    close_ups: list[Rung] = [(_resnet18("close_ups", "figure", 8, 96),), (_resnet18("motion", "mover", 8, 96),)]
    if side < _SMALL:
        return Ladder(first, close_ups if side >= _TINY else [], copies=_COPIES)
    first += [(Histograms("speck"),), (Track("speck"),), (Maps("speck"),)]
    richer: list[Rung] = [
        tuple(_xclip("action", "motion", count) for count in (2, 4, 8)),
        tuple(_dino(count=count) for count in (1, 2, 4, 8)),
        *close_ups,
        (_dino_base(count=2), _dino_base(count=4)),
    ]
    return Ladder(first, richer, held_back=0.5, copies=_COPIES)


def _for_images(side: int) -> Ladder:
    plain: list[Rung] = [(Texture(tones=True),), (Outlines(),)]
    if side < _TINY:
        return Ladder(plain, [(_resnet18(size=64),)])
    sizes = (56, 112, 224) if side >= _SMALL else (56, 112)
    networks = [tuple(_resnet50(size=max(size, 64)) for size in sizes), tuple(_dino(size=size) for size in sizes)]
    richer: list[Rung] = [(_dino_base(size=sizes[-1]), _dino_base(count=2, size=sizes[-1]))]
    richer += [(_resnet50(size=448),), (_dino(size=336), _dino(size=448))] if side >= _LARGE else []
    return Ladder([(Texture(),), *networks], richer, without_hub=plain)
