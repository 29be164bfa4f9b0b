"""A terminal whose questions are answered. The guest of tests/systemd runs it too: terminal.py COMMAND ANSWERS"""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

SHELL = ["bash", "--norc", "-o", "pipefail", "-c"]
AGREEING = {"[y/N] ": "y", "]: ": "", "if none): ": ""}


def run_in_terminal(words, answers, **popen):
    """The exit status and the screen. `answers` goes by how a prompt ends; changes are agreed to, defaults taken."""
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    prompts = [*answers.items(), *AGREEING.items()]
    with subprocess.Popen(words, start_new_session=True, **streams, **popen) as shell:
        os.close(terminal)
        screen = b""
        try:
            with suppress(OSError):  # how a terminal tells of its end
                while data := os.read(keyboard, 65536):
                    screen += data
                    if fitting := [answer for prompt, answer in prompts if screen.endswith(prompt.encode())]:
                        os.write(keyboard, f"{fitting[0]}\n".encode())
        except BaseException:
            shell.kill()
            raise
    os.close(keyboard)
    return shell.returncode, screen.decode().replace("\r\n", "\n")


if __name__ == "__main__":
    status, screen = run_in_terminal(["setsid", "--ctty", "--wait", *SHELL, sys.argv[1]], json.loads(sys.argv[2]))
    print(screen)
    sys.exit(status)
