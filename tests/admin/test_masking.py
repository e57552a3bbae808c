import json
from dataclasses import dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr

from ferrite.admin.masking import MASK, Masker
from ferrite.features.workflows.tokens import Claims, Signer


class Login(BaseModel):
    user: str
    code: SecretStr
    answer: str = Field(repr=False)


@dataclass
class Batch:
    logins: list[Login]
    extra: dict


def test_secrets_are_masked_by_type_repr_and_name_at_any_depth():
    masker = Masker()
    login = Login(user="ann", code="s3cret-code", answer="line\nbreak")
    extra = {"X-Api-Key": "key-1234", "credentials": {"a": ["deep-one"]}, "total": Decimal("1.5")}
    assert masker.value(Batch([login], extra)) == {
        "logins": [{"user": "ann", "code": MASK, "answer": MASK}],
        "extra": {"X-Api-Key": MASK, "credentials": MASK, "total": "1.5"},
    }
    quoted = f"ann s3cret-code {login.answer!r} deep-one"
    assert masker.text(quoted) == f"ann {MASK} '{MASK}' {MASK}"


@pytest.mark.parametrize("name", ["max_tokens", "shipping", "author", "key", "tokenizer"])
def test_ordinary_names_are_not_masked(name):
    assert Masker().value({name: 5}) == {name: 5}


def test_passwords_in_urls_and_approval_tokens_are_masked_in_any_text():
    token = Signer([b"s" * 32]).sign(Claims("run-1", "nonce", 1, 0))
    text = f"postgresql://ann:hunter2@db/x https://app.test/approve?token={token} now"
    masked = f"postgresql://ann:{MASK}@db/x https://app.test/approve?token={MASK} now"
    assert Masker().value({"body": text, "tokens": ["x"]}) == {"body": masked, "tokens": MASK}
    assert Masker().text(text) == masked


def test_bodies_that_cannot_be_decoded():
    assert Masker().body(b'{"password": "x", "n": 1}') == {"password": MASK, "n": 1}
    assert "hunter2" not in Masker().body(b'{"password": "hunter2')
    assert Masker().body(b"\xff\x00<b>") == "\\xff\\x00<b>"


def test_json_with_no_object_is_masked_by_the_names_that_its_class_hides():
    body = b'{"logins": [{"user": "ann", "code": "s3cret", "answer": "blue"}]}'
    masked = {"logins": [{"user": "ann", "code": MASK, "answer": MASK}]}
    assert Masker(Batch).body(body) == masked
    assert "blue" not in Masker(Batch).body(body[:-1])


def test_any_value_becomes_strict_json():
    values = [float("nan"), float("inf"), b"\xff", object(), "\ud800", {1: {2}}]
    json.dumps(Masker().value(values), allow_nan=False, ensure_ascii=False).encode()
