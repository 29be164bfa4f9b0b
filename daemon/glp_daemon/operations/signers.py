"""A signer's life: enrolment, confirmation, change of password and revocation."""

import asyncio
import os
import secrets
import shlex
import unicodedata

from msgspec import to_builtins
from msgspec.structs import replace

from glp_daemon.access.roles import MANAGE_SIGNERS
from glp_daemon.logins.part import Logins
from glp_daemon.operations.dispatcher import Context, operation, require_reason
from glp_daemon.signatures.claims import acting_as, claimed_person
from glp_daemon.signatures.part import Signers
from glp_daemon.signatures.signing import authenticate, authenticate_if_regulated, find_entry
from glp_schema.chain import storable_text
from glp_schema.control.base import Params
from glp_schema.control.signers import (
    CHANGE_PASSWORD,
    CONFIRM,
    ENROL,
    REVOKE,
    SIGNERS,
    ChangePasswordParams,
    ConfirmParams,
    Enrolment,
    EnrolParams,
    RevokeParams,
    SignerRow,
)
from glp_schema.errors import GlpError, Refusal, suggest
from glp_schema.periods import distance, timestamp_now
from glp_schema.signature import CONFIRMED, REPLACED_KEY, ROOT, SignerKey, is_confirmed, root_may_confirm

MAX_PASSWORD_LENGTH = 1024
CODE_SIGNS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


@operation(ENROL, scope="self:manage", record_class="config")
async def enrol(context: Context, params: EnrolParams) -> Enrolment:
    daemon, signers = context.daemon, context.daemon.part(Signers)
    person = claimed_person(context, params.person)
    name = storable_text(daemon.config.principals[person].name)
    _check_password(context, params.new_password, person)
    async with signers.changing:
        old = signers.key_of(person)
        if old is not None and old.state == "active":
            remedy = "Change its password with `glp-audit signer password`. If that is lost, revoke the key first."
            raise Refusal("signer:enrolled", f"{name} has a key already.", remedy)
        code = "-".join("".join(secrets.choice(CODE_SIGNS) for _ in range(4)) for _ in range(3))
        public = await asyncio.to_thread(signers.folder.create, params.new_password, code)
        is_own_account = context.actor.uid not in daemon.people.shared
        key = SignerKey(
            person, name, public, "pending", timestamp_now(), is_own_account, old is not None and old.replaces
        )
        await signers.save(key, context.entry())
    daemon.alerts.notice("enrolment", f"A signing key was enrolled for {name}. It waits for confirmation.")
    who = _who_confirms(key, signers.others_active(person))
    if daemon.config.profile == "personal":
        who = who.replace("root", "whoever runs the daemon")
    return Enrolment(person, name, code, who)


@operation(CONFIRM, scope=MANAGE_SIGNERS, record_class="config")
async def confirm(context: Context, params: ConfirmParams) -> SignerRow:
    daemon, signers, person = context.daemon, context.daemon.part(Signers), _known(context, params.person)
    async with signers.changing:
        key, others = signers.key_of(person), signers.others_active(person)
        if key is None or key.state != "pending" or distance(key.created) > daemon.config.signatures.waiting_seconds:
            cause = f"No enrolment of `{person}` waits for confirmation: there is none, or it is too old."
            raise Refusal("signer:not-pending", cause, "They run `glp-audit signer enrol`, and bring you the code.")
        confirmer = _confirmer(context, key, others)
        if not signers.folder.has_code(key.key, params.code_secret):
            daemon.alerts.alert(f"code {person}", f"A wrong enrolment code was given for {key.name}.", signer=person)
            remedy = "Check it with them. If it was copied rightly, something else has enrolled in their name since."
            raise Refusal("signer:wrong-code", f"That is not the code of {key.name}'s enrolment.", remedy)
        signatures = []
        if confirmer != ROOT:
            what = f"confirm that {key.name} gave you this code in person"
            command = f"glp-audit signer confirm {shlex.quote(person)} CODE"
            signer = await authenticate(context, params.password, command=command, what=what)
            signatures.append(signer.sign(await find_entry(context, key.enrolment), CONFIRMED))
        # Root's word no longer counts once there are signers enough to do without it.
        earlier = (who for who in key.confirmers if who != ROOT or root_may_confirm(others))
        key = replace(key, confirmers=(*earlier, confirmer))
        if is_confirmed(key, others):
            key = replace(key, state="active")
        await signers.save(key, context.entry(), *signatures)
    daemon.alerts.clear(f"code {person}")
    return _row(context, person)


@operation(CHANGE_PASSWORD, scope="self:manage", record_class="config")
async def change_password(context: Context, params: ChangePasswordParams) -> SignerRow:
    """The new password gets a new key, which the old key signs: the old password then opens nothing that counts."""
    signers, person = context.daemon.part(Signers), claimed_person(context, params.person)
    _check_password(context, params.new_password, person)
    if _normal(params.new_password) == _normal(params.password or ""):
        raise Refusal("password:same", "The new password is the old one.", "Choose another.")
    async with signers.changing:
        signer = await authenticate(
            acting_as(context, person),
            params.password,
            command="glp-audit signer password",
            what="change your password",
            may_be_expired=True,
        )
        context.actor = signer.context.actor
        public = await asyncio.to_thread(signers.folder.create, params.new_password)
        key = replace(signers.usable_key(person, may_be_expired=True), key=public, created=timestamp_now(), enrolment=0)
        seq = await context.record(detail=to_builtins(key))
        in_force = context.entry(method="signer/key-replaced", parent=seq)
        await signers.save(replace(key, enrolment=seq), in_force, signer.sign(seq, REPLACED_KEY))
    return _row(context, person)


