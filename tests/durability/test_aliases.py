"""Another service's JSON may use a class's aliases, where Ferrite's own uses its names."""

import json
from dataclasses import dataclass

import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, TypeAdapter
from pydantic.alias_generators import to_camel

from ferrite import EncodingError
from ferrite.durability.parcels import Packer
from tests.durability.test_codec import round_trip


def read(kind, **body):
    return Packer().decode(json.dumps(body).encode(), kind)


@pytest.mark.parametrize("extra", ["ignore", "forbid", "allow"])
@pytest.mark.parametrize("id", ["orderId", "order_id"])
@pytest.mark.parametrize("note", ["giftNote", "gift_note"])
def test_each_field_is_read_by_its_alias_or_its_name(extra, id, note):
    class Order(BaseModel):
        model_config = ConfigDict(alias_generator=to_camel, extra=extra)
        order_id: int
        gift_note: str = ""

    assert read(Order, **{id: 1, note: "hi"}) == Order(orderId=1, giftNote="hi")
    with pytest.raises(EncodingError, match=note):
        read(Order, **{id: 1, note: []})


def test_aliases_of_every_form_are_read_at_any_depth():
    class User(BaseModel):
        user_id: int = Field(0, alias="id")

    @dataclass
    class Visit:
        id: int = 0
        users: tuple[User, ...] = ()
        city: str = Field("", validation_alias=AliasPath("places", 0))
        zip: str = Field("", validation_alias=AliasChoices("zipCode", "postCode"))

    for body in ({"id": 1, "users": [{"id": 2}]}, {"places": ["Oslo"]}, {"postCode": "N1"}):
        assert read(Visit, **body) == TypeAdapter(Visit).validate_python(body) != read(Visit)


class Shifted(BaseModel):
    old: int = Field(0, alias="new")
    new: int = Field(0, alias="newer")
    sent_by: str = Field("", alias="sentBy")


def test_an_alias_that_is_another_fields_name_goes_by_the_rest_of_the_body():
    sent = Shifted(new=1, newer=2)
    assert round_trip(sent) == read(Shifted, new=1, newer=2) == sent
    assert read(Shifted, old=1, new=2, added_since=3) == sent
    assert read(Shifted, new=1, sentBy="me") == Shifted(new=1, sentBy="me")
