"""Parameters, secrets, alarms, log groups and DNS records."""

from typing import Any

from .kind import NONE, PART, WHOLE, Change, Kind, State, alone, change, keyed, pick, tags


class Parameter(Kind):
    service = "ssm"

    def make(self) -> None:
        self.aws.put_parameter(
            Name=f"/app/{self.name}", Value=self.secret, Type="SecureString", Description="old", Tags=tags(a="b")
        )

    def read(self, name: str) -> State:
        path = f"/app/{name}"
        found = self.aws.get_parameter(Name=path, WithDecryption=True)["Parameter"]
        (listed,) = self.aws.describe_parameters(ParameterFilters=[{"Key": "Name", "Values": [path]}])["Parameters"]
        own = self.aws.list_tags_for_resource(ResourceType="Parameter", ResourceId=path)["TagList"]
        return {"parameter": pick(found | listed, "Value Type Description KeyId Tier")} | keyed("tag", own, "Key")

    def creates(self) -> list[Change]:
        return [change("put_parameter", Name=f"/app/{self.new}", Value="new", Type="String")]

    def changes(self, name: str, n: int) -> list[Change]:
        path = f"/app/{name}"
        return [
            change("delete_parameter", Name=path),
            change("delete_parameters", Names=[path, f"{path}-none"]),
            change("put_parameter", Name=path, Value=f"v{n}", Type="SecureString", Overwrite=True),
            change("put_parameter", Name=path, Value=f"v{n}", Type="String", Description=f"d{n}", Overwrite=True),
            change("add_tags_to_resource", ResourceType="Parameter", ResourceId=path, Tags=tags(a=f"v{n}")),
        ]


class Secret(Kind):
    service = "secretsmanager"

    def make(self) -> None:
        self.aws.create_secret(Name=self.name, SecretString="first")
        self.aws.put_secret_value(SecretId=self.name, SecretString=self.secret)

    def stages(self) -> dict[str, str]:
        versions = self.aws.describe_secret(SecretId=self.name)["VersionIdsToStages"]
        return {stage: version for version, own in versions.items() for stage in own}

    def state(self) -> State:
        found = self.aws.describe_secret(SecretId=self.name)
        value = None if found.get("DeletedDate") else self.aws.get_secret_value(SecretId=self.name)["SecretString"]
        return {"value": value, "is pending": value and "AWSPENDING" in self.stages()} | pick(found, "Description")

    def changes(self, name: str, n: int) -> list[Change]:
        stages = self.stages()
        moving = {"MoveToVersionId": stages["AWSPREVIOUS"], "RemoveFromVersionId": stages["AWSCURRENT"]}
        return [
            change("put_secret_value", SecretId=name, SecretString=f"v{n}"),
            # A second one would leave the label on two of MiniStack's versions.
            alone("put_secret_value", WHOLE, SecretId=name, SecretString=f"v{n}", VersionStages=["AWSPENDING"]),
            change("update_secret", SecretId=name, SecretString=f"v{n}", Description=f"d{n}"),
            change("update_secret_version_stage", SecretId=name, VersionStage="AWSCURRENT", **moving),
            change("delete_secret", SecretId=name, RecoveryWindowInDays=7),
            change("delete_secret", NONE, SecretId=name, ForceDeleteWithoutRecovery=True),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("update_secret", SecretId=name, Description="theirs")]


def alarm(name: str, threshold: int) -> dict[str, Any]:
    metric = {"Namespace": "app", "MetricName": "errors", "Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1}
    return {"AlarmName": name, "Threshold": threshold, "ComparisonOperator": "GreaterThanThreshold", **metric}


class Alarm(Kind):
    service = "cloudwatch"

    def make(self) -> None:
        more = {"AlarmDescription": "old", "Dimensions": [{"Name": "stage", "Value": "a"}], "Tags": tags(a="b")}
        self.aws.put_metric_alarm(**alarm(self.name, 20), **more)

    def read(self, name: str) -> State:
        state = {}
        for found in self.aws.describe_alarms(AlarmNames=[name])["MetricAlarms"]:
            state["alarm"] = pick(found, "Threshold AlarmDescription Dimensions ActionsEnabled Period Statistic")
            state["tags"] = self.aws.list_tags_for_resource(ResourceARN=found["AlarmArn"])["Tags"]
        return state

    def creates(self) -> list[Change]:
        return [change("put_metric_alarm", **alarm(self.new, 30))]

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("put_metric_alarm", **alarm(name, n)),
            change("disable_alarm_actions", AlarmNames=[name]),
            change("delete_alarms", AlarmNames=[name]),
        ]


