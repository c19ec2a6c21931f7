"""A seeded history of three agents' work, and a person who approves its routine and rejects the rest."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .gateway import Gateway
from .processes import clean_env, run
from .resources import Direct, make_function, make_table
from .sdk import attempt, client


@dataclass
class Call:
    agent: str
    service: str
    method: str
    params: dict[str, Any] = field(default_factory=dict)
    is_routine: bool = True
    by_cli: bool = False


Job = Callable[[], Iterator[Call]]


class Person:
    """Makes each call, and decides it if it is held."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self._clients: dict[tuple[str, str], Any] = {}

    def see_to(self, call: Call) -> bool:
        """Whether it took a decision."""
        if (outcome := self._make(call)) not in ("OK", "CountersignHeld"):
            raise AssertionError(f"{call}: {outcome}")
        if outcome == "OK":
            return False
        (hold,) = self.gateway.api_json("GET", "/api/holds")
        consent = {"digest": hold["digest"], "confirm": hold["confirm"]}
        verb, body = ("approve", consent) if call.is_routine else ("reject", {"reason": "no"})
        if self.gateway.api("POST", f"/api/actions/{hold['id']}/{verb}", body) != 200:
            raise AssertionError(f"could not {verb} {hold}")
        if call.is_routine and (outcome := self._make(call)) != "OK":
            raise AssertionError(f"{call}, once approved: {outcome}")
        return True

    def _make(self, call: Call) -> str:
        env = self.gateway.env(call.agent)
        if call.by_cli:
            command = ["aws", call.service, call.method.replace("_", "-"), "--cli-input-json", json.dumps(call.params)]
            done = run(command, clean_env(self.gateway.home) | env, check=False)
            return "CountersignHeld" if "CountersignHeld" in done.stderr else done.stderr if done.returncode else "OK"
        if (key := (call.agent, call.service)) not in self._clients:
            self._clients[key] = client(env, call.service)
        return attempt(getattr(self._clients[key], call.method), **call.params).code


