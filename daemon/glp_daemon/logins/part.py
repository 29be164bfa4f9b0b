"""Who is logged in at each shared account, and when that ends."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from glp_daemon.access.roles import LOGGED_OUT
from glp_daemon.journal.lookback import value_after
from glp_daemon.journal.writer import JournalUnavailable
from glp_daemon.part import Part
from glp_schema.entry import Entry, system_event

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon

SUBJECT = "login:"
LOOK_SECONDS = 1

# Calls and commands count as activity. Pings and lists, which a host sends by itself, do not. Nor do the calls of a
# host that waits for somebody else's login.
_LAST_ACTIVITY = f"""
SELECT timestamp FROM journal WHERE principal_id = ? AND seq > ? AND json_extract(entry, '$.principal.uid') = ?
AND json_extract(entry, '$.principal.role') <> '{LOGGED_OUT}'
AND (kind = 'request' OR tool IS NOT NULL OR json_extract(entry, '$.via.flow') = 'control') ORDER BY seq DESC LIMIT 1"""


@dataclass
class _Login:
    person: str
    active_at: float  # by the wall clock, which runs on while the PC sleeps
    looked_up_to: int

    @property
    def idle_seconds(self) -> float:
        return abs(time.time() - self.active_at)  # a clock that is set back must not keep a login open


class Logins(Part):
    def __init__(self, daemon: "Daemon") -> None:
        super().__init__(daemon)
        self._by_uid: dict[int, _Login] = {}
        self._timer: asyncio.TimerHandle | None = None

    def configure(self) -> None:
        self.daemon.people.logged_in = self.person_at
        for uid, login in list(self._by_uid.items()):
            if uid not in self.daemon.people.shared or login.person not in self.daemon.config.principals:
                self._end_by_itself(uid, "The config no longer allows this login.")

    async def start(self) -> None:
        for record in self.daemon.journal.store.states(SUBJECT):
            if (detail := record.entry.detail or {}).get("person"):
                self.daemon.recorder.note(_ended(detail["uid"], detail["person"], "The daemon was restarted."))

    def report(self) -> dict[str, str]:
        accounts, principals = self.daemon.people.shared, self.daemon.config.principals
        people = {actor.name: self.person_at(uid) for uid, actor in accounts.items()}
        return {f"Login at {name}": principals[who].name if who else "nobody" for name, who in people.items()}

    def person_at(self, uid: int) -> str | None:
        """Asked for each request. The journal is consulted only once the time seems to be up."""
        if (login := self._by_uid.get(uid)) is None:
            return None
        limit = self.daemon.config.login.idle_seconds
        if login.idle_seconds > limit:
            store, seen = self.daemon.journal.store, login.looked_up_to
            if last := value_after(store, seen, _LAST_ACTIVITY, (login.person, seen, uid)):
                login.active_at = datetime.fromisoformat(last).timestamp()
            login.looked_up_to = store.tip.seq
        if login.idle_seconds > limit:
            self._end_by_itself(uid, "Nothing was done for too long.")
            return None
        return login.person

    async def begin(self, uid: int, person: str, entry: Entry) -> None:
        entry.subject, entry.detail = f"{SUBJECT}{uid}", {"uid": uid, "person": person}
        if (earlier := self._by_uid.pop(uid, None)) is not None:
            entry.detail["ends"] = earlier.person
        seq = await self.daemon.recorder.record(entry)
        self._by_uid[uid] = _Login(person, time.time(), seq)
        self.configure()  # the config may have changed meanwhile
        self.daemon.lists_changed()
        self._keep_looking()

    async def end(self, uid: int, entry: Entry) -> None:
        """It ends at once, even if the journal cannot say so."""
        login = self._by_uid.pop(uid, None)
        entry.subject, entry.detail = f"{SUBJECT}{uid}", {"uid": uid, "ends": login.person if login else None}
        self.daemon.lists_changed()
        with suppress(JournalUnavailable):
            await self.daemon.recorder.record(entry)

    def end_for(self, person: str, cause: str) -> None:
        for uid in [uid for uid, login in self._by_uid.items() if login.person == person]:
            self._end_by_itself(uid, cause)

    def _end_by_itself(self, uid: int, cause: str) -> None:
        self.daemon.recorder.note(_ended(uid, self._by_uid.pop(uid).person, cause))
        asyncio.get_running_loop().call_soon(self.daemon.lists_changed)

    def _keep_looking(self) -> None:
        """So that the trail shows the end of a login when it happens, and not at the next request."""
        if self._timer is not None:
            self._timer.cancel()
        if not self.daemon.is_stopping and [uid for uid in list(self._by_uid) if self.person_at(uid)]:
            self._timer = asyncio.get_running_loop().call_later(LOOK_SECONDS, self._keep_looking)


def _ended(uid: int, person: str, cause: str) -> Entry:
    detail = {"uid": uid, "ends": person}
    return system_event("login/ended", "access", subject=f"{SUBJECT}{uid}", reason=cause, detail=detail)
