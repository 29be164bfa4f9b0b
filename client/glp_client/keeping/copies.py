"""Archives and backups: written as the calling user from what the daemon streams, and handed over."""

import argparse
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from glp_client.control import ask, connect, from_base64
from glp_client.new_files import drafted, place_of
from glp_client.runs import offline_run, say_with_run
from glp_client.terminal import print_json, print_table, say, show_progress
from glp_daemon.keeping.check import verify_package
from glp_schema.control.base import Method, Params
from glp_schema.control.copies import (
    ARCHIVE,
    BACKUP,
    COPIES,
    CUSTODY,
    BagParams,
    CustodyParams,
    Made,
    PackageVerdict,
)
from glp_schema.errors import GlpError

SEALED_KEYS = (
    "Its private keys are sealed with state_dir/private/recovery.key, which never changes."
    " Root copies that file once, to a safe place away from this PC and from the backups."
)
SEALED_BODIES = "Once this PC is gone, its encrypted bodies can be read only with that file. Keep it as long."


def archive(options: argparse.Namespace) -> int:
    return _bag(options, ARCHIVE)


def backup(options: argparse.Namespace) -> int:
    return _bag(options, BACKUP)


def list_copies(options: argparse.Namespace) -> int:
    copies = ask(options, COPIES, Params())
    if options.json:
        print_json(copies)
    else:
        rows = (
            (
                c.kind if c.manifest_sha256 else f"{c.kind} (cut short)",
                c.made_at,
                c.made_by,
                c.last_seq,
                c.holder,
                c.place,
            )
            for c in copies
        )
        print_table(("KIND", "MADE", "BY", "UP TO", "HELD BY", "PLACE"), rows)
    return 0


def transfer(options: argparse.Namespace) -> int:
    return _custody(options, step="transfer", sender=options.sender, receiver=options.receiver, how=options.method)


def receive(options: argparse.Namespace) -> int:
    return _custody(options, step="receipt", sender=options.sender)


def _custody(options: argparse.Namespace, **step: Any) -> int:
    if options.no_daemon and not options.run_log:
        raise GlpError("With --no-daemon this would be recorded nowhere.", "Add --run-log FILE.")
    with offline_run(options, options.path) as run:
        verdict = _intact(options.path, options.key, "Nothing was recorded. Tell QA.")
        params = CustodyParams(manifest_sha256=verdict.manifest_sha256, place=place_of(options.path), **step)
        run["custody"] = msgspec.to_builtins(params)
        if not options.no_daemon:
            ask(options, CUSTODY, params)
    where = f"in {options.run_log}" if options.no_daemon else "on the trail"
    say_with_run(options, params, [*verdict.summary, f"The {params.step} is recorded {where}."], run)
    return 0


def _bag(options: argparse.Namespace, method: Method[BagParams, Made]) -> int:
    made = _receive(options, method)
    verdict = _intact(options.out, None, "It was written, and is kept. Run `glp-audit verify` and tell QA.")
    lines = [f"Wrote and checked {options.out}.", *verdict.summary[:-1], f"Manifest SHA-256: {made.manifest_sha256}"]
    say(options, made, *lines, SEALED_KEYS, *[SEALED_BODIES] * made.needs_body_keys)
    return 0


def _intact(path: Path, key: str | None, remedy: str) -> PackageVerdict:
    if not (verdict := verify_package(path, key, show_progress)).ok:
        raise GlpError(f"{path} is NOT INTACT: {verdict.problems[0].message}", remedy)
    return verdict


def _receive(options: argparse.Namespace, method: Method[BagParams, Made]) -> Made:
    def write(piece: list[str]) -> None:
        if (name := PurePosixPath(piece[0])).is_absolute() or ".." in name.parts:
            raise GlpError(f"The daemon sent a file for outside the copy: {name}.", "Check --socket.")
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        with (draft / name).open("ab") as file:
            file.write(from_base64(piece[1]))

    with drafted(options.out) as draft, connect(options) as client:
        return client.call(method, BagParams(place=place_of(options.out), reason=options.reason), write)
