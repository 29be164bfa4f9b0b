"""A further job of the daemon, such as signing checkpoints. The core runs the same with or without it."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from glp_schema.config import Config

if TYPE_CHECKING:
    from glp_daemon.daemon import Daemon


class Part:
    """Others reach it by `daemon.part(ItsClass)`. Its constructor must not need another part."""

    stops_last = False  # it passes on what the others record as they stop

    def __init__(self, daemon: "Daemon") -> None:
        self.daemon = daemon

    def prepare(self, config: Config) -> None:
        """Called before a config file is recorded, for what could fail in `configure`. A `GlpError` refuses it."""

    def configure(self) -> None:
        """Called whenever `daemon.config` has been replaced, the first time before `start`."""

    async def start(self) -> None:
        """Called before the daemon listens."""

    def note_last_entries(self) -> None:
        """Called just before the stop is recorded."""

    async def stop(self) -> None:
        """Called after the last call has ended and the stop has been recorded."""

    def report(self) -> dict[str, str]:
        """Labelled lines for `glp-audit status`."""
        return {}


def part_classes() -> list[type[Part]]:
    """The parts that the subpackages define, each in its `part.py`."""
    for file in sorted(Path(__file__).parent.glob("*/part.py")):
        importlib.import_module(f"{__package__}.{file.parent.name}.part")
    return Part.__subclasses__()