class Dashboard(Kind):
    service = "cloudwatch"
    emulator = "moto"

    def make(self) -> None:
        self.aws.put_dashboard(DashboardName=self.name, DashboardBody='{"widgets": []}')

    def read(self, name: str) -> State:
        return pick(self.aws.get_dashboard(DashboardName=name), "DashboardBody")

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("put_dashboard", DashboardName=name, DashboardBody=f'{{"widgets": [], "start": "-PT{n}H"}}'),
            change("delete_dashboards", DashboardNames=[name]),
        ]


def metric_filter(group: str, name: str, n: int) -> dict[str, Any]:
    metric = {"metricName": f"m{n}", "metricNamespace": "app", "metricValue": "1"}
    return {"logGroupName": group, "filterName": name, "filterPattern": f"E{n}", "metricTransformations": [metric]}


class LogGroup(Kind):
    service = "logs"

    def make(self) -> None:
        self.aws.create_log_group(logGroupName=self.name, tags={"a": "b"})
        self.aws.put_retention_policy(logGroupName=self.name, retentionInDays=30)
        self.aws.put_metric_filter(**metric_filter(self.name, "f1", 0))

    def read(self, name: str) -> State:
        groups = self.aws.describe_log_groups(logGroupNamePrefix=name)["logGroups"]
        state: State = {}
        for group in (group for group in groups if group["logGroupName"] == name):
            state |= {"days": group.get("retentionInDays"), **self.aws.list_tags_log_group(logGroupName=name)["tags"]}
            for found in self.aws.describe_metric_filters(logGroupName=name)["metricFilters"]:
                state[found["filterName"]] = pick(found, "filterPattern metricTransformations")
        return state

    def creates(self) -> list[Change]:
        return [change("create_log_group", logGroupName=self.new)]

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("put_retention_policy", logGroupName=name, retentionInDays=365),
            change("put_retention_policy", PART, logGroupName=name, retentionInDays=7),
            change("delete_retention_policy", logGroupName=name),
            change("put_metric_filter", **metric_filter(name, f"f{n % 2}", n)),
            change("delete_metric_filter", logGroupName=name, filterName="f1"),
            Change("delete_log_group", {"logGroupName": name}, PART, {"f1": None}, is_alone=True),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [
            change("put_metric_filter", **metric_filter(name, "theirs", 77)),
            change("put_retention_policy", logGroupName=name, retentionInDays=731),
        ]


class Zone(Kind):
    service = "route53"

    def make(self) -> None:
        self.id = self.aws.create_hosted_zone(Name=f"{self.name}.example", CallerReference=self.name)["HostedZone"][
            "Id"
        ]
        self.aws.change_resource_record_sets(**self.batch(("CREATE", "www", "A", "192.0.2.100")).params)

    def batch(self, *changes: tuple[str, str, str, str]) -> Change:
        listed = []
        for action, host, kind, value in changes:
            record = {"Name": f"{host}.{self.name}.example", "Type": kind, "TTL": 60}
            listed.append({"Action": action, "ResourceRecordSet": record | {"ResourceRecords": [{"Value": value}]}})
        return change("change_resource_record_sets", HostedZoneId=self.id, ChangeBatch={"Changes": listed})

    def state(self) -> State:
        records = self.aws.list_resource_record_sets(HostedZoneId=self.id)["ResourceRecordSets"]
        return keyed("record", records, "Name", "Type")

    def changes(self, name: str, n: int) -> list[Change]:
        old = ("DELETE", "www", "A", "192.0.2.100")
        return [
            self.batch(("UPSERT", "www", "A", f"192.0.2.{n}")),
            self.batch(("UPSERT", "*", "A", f"192.0.2.{n}"), ("UPSERT", "mail", "TXT", f'"v{n}"')),
            self.batch(old),
            self.batch(old, ("CREATE", "www", "A", f"192.0.2.{n}")),
            self.batch(old, ("CREATE", "www", "CNAME", f"h{n}.example")),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [self.batch(("UPSERT", "mail", "TXT", '"theirs"'))]
