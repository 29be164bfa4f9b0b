"""Hashing many messages at once gives what hashlib gives, with each set of instructions that this processor has."""

import hashlib
import random

import pytest
import stringzilla

from glp_daemon.proof.digests import sha256_each, split

AVAILABLE = stringzilla.__capabilities__


@pytest.mark.parametrize("best", range(len(AVAILABLE)), ids=AVAILABLE)
def test_digests_equal_those_of_hashlib_at_each_length_and_count(best):
    chance = random.Random(1)
    messages = [chance.randbytes(length) for length in [*range(300), 5000]]
    chance.shuffle(messages)
    stringzilla.reset_capabilities(AVAILABLE[: best + 1])
    try:
        for count in [*range(35), len(messages)]:
            for prefix in (b"", b"\x00"):
                expected = [hashlib.sha256(prefix + message).digest() for message in messages[:count]]
                assert sha256_each(messages[:count], prefix) == expected
    finally:
        stringzilla.reset_capabilities(AVAILABLE)


@pytest.mark.parametrize("joined", [b"", b"--", b"a--", b"--a", b"a----b-c\x00\xff"])
def test_splitting_keeps_every_part_even_an_empty_one(joined):
    assert list(map(bytes, split(joined, b"--"))) == joined.split(b"--")
