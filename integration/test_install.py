"""The main job, with nothing but the binary. `scripts/check-install` runs this with each installed one."""

import shutil
from contextlib import closing

from harness.gateway import BINARY
from harness.laptop import Laptop
from harness.resources import queues
from harness.sdk import client, expect


def test_a_lone_binary_holds_approves_and_proves_a_change(serve, direct, name, tmp_path):
    gateway = serve(launcher=(shutil.copy(BINARY, tmp_path),))
    sqs = client(gateway.env(), "sqs")
    sqs.list_queues()
    expect("CountersignHeld", sqs.create_queue, QueueName=name)
    assert queues(direct, name) == 0
    gateway.approve()
    sqs.create_queue(QueueName=name)
    assert queues(direct, name) == 1
    assert gateway.command("log", "verify").stdout.startswith("Intact")


def test_one_command_confines_an_agent_behind_a_new_gateway(upstream, relay, bucket, tmp_path):
    with closing(Laptop(tmp_path, upstream.credentials, relay.url)) as laptop:
        done = laptop.start(f"aws s3 ls && ! cat {laptop.state}/operator.token")
    assert (done.returncode, bucket in done.stdout) == (0, True), done.stderr
