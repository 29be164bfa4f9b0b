"""Damaged copies of good input. `FUZZ_SEED` chooses others, and `FUZZ_TIMES` makes so many times as many."""

import io
import json
import os
import random
import traceback
import zipfile

from glp_schema.errors import GlpError

SEED, TIMES = int(os.environ.get("FUZZ_SEED", "1")), int(os.environ.get("FUZZ_TIMES", "1"))
PIECES = [
    *(bytes([each]) for each in b'\0\n\r "\\{}[],:+-=09e\xff\xc3'),
    *(b"\\ud800", b"\\u0000", b"\xed\xa0\x80", b"\xef\xbb\xbf", "\u2028".encode(), "— ".encode()),
    *(b"null", b"NaN", b"1e999", b"9" * 5000, b"[" * 3000),
]
YAML_WORDS = ("&a ", "*a", "<<: ", "? ", "- ", "|", "\t", "---\n", "!!int ", "!!bool ", "!!float ", "!!timestamp ")
YAML_WORDS += ("!!binary ", "!!set ", "!!omap ", "!!python/name:a ", "1: ", "~: ")
VALUES = [None, True, 0, -1, 1.5, 2**53 - 1, "", "\0", "é" * 3000, "*", "9999-12-31T23:59:59-23:59", [], [[]], {}]
VALUES += [[None], [""], [{}], {"": None}, "0001-01-01T00:00:00+23:59", "http://[", "a b"]


def damaged_bytes(good, count, words=()):
    """`words` are pieces that mean something in this format."""
    chance, pieces = random.Random(SEED), [*PIECES, *(word.encode() for word in words * 3)]
    for _ in range(count * TIMES):
        data = bytearray(good)
        for _ in range(chance.choice([1, 1, 2, 4])):
            at, source = chance.randint(0, len(data)), chance.randint(0, len(data))
            piece = chance.choice([b"", data[source : source + 30], chance.randbytes(1), *chance.sample(pieces, 4)])
            data[at : at + chance.choice([0, 0, 1, 1, 8, len(data)])] = piece
        yield bytes(data)


def damaged_text(good, count, words=()):
    return (each.decode(errors="surrogateescape") for each in damaged_bytes(good.encode(), count, words))


def damaged_trees(tree, values=VALUES):
    """Each value in turn replaced by each of `values`, and each key left out."""
    yield from values
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield {name: each for name, each in tree.items() if name != key}
            yield from (tree | {key: other} for other in damaged_trees(value, values))
    elif isinstance(tree, list) and tree:
        yield from ([other, *tree[1:]] for other in damaged_trees(tree[0], values))


def damaged_json(tree, count):
    yield from damaged_bytes(json.dumps(tree).encode(), count)
    yield from (json.dumps(each).encode() for each in damaged_trees(tree, [*VALUES, "\ud800", 2**64]))


def with_part(book, name, content):
    """A ZIP file with other content in one of its parts."""
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for each in old.namelist():
            new.writestr(each, content if each == name else old.read(each))
    return file.getvalue()


def only_our_errors(read, inputs, errors=(GlpError,)):
    """Both outcomes must occur, or the inputs never came past the first check."""
    accepted, refused, escaped = 0, 0, {}
    for data in inputs:
        try:
            read(data)
            accepted += 1
        except errors:
            refused += 1
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__} at {place.filename}:{place.lineno}"
            escaped.setdefault(kind, f"{kind}: {error!s:.200}\n  input: {data!r:.900}")
    assert not escaped, "\n".join(escaped.values())
    assert accepted
    assert refused
