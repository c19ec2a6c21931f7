"""AWS's request-rate buckets, for one account, and what each service answers when one is empty."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..relay import Arrival, Reply
from .errors import error


@dataclass(frozen=True)
class Quota:
    """Each operation that matches has a bucket of its own, unless they share one. A REST service's always share."""

    patterns: Sequence[str]
    burst: int
    per_second: float
    is_shared: bool = False


def _calls(service: str, *patterns: str) -> list[str]:
    return [f"{service}:{pattern}" for pattern in patterns]


# The first that matches applies. The figures are the defaults on each service's page of quotas.
DOCUMENTED = [
    Quota(_calls("ec2", "RunInstances", "StartInstances"), 5, 2),
    Quota(_calls("ec2", "CreateTags", "DeleteTags"), 100, 10),
    Quota(_calls("ec2", "CreateNatGateway", "DeleteNatGateway"), 10, 1),
    Quota(_calls("ec2", "CreateVpcEndpoint", "DeleteVpcEndpoints", "ModifyVpcEndpoint"), 4, 0.3),
    Quota(_calls("ec2", "CreateSnapshot", "DeleteSnapshot", "CreateVolume", "DeleteVolume"), 100, 5),
    Quota(_calls("ec2", "Describe*", "List*", "Search*", "Get*"), 100, 20),
    Quota(["ec2:*"], 50, 5),
    Quota(["lambda:POST */invocations*"], 10_000, 10_000),
    Quota(["lambda:GET /*/functions/*/policy*"], 15, 15),
    Quota(["lambda:GetFunction"], 100, 100),
    Quota(["lambda:*"], 15, 15),
    Quota(["route53:*"], 5, 5),
    Quota(["sts:*"], 600, 600, is_shared=True),
    Quota(_calls("s3", "GET *", "HEAD *"), 5500, 5500),
    Quota(["s3:*"], 3500, 3500),
    Quota(_calls("sqs", "ListQueueTags", "TagQueue", "UntagQueue"), 30, 30, is_shared=True),
    Quota(["apigateway:*"], 40, 10),
    Quota(_calls("ecs", "*Cluster", "RegisterTaskDefinition", "DeregisterTaskDefinition"), 20, 1),
    Quota(_calls("ecs", "CreateService", "UpdateService", "DeleteService"), 50, 5, is_shared=True),
    Quota(_calls("ecs", "Describe*", "List*"), 50, 20),
    Quota(_calls("logs", "DescribeLogGroups", "CreateLogGroup", "DeleteLogGroup", "StartQuery"), 10, 10),
    Quota(["dynamodb:ListTagsOfResource"], 10, 10),
    Quota(_calls("sns", "ListTagsForResource", "TagResource", "UntagResource"), 10, 10),
    Quota(_calls("logs", "ListTagsForResource", "DescribeSubscriptionFilters", "DescribeMetricFilters"), 5, 5),
    Quota(["ssm:GetParameterHistory"], 3, 3),
    Quota(["ssm:GetParameter*"], 40, 40, is_shared=True),
    Quota(["cloudtrail:LookupEvents"], 2, 2),
]
# AWS publishes no figure for these, or one far above what a test can send.
ASSUMED = [
    Quota(["iam:*"], 20, 15, is_shared=True),
    Quota(["cloudformation:*"], 10, 10),
    Quota(["sqs:*Message*", "sns:Publish*", "logs:PutLogEvents", "kinesis:*Record*"], 3000, 3000),
    Quota(_calls("dynamodb", "*Item*", "Query", "Scan", "*Statement", "DescribeTable"), 2500, 2500),
    Quota(["*"], 40, 20),
]
GET_FUNCTION = re.compile(r"lambda:GET /2015-03-31/functions/[^/?]+(\?.*)?")
GLOBAL = {"iam", "route53", "cloudfront", "organizations"}
ERRORS = {
    "ec2": (503, "RequestLimitExceeded", "Request limit exceeded."),
    "s3": (503, "SlowDown", "Please reduce your request rate."),
    "sqs": (403, "RequestThrottled", "Request is throttled."),
    "sns": (429, "Throttled", "Rate exceeded"),
    "kinesis": (400, "LimitExceededException", "Rate exceeded"),
    **dict.fromkeys(["lambda", "apigateway"], (429, "TooManyRequestsException", "Rate exceeded")),
    **dict.fromkeys(
        ["iam", "sts", "cloudformation", "route53", "cloudfront", "rds", "autoscaling", "elasticloadbalancing"],
        (400, "Throttling", "Rate exceeded"),
    ),
}
USUAL_ERROR = (400, "ThrottlingException", "Rate exceeded")


class Buckets:
    def __init__(self) -> None:
        self.quotas = DOCUMENTED + ASSUMED
        self._levels: dict[tuple[str, ...], tuple[float, float]] = {}

    def refusal(self, arrival: Arrival, now: float) -> Reply | None:
        """Takes a token, or gives the error for there being none."""
        region, service = arrival.scope
        name = "lambda:GetFunction" if GET_FUNCTION.fullmatch(arrival.name) else arrival.name
        quota = next(each for each in self.quotas if any(fnmatchcase(name, pattern) for pattern in each.patterns))
        operation = "" if quota.is_shared or " " in name else name
        key = ("" if service in GLOBAL else region, service, operation, *quota.patterns)
        tokens, then = self._levels.get(key, (quota.burst, now))
        tokens = min(quota.burst, tokens + (now - then) * quota.per_second)
        self._levels[key] = (tokens - 1 if tokens >= 1 else tokens, now)
        return None if tokens >= 1 else error(arrival, *ERRORS.get(service, USUAL_ERROR))
