"""Who is at the rendezvous. Each node keeps a card there, and a counter that it raises every second.

A node counts as alive once its counter has been seen to move. So no clocks need to agree, and what an earlier job has
left behind is never taken for a node.
"""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from toolkit.nodes.boards import Board
from toolkit.runtime.ending import Ending

log = logging.getLogger(__name__)

TICK = 1.0
SILENCE = 15.0


class Round(BaseModel):
    """One start of the ranks. `nodes` are in rank order, and `stamp` is that of the output folder before the job."""

    number: int
    nodes: list[str]
    master: str
    stamp: int
    resumes: bool


class Played(BaseModel):
    """`regroups` means that this node stopped the round on purpose, to let a node in or to leave."""

    round: Round
    ending: Ending
    regroups: bool = False


class Farewell(BaseModel):
    """A node's last word. The nodes in `to` end in the same way."""

    ending: Ending
    to: list[str]


class Card(BaseModel):
    name: str
    host: str
    facts: dict[str, str]
    checkpoint: tuple[int, int] = (-1, -1)
    round: Round | None = None
    played: Played | None = None
    farewell: Farewell | None = None

    def __str__(self) -> str:
        return f"node {self.name[:4]} at {self.host}"

    def seniority(self) -> tuple[int, int, int, str, str]:
        """Rank 0 goes to a node of the last round, and else to the one that has the newest checkpoint."""
        last = self.played.round.number if self.played else 0
        return -last, -self.checkpoint[0], -self.checkpoint[1], self.host, self.name


@dataclass
class _Entry:
    count: bytes | None
    card: Card | None = None
    has_moved: bool = False
    silent: float = 0.0


class Roster:
    def __init__(self, board: Board, card: Card) -> None:
        self.card, self._board = card, board
        self.stale: list[str] = []
        """The nodes of earlier jobs whose entries were found and removed."""
        self._entries: dict[str, _Entry] = {}
        self._count, self._refreshed = 0, time.monotonic()

    def refresh(self) -> None:
        """Show this node's card, and read the others'. Time in which the board is away counts against nobody."""
        notes, own = self._board.read(), self.card.model_dump_json().encode()
        if notes.get(f"{self.card.name}.card") != own:
            self._board.write(f"{self.card.name}.card", own)
        self._count += 1
        self._board.write(f"{self.card.name}.count", str(self._count).encode())
        elapsed, self._refreshed = min(time.monotonic() - self._refreshed, 2 * TICK), time.monotonic()
        for name in ({note.rpartition(".")[0] for note in notes} | set(self._entries)) - {self.card.name}:
            count = notes.get(f"{name}.count")
            entry = self._entries.setdefault(name, _Entry(count))
            with suppress(KeyError, ValidationError):
                entry.card = Card.model_validate_json(notes[f"{name}.card"])
            entry.silent += elapsed
            if count not in (None, entry.count):
                entry.count, entry.has_moved, entry.silent = count, True, 0.0
            if entry.silent > SILENCE:
                self._drop(name)

    def cards(self) -> list[Card]:
        """Also those of nodes that may be dead. What one says to this node by name is never stale."""
        return [entry.card for entry in self._entries.values() if entry.card]

    def alive(self) -> list[Card]:
        return [card for card in self.cards() if self._entries[card.name].has_moved and not card.farewell]

    def is_certain(self) -> bool:
        """Whether each entry is known to be a living node's, or one that has left."""
        return all(entry.has_moved or (entry.card and entry.card.farewell) for entry in self._entries.values())

    def listens(self, card: Card) -> bool:
        """Whether that node has shown a sign of life just now."""
        return self._entries[card.name].silent < 3 * TICK

    def erase(self, name: str) -> None:
        for part in ("card", "count"):
            self._board.erase(f"{name}.{part}")

    def _drop(self, name: str) -> None:
        entry = self._entries.pop(name)
        self.erase(name)
        if not entry.has_moved and not (entry.card and entry.card.farewell):
            self.stale.append(name)
            log.warning("Removed a stale entry of an earlier job from the rendezvous: %s.", entry.card or "unreadable")
