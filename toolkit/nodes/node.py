"""A node's life: it runs its ranks round after round, until the job has finished or failed."""

import logging
import os
import signal
import time

from toolkit.nodes.address import own_address
from toolkit.nodes.boards import PASSWORD, open_board, server_of
from toolkit.nodes.meeting import Meeting
from toolkit.nodes.roster import SILENCE, TICK, Farewell, Played, Round
from toolkit.nodes.terms import Terms
from toolkit.runtime.ending import Ending, clearest
from toolkit.runtime.launch import Job, Place
from toolkit.runtime.signals import handling_stop_signals

log = logging.getLogger(__name__)

_GRACE = 10.0  # For the ranks to end by themselves, and say why, once those of another node have failed.
_LEAST_START = 120.0
_MOST_DEATHS = 3


def run_node(url: str, host: str | None, terms: Terms) -> None:
    """Take part in the job at the rendezvous `url`, and raise its error if it has one."""
    server, board = server_of(url), open_board(url)
    os.environ.pop(PASSWORD, None)  # The ranks have no use for it.
    address, interface = own_address(host, server)
    terms.variables |= {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"}
    meeting, farewell = Meeting(board, str(server or url), address, terms), None
    try:
        meeting.arrive()
        log.info("This is %s. It waits for the others at %s.", meeting.card, server or url)
        farewell = _Node(meeting, terms).run()
    finally:
        meeting.leave(farewell)
    farewell.ending.check()
    if farewell.ending.message:
        log.info("%s", farewell.ending.message)


class _Node:
    def __init__(self, meeting: Meeting, terms: Terms) -> None:
        self._meeting, self._card, self._terms = meeting, meeting.card, terms
        self._deaths = 0
        self._told_to_stop = False

    def run(self) -> Farewell:
        while isinstance(turn := self._meeting.next_round(), Round):
            self._card.round = turn
            names = {card.name: str(card) for card in self._meeting.fellows()}
            self._card.played = played = self._play(turn)
            if self._told_to_stop:
                ends_all = not self._terms.is_range or not played.ending.status
                return Farewell(ending=played.ending, to=turn.nodes if ends_all else [])
            while (reports := self._reports(turn)).keys() != set(turn.nodes):
                time.sleep(TICK)
                self._meeting.refresh()
            if ending := self._verdict(turn, reports, names):
                everyone = [card.name for card in self._meeting.fellows()] if self._terms.is_range else turn.nodes
                return Farewell(ending=ending, to=everyone)
            self._card.round = None
        return turn

    def _play(self, turn: Round) -> Played:
        terms, number = self._terms, turn.nodes.index(self._card.name)
        words = [*terms.words, *(["--resume", "-o", "resume_epoch=0"] if turn.resumes else [])]
        log.info("Starting on %d node(s). %s", len(turn.nodes), _where_rank_0_is(turn, number))
        job = Job(terms.nproc, words, Place(self._card.host, number, len(turn.nodes), turn.master), terms.variables)

        def stop(received: int) -> None:
            self._told_to_stop = True
            job.stop(received)

        self._meeting.refresh()
        with job, handling_stop_signals(stop):
            ending = self._watch(job, turn)
            return Played(round=turn, ending=ending, regroups=terms.is_range and job.signal is not None)

    def _watch(self, job: Job, turn: Round) -> Ending:
        began, deadline = time.monotonic(), float("inf")
        while not job.wait(TICK):
            self._meeting.refresh()
            now, reports = time.monotonic(), self._reports(turn).values()
            if any(report and not report.ending.status for report in reports):
                continue  # All ranks have passed the last barrier, and rank 0 may still be writing.
            if any(not report or report.regroups for report in reports):
                deadline = now
            elif any(report and report.ending.status for report in reports):
                deadline = min(deadline, now + _GRACE)
            if now >= deadline:
                return Ending(1)
            if not job.has_begun and now - began > max(self._terms.timeout, _LEAST_START):
                return Ending(
                    1,
                    f"The nodes' launchers did not meet at {turn.master} within {now - began:.0f} seconds. "
                    "The nodes must be able to open TCP connections to each other on any port. Check --host.",
                )
            if not job.signal and self._can_grow(turn):
                log.info("A node has joined, so the ranks save and start again.")
                job.stop(signal.SIGTERM)
        return job.ending()

    def _can_grow(self, turn: Round) -> bool:
        leads = self._terms.resumable and turn.nodes[0] == self._card.name
        return self._terms.size_for(len(self._meeting.fellows())) > len(turn.nodes) and leads

    def _reports(self, turn: Round) -> dict[str, Played | None]:
        """What each node of the round has said of its end, or None for one that is lost. The rest are still at work."""
        cards = {card.name: card for card in [self._card, *self._meeting.roster.cards()]}
        reports: dict[str, Played | None] = {}
        for name in turn.nodes:
            card = cards.get(name)
            if card and card.played and card.played.round == turn:
                reports[name] = card.played
            elif not card or card.farewell or card.round not in (None, turn):
                reports[name] = None
        return reports

    def _verdict(self, turn: Round, reports: dict[str, Played | None], names: dict[str, str]) -> Ending | None:
        """How the job ends, or None if there is another round. Every node comes to the same."""
        if (first := reports[turn.nodes[0]]) and not first.ending.status:
            return Ending(0, f"The job has finished, and {names.get(turn.nodes[0], 'rank 0')} has written its results.")
        if lost := [name for name, report in reports.items() if not report]:
            for name in lost:
                self._meeting.forget(name)
            loss = f"{names.get(lost[0], 'a node')} has not answered for {SILENCE:g} seconds"
            if not self._terms.is_range:
                return Ending(1, f"The job has ended because {loss}. With --nodes MIN:MAX, it would go on without it.")
            log.warning("The job starts again, because %s.", loss)
            return None
        played = [report for report in reports.values() if report]
        if any(report.regroups for report in played):
            return None
        ending = clearest(report.ending for report in played)
        self._deaths += 1
        died = ending.status != 2 and any(report.ending.died for report in played)
        if self._terms.is_range and died and self._deaths <= _MOST_DEATHS:
            log.warning("A rank has died, so the job starts again (%d of at most %d).", self._deaths, _MOST_DEATHS)
            return None
        return ending


def _where_rank_0_is(turn: Round, number: int) -> str:
    return f"Rank 0 shows the progress at {turn.master.partition(':')[0]}." if number else "Rank 0 is here."
