"""The cost cap. No emulator has the Price List API, so the relay answers for it, in the documented format."""

import json
import math
from functools import partial

import pytest

from harness.processes import ROOT
from harness.relay import Reply, answer
from harness.rules import EVERYTHING
from harness.sdk import client, expect

DEFAULT = (ROOT / "rules" / "default.cedar").read_text()
PRICES = {"Storage": ("GB-Mo", "0.0800000000"), "NAT Gateway": ("Hrs", "0.0450000000")}


def price_list(exchange):
    filters = {one["Field"]: one["Value"] for one in json.loads(exchange.arrival.body)["Filters"]}
    unit, usd = PRICES[filters["productFamily"]]
    dimension = {"unit": unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": usd}}
    product = {
        "product": {"sku": "SKU", "attributes": filters},
        "terms": {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}},
    }
    return Reply(200, json.dumps({"FormatVersion": "aws_v1", "PriceList": [json.dumps(product)]}).encode())


def volume(size):
    return {"AvailabilityZone": "us-east-1a", "Size": size, "VolumeType": "gp3"}


def test_the_cap_holds_what_a_broad_permit_would_let_through(serve, relay):
    relay.on("GetProducts", price_list, math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    create = client(gateway.env(), "ec2").create_volume
    expect("OK", create, **volume(625))
    held = expect("CountersignHeld", create, **volume(626))
    assert "about $50.08 a month" in gateway.command("show", held.action).stdout
    assert (relay.changes(), relay.count("GetProducts")) == (["CreateVolume"], 1)
    gateway.approve()
    expect("OK", create, **volume(626))
    assert relay.changes() == ["CreateVolume"] * 2


@pytest.mark.parametrize(
    "fault",
    [
        answer(400, '{"__type":"AccessDeniedException"}'),
        answer(200, '{"PriceList":[]}'),
        answer(200, '{"PriceList":["{"]}'),
    ],
)
def test_a_failed_estimate_counts_as_over_and_is_not_remembered(serve, relay, fault):
    relay.on("GetProducts", fault, math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    create = client(gateway.env(), "ec2").create_volume
    expect("CountersignHeld", create, **volume(1))
    assert (gateway.hold()["rules"], relay.changes()) == (["fifty-dollars-a-month"], [])
    relay.heal()
    relay.on("GetProducts", price_list)
    expect("OK", create, **volume(2))


def test_an_approval_is_for_the_estimate_on_its_card(serve, relay, monkeypatch):
    relay.on("GetProducts", answer(400, '{"__type":"AccessDeniedException"}'), math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    create = partial(client(gateway.env(), "ec2").create_volume, **volume(1000))
    expect("CountersignHeld", create)
    gateway.approve()
    relay.heal()
    relay.on("GetProducts", price_list, math.inf)
    expect("CountersignHeld", create)
    gateway.approve()
    # A restart forgets the prices.
    monkeypatch.setitem(PRICES, "Storage", ("GB-Mo", "0.8000000000"))
    gateway.restart()
    expect("CountersignHeld", create)
    reasons = [line["reason"] for line in gateway.log() if "estimated cost" in line.get("reason", "")]
    assert [reason.split(" from ")[1] for reason in reasons] == [
        "not known to $80.00 a month",
        "$80.00 a month to $800.00 a month",
    ]
    assert relay.changes() == []
    gateway.approve()
    expect("OK", create)
    assert relay.changes() == ["CreateVolume"]


def test_a_template_costs_the_sum_of_its_resources(serve, relay, name):
    relay.on("GetProducts", price_list, math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    resources = {
        "Disk": {"Type": "AWS::EC2::Volume", "Properties": volume({"Ref": "Size"})},
        "Nat": {"Type": "AWS::EC2::NatGateway", "Properties": {"SubnetId": "subnet-1"}},
    }
    body = json.dumps({"Parameters": {"Size": {"Type": "Number", "Default": 250}}, "Resources": resources})
    expect("CountersignHeld", client(gateway.env(), "cloudformation").create_stack, StackName=name, TemplateBody=body)
    assert gateway.hold()["cost"] == {"lines": [["Disk: volume", 2000], ["Nat: NAT gateway", 3285]], "gaps": []}
    assert relay.changes() == []


def test_no_price_is_asked_for_unless_a_rule_or_a_card_needs_it(serve, relay):
    expect("OK", client(serve(EVERYTHING).env(), "ec2").create_volume, **volume(1))
    assert relay.count("GetProducts") == 0
