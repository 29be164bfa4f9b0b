"""Closing a segment, and restoring a backup."""

import argparse
from pathlib import Path

from glp_client.keeping.retention import waiting
from glp_client.passwords import ask_signed, read_password
from glp_client.runs import offline_run, say_with_run
from glp_client.terminal import say
from glp_schema.chain import parse_head
from glp_schema.control.keeping import CLOSE_SEGMENT, Closed, CloseParams
from glp_schema.errors import GlpError


def close(options: argparse.Namespace) -> int:
    if options.config is None:
        if options.signer or options.run_log:
            raise GlpError("--signer and --run-log are for a stopped daemon.", "Add --config FILE, or leave them out.")
        closed = ask_signed(options, CLOSE_SEGMENT, CloseParams(reason=options.reason, ticket=options.ticket))
        say(options, closed, *_closed_text(closed))
        return 0
    from glp_daemon.config_file import read_config
    from glp_daemon.keeping.offline import close_offline

    def password_of(name: str) -> str:
        return read_password(options, f"Password of {name}: ")

    config = read_config(options.config)
    with offline_run(options, options.config, Path(config.state_dir)) as run:
        closed = close_offline(config, options.reason, options.ticket, options.signer, password_of)
    say_with_run(options, closed, [*_closed_text(closed), "The daemon can be started."], run)
    return 0


def restore(options: argparse.Namespace) -> int:
    from glp_daemon.config_file import read_config
    from glp_daemon.keeping import restore as restoring

    config, reached = read_config(options.config), options.expect_head and parse_head(options.expect_head)
    with offline_run(options, options.config, options.path) as run:
        done = restoring.restore(config, options.path, options.reason, options.key, reached, options.recovery_key)
    restored, last = done.start.restored, done.start.previous_head.seq
    assert restored is not None
    lines = [f"Restored the trail up to entry {last}, as it was at {restored.backup_made_at}."]
    if done.lost:
        lines.append(f"LOST: the entries {last + 1} to {last + done.lost} are not in the backup. Tell QA.")
    if not restored.is_end_known:
        lines.append("Nothing shows how far the trail had come: whatever was recorded after the backup is LOST.")
    lines.append("The policy is as it was then. Repeat any later change to it.")
    if not restored.is_end_known:
        lines.append("So are legal holds and signers. Repeat any later hold or revocation.")
    if not done.has_keys:
        lines.append("The private keys are NOT restored. Before you start, run this again with --recovery-key FILE.")
    if restored.erasures_undone:
        lines.append(f"Erased bodies are back. Erase again: {' '.join(map(str, restored.erasures_undone))}")
    if done.set_aside:
        lines.append(f"The files that were replaced are kept in {done.set_aside}.")
    data = {
        "start": done.start,
        "head": done.head,
        "lost": done.lost,
        "set_aside": done.set_aside and str(done.set_aside),
    }
    say_with_run(options, data, [*lines, f"Entry {done.head.seq} records this. The daemon can be started."], run)
    return 0


def _closed_text(closed: Closed) -> list[str]:
    if (start := closed.start) is None:
        assert closed.agreement is not None
        return [waiting(closed.agreement)]
    lines = [f"Closed segment {start.number - 1}. Segment {start.number} begins with entry {closed.seq}."]
    lines += [f"Segment {each.segment} is recorded as BROKEN: {each.cause}" for each in start.broken]
    if start.state_lost:
        lost = "any" if "*" in start.state_lost else ", ".join(start.state_lost)
        remedy = "Check the policy, the signers, legal holds and the evidence register."
        lines.append(f"State that could not be carried over: {lost}. {remedy}")
    return lines
