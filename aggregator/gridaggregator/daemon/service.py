"""The aggregator's process, and a relay's: one loop between the link, the rounds and the records."""

import logging
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from gridagent.core.errors import UserError
from gridagent.core.host import lock, notify
from gridagent.core.host.signals import Signals
from gridagent.core.host.web import WebServer
from gridagent.core.protocol import membership
from gridagent.core.protocol.events import Connected, Event, Heartbeat, NewRoster
from gridagent.core.protocol.link import Link, open_link
from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.names import AGGREGATOR
from gridagent.core.protocol.reports import HEARTBEAT, AlertReport, Health, Result, moment
from gridagent.core.protocol.roster import Roster
from gridagent.core.protocol.sums.actions import Action, Note, Publish, Send
from gridaggregator.daemon.config import RECORDS, WebSettings, load_config, load_membership
from gridaggregator.daemon.driver import Driver
from gridaggregator.daemon.inbox import Inbox
from gridaggregator.daemon.recorder import Recorder
from gridaggregator.daemon.records import DaemonState, Records
from gridaggregator.overview.routes import routes

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
CHORE_SECONDS = 0.5


def run(folder: Path, relay: bool) -> None:
    member = load_membership(folder)
    name = member.identity.name
    if relay == (name == AGGREGATOR):
        raise UserError(
            f"{folder} belongs to {name}; start it with `gridagent aggregator {'run' if relay else 'relay'}`"
        )
    with lock.hold(folder), ExitStack() as cleanup:
        Service(folder, cleanup).run()


