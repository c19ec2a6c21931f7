"""Writes catalog/generated from the pinned sources and catalog/overlays."""

import json
import re
from collections import defaultdict

import zstandard

import classes
import services
import sources
from sources import Json

GENERATED = sources.ROOT / "catalog/generated"


def main() -> None:
    pins = sources.pins()
    names = sources.service_names()
    signed_as = defaultdict(list)
    for name in names:
        model = sources.model(name)
        rules = sources.endpoint_rules(name)
        for key, operation in model["operations"].items():
            operation["review"] = {"classes": classes.of(model, key)}
        write_frame(name, services.convert(name, model))
        in_rules = re.findall(r'"signingName": "([\w-]+)"', json.dumps(rules))
        for signing_name in {services.signing_name(model), *in_rules}:
            signed_as[signing_name].append(name)
    index = {"version": "+".join(pins), "services": names, "signed_as": signed_as}
    (GENERATED / "index.json").write_text(json.dumps(index, indent=0, sort_keys=True) + "\n")


def write_frame(name: str, service: Json) -> None:
    """Leaves a frame alone if its content is unchanged, so that another zstd version changes no file."""
    path = GENERATED / f"{name}.json.zst"
    content = json.dumps(service, separators=(",", ":")).encode()
    if not path.exists() or zstandard.decompress(path.read_bytes()) != content:
        path.write_bytes(zstandard.compress(content, level=15))


if __name__ == "__main__":
    main()
