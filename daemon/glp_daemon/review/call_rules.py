"""Which calls need a person. Rows come in the order of the chain."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from glp_daemon.journal.words import words
from glp_daemon.protocol.canonical import canonical
from glp_daemon.protocol.exact_json import BadJson, parse
from glp_daemon.review.findings import Hit, hit
from glp_daemon.review.phrases import say
from glp_daemon.review.source import Item, JournalSource
from glp_schema.config.review import WEEKDAYS, ReviewConfig
from glp_schema.control.review import Phrase
from glp_schema.periods import local_time

# A reason made of nothing but these, and of the tool's own name, says no more than the call itself.
_STOCK_WORDS = """
    a an and as at because by do for i is it me my n na no none of on per s so that the their this to was with
    ask asked asks change changed changing complete correct correction data edit file fix fixed given instructed
    instruction instructions necessary need needed ok reason request requested required said save task test testing
    told update updated updating user value want wanted wants write writing
    auf benutzer benutzers das der des die gewünscht korrektur nutzer vom wie wunsch änderung aktualisierung
    comme de demande demandé l la le mise à jour modification par utilisateur
"""
# These come with an entry of their own, or are a slip of the keyboard at a command.
_NOT_REFUSALS = ("signature:wrong-password", "signature:no-password")
# The phrase for a refusal, by how its rule begins.
_REFUSED = {
    "refused_by_policy": ("allow", "deny", "principals.", "arguments:"),
    "refused_for_reason": ("reason:", "write:reason-missing"),
    "refused_for_role": ("role:",),
    "refused_for_rate": ("rate:",),
    "refused_unknown": ("tool:unknown", "upstream:unknown"),
}
_REMEMBERED = 16384


class CallRules:
    def __init__(self, config: ReviewConfig, source: JournalSource) -> None:
        self._config, self._source = config, source
        self._stock_words = set(words(_STOCK_WORDS).split())
        self._stock_reasons = set(map(words, config.stock_reasons))
        self._recent: OrderedDict[int, tuple[datetime, int]] = OrderedDict()
        self._is_thin = lru_cache(_REMEMBERED)(self._says_too_little)
        self._day_if_off = lru_cache(_REMEMBERED)(self._day_out_of_hours)

    def hits(self, call: Item) -> Iterator[Hit]:
        tool, person = call.tool or call.method, call.principal_id
        if call.status == "denied":
            yield from _refusal(call)
        elif call.is_in_doubt:
            yield hit("unknown_outcome", *self._doubt(call), recorded=call.error, server=call.server or tool)
        if call.is_write:
            if call.has_failed:
                yield hit("failed_write", say("failed_write"), *_late(call), recorded=call.error, tool=tool)
            if call.kind == "request" and self._is_thin(call.reason, tool):
                yield hit("thin_reason", say("thin_reason" if call.reason else "no_reason"), person=person)
            if earlier := self.remember(call):
                yield hit("repeated_write", say("repeated", seq=earlier), tool=tool)
        is_watched = call.is_work and person not in self._config.unattended
        if is_watched and (day := self._day_if_off(call.timestamp[:16], call.utc_offset)) and not call.is_automatic:
            yield hit("out_of_hours", say("out_of_hours"), person=person, day=day)

    def remember(self, write: Item) -> int | None:
        """The entry of an equal write, by the same person shortly before, that may have taken effect."""
        if write.arguments is None or write.was_not_sent:
            return None
        spelt, now = write.arguments.encode(), datetime.fromisoformat(write.timestamp)
        with suppress(BadJson):
            spelt = canonical(parse(spelt))
        window = timedelta(seconds=self._config.repeat_seconds)
        while self._recent and abs(now - next(iter(self._recent.values()))[0]) >= window:
            self._recent.popitem(last=False)
        key = hash((write.principal_id, write.tool, spelt))
        earlier = self._recent.get(key)
        if not write.has_failed:
            self._recent[key] = now, write.seq
            self._recent.move_to_end(key)
        return earlier[1] if earlier else None

    def _doubt(self, call: Item) -> Iterator[Phrase]:
        yield say(call.status)
        yield from _late(call)
        if call.status == "unknown" and (found := self._source.reconciliation(call.seq)):
            yield say("reconciled", name=found.name, status=found.result, reason=found.reason)

    def _says_too_little(self, reason: str | None, tool: str) -> bool:
        if not (least := self._config.min_reason_letters):
            return False
        said = words(reason or "")
        # One sign of Japanese or Chinese says as much as several letters.
        letters = sum(3 if sign >= "\u3040" else 1 for sign in said if sign != " ")
        is_stock = set(said.split()) - self._stock_words <= set(words(tool).split())
        return letters < least or is_stock or said in self._stock_reasons

    def _day_out_of_hours(self, minute: str, utc_offset: str) -> str | None:
        """By the clock of the lab PC. A shift that passes midnight belongs to the day on which it began."""
        local, (begin, end) = datetime.fromisoformat(local_time(f"{minute}Z", utc_offset)), self._config.working_minutes
        into_shift = (local.hour * 60 + local.minute - begin) % 1440
        began = (local - timedelta(minutes=into_shift)).date()
        is_workday = WEEKDAYS[began.weekday()] in self._config.working_days and began not in self._config.holidays
        return None if is_workday and into_shift < ((end - begin) % 1440 or 1440) else str(local.date())


def _late(call: Item) -> list[Phrase]:
    return [say("late", status=call.late_status)] if call.late_status else []


def _refusal(call: Item) -> Iterator[Hit]:
    rule = call.rule or "refused"
    if (call.method == "connect" and not call.is_work) or rule.startswith("identity:"):
        yield hit("failed_login", say("turned_away"), recorded=call.error, is_own_act=False, person=call.principal_name)
    elif rule not in _NOT_REFUSALS and not (rule == "arguments" and call.tool is None):
        why = say(next((key for key, starts in _REFUSED.items() if rule.startswith(starts)), "refused"))
        yield hit("refusal", why, recorded=call.error, is_own_act=call.is_work, person=call.principal_id, rule=rule)
