"""Queues, topics and event rules."""

import json

from harness.emulators import ACCOUNT
from harness.raw import REGION

from .kind import NONE, PART, Change, Kind, State, alone, change, keyed, pick, policy, tags


def arn(service: str, name: str) -> str:
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{name}"


class Queue(Kind):
    service = "sqs"

    def make(self) -> None:
        self.url = self.aws.create_queue(QueueName=self.name, Attributes={"DelaySeconds": "20"}, tags={"a": "b"})[
            "QueueUrl"
        ]

    def of(self, name: str) -> str:
        return str(self.url.replace(self.name, name))

    def read(self, name: str) -> State:
        found = self.aws.get_queue_attributes(QueueUrl=self.of(name), AttributeNames=["All"])["Attributes"]
        own: State = self.aws.list_queue_tags(QueueUrl=self.of(name)).get("Tags", {})
        return pick(found, "DelaySeconds VisibilityTimeout MessageRetentionPeriod Policy RedrivePolicy") | own

    def creates(self) -> list[Change]:
        return [change("create_queue", QueueName=self.new)]

    def changes(self, name: str, n: int) -> list[Change]:
        url = self.of(name)
        allowed = policy("sqs:SendMessage", n, Principal={"AWS": ACCOUNT}, Resource=arn("sqs", name))
        return [
            change("set_queue_attributes", QueueUrl=url, Attributes={"DelaySeconds": str(n), "Policy": allowed}),
            change("set_queue_attributes", QueueUrl=url, Attributes={"VisibilityTimeout": str(n)}),
            change("set_queue_attributes", PART, QueueUrl=url, Attributes={"MessageRetentionPeriod": str(60 * n)}),
            change("tag_queue", QueueUrl=url, Tags={"a": f"v{n}", f"k{n}": "v"}),
            change("delete_queue", PART, QueueUrl=url),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("set_queue_attributes", QueueUrl=self.of(name), Attributes={"DelaySeconds": "77"})]


class Topic(Kind):
    service = "sns"

    def make(self) -> None:
        topic = self.aws.create_topic(Name=self.name, Attributes={"DisplayName": "old"}, Tags=tags(a="b"))["TopicArn"]
        raw = {"RawMessageDelivery": "true"}
        self.aws.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn("sqs", "old"), Attributes=raw)

    def subscriptions(self, name: str) -> dict[str, str]:
        listed = self.aws.list_subscriptions_by_topic(TopicArn=arn("sns", name))["Subscriptions"]
        return {item["Endpoint"]: item["SubscriptionArn"] for item in listed}

    def read(self, name: str) -> State:
        state = pick(self.aws.get_topic_attributes(TopicArn=arn("sns", name))["Attributes"], "TopicArn DisplayName")
        for endpoint, own in self.subscriptions(name).items():
            found = self.aws.get_subscription_attributes(SubscriptionArn=own)["Attributes"]
            state[endpoint] = pick(found, "RawMessageDelivery FilterPolicy")
        return state | keyed("tag", self.aws.list_tags_for_resource(ResourceArn=arn("sns", name))["Tags"], "Key")

    def creates(self) -> list[Change]:
        return [change("create_topic", Name=self.new)]

    def changes(self, name: str, n: int) -> list[Change]:
        topic, old = arn("sns", name), arn("sqs", "old")
        own = list(self.subscriptions(self.name).values()) or [f"{topic}:none"]

        def setting(attribute: str, value: str) -> Change:
            params = {"AttributeName": attribute, "AttributeValue": value}
            return change("set_subscription_attributes", SubscriptionArn=own[n % len(own)], **params)

        return [
            change("set_topic_attributes", TopicArn=topic, AttributeName="DisplayName", AttributeValue=f"d{n}"),
            change("subscribe", TopicArn=topic, Protocol="sqs", Endpoint=arn("sqs", f"q{n % 2}")),
            setting("RawMessageDelivery", "false"),
            setting("FilterPolicy", json.dumps({"kind": [f"k{n}"]})),
            change("unsubscribe", PART, SubscriptionArn=own[n % len(own)]),
            alone("delete_topic", PART, {old: None}, TopicArn=topic),
            change("subscribe", NONE, TopicArn=topic, Protocol="email", Endpoint="nobody@example.invalid"),
        ]

    def intrusions(self, name: str) -> list[Change]:
        topic = arn("sns", name)
        return [
            change("subscribe", TopicArn=topic, Protocol="sqs", Endpoint=arn("sqs", "theirs")),
            change("set_topic_attributes", TopicArn=topic, AttributeName="DisplayName", AttributeValue="theirs"),
        ]


def target(id_: str, n: int) -> dict[str, str]:
    return {"Id": id_, "Arn": arn("sqs", f"q{n}"), "Input": json.dumps({"n": n})}


class Rule(Kind):
    service = "events"

    def make(self) -> None:
        for name in (self.name, f"{self.name}bare"):
            self.aws.put_rule(Name=name, ScheduleExpression="rate(30 days)", Description="old", Tags=tags(a="b"))
        self.aws.put_targets(Rule=self.name, Targets=[target("a", 0)])

    def read(self, name: str) -> State:
        rule = self.aws.describe_rule(Name=name)
        state = {"rule": pick(rule, "State ScheduleExpression EventPattern Description")}
        state |= keyed("tag", self.aws.list_tags_for_resource(ResourceARN=rule["Arn"])["Tags"], "Key")
        return state | keyed("target", self.aws.list_targets_by_rule(Rule=name)["Targets"], "Id")

    def state(self) -> State:
        there = self.aws.list_rules(NamePrefix=f"{self.name}bare")["Rules"]
        return super().state() | {"bare": there and self.read(f"{self.name}bare")}

    def creates(self) -> list[Change]:
        return [change("put_rule", Name=self.new, ScheduleExpression="rate(20 days)")]

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("put_rule", Name=name, EventPattern=json.dumps({"source": [f"s{n}"]})),
            change("disable_rule", Name=name),
            change("put_targets", Rule=name, Targets=[target("a", n), target("b", n)]),
            change("remove_targets", Rule=name, Ids=["a"]),
            change("delete_rule", Name=f"{name}bare"),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [
            change("put_targets", Rule=name, Targets=[target("b", 77)]),
            change("put_rule", Name=name, ScheduleExpression="rate(77 days)"),
        ]
