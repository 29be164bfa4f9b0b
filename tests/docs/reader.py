"""Someone who types a page's commands into a terminal, and compares what comes with what the page says."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.docs.parts import MAIN, steps
from tests.docs.terminal import SHELL, run_in_terminal
from tests.support.programs import GLP_AUDIT, as_uid
from tests.support.signers import password_of, uid_of


class Reader:
    """`swaps` turns the page's invented values into this lab's. The end of a `with` types what is left."""

    def __init__(self, lab, page, swaps=None, *, person="ada", part=MAIN):
        self.lab, self.swaps, self.person = lab, swaps or {}, person
        self.left = steps(page, part)
        assert self.left
        self.home = lab.folder / f"{page.removesuffix('.md')}-{part}"
        self.home.mkdir()
        self.home.chmod(0o777)
        path = f"{Path(GLP_AUDIT).parent}:{os.environ['PATH']}"
        self.env = {"PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8", "GLP_AUDIT_SOCKET": str(lab.socket)}
        self.env |= {"TMPDIR": str(self.home), "TZ": os.environ["TZ"]}

    def take(self, words):
        """The first command left that holds these words, and what it is said to print."""
        self.left.remove(step := next(step for step in self.left if words in step[0]))
        return self._swapped(step[0]).removeprefix("sudo "), list(map(self._swapped, step[1]))

    def run(self, words="", person=None, status=0, answers=None):
        command, stated = self.take(words)
        screen = self.type(command, person, status, answers)
        for line in stated:
            assert re.search(_pattern(line), screen), f"`{command}` does not print {line!r}:\n{screen}"
        return screen

    def type(self, command, person=None, status=0, answers=None):
        """Gives the password when asked, agrees to changes, and takes the default of any other question."""
        person = person or self.person
        passwords = dict.fromkeys(("assword: ", "again: "), password_of(person))
        words = [*as_uid(uid_of(self.lab, person)), *SHELL, command]
        ended, screen = run_in_terminal(words, answers or passwords, cwd=self.home, env=self.env)
        assert ended == status, f"`{command}` exits {ended}:\n{screen}"
        return screen

    def start(self, words, **popen):
        """For a command that goes on until it is ended."""
        return subprocess.Popen(self.program(words), cwd=self.home, env=self.env, **popen)

    def program(self, words):
        return [*as_uid(uid_of(self.lab, self.person)), *SHELL, "exec " + self.take(words)[0].removesuffix("&")]

    @contextmanager
    def watching(self, words):
        """Gives the lines of such a command as they come."""
        with self.start(words, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout
            finally:
                process.terminate()

    def _swapped(self, text):
        invented = "|".join(map(re.escape, sorted(self.swaps, key=len, reverse=True)))
        return re.sub(invented, lambda found: str(self.swaps[found[0]]), text) if invented else text

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        while self.left and not failure:
            self.run()


def _pattern(line):
    """Spaces may differ, and so may a word with a digit or an ellipsis in it."""
    return r"\s+".join(r"\S+" if re.search(r"\d|…|\.\.\.", word) else re.escape(word) for word in line.split())