@operation(REVOKE, scope=MANAGE_SIGNERS, record_class="config")
async def revoke(context: Context, params: RevokeParams) -> SignerRow:
    """One's own key needs no password, since a lost password is the usual reason."""
    require_reason(params.reason)
    daemon, signers, person = context.daemon, context.daemon.part(Signers), _known(context, params.person)
    async with signers.changing:
        if (key := signers.key_of(person)) is None or key.state == "revoked":
            raise GlpError(f"`{person}` has no key to revoke.", "`glp-audit signer list` shows who has.")
        if context.actor.id not in (person, ROOT):
            if "admin" not in (roles := daemon.people.actors(context.actor.id, context.actor.proof, context.actor.uid)):
                raise Refusal("signer:not-yours", "Only its owner, an admin or root revokes a key.", "Ask one of them.")
            context.actor = roles["admin"]
            command = shlex.join(["glp-audit", "signer", "revoke", person, "--reason", params.reason])
            what = f"revoke the key of {key.name}"
            if signer := await authenticate_if_regulated(context, params.password, command=command, what=what):
                await signer.sign_run("authorised")
        revoked = replace(key, state="revoked", replaces=key.replaces or key.state == "active")
        await signers.save(revoked, context.entry(method="signer/revoked"))
    daemon.part(Logins).end_for(person, "The person's key was revoked.")
    daemon.alerts.notice("revocation", f"The signing key of {key.name} was revoked by {context.actor.name}.")
    return _row(context, person)


@operation(SIGNERS, scope=MANAGE_SIGNERS)
async def list_signers(context: Context, params: Params) -> list[SignerRow]:
    return [_row(context, person) for person in _everyone(context)]


def _confirmer(context: Context, key: SignerKey, others: int) -> str:
    actor, daemon = context.actor, context.daemon
    can_sign = actor.id != key.signer and daemon.part(Signers).state_of(actor.id) == "active"
    # In the personal profile the daemon's own account stands where root would.
    is_root = actor.uid == 0 or (daemon.config.profile == "personal" and actor.uid == os.geteuid())
    if is_root and not (can_sign and actor.id not in key.confirmers):
        if not root_may_confirm(others):
            remedy = "Ask a signer. Whoever has left or lost their password counts until `glp-audit signer revoke`."
            raise Refusal("signer:root", "Root confirms only while there are no two other signers.", remedy)
        confirmer = ROOT
    elif (confirmer := actor.id) == key.signer:
        raise Refusal(
            "signer:self", "Nobody confirms their own key.", f"Give the code to {_who_confirms(key, others)}."
        )
    if confirmer in key.confirmers:
        raise Refusal("signature:same-person", "You have confirmed this key already.", "It needs one more signer.")
    return confirmer


def _who_confirms(key: SignerKey, others: int) -> str:
    if others == 0:
        return "root"
    if key.own_account and not key.replaces:
        return "root or another signer" if root_may_confirm(others) else "another signer"
    if root_may_confirm(others):
        return "both root and the other signer" if key.replaces else "root"
    return "two other signers"


def _check_password(context: Context, password: str, person: str) -> None:
    least, typed = context.daemon.config.signatures.min_password_length, _normal(password)
    if not least <= len(typed) <= MAX_PASSWORD_LENGTH:
        cause = "The password is too short." if len(typed) < least else "The password is too long."
        raise Refusal(
            "password:length", cause, f"Use {least} to {MAX_PASSWORD_LENGTH} characters; a few words do well."
        )
    if len(set(typed)) < 5 or typed.lower() in (person.lower(), context.daemon.config.principals[person].name.lower()):
        raise Refusal("password:weak", "The password is too easy to guess.", "Use a few unrelated words.")


def _everyone(context: Context) -> list[str]:
    return list(dict.fromkeys([*context.daemon.config.principals, *context.daemon.part(Signers).everyone()]))


def _known(context: Context, person: str) -> str:
    if person not in (everyone := _everyone(context)):
        raise GlpError(f"Nobody has the id `{person[:100]}`.", suggest(person, everyone))
    return person


def _row(context: Context, person: str) -> SignerRow:
    signers = context.daemon.part(Signers)
    if (key := signers.key_of(person)) is None:
        return SignerRow(person, context.daemon.config.principals[person].name, "none")
    confirmers = ["root" if who == ROOT else who for who in key.confirmers]
    return SignerRow(person, key.name, signers.state_of(person), key.key, key.created, confirmers)


def _normal(password: str) -> str:
    return unicodedata.normalize("NFKC", password)
