"""Writes catalog/generated from the pinned sources, the conventions and the overlays.

    scripts/setup python
    scripts/catalog/fetch
    .tools/python/bin/python scripts/catalog/generate.py
    cargo test --lib

The output is deterministic, and is committed. It includes the derived recipes, the effects and Terraform's calls.

To add a service or a newer operation:

1. Add the wheel of the botocore that is pinned now to the top of earlier.txt. Raise the versions and hashes in
   sources.txt, whose lines are pip's, and regenerate.
2. Update the counts of services, operations and endpoint cases in the tests that fail.
3. `unreviewed` in catalog/generated/index.json lists new outputs that look like credentials. A test fails until each
   is under `[answer]` in its overlay. Until then it is screened, and a read that returns it is a `read-secret`.
4. Check the new operations' classes. Look for reads that return data, secrets or signed URLs, and for changes that
   run code.
"""

import hashlib
import json
from collections import defaultdict

import batches
import classes
import endpoints
import history
import limits
import members
import overlay
import services
import sources
import terraform
from derive import files
from generated import GENERATED, write_frame
from sources import Json


def main() -> None:
    since = f"since-{sources.earlier_releases()[-1].version}"
    version = "+".join([*sources.pins(), since, f"overlays-{overlay.digest()}"])
    names = history.service_names()
    if strays := {path.name for path in overlay.OVERLAYS.iterdir()} - {f"{name}.toml" for name in names}:
        raise SystemExit(f"catalog/overlays: not named after a service: {', '.join(sorted(strays))}")

    signed_as = defaultdict(list)
    host_prefixes: Json = {}
    unreviewed = []
    content = hashlib.sha256()
    for name in names:
        model, rules = history.model(name), history.endpoint_rules(name)
        host_prefixes |= endpoints.host_prefixes(model, rules)
        try:
            service, lookalikes = generate(name, model, rules, overlay.load(name))
        except overlay.OverlayError as error:
            raise SystemExit(f"catalog/overlays/{name}.toml: {error}") from error
        content.update(write_frame(GENERATED / f"{name}.json.zst", json.dumps(service, separators=(",", ":")).encode()))
        unreviewed += [f"{name}:{member}" for member in lookalikes]
        for signing_name in {service["signing_name"], *endpoints.signing_names(rules), *model["signingNames"]}:
            signed_as[signing_name].append(name)
    for stale in {path.name for path in GENERATED.glob("*.zst")} - {f"{name}.json.zst" for name in names}:
        (GENERATED / stale).unlink()

    index = {
        "version": version,
        "content": content.hexdigest(),
        "services": names,
        "signed_as": signed_as,
        "host_prefixes": host_prefixes,
        "unreviewed": unreviewed,
    }
    for name, value in (("index", index), ("partitions", sources.partitions()["partitions"])):
        (GENERATED / f"{name}.json").write_text(json.dumps(value, indent=0, sort_keys=True) + "\n")
    # These build on the models that were just written.
    batches.main()
    terraform.main()
    files.write(names)


def generate(name: str, model: Json, rules: Json, reviewed: Json) -> tuple[Json, list[str]]:
    """The service, and the members of its answers that look like credentials and have no review."""
    if "query_names" in reviewed:
        members.accept_query(model, reviewed["query_names"])
    model["metadata"]["protocols"] = [*services.protocols(model), *reviewed.get("other_protocols", [])]
    if lost := set(model.get("earlierProtocols", [])) - set(services.protocols(model)):
        raise overlay.OverlayError(f"earlier clients speak {', '.join(sorted(lost))}, which the catalog would not")
    members.mark_requests(model, reviewed.get("request", {}))
    unreviewed = members.mark_answers(model, reviewed.get("answer", {}))
    classes.review(name, model, reviewed)
    endpoints.bind(model, rules)
    limits.bind(model)
    return services.convert(name, model) | {"endpoint_rules": endpoints.rule_set(rules)}, unreviewed


if __name__ == "__main__":
    main()
