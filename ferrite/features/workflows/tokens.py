"""Approval tokens: a few claims and their HMAC, in characters that survive URLs and email."""

import base64
import hmac
from collections.abc import Sequence
from typing import NamedTuple

from pydantic_core import from_json, to_json

from ferrite.contracts.errors import WiringError
from ferrite.features.workflows.errors import InvalidTokenError

_PURPOSE = b"ferrite approval 1\n"


class Claims(NamedTuple):
    run: str
    nonce: str
    #: The number of the approval within its run.
    poll: int
    #: A position in its list of approvers, so that the token names nobody.
    approver: int


class Signer:
    """Signs with the first secret, and accepts any of them."""

    def __init__(self, secrets: Sequence[bytes]) -> None:
        self._secrets = secrets

    def require_secret(self) -> None:
        if not self._secrets:
            raise WiringError(
                "Approvals need a secret to sign their tokens, and there is no default one. "
                "Add .workflows(secrets=[...]) where you build the host."
            )

    def sign(self, claims: Claims) -> str:
        self.require_secret()
        return _signed(_text(to_json(claims)), self._secrets[0]).decode()

    def verify(self, token: str) -> Claims:
        self.require_secret()
        given = token.encode() if isinstance(token, str) and token.isascii() else b""
        claims = given.partition(b".")[0]
        # Whole tokens are compared, since base64 has several spellings of one signature.
        if not any(hmac.compare_digest(given, _signed(claims, each)) for each in self._secrets):
            raise InvalidTokenError("The token is altered, or signed with a secret that is gone.")
        return Claims(*from_json(base64.urlsafe_b64decode(claims + b"==")))


def _signed(claims: bytes, secret: bytes) -> bytes:
    return claims + b"." + _text(hmac.digest(secret, _PURPOSE + claims, "sha256"))


def _text(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