class Service:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder = folder
        self._state = DaemonState()
        self._inbox = Inbox()
        self._signals = Signals(self._inbox.wake)
        self._papers = self._look_at_papers()
        self._member = load_membership(folder)
        self._name = self._member.identity.name
        self._roster = self._member.roster
        self._config = load_config(folder)
        self._records = cleanup.enter_context(closing(Records(folder / RECORDS)))
        self._recorder = Recorder(self._records, lambda site, alerts: self._link.acknowledge(site, alerts))
        self._recorder.set_members(self._roster.by_name)
        self._driver = Driver(folder, self._member.identity, self._roster, self._config, self._perform)
        cleanup.callback(self._driver.close)
        self._web = self._serve(self._config.web)
        cleanup.callback(self._close_page)
        self._link = self._open_link()
        cleanup.callback(self._stop_link)
        self._health: Health | None = None
        self._next_heartbeat = 0.0

    def run(self) -> None:
        roster = self._roster
        summary = f"{self._name} of fleet {roster.fleet}: roster {roster.serial}, {len(roster.sites)} sites"
        log.info("%s", summary)
        self._link.start()
        self._chores()
        notify.ready(summary)
        next_tick = next_chores = 0.0
        while not self._signals.stop:
            for event in self._inbox.drain(TICK_SECONDS):
                self._handle(event)
            self._recorder.flush_alerts()
            if self._signals.take_reload():
                notify.reloading()
                self._reload()
                notify.ready(summary)
            now = time.monotonic()
            if now >= next_tick:
                next_tick = now + TICK_SECONDS / 2
                self._driver.tick()
            if now >= next_chores:
                next_chores = now + CHORE_SECONDS
                self._chores()
        notify.stopping()
        self._chores()
        log.info("stopping")

    def _handle(self, event: Event) -> None:
        match event:
            case Delivery():
                self._driver.deliver(event)
            case AlertReport() | Heartbeat():
                self._recorder.hear(event, time.time())
            case Connected():
                self._driver.connected()
                for result in self._records.results():
                    self._link.publish_result(result)
            case NewRoster(roster):
                self._adopt(roster)

    def _perform(self, action: Action) -> None:
        match action:
            case Send(to, kind, body, retain):
                self._link.send(to, kind, body, retain)
            case Note(text, warning):
                log.log(logging.WARNING if warning else logging.INFO, "%s", text)
            case Publish(subject, document):
                result = Result(subject=subject, time=moment(time.time()), result=document)
                self._link.publish_result(result)
                self._records.set_result(result)

    def _chores(self) -> None:
        notify.alive()
        if (papers := self._look_at_papers()) != self._papers:
            self._papers = papers
            self._reread_papers()
        faults = [fault for fault in (self._recorder.fault, self._driver.fault) if fault]
        if self._name not in self._roster.by_name:
            faults.append(f"{self._name} has been revoked; enrol a new one with `gridagent aggregator init`")
        link = self._link.state()
        dropped = Counter(link.dropped) + self._driver.dropped + Counter(replayed=self._recorder.repeated)
        state = DaemonState(
            broker=link.url,
            connected=link.connected,
            error=link.error,
            broker_expires=link.broker_expires,
            page=self._web.url if self._web else None,
            dropped=dict(dropped),
            alerts_recorded=self._recorder.recorded,
            faults=tuple(faults),
        )
        self._recorder.flush_state(state, self._driver.publishes)
        self._state = state
        health = Health(problems=state.faults)
        if health != self._health or time.monotonic() >= self._next_heartbeat:
            self._health, self._next_heartbeat = health, time.monotonic() + HEARTBEAT
            self._link.publish_health(health)

    def _look_at_papers(self) -> tuple[int, int] | None:
        """Every `join`, and every change by an authority on this machine, ends by replacing the roster."""
        try:
            status = (self._folder / membership.FOLDER / membership.ROSTER).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    def _reread_papers(self) -> None:
        try:
            member = load_membership(self._folder)
        except (UserError, OSError) as error:
            log.error("keeping roster %d: %s", self._roster.serial, error)
            return
        if member.roster.authority != self._roster.authority:
            log.error("this folder has joined another fleet; restart the daemon")
            return
        renewed, self._member = member.bundle != self._member.bundle, member
        self._link.set_roster(member.signed)
        if member.roster.serial > self._roster.serial:
            log.info("roster %d is in force, with %d sites", member.roster.serial, len(member.roster.sites))
            self._adopt(member.roster)
        if renewed:
            self._relink()

    def _adopt(self, roster: Roster) -> None:
        if roster.serial > self._roster.serial:
            self._roster = roster
            self._recorder.set_members(roster.by_name)
            self._driver.set_roster(roster)

    def _reload(self) -> None:
        old = self._config
        try:
            new = load_config(self._folder)
            if new.web != old.web:
                self._move_page(new.web)
        except (UserError, OSError) as error:
            log.error("keeping the running config: %s", error)
            return
        self._config = new
        self._driver.configure(new)
        if new.broker != old.broker:
            self._relink()
        self._reread_papers()
        log.info("reloaded the config")

    def _open_link(self) -> Link:
        link = open_link(self._name, self._config.broker, self._member, self._inbox.put)
        assert link is not None, "a bundle always names a broker"
        return link

    def _relink(self) -> None:
        try:
            link = self._open_link()
        except UserError as error:
            log.error("keeping the running link: %s", error)
            return
        self._stop_link()
        self._link, self._health = link, None
        link.start()

    def _stop_link(self) -> None:
        self._inbox.patient = False
        self._link.stop()
        self._inbox.patient = True

    def _serve(self, settings: WebSettings) -> WebServer | None:
        if not settings.enabled:
            return None
        server = WebServer(
            settings.host, settings.port, routes(self._folder, lambda: (self._roster, self._state))
        )
        log.info("the fleet's page is at %s", server.url)
        return server

    def _close_page(self) -> None:
        if self._web:
            self._web.close()
            self._web = None

    def _move_page(self, settings: WebSettings) -> None:
        # The old server goes first, since the new one may want its port on another address.
        self._close_page()
        try:
            self._web = self._serve(settings)
        except UserError:
            self._web = self._serve(self._config.web)
            raise
