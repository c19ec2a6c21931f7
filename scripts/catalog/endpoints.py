"""Prepares a service's endpoint rules, and what each operation gives them, for src/catalog/endpoint."""

import json
import re
from typing import Any

import paths
from sources import Json


def rule_set(source: Json) -> Json:
    defaults = {name: spec["default"] for name, spec in source["parameters"].items() if "default" in spec}
    return {"defaults": defaults, "rules": [_rule(rule) for rule in source["rules"]]}


def signing_names(source: Json) -> list[str]:
    return re.findall(r'"signingName": "([\w-]+)"', json.dumps(source))


def host_prefixes(model: Json, source: Json) -> Json:
    """What clients put before the host, under the name by which `AWS_ENDPOINT_URL_<NAME>` picks the service."""
    prefixes = {each["endpoint"]["hostPrefix"] for each in model["operations"].values() if "endpoint" in each}
    # Given a host name in place of an address, S3's clients would put each bucket before it.
    if not prefixes or "ForcePathStyle" in source["parameters"]:
        return {}
    return {model["metadata"]["serviceId"].upper().replace(" ", "_"): sorted(prefixes)}


def bind(model: Json, source: Json) -> None:
    """Adds to each operation's `review` the arguments that it gives to the rules."""
    text = json.dumps([_rule(rule) for rule in source["rules"]])
    for operation in model["operations"].values():
        arguments = {name: {"fixed": spec["value"]} for name, spec in operation.get("staticContextParams", {}).items()}
        members = paths.children(model["shapes"][operation["input"]["shape"]]) if "input" in operation else {}
        for member, use in members.items():
            # S3 binds the object key, which no rule reads. Leaving it out lets a bucket's calls share a cache entry.
            name = use.get("contextParam", {}).get("name")
            if name and re.search(rf'"ref": "{name}"', text):
                arguments.setdefault(name, {"member": member})
        # `operationContextParams` only choose DynamoDB's per-account hosts, which need an `AccountIdEndpointMode`.
        if arguments.get("RequiresAccountId"):
            # S3 Control's rules put the account in the host, and its host prefix would do so again.
            operation.pop("endpoint", None)
        if arguments:
            operation["review"]["endpoint_arguments"] = arguments


def _rule(rule: Json) -> Json:
    conditions = [_call(condition) for condition in rule["conditions"]]
    if rule["type"] == "tree":
        return {"when": conditions, "then": {"rules": [_rule(inner) for inner in rule["rules"]]}}
    if rule["type"] == "error":
        return {"when": conditions, "then": {"error": _expression(rule["error"])}}
    return {"when": conditions, "then": {"endpoint": _expression(rule["endpoint"])}}


def _call(call: Json) -> Json:
    arguments = [_expression(argument) for argument in call["argv"]]
    return {"function": call["fn"], "arguments": arguments} | ({"assign": call["assign"]} if "assign" in call else {})


def _expression(value: Any) -> Json:
    if isinstance(value, list):
        return {"list": [_expression(item) for item in value]}
    if isinstance(value, dict):
        if "fn" in value:
            return {"call": _call(value)}
        return value if "ref" in value else {"record": {name: _expression(item) for name, item in value.items()}}
    if isinstance(value, str) and "{" in value:
        return {"join": [_template_part(part) for part in re.split(r"(\{.*?\})", value) if part]}
    return {"literal": value}


def _template_part(part: str) -> Json:
    if not part.startswith("{"):
        return {"literal": part}
    name, _, attribute = part[1:-1].partition("#")
    return _expression({"fn": "getAttr", "argv": [{"ref": name}, attribute]} if attribute else {"ref": name})
