"""The main job, with nothing but the binary. `scripts/check-install` runs this with each installed one."""

import shutil

from harness.gateway import BINARY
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
