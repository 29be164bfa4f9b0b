"""The parsers of what comes over HTTP, given damaged copies of good input. The framing itself is uvicorn's."""

import asyncio
import json
import random
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import AsyncMock
from urllib.parse import unquote

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm
from jwt.utils import base64url_encode

from glp_daemon.flows.payloads import form_fields, overriding_parts, request_body, response_body
from glp_daemon.gateway.identity.oidc import ALGORITHMS, Oidc
from glp_daemon.protocol.exact_json import encode, parse
from glp_daemon.remote.events import Splitter, read_event
from glp_daemon.remote.inference import Inference
from glp_daemon.remote.paths import SEGMENT_SIGNS, decoded_path, filled, pattern_of
from glp_daemon.remote.replies import as_text
from glp_schema.chain import encode_entry
from glp_schema.config.listen import ProviderConfig
from glp_schema.entry import system_event
from glp_schema.errors import GlpError
from tests.daemon.flows import wire_formats
from tests.faults.damage import VALUES, damaged_bytes, damaged_json, damaged_text, damaged_trees, only_our_errors

STREAMS = {"chat": wire_formats.CHAT, "messages": wire_formats.MESSAGES, "responses": wire_formats.RESPONSES}
CHARSETS = ("utf-16", "utf-7", "idna", "punycode", "hex", "rot13", "undefined", "unicode_escape", "nothing")


def events_in(chunks):
    splitter = Splitter()
    raws = [raw for chunk in chunks for raw in splitter.feed(chunk)]
    assert b"".join(raws) + splitter.rest == b"".join(chunks)
    return [(event.data, event.fields) for event in map(read_event, raws) if event.data or event.fields]


def heard(answers):
    inference = Inference()
    for data in answers:
        inference.hear(data)
    parse(encode(inference.said()))
    encode_entry(system_event("test", detail=inference.facts()))
    return inference


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_damaged_stream_gives_the_same_events_wherever_it_is_cut_into_chunks(newline):
    chance, good = random.Random(1), b"id: 1\ndata: a\ndata: b\n\n: comment\n\nevent: e\ndata:c\n\n"
    for stream in damaged_bytes(good.replace(b"\n", newline), 500, ("\r\n", "\r", "\n")):
        cuts = sorted(chance.choices(range(len(stream) + 1), k=20))
        chunks = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert events_in(chunks) == events_in([stream]), chunks


@pytest.mark.parametrize("name", STREAMS)
def test_whatever_a_model_streams_can_be_recorded(name):
    def read(stream):
        heard(answers := [data for data, _ in events_in([stream])])
        if not any(map(Inference().hear, answers)):
            raise GlpError("It has no end.")

    only_our_errors(read, damaged_bytes(good := b"".join(STREAMS[name]), 200))
    for data, _ in events_in([good]):
        if data != b"[DONE]":
            heard(damaged_json(json.loads(data), 0))


@pytest.mark.parametrize("good", [wire_formats.WHOLE_CHAT, wire_formats.WHOLE_MESSAGE], ids=["chat", "message"])
def test_whatever_a_model_answers_can_be_recorded(good):
    assert {"model" in heard([answer]).facts() for answer in damaged_json(good, 200)} == {True, False}


def test_a_damaged_path_is_refused_or_is_sent_as_it_was_judged():
    def read(raw):
        if not (found := pattern_of(template).fullmatch(path := decoded_path(raw))):
            raise GlpError("No route has this path.")
        judged, sent = filled(template, dict(zip(("id", "kind", "rest"), found.groups(), strict=True)), SEGMENT_SIGNS)
        assert judged == path == unquote(sent)
        assert not {".", ".."} & set(path.split("/"))

    template, words = "/s/{id}.{kind}/{rest*}", ("/", "..", "%", "%2e", "%2F", "%25", "%ef%bc%8f", "?", "#", "{id}")
    only_our_errors(read, damaged_text("/s/a%20b.csv/c/%C3%A9", 2000, words))


@pytest.mark.parametrize(
    ("content_type", "good"),
    [
        ("application/json", '{"a": ["é", 1.5]}'),
        ("application/x-www-form-urlencoded", "a=%C3%A9&a=2&b"),
        ("multipart/form-data; boundary=b", '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--'),
        *((f"text/plain; charset={charset}", "+AOk-xn--\\ud800") for charset in CHARSETS),
    ],
)
def test_a_damaged_body_is_refused_or_can_be_recorded(content_type, good):
    request, recorded = SimpleNamespace(headers={"content-type": content_type}), 0
    for body in damaged_bytes(good.encode(), 200, ("%", "%ff", "&", "{")):
        parse(encode(response_body(body, content_type)))
        parse(encode(form_fields(body.decode("latin-1"))))
        overriding_parts(request, body)
        with suppress(GlpError):
            recorded += bool(parse(encode(request_body(request, body))))
    assert recorded


def test_an_event_reads_the_same_after_a_cut_between_cr_and_lf():
    assert events_in([b"data: a\r\n\r", b"\n\xef\xbb\xbfdata: b\r\n\r\n"]) == [(b"a", {}), (b"b", {})]


def test_a_codec_that_is_no_charset_decodes_no_body():
    charsets = ("ISO-8859-1", "PunyCode", "idna", "unicode_escape", "raw_unicode_escape")
    assert [as_text(b"x-a", f"text/plain; charset={each}") for each in charsets] == ["x-a", None, None, None, None]


def test_whatever_keys_a_provider_gives_and_whatever_a_token_claims_it_is_proved_or_refused():
    def prove(key, token):
        provider = Oidc("sso", config)
        provider._keys._keys, provider._keys.have = [key], AsyncMock()
        if runner.run(provider.prove(token)) is None:
            raise GlpError("It is another issuer's.")

    def signed(claims, header):
        signed_part = b".".join(base64url_encode(json.dumps(each).encode()) for each in (header, claims))
        return (signed_part + b"." + base64url_encode(private.sign(signed_part))).decode()

    private, header = Ed25519PrivateKey.from_private_bytes(bytes(32)), {"alg": "EdDSA", "kid": "1", "crit": None}
    key = OKPAlgorithm.to_jwk(private.public_key(), as_dict=True) | {"kid": "1", "use": "sig"}
    claims = {"iss": "https://sso.example", "aud": "lab", "sub": "b", "exp": 2**40, "nbf": 0, "iat": 0, "scope": "s"}
    config = ProviderConfig(kind="oidc", issuer=claims["iss"], audience="lab", scope="s", people={"ben": "b"})
    good = signed(claims, plain := {"alg": "EdDSA", "kid": "1"})
    cases = [(each, good) for each in damaged_trees(key) if isinstance(each, dict)]
    cases += [(key, signed(each, plain)) for each in damaged_trees(claims, [*VALUES, float("inf"), float("nan")])]
    cases += [(key, signed(claims, each)) for each in damaged_trees(header)]
    cases += [(key, each.decode("latin-1")) for each in damaged_bytes(good.encode(), 100)]
    cases += [
        (each, signed(claims, {"alg": name}))
        for name in ALGORITHMS
        for each in (key, {"kty": "RSA"}, {"kty": "EC"}, {})
    ]
    with asyncio.Runner() as runner:
        only_our_errors(lambda case: prove(*case), cases)
