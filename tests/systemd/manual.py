"""The manual's commands that need systemd or real accounts, typed in the guest as they stand."""

import json
from shlex import quote

from tests.docs.parts import all_commands


class Manual:
    def __init__(self, guest, part):
        self.guest, self.left = guest, all_commands(part)

    def take(self, ending):
        (command,) = [each for each in self.left if each.endswith(ending)]
        self.left.remove(command)
        return command

    def run(self, ending, user="ivan", answers=None):
        return self.type(self.take(ending), user, answers)

    def type(self, command, user="ivan", answers=None):
        """Ivan is the IT person, who may use sudo."""
        terminal = f"python3 /opt/checks/terminal.py {quote(command)} {quote(json.dumps(answers or {}))}"
        return self.guest.run(f"cd; TERM=dumb {terminal}", user)
