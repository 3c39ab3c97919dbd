"""One node's view of the others: which of them belong to its job, and when a round can begin."""

import logging
import secrets
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from toolkit.errors import ConfigError
from toolkit.nodes.address import free_port
from toolkit.nodes.boards import Board
from toolkit.nodes.facts import differences
from toolkit.nodes.roster import TICK, Card, Farewell, Roster, Round
from toolkit.nodes.terms import Terms
from toolkit.runtime.ending import Ending

log = logging.getLogger(__name__)

_SETTLING = 5.0  # A job that could take more nodes waits this long after the last arrival.
_LONGEST_LINGER = 60.0


class Meeting:
    """`url` is the rendezvous as it may be shown."""

    def __init__(self, board: Board, url: str, host: str, terms: Terms) -> None:
        self.card = Card(name=secrets.token_hex(8), host=host, facts=terms.facts, checkpoint=terms.checkpoint)
        self.roster = Roster(board, self.card)
        self._url, self._terms = url, terms
        self._objections: dict[str, str] = {}
        self._latest: Round | None = None
        self._trouble = ""

    def arrive(self) -> None:
        if self._terms.shares_folder:
            try:
                self._terms.folder.mkdir(parents=True, exist_ok=True)
                self._marker(self.card.name).touch()
            except OSError as error:
                raise ConfigError(f"output_dir: cannot write to {self._terms.folder}: {error.strerror}.") from error
        try:
            self.roster.refresh()
        except OSError as error:
            raise ConfigError(f"The rendezvous {self._url} cannot be used: {error}") from None

    def refresh(self) -> None:
        """Training goes on while the rendezvous is away."""
        try:
            self.roster.refresh()
            self._trouble = ""
        except OSError as error:
            if not self._trouble:
                log.warning("The rendezvous %s does not answer: %s", self._url, error)
            self._trouble = f" The rendezvous does not answer: {error}"

    def fellows(self) -> list[Card]:
        """The living nodes of this job, this one included, in the order in which they get ranks."""
        others = [card for card in self.roster.alive() if not self._objection(card)]
        return sorted([self.card, *others], key=Card.seniority)

    def next_round(self) -> Round | Farewell:
        """Wait until this node has a part in a round, or until the job is over for it."""
        terms, count, standing_by = self._terms, 0, False
        began = changed = time.monotonic()
        while True:
            self.refresh()
            fellows, now = self.fellows(), time.monotonic()
            if len(fellows) != count:
                count, changed = len(fellows), now
            rounds = [card.round for card in fellows if card.round]
            self._latest = max([*filter(None, [self._latest]), *rounds], key=lambda each: each.number, default=None)
            if farewell := self._reason_to_leave():
                return farewell
            if running := [each for each in rounds if not (self.card.played and each == self.card.played.round)]:
                if own := next((each for each in running if self.card.name in each.nodes), None):
                    return own
                if not terms.is_range:
                    return _alone(2, f"The job at {self._url} already has its {terms.sizes[0]} node(s).")
                if not standing_by:
                    log.info("The job is under way, and this node stands by until it can be used.")
                began, standing_by = now, True
            elif not rounds and fellows[0] is self.card and self._can_begin(count, now - changed):
                return self._propose(fellows[: terms.size_for(count)])
            if now - began > terms.timeout and (not terms.size_for(count) or now - began > 2 * terms.timeout):
                return _alone(1, self._too_few(count))
            time.sleep(TICK)

    def leave(self, farewell: Farewell | None) -> None:
        """The card stays until the nodes that need it have read it."""
        self.card.farewell, last = farewell, self.card.played and self.card.played.round
        with suppress(OSError):
            for _ in range(int(_LONGEST_LINGER / TICK)):
                self.roster.refresh()
                readers = [card for card in self.roster.alive() if self.roster.listens(card)]
                if not (farewell and any(c.name in farewell.to or (last and c.round == last) for c in readers)):
                    break
                time.sleep(TICK)
            self.roster.erase(self.card.name)
        for name in (self.card.name, *self.roster.stale):
            self.forget(name)

    def forget(self, name: str) -> None:
        with suppress(OSError):
            self._marker(name).unlink()

    def _can_begin(self, count: int, settled: float) -> bool:
        size, has_waited = self._terms.size_for(count), self._latest or settled > _SETTLING
        return bool(size and (size == self._terms.sizes[-1] or has_waited) and self.roster.is_certain())

    def _propose(self, members: list[Card]) -> Round:
        # A run writes its config once it has moved an earlier run aside. Until then, to resume would take up that one.
        config = self._terms.folder / "config.yaml"
        stamp, last = config.stat().st_mtime_ns if config.exists() else 0, self._latest
        self._latest = Round(
            number=last.number + 1 if last else 1,
            nodes=[card.name for card in members],
            master=f"{self.card.host}:{free_port(self.card.host)}",
            stamp=last.stamp if last else stamp,
            resumes=bool(last and last.stamp != stamp and self._terms.resumable),
        )
        return self._latest

    def _reason_to_leave(self) -> Farewell | None:
        for card in self.roster.cards():
            if card.farewell and self.card.name in card.farewell.to:
                return Farewell(ending=card.farewell.ending, to=[])
        if self._latest:  # A job that has begun is not given up for a newcomer's mistake.
            return None
        alive = self.roster.alive()
        veterans = [card for card in alive if card.round or card.played]
        if objection := next(filter(None, map(self._objection, veterans or alive)), None):
            return Farewell(ending=Ending(2, objection), to=[] if veterans else [card.name for card in alive])
        return None

    def _objection(self, card: Card) -> str:
        if card.name not in self._objections:
            self._objections[card.name] = objection = self._compare(card)
            if objection and self._latest:
                log.warning("A node was turned away. %s", objection)
        return self._objections[card.name]

    def _compare(self, card: Card) -> str:
        pair = f"{self.card} and {card}".capitalize()
        if differing := differences(self.card.facts, card.facts):
            return (
                f"{pair} differ in {differing}. Give every node the same command, data and versions, and give each "
                "job its own --rendezvous."
            )
        if ip_address(self.card.host).is_loopback != ip_address(card.host).is_loopback:
            return f"{pair} cannot reach each other, since one has a loopback address. Give each node its --host."
        if self._terms.shares_folder and not self._marker(card.name).exists():
            return (
                f"{pair} do not share the output folder {self._terms.folder}. A range of nodes needs that, as does "
                "--resume with --data. Choose a folder that all nodes see: -o output_dir=DIR."
            )
        return ""

    def _marker(self, name: str) -> Path:
        return self._terms.folder / f".node-{name}"

    def _too_few(self, count: int) -> str:
        stale = len(self.roster.stale)
        removed = f" It held {stale} stale node(s) of an earlier job, now removed." if stale else ""
        return (
            f"Only {count} of the {self._terms.sizes[0]} nodes that the job needs came to {self._url} within "
            f"{self._terms.timeout:g} seconds.{removed}{self._trouble} Start the same command on the others, or "
            "raise PARALLEL.join_timeout."
        )


def _alone(status: int, message: str) -> Farewell:
    return Farewell(ending=Ending(status, message), to=[])
