"""A request's values and levels are counted in its text. The counts must be those of its tree."""

import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glp_daemon.protocol import exact_json

TEXTS = st.text('[]{},"\\ 0a', max_size=4)
TREES = st.recursive(TEXTS | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner))


def children(tree):
    return tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()


def values(tree):
    return 1 + sum(map(values, children(tree)))


def levels(tree):
    return isinstance(tree, dict | list) + max(map(levels, children(tree)), default=0)


@pytest.mark.parametrize(
    ("limit", "count", "cause"), [("MAX_REQUEST_VALUES", values, "values"), ("MAX_REQUEST_DEPTH", levels, "levels")]
)
@given(tree=TREES, indent=st.sampled_from([None, 1]))
def test_a_request_at_a_limit_is_read_and_one_past_it_is_refused(limit, count, cause, tree, indent):
    line = json.dumps(request := [tree, [], {}], indent=indent).replace("[],", "[ ],").encode()
    with patch.object(exact_json, limit, count(request)):
        exact_json.parse_request(line)
    with patch.object(exact_json, limit, count(request) - 1), pytest.raises(exact_json.BadJson, match=cause):
        exact_json.parse_request(line)
