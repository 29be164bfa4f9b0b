"""The bounds of the config: its file, its names, and every number that its types bound."""

from pathlib import PurePosixPath

import pytest
import tomli_w
from msgspec import inspect

from glp_schema.config.root import Config, parse_config
from glp_schema.errors import GlpError
from tests.limits.caps import MIB, cap, padded
from tests.support.host import succeeded


def bounded_numbers(kind, key="", wrap=lambda value: value):
    """Each numeric key with a bound: its name, its type, and what makes a config that sets only that."""
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        if (kind.gt, kind.ge, kind.le) != (None, None, None):
            yield key[1:], kind, wrap
    elif isinstance(kind, inspect.StructType):
        for field in kind.fields:
            name = field.encode_name
            yield from bounded_numbers(field.type, f"{key}.{name}", lambda value, name=name: wrap({name: value}))
    elif isinstance(kind, inspect.DictType):
        yield from bounded_numbers(kind.value_type, f"{key}.a", lambda value: wrap({"a": value}))
    elif isinstance(kind, inspect.ListType):
        yield from bounded_numbers(kind.item_type, f"{key}[0]", lambda value: wrap([value]))
    elif isinstance(kind, inspect.UnionType):
        for choice in kind.types:
            yield from bounded_numbers(choice, key, wrap)


def is_refused(key, table):
    with pytest.raises(GlpError) as refusal:  # it names no principal, at the least
        parse_config(tomli_w.dumps(table), PurePosixPath("/"))
    return f"{key}: Expected" in str(refusal.value)


def test_each_number_is_taken_at_its_bounds_and_refused_by_name_past_them():
    numbers = list(bounded_numbers(inspect.type_info(Config)))
    assert len(numbers) > 40
    for key, kind, config_with in numbers:
        step = 1 if isinstance(kind, inspect.IntType) else 0.001
        edges = [(kind.le, step), (kind.ge, -step), (None if kind.gt is None else kind.gt + step, -step)]
        for edge, outwards in (each for each in edges if each[0] is not None):
            assert not is_refused(key, config_with(edge)), key
            assert is_refused(key, config_with(edge + outwards)), key
        assert is_refused(key, config_with(float("nan"))), key


def test_a_socket_path_has_up_to_107_bytes_and_an_upstreams_name_41_letters(lab):
    def configure(socket_bytes, name_length):
        lab.socket = lab.folder / ("s" * (socket_bytes - len(bytes(lab.folder)) - 1))
        lab.config |= {"socket": str(lab.socket), "upstreams": {"u" * name_length: upstream}}
        lab.config["policy"]["deny"] = []
        lab.write_config()

    upstream = lab.config["upstreams"]["lab"]
    configure(108, 42)
    refusal = lab.cli("config", "check", lab.config_file, status=1, **cap(200)).stderr
    assert "107 bytes" in refusal
    assert "not a usable name" in refusal
    configure(107, 41)
    assert succeeded(lab.start(**cap(400)).host("--upstream", "u" * 41).call("echo"))


def test_a_config_file_has_up_to_4_mib(lab, past):
    lab.write_config()
    lab.config_file.write_bytes(padded(lab.config_file.read_bytes() + b"#%b", 4 * MIB + past))
    assert ("4 MiB" in lab.cli("config", "check", lab.config_file, status=past, **cap(200)).stderr) == past
