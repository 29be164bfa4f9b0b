"""`glp-audit prove`"""

import argparse
import sys
from pathlib import Path

from glp_client.cli import Commands
from glp_client.terminal import print_json, printable


def register(commands: Commands) -> None:
    summary = "Write a small file that proves one entry and reveals no other"
    parser = commands.add("prove", summary, example="glp-audit prove 1234 --out 1234.tlog-proof", run=run)
    parser.add_argument("seq", nargs="?", type=int, metavar="SEQ", help="the entry's number")
    about = "a checkpoint saved earlier, to tie the entry to; with no SEQ, prove that the trail extends it"
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help=about)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file to write (else standard output)")


def run(options: argparse.Namespace) -> int:
    from glp_client.control import ask
    from glp_client.new_files import drafted
    from glp_daemon.proof.outside import read_evidence
    from glp_schema.control.proof import PROVE, ProveParams

    saved = read_evidence(options.checkpoint) if options.checkpoint else None
    proved = ask(options, PROVE, ProveParams(seq=options.seq, checkpoint=saved))
    if options.out:
        with drafted(options.out) as draft:
            draft.write_bytes(proved.proof.encode())
    if options.json:
        print_json(proved)
    elif options.out:
        print(printable(f"Written. Anyone can check it with: glp-audit verify {options.out} --key KEY"))
    else:
        sys.stdout.buffer.write(proved.proof.encode())  # a proof is UTF-8 in any locale
    return 0
