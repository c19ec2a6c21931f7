"""Seeded histories of agents' work, and a person who approves its routine and rejects the rest."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .gateway import Gateway
from .processes import clean_env, run
from .resources import Direct, make_function, make_instances, make_table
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
        self._rejected: list[Call] = []

    def see_to(self, call: Call) -> bool:
        """Whether it was left to a person."""
        # A call that was just rejected is denied without a question.
        if (outcome := self._make(call)) == "CountersignDenied" and call in self._rejected:
            return True
        if outcome not in ("OK", "CountersignHeld"):
            raise AssertionError(f"{call}: {outcome}")
        if outcome == "OK":
            return False
        (hold,) = self.gateway.api_json("GET", "/api/holds")
        consent = {"digest": hold["digest"], "confirm": hold["confirm"]}
        verb, body = ("approve", consent) if call.is_routine else ("reject", {"reason": "no"})
        if self.gateway.api("POST", f"/api/actions/{hold['id']}/{verb}", body) != 200:
            raise AssertionError(f"could not {verb} {hold}")
        if not call.is_routine:
            self._rejected.append(call)
        elif (outcome := self._make(call)) != "OK":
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
    """What some agents do. Each job that is rejected differs in one way from one that is routine."""

    weights: dict[Job, int]
    rejected: list[Job]

    def __init__(self, direct: Direct, name: str, seed: int) -> None:
        self.direct, self.name, self.random, self.count = direct, name, random.Random(seed), 0

    def calls(self, jobs: int) -> Iterator[Call]:
        """So many routine jobs, drawn by how common they are, with each of the others once among them."""
        drawn = self.random.choices(list(self.weights), list(self.weights.values()), k=jobs) + self.rejected
        self.random.shuffle(drawn)
        for job in drawn:
            self.count += 1
            yield from job()

    def _word(self) -> str:
        return "".join(self.random.choices("abcdefghijklmnopqrstuvwxyz", k=7))


class WebTeam(Team):
    """Three agents build, test and configure."""

    def __init__(self, direct: Direct, name: str, seed: int) -> None:
        super().__init__(direct, name, seed)
        direct("s3").create_bucket(Bucket=name)
        make_table(direct, f"{name}-results")
        make_table(direct, f"{name}-ledger")
        for function in ["smoke", "payroll"]:
            make_function(direct, f"{name}-{function}")
        self.topics = {it: direct("sns").create_topic(Name=f"{name}-{it}")["TopicArn"] for it in ["builds", "pager"]}
        self.queue_urls = self._queue("first", {}).rsplit("/", 1)[0]
        self.weights = {self.upload: 6, self.scratch_queue: 3, self.configure: 3, self.enqueue: 3, self.record: 3}
        self.weights |= {self.notify: 2, self.measure: 2, self.smoke_test: 2, self.one_off: 1}
        self.rejected = [self.strays, self.stray_deletes, self.stray_settings]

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


class DataTeam(Team):
    """Two agents load data and look after machines. The seed also draws how common each of their twelve jobs is."""

    def __init__(self, direct: Direct, name: str, seed: int) -> None:
        super().__init__(direct, name, seed)
        direct("s3").create_bucket(Bucket=name)
        direct("logs").create_log_group(logGroupName=f"/etl/{name}")
        make_table(direct, f"{name}-runs")
        self.queue = direct("sqs").create_queue(QueueName=f"{name}-loads")["QueueUrl"]
        for secret in ["warehouse", "payments"]:
            direct("secretsmanager").create_secret(Name=f"{name}/{secret}", SecretString=self._word())
        self.workers, self.databases = self._instances("worker", 6), self._instances("database", 1)
        jobs: list[Job] = [self.export, self.promote, self.scratch_table, self.scratch_topic, self.log, self.mark]
        jobs += [self.enqueue, self.announce, self.read_secret, self.restart, self.alarm, self.label]
        self.random.shuffle(jobs)
        self.weights = {job: 60 // rank for rank, job in enumerate(jobs, 1)} | {self.tidy: 5}
        self.rejected = [self.strays, self.stray_routes]

    def export(self) -> Iterator[Call]:
        kind = self.random.choice(["orders", "visits"])
        key = f"raw/{kind}/dt=2027-01-{1 + self.count // 5:02}/part-{self.count:04}.csv"
        yield Call("loader", "s3", "put_object", {"Bucket": self.name, "Key": key, "Body": b"1,2"})

    def promote(self) -> Iterator[Call]:
        yield self._copy(f"clean/{self._word()}.csv")

    def scratch_table(self) -> Iterator[Call]:
        table = {"TableName": f"{self.name}_tmp_{self._word()}"}
        keys = {"KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}], "BillingMode": "PAY_PER_REQUEST"}
        columns = {"AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}]}
        yield Call("loader", "dynamodb", "create_table", {**table, **keys, **columns})
        yield Call("loader", "dynamodb", "delete_table", table)

    def scratch_topic(self) -> Iterator[Call]:
        yield Call("keeper", "sns", "create_topic", {"Name": f"{self.name}-pr{self.count}"}, by_cli=self.count % 9 == 0)

    def log(self) -> Iterator[Call]:
        stream = {"logGroupName": f"/etl/{self.name}", "logStreamName": f"run-{self.count}"}
        yield Call("loader", "logs", "create_log_stream", stream)

    def mark(self) -> Iterator[Call]:
        item = {"TableName": f"{self.name}-runs", "Key": {"id": {"S": str(self.count)}}}
        values = {":n": {"N": str(self.random.randrange(10_000))}}
        change = {"UpdateExpression": "SET loaded = :n", "ExpressionAttributeValues": values}
        yield Call("loader", "dynamodb", "update_item", {**item, **change})

    def enqueue(self) -> Iterator[Call]:
        entries = [{"Id": str(n), "MessageBody": self._word()} for n in range(self.random.randint(1, 4))]
        yield Call("loader", "sqs", "send_message_batch", {"QueueUrl": self.queue, "Entries": entries})

    def announce(self) -> Iterator[Call]:
        kind, detail = self.random.choice(["Loaded", "Skipped"]), json.dumps({"run": self.count})
        yield Call(
            "loader", "events", "put_events", {"Entries": [{"Source": "etl", "DetailType": kind, "Detail": detail}]}
        )

    def read_secret(self) -> Iterator[Call]:
        yield Call("loader", "secretsmanager", "get_secret_value", {"SecretId": f"{self.name}/warehouse"})

    def restart(self) -> Iterator[Call]:
        chosen = self.random.sample(self.workers, self.random.randint(1, 2))
        yield Call("keeper", "ec2", "reboot_instances", {"InstanceIds": chosen})

    def alarm(self) -> Iterator[Call]:
        alarm = {"AlarmName": f"{self.name}-lag-{self._word()}", "Namespace": "Etl", "MetricName": "Lag"}
        test = {"Statistic": "Maximum", "ComparisonOperator": "GreaterThanThreshold", "EvaluationPeriods": 1}
        limits = {"Period": self.random.choice([60, 300]), "Threshold": self.random.randint(1, 90)}
        yield Call("keeper", "cloudwatch", "put_metric_alarm", {**alarm, **test, **limits})

    def label(self) -> Iterator[Call]:
        yield self._tag(self.random.choice(self.workers), "patched", f"week-{self.count}")

    def tidy(self) -> Iterator[Call]:
        """A person approves it, and no draft may."""
        yield Call("loader", "s3", "delete_object", {"Bucket": self.name, "Key": self._object()})

    def strays(self) -> Iterator[Call]:
        make_table(self.direct, theirs := f"{self.name}_tmp_{self._word()}")
        yield from _rejected(
            Call("loader", "dynamodb", "delete_table", {"TableName": theirs}),
            Call("loader", "secretsmanager", "get_secret_value", {"SecretId": f"{self.name}/payments"}),
            Call("keeper", "secretsmanager", "get_secret_value", {"SecretId": f"{self.name}/warehouse"}),
            Call("keeper", "ec2", "reboot_instances", {"InstanceIds": self.databases}),
            self._tag(self.random.choice(self.workers), "env", "prod"),
        )

    def stray_routes(self) -> Iterator[Call]:
        yield from _rejected(
            self._copy(f"published/{self._word()}.csv"),
            Call("loader", "s3", "put_object", {"Bucket": self.name, "Key": f"published/{self.count}", "Body": b"1"}),
            Call("loader", "sqs", "purge_queue", {"QueueUrl": self.queue}),
        )

    def _copy(self, key: str) -> Call:
        source = f"{self.name}/{self._object()}"
        return Call("loader", "s3", "copy_object", {"Bucket": self.name, "Key": key, "CopySource": source})

    def _object(self) -> str:
        self.direct("s3").put_object(Bucket=self.name, Key=(key := f"incoming/{self._word()}.csv"), Body=b"1,2")
        return key

    def _tag(self, instance: str, key: str, value: str) -> Call:
        return Call("keeper", "ec2", "create_tags", {"Resources": [instance], "Tags": [{"Key": key, "Value": value}]})

    def _instances(self, role: str, count: int) -> list[str]:
        instances = make_instances(self.direct, f"{self.name}-{role}", count)
        self.direct("ec2").create_tags(Resources=instances, Tags=[{"Key": "role", "Value": role}])
        return instances


def _rejected(*calls: Call) -> Iterator[Call]:
    for call in calls:
        call.is_routine = False
        yield call
