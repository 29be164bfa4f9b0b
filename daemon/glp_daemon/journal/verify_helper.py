"""A second process for `verify`, since threads would take turns at one interpreter. It ends when its pipes close."""

import pickle
import select
import sys
from contextlib import suppress
from pathlib import Path

from glp_daemon.journal.database import open_for_reading
from glp_daemon.journal.verify_batch import Doubt, Passed, check_batch


class Helper:
    """Checks the batches that it is given, in turn. If one does not pass it ends, and `take` raises `Doubt`."""

    def __init__(self, path: Path) -> None:
        from subprocess import DEVNULL, PIPE, Popen  # here, so that the helper itself starts sooner

        try:
            self._process = Popen([sys.executable, "-Pm", __name__, path], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        except OSError:
            raise Doubt from None
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._spans, self._results = self._process.stdin, self._process.stdout
        self._poll = select.poll()
        self._poll.register(self._results, select.POLLIN)

    def give(self, first: int, last: int) -> None:
        with suppress(BrokenPipeError):
            self._spans.write(b"%d %d\n" % (first, last))
            self._spans.flush()

    def is_ready(self) -> bool:
        return bool(self._poll.poll(0))

    def take(self) -> Passed:
        try:
            passed: Passed = pickle.load(self._results)
        except (EOFError, pickle.UnpicklingError):
            raise Doubt from None
        return passed

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._results.close()
        with suppress(BrokenPipeError):
            self._spans.close()


def _main() -> None:
    database = open_for_reading(Path(sys.argv[1]))
    for span in sys.stdin:
        pickle.dump(check_batch(database, *map(int, span.split())), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _main()