class Team:
    """What the agents do. Each job that is rejected differs in one way from one that is routine."""

    def __init__(self, direct: Direct, name: str, seed: int) -> None:
        self.direct, self.name, self.random, self.count = direct, name, random.Random(seed), 0
        direct("s3").create_bucket(Bucket=name)
        make_table(direct, f"{name}-results")
        make_table(direct, f"{name}-ledger")
        for function in ["smoke", "payroll"]:
            make_function(direct, f"{name}-{function}")
        self.topics = {it: direct("sns").create_topic(Name=f"{name}-{it}")["TopicArn"] for it in ["builds", "pager"]}
        self.queue_urls = self._queue("first", {}).rsplit("/", 1)[0]

    def calls(self, jobs: int) -> Iterator[Call]:
        """So many routine jobs, drawn by how common they are, with each of the others once among them."""
        weights = {self.upload: 6, self.scratch_queue: 3, self.configure: 3, self.enqueue: 3, self.record: 3}
        weights |= {self.notify: 2, self.measure: 2, self.smoke_test: 2, self.one_off: 1}
        drawn: list[Job] = self.random.choices(list(weights), list(weights.values()), k=jobs)
        drawn += [self.strays, self.stray_deletes, self.stray_settings]
        self.random.shuffle(drawn)
        for job in drawn:
            self.count += 1
            yield from job()

    def upload(self) -> Iterator[Call]:
        for file in self.random.sample(["app.zip", "report.html", "coverage.xml"], self.random.randint(1, 2)):
            yield self._put(f"builds/{self.count}/{file}")

    def scratch_queue(self) -> Iterator[Call]:
        queue = f"{self.name}-ci-{self.random.getrandbits(32):08x}"
        yield Call("tester", "sqs", "create_queue", {"QueueName": queue, "Attributes": {"VisibilityTimeout": "5"}})
        yield Call("tester", "sqs", "send_message", {"QueueUrl": f"{self.queue_urls}/{queue}", "MessageBody": "ping"})
        yield Call("tester", "sqs", "delete_queue", {"QueueUrl": f"{self.queue_urls}/{queue}"})

    def configure(self) -> Iterator[Call]:
        call = self._setting(f"dev/{self._word()}")
        call.by_cli = self.random.random() < 0.15
        yield call

    def enqueue(self) -> Iterator[Call]:
        yield self._send(self._queue(self._word(), {"team": "web", "env": "dev"}))

    def record(self) -> Iterator[Call]:
        yield self._item("results")

    def notify(self) -> Iterator[Call]:
        yield self._publish("builds")

    def measure(self) -> Iterator[Call]:
        data = [{"MetricName": self.random.choice(["Duration", "Size"]), "Value": self.random.random()}]
        yield Call("builder", "cloudwatch", "put_metric_data", {"Namespace": "Builds", "MetricData": data})

    def smoke_test(self) -> Iterator[Call]:
        yield self._invoke("smoke")

    def one_off(self) -> Iterator[Call]:
        agent = self.random.choice(["builder", "tester", "ops"])
        yield self.random.choice(
            [
                Call(agent, "sns", "create_topic", {"Name": f"{self._word()}-{self.name}"}, by_cli=True),
                Call(agent, "logs", "create_log_group", {"logGroupName": f"{self._word()}/{self.name}"}),
            ]
        )

    def strays(self) -> Iterator[Call]:
        yield from _rejected(
            self._put(f"releases/{self.count}/app.zip"),
            self._send(self._queue(self._word(), {"team": "billing", "env": "dev"})),
            self._send(self._queue(self._word(), {"team": "web", "env": "dev", "stage": "prod"})),
            self._item("ledger"),
            self._publish("pager"),
            self._invoke("payroll"),
        )

    def stray_deletes(self) -> Iterator[Call]:
        others = self._queue(f"{self.name}-ci-{self.random.getrandbits(32):08x}", {}, suffix="")
        yield from _rejected(
            Call("tester", "sqs", "delete_queue", {"QueueUrl": others}),
            Call("builder", "s3", "delete_object", {"Bucket": self.name, "Key": f"builds/{self.count}/app.zip"}),
        )

    def stray_settings(self) -> Iterator[Call]:
        queue = {"QueueName": f"{self.name}-ci-{self.count}", "Attributes": {"MessageRetentionPeriod": "1209600"}}
        yield from _rejected(
            self._put(f"builds/{self.count}/app.zip", ACL="public-read"),
            self._put(f"builds/{self.count}/old.zip", StorageClass="GLACIER"),
            self._setting(f"dev/{self._word()}", Tier="Advanced"),
            self._setting(f"live/{self._word()}"),
            Call("tester", "sqs", "create_queue", queue),
        )

    def _put(self, key: str, **more: str) -> Call:
        return Call("builder", "s3", "put_object", {"Bucket": self.name, "Key": key, "Body": key.encode(), **more})

    def _setting(self, path: str, **more: str) -> Call:
        params = {"Name": f"/{self.name}/{path}", "Value": self._word(), "Type": "String", "Overwrite": True}
        return Call("ops", "ssm", "put_parameter", params | more)

    def _send(self, queue: str) -> Call:
        return Call("ops", "sqs", "send_message", {"QueueUrl": queue, "MessageBody": self._word()})

    def _item(self, table: str) -> Call:
        item = {"id": {"S": self._word()}, "passed": {"BOOL": self.random.random() < 0.8}}
        return Call("tester", "dynamodb", "put_item", {"TableName": f"{self.name}-{table}", "Item": item})

    def _publish(self, topic: str) -> Call:
        return Call("builder", "sns", "publish", {"TopicArn": self.topics[topic], "Message": f"build {self.count}"})

    def _invoke(self, function: str) -> Call:
        params = {"FunctionName": f"{self.name}-{function}", "InvocationType": "Event", "Payload": str(self.count)}
        return Call("tester", "lambda", "invoke", params)

    def _queue(self, stem: str, tags: dict[str, str], suffix: str | None = None) -> str:
        name = stem + (f"-{self.name}" if suffix is None else suffix)
        return str(self.direct("sqs").create_queue(QueueName=name, **{"tags": tags} if tags else {})["QueueUrl"])

    def _word(self) -> str:
        return "".join(self.random.choices("abcdefghijklmnopqrstuvwxyz", k=7))


def _rejected(*calls: Call) -> Iterator[Call]:
    for call in calls:
        call.is_routine = False
        yield call
