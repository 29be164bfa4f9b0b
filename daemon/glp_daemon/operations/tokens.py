"""Bearer tokens for the HTTPS listener."""

import shlex

from glp_daemon.gateway.part import Gateway
from glp_daemon.operations.dispatcher import Context, operation, require_reason
from glp_daemon.signatures.signing import authenticate_if_regulated
from glp_schema.control.base import Params
from glp_schema.control.tokens import (
    CREATE_TOKEN,
    REVOKE_TOKEN,
    TOKENS,
    CreateParams,
    NewToken,
    RevokeTokenParams,
    TokenRow,
)
from glp_schema.errors import Refusal, suggest
from glp_schema.periods import day_here


@operation(CREATE_TOKEN, scope="service:configure", record_class="config")
async def create_token(context: Context, params: CreateParams) -> NewToken:
    principals, tokens, signed = context.daemon.config.principals, context.daemon.part(Gateway).tokens, None
    if (person := principals.get(params.principal)) is None:
        cause = f"There is no principal `{params.principal[:64]}`."
        raise Refusal("principal:unknown", cause, suggest(params.principal, principals))
    if params.role not in person.roles:
        remedy = f"Choose one with --for-role: {', '.join(person.roles)}."
        raise Refusal("identity:role", f"{person.name} does not hold the role {params.role}.", remedy)
    if params.reason is not None:
        require_reason(params.reason)
    row = tokens.draft(params.principal, params.role, params.days)
    command = shlex.join(["glp-audit", "token", "create", params.principal, "--for-role", params.role])
    until = day_here(row.expires)
    what = f"give {person.name} ({row.principal}) a token for the role {row.role}, valid until {until}"
    if signer := await authenticate_if_regulated(context, params.password, command=command, what=what):
        signed = await signer.sign_run("authorised", row, method="token/proposed")
    return await tokens.create(row, context.entry(parent=signed))


# It narrows access, so it needs no password: whoever finds that a token has leaked can act at once.
@operation(REVOKE_TOKEN, scope="service:configure", record_class="config")
async def revoke_token(context: Context, params: RevokeTokenParams) -> TokenRow:
    tokens = context.daemon.part(Gateway).tokens
    if params.reason is not None:
        require_reason(params.reason)
    return await tokens.revoke(tokens.find(params.id), context.entry())


@operation(TOKENS, scope="trail:read")
async def list_tokens(context: Context, params: Params) -> list[TokenRow]:
    return context.daemon.part(Gateway).tokens.rows()
