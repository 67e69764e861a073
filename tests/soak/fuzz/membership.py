"""Fuzz invitation codes, join requests and roster files. Each input goes to all three parsers."""

import json
from contextlib import suppress

from ledger import InputError
from ledger.proof.checkpoint import key_from_seed, sign_checkpoint
from ledger.proof.record import canonical
from ledger.proof.tree import EMPTY_ROOT
from ledger.sync.membership import age, codes
from ledger.sync.membership.messages import MembershipError, digest
from ledger.sync.membership.state import Amendment, found, parse_branch

ADMIN, BEN, OLD = (key_from_seed(bytes([number]) * 32) for number in range(3))
LIMIT = sign_checkpoint(OLD, 0, EMPTY_ROOT).note
FIRST = found(ADMIN, "5" * 32, "backend", "Ana", "laptop", ["acme/shop"])
CODE = codes.Code(
    location="s3://bucket/team",
    home=None,
    space=FIRST.tip["space"],
    team="backend",
    projects=["acme/shop"],
    inviter="Ana on laptop",
    roster=digest(FIRST.tip),
    key=FIRST.key,
    recipient=age.recipient_of(FIRST.identity),
    expires=1_900_000_000_000,
    secret="7" * 64,
)
REQUEST = codes.make_request(
    CODE, BEN, age.recipient_of(age.new_identity()), "pc", {str(OLD.verifier): LIMIT}
)

_next = Amendment(FIRST)
_next.add(str(BEN.verifier), REQUEST["body"]["recipient"], _ben := _next.find_person("Ben"), "pc")
_next.remove(str(OLD.verifier), _ben, LIMIT)
BRANCH = _next.sign(ADMIN).branch


def seeds():
    return [codes.format_code(CODE).encode(), *map(canonical, (CODE, REQUEST, BRANCH))]


def _signed_part(branch):
    return [signed["roster"] for signed in branch["chain"]], branch["secrets"], branch["names"]


def check(data):
    with suppress(InputError):
        assert codes.parse_code(data.decode(errors="surrogateescape")) == CODE
    # A checksum stops only typing errors, so the parser behind it must stand any JSON.
    with suppress(InputError, ValueError, RecursionError):
        text = codes.format_code(code := json.loads(data))
        assert codes.parse_code(text) == code and digest(code)
    with suppress(MembershipError):
        codes.check_request(request := codes.parse_request(data), CODE)
        assert request["body"] == REQUEST["body"]
    for known in ((), FIRST.chain):
        with suppress(MembershipError):
            assert _signed_part(parse_branch(data, known)) == _signed_part(BRANCH)
