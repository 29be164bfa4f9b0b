"""A daemon to which every control client seems to have stopped reading long ago. Final answers still arrive.

Run as a program: stalled.py glp-audit serve ...
"""

import sys
from types import SimpleNamespace

from glp_client.cli import main
from glp_daemon.listeners import control

if __name__ == "__main__":
    begin = control.ControlSession.__init__

    def begin_congested(session, daemon, wire, *rest):
        begin(session, daemon, SimpleNamespace(is_congested=True, pause=wire.pause, resume=wire.resume), *rest)

    control.ControlSession.__init__, control.STALLED_SECONDS = begin_congested, 0
    del sys.argv[1]
    sys.exit(main())
