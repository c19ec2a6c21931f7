"""A call with many targets writes what they share once, and is judged and shown as before."""

import json
from functools import partial

from harness.sdk import client, expect

TAGS = [{"Key": f"key-{n}", "Value": "v" * 250} for n in range(40)]


def test_a_buckets_tags_are_written_once_and_still_rechecked(gateway, relay, direct, bucket):
    tag = partial(direct("s3").put_bucket_tagging, Bucket=bucket)
    tag(Tagging={"TagSet": TAGS})
    keys = {"Objects": [{"Key": str(n)} for n in range(1000)]}
    delete = partial(client(gateway.env(), "s3").delete_objects, Bucket=bucket, Delete=keys)
    expect("CountersignHeld", delete)
    card = gateway.hold()
    assert [(len(one["tags"]), one.get("tags_of")) for one in card["targets"]] == [(40, None)] + [(0, 0)] * 999
    shown = gateway.command("show", card["id"]).stdout
    assert (shown.count("tag key-0 = "), shown.count(f"tags = as on {bucket}/0")) == (1, 999)
    assert max(len(json.dumps(line)) for line in gateway.log()) < 400_000

    gateway.approve()
    tag(Tagging={"TagSet": TAGS[1:]})
    expect("CountersignHeld", delete)
    assert relay.changes() == []
    gateway.approve()
    expect("OK", delete)
    assert relay.changes() == [f"POST /{bucket}?delete="]
