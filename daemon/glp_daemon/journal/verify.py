"""Checks a trail. The steps are numbered as in docs/proof.md.

1-4   the chain and the bodies (verify_chain.py)
5-7   the head, the schema and the database (verify_storage.py)
8     people's signatures (signatures/check.py)
9-12  keys, checkpoints, anchors and time stamps (proof/vouching.py)
13    what lies between segments (joints.py)
"""

from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import apsw

from glp_daemon.journal.database import DamagedDatabase, open_for_reading
from glp_daemon.journal.joints import Joints, check_joints
from glp_daemon.journal.verify_chain import ChainWalk, Progress, chain_start, stray_bodies
from glp_daemon.journal.verify_storage import head_problems, integrity_problems, read_heads, schema_problems
from glp_daemon.proof.outside import Outside
from glp_daemon.proof.vouching import Vouching
from glp_daemon.signatures.check import signature_problems
from glp_schema.chain import Head
from glp_schema.control.trail import Problem, Verdict
from glp_schema.errors import CannotCheck
from glp_schema.notes import VerifierKey

MAX_PROBLEMS = 100


def _quietly(done: int, total: int) -> None:
    pass


def verify_journal(
    path: Path, expected: Head | None = None, outside: Outside | None = None, progress: Progress = _quietly
) -> Verdict:
    """The trail that ends in `path`, with the closed segments beside it. Raises `CannotCheck`."""
    try:
        return _verify_until_steady(path, expected, outside or Outside(), progress)
    except DamagedDatabase as error:
        return _damaged(error)


def _damaged(error: DamagedDatabase) -> Verdict:
    return Verdict(False, 0, Head(), [Problem("database", error.cause)])


def _verify_until_steady(path: Path, expected: Head | None, outside: Outside, progress: Progress) -> Verdict:
    # A segment closed, a body erased or a key replaced during the walk is no fault: the walk is repeated.
    while True:
        joints, keys = check_joints(path), _read_keys(path, Vouching(Outside()))
        try:
            verdict = verify_files(joints, expected, outside, progress)
            if verdict.ok or _is_unchanged(path, joints, keys):
                return verdict
        except CannotCheck:
            if _is_unchanged(path, joints, keys):
                raise


def verify_file(
    path: Path, erased: set[int] | None = None, expected: Head | None = None, outside: Outside | None = None
) -> Verdict:
    """One segment by itself. `erased` are the bodies that erasures name: by default, those of this file."""
    try:
        if erased is None:
            with closing(open_for_reading(path)) as database, suppress(apsw.Error):  # step 6 or 7 then says why
                erased = {seq for (seq,) in database.execute("SELECT seq FROM erased")}
        return verify_files(Joints([path], erased or set()), expected, outside or Outside(), _quietly)
    except DamagedDatabase as error:
        return _damaged(error)


def _is_unchanged(path: Path, joints: Joints, keys: list[VerifierKey]) -> bool:
    now = check_joints(path)
    return (now.files, now.erased, _read_keys(path, Vouching(Outside()))) == (joints.files, joints.erased, keys)


def verify_files(joints: Joints, expected: Head | None, outside: Outside, progress: Progress) -> Verdict:
    """The files that `joints` lists, which nothing may be writing to. `verify_journal` allows for a daemon."""
    vouching, verdict = Vouching(outside), Verdict(False, 0, Head(), [], joints.notes)
    _read_keys(joints.files[-1], vouching)
    holder = expected and _holder(joints.files, expected)
    for file in joints.files:
        one = _verify(file, joints.erased, expected if file == holder else None, vouching, progress)
        verdict.entries, verdict.head = verdict.entries + one.entries, one.head
        verdict.problems += one.problems
    verdict.problems += joints.problems
    # A damaged chain matches no checkpoint either, and saying so would only bury the cause.
    if not verdict.problems:
        assurance = vouching.conclude(verdict.head.seq)
        verdict.problems = vouching.problems[:MAX_PROBLEMS]
        verdict.assurance = None if verdict.problems else assurance
    verdict.ok = not verdict.problems
    return verdict


def _verify(
    path: Path, erased: Container[int], expected: Head | None, vouching: Vouching, progress: Progress
) -> Verdict:
    with closing(open_for_reading(path)) as database, ThreadPoolExecutor(1) as other_core:
        # The head is read before the entries, so that it cannot be ahead of them while a daemon writes.
        heads, problems = read_heads(path, expected)
        integrity = other_core.submit(integrity_problems, path)
        walk = ChainWalk(database, Head(), erased, progress)
        try:
            with database:  # one snapshot for all the steps
                walk.tip = chain_start(database)
                tree = vouching.begin(database, walk.tip.seq + 1)
                problems = [*islice(walk.problems(tree.take if tree else lambda leaves: None), MAX_PROBLEMS), *problems]
                problems += stray_bodies(database)
                for source, head in heads.items():
                    problems += head_problems(database, head, source)
                problems += schema_problems(database)
                problems += islice(signature_problems(database), MAX_PROBLEMS)
                vouching.end(database)
        except (apsw.Error, UnicodeDecodeError) as error:
            problems.append(Problem("database", f"The database is damaged: {error}.", None, walk.last_good))
        problems += integrity.result()
    if not walk.count and not problems:
        raise CannotCheck(f"{path} holds no entries.", "Give the path of a journal that a daemon has written.")
    return Verdict(not problems, walk.count, walk.tip, problems)


def _read_keys(path: Path, vouching: Vouching) -> list[VerifierKey]:
    with closing(open_for_reading(path)) as database:
        try:
            vouching.read_keys(database)
        except apsw.Error as error:
            vouching.problems.append(Problem("database", f"The database is damaged: {error}."))
    return vouching.keys


def _holder(files: list[Path], head: Head) -> Path:
    """The closed segment that holds `head`, or else the newest file."""
    for file in files[:-1]:
        with closing(open_for_reading(file)) as database:
            if database.execute("SELECT 1 FROM journal WHERE seq = ?", (head.seq,)).get:
                return file
    return files[-1]
