"""Lists of shell globs. Those that permit are taken as written, and those that restrict as they may be meant."""

import fnmatch
import re
from functools import lru_cache

REMEMBERED_NAMES = 4096
_BETWEEN_NAMES = re.compile(r"[,;]| (?=[\w-]+__)")


class Globs:
    """The verdict on a name is remembered, so many rules cost no more than few."""

    def __init__(self, globs: list[str]) -> None:
        self._patterns = [(glob, re.compile(self._pattern(glob)).match) for glob in globs]
        self.first_match = lru_cache(maxsize=REMEMBERED_NAMES)(self.find)

    def find(self, text: str) -> str | None:
        """The first glob that matches. Nothing is remembered, so `text` may be large or confidential."""
        return next((glob for glob, match in self._patterns if match(text)), None)

    def _pattern(self, glob: str) -> str:
        return fnmatch.translate(glob)


class AnyCaseGlobs(Globs):
    def _pattern(self, glob: str) -> str:
        exact = fnmatch.translate(glob)
        return exact if "[" in glob else f"(?i:{exact})"  # `[!a-z]` would match less, and `[A-Z]` speaks of case


class WideGlobs(AnyCaseGlobs):
    """On full names, for rules that restrict: `FS__Write*` or `write_*` must not let `fs__write_file` through."""

    def _pattern(self, glob: str) -> str:
        names = list(filter(None, map(str.strip, _BETWEEN_NAMES.split(glob))))
        # A URI or a class of letters may hold a comma. Taken for a list, `*;*` would match everything.
        is_one = any(sign in glob for sign in "/[=") or not all(name.strip("*?") for name in names)
        return "|".join(map(self._on_any_server, dict.fromkeys([glob] if is_one else [glob, *names])))

    def _on_any_server(self, glob: str) -> str:
        any_case = super()._pattern(glob)
        return any_case if "__" in glob or glob.startswith("*") else f"(?>.*?__)?{any_case}"
