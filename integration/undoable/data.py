"""Buckets, objects and items."""

from typing import Any

from harness.emulators import ACCOUNT

from .kind import NONE, PART, WHOLE, Change, Kind, State, alone, change, keyed, policy, tags, unless_missing

OWNER = {"AWS": f"arn:aws:iam::{ACCOUNT}:root"}
BLOCKS = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")


def bucket_policy(name: str, n: int) -> str:
    return policy("s3:GetObject", n, Principal=OWNER, Resource=f"arn:aws:s3:::{name}/*")


def cors(n: int) -> dict[str, Any]:
    return {"CORSRules": [{"AllowedMethods": ["GET"], "AllowedOrigins": [f"https://{n}.example"]}]}


def lifecycle(**action: Any) -> dict[str, Any]:
    return {"Rules": [{"ID": "rule", "Status": "Enabled", "Filter": {"Prefix": "tmp/"}, **action}]}


def encryption(algorithm: str) -> dict[str, Any]:
    return {"Rules": [{"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": algorithm}, "BucketKeyEnabled": False}]}


class Bucket(Kind):
    service = "s3"

    def make(self) -> None:
        self.aws.create_bucket(Bucket=self.name)
        self.aws.put_bucket_tagging(Bucket=self.name, Tagging={"TagSet": tags(team="a", blank="")})
        self.aws.put_bucket_policy(Bucket=self.name, Policy=bucket_policy(self.name, 0))
        self.aws.put_bucket_encryption(Bucket=self.name, ServerSideEncryptionConfiguration=encryption("AES256"))

    def read(self, name: str) -> State:
        def get(getter: str, member: str) -> Any:
            return (unless_missing(getattr(self.aws, f"get_{getter}"), Bucket=name) or {}).get(member)

        self.aws.head_bucket(Bucket=name)
        return keyed("tag", get("bucket_tagging", "TagSet") or [], "Key") | {
            "policy": get("bucket_policy", "Policy"),
            "cors": get("bucket_cors", "CORSRules"),
            "lifecycle": get("bucket_lifecycle_configuration", "Rules"),
            "versioning": get("bucket_versioning", "Status"),
            "block": get("public_access_block", "PublicAccessBlockConfiguration"),
            "encryption": get("bucket_encryption", "ServerSideEncryptionConfiguration"),
        }

    def creates(self) -> list[Change]:
        return [change("create_bucket", Bucket=self.new)]

    def changes(self, name: str, n: int) -> list[Change]:
        aborting = lifecycle(AbortIncompleteMultipartUpload={"DaysAfterInitiation": n})
        block = {flag: bool(n >> at & 1) for at, flag in enumerate(BLOCKS)}
        enabled = {"Status": "Enabled"}
        return [
            change("put_bucket_tagging", Bucket=name, Tagging={"TagSet": tags(team=f"b{n}", **{f"k{n}": "v"})}),
            change("delete_bucket_tagging", Bucket=name),
            change("put_bucket_policy", Bucket=name, Policy=bucket_policy(name, n)),
            change("delete_bucket_policy", Bucket=name),
            change("put_bucket_cors", Bucket=name, CORSConfiguration=cors(n)),
            change("put_bucket_lifecycle_configuration", Bucket=name, LifecycleConfiguration=aborting),
            change(
                "put_bucket_lifecycle_configuration",
                PART,
                Bucket=name,
                LifecycleConfiguration=lifecycle(Expiration={"Days": n}),
            ),
            change("put_public_access_block", Bucket=name, PublicAccessBlockConfiguration=block),
            change("put_bucket_encryption", Bucket=name, ServerSideEncryptionConfiguration=encryption("aws:kms")),
            alone("delete_bucket", PART, Bucket=name),
            alone(
                "put_bucket_versioning", PART, {"versioning": "Suspended"}, Bucket=name, VersioningConfiguration=enabled
            ),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [
            change("put_bucket_cors", Bucket=name, CORSConfiguration=cors(77)),
            change("put_bucket_policy", Bucket=name, Policy=bucket_policy(name, 77)),
        ]


class Objects(Kind):
    """In a bucket that keeps versions."""

    service = "s3"

    def make(self) -> None:
        self.aws.create_bucket(Bucket=self.name)
        self.aws.put_bucket_versioning(Bucket=self.name, VersioningConfiguration={"Status": "Enabled"})
        self.first = self.aws.put_object(Bucket=self.name, Key="a", Body=b"first")["VersionId"]
        for key in ("a", "a b/é"):
            self.aws.put_object(Bucket=self.name, Key=key, Body=self.secret.encode(), Tagging="team=a")

    def read(self, name: str) -> State:
        listed = self.aws.list_object_versions(Bucket=name)
        state: State = {"versioning": self.aws.get_bucket_versioning(Bucket=name).get("Status", "never")}
        for version in listed.get("Versions", []) + listed.get("DeleteMarkers", []):
            state.setdefault(version["Key"], set()).add((version["VersionId"], version["IsLatest"]))
        for key in [item["Key"] for item in self.aws.list_objects_v2(Bucket=name).get("Contents", [])]:
            state[key].add(self.aws.get_object(Bucket=name, Key=key)["Body"].read())
            own = self.aws.get_object_tagging(Bucket=name, Key=key)["TagSet"]
            state[key] |= {(tag["Key"], tag["Value"]) for tag in own}
        return state

    def creates(self) -> list[Change]:
        return [
            change("create_bucket", Bucket=self.new),
            change("put_bucket_versioning", Bucket=self.new, VersioningConfiguration={"Status": "Enabled"}),
        ]

    def changes(self, name: str, n: int) -> list[Change]:
        both = {"Objects": [{"Key": "a"}, {"Key": "a b/é"}]}
        return [
            change("put_object", Bucket=name, Key="a", Body=f"body {n}".encode()),
            change("put_object", Bucket=name, Key=f"new{n % 2}", Body=f"body {n}".encode()),
            change("copy_object", Bucket=name, Key="a b/é", CopySource=f"{name}/a"),
            change("put_object_tagging", Bucket=name, Key="a", Tagging={"TagSet": tags(team=f"b{n}", more="1")}),
            change("delete_object_tagging", Bucket=name, Key="a b/é"),
            change("delete_object", Bucket=name, Key="a"),
            change("delete_objects", Bucket=name, Delete=both),
            alone("put_bucket_versioning", WHOLE, Bucket=name, VersioningConfiguration={"Status": "Suspended"}),
            change("delete_object", NONE, Bucket=name, Key="a", VersionId=self.first),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("put_object", Bucket=name, Key="a", Body=b"theirs")]


class PlainObjects(Objects):
    """In a bucket that keeps none."""

    def make(self) -> None:
        self.aws.create_bucket(Bucket=self.name)
        for key in "ab":
            self.aws.put_object(Bucket=self.name, Key=key, Body=self.secret.encode())

    def creates(self) -> list[Change]:
        return [change("create_bucket", Bucket=self.new)]

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("put_object", Bucket=name, Key=f"new{n % 2}", Body=f"body {n}".encode()),
            change("copy_object", Bucket=name, Key="copy", CopySource=f"{self.name}/a"),
            change("put_object", NONE, Bucket=name, Key="a", Body=b"over"),
            change("delete_object", NONE, Bucket=name, Key="b"),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("put_object", Bucket=name, Key="new1", Body=b"theirs")]


def key(n: int) -> dict[str, Any]:
    return {"id": {"S": "a"}, "at": {"N": str(n)}}


class Items(Kind):
    service = "dynamodb"

    def make(self) -> None:
        self.aws.create_table(
            TableName=self.name,
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}, {"AttributeName": "at", "KeyType": "RANGE"}],
            AttributeDefinitions=[
                {"AttributeName": "id", "AttributeType": "S"},
                {"AttributeName": "at", "AttributeType": "N"},
            ],
            BillingMode="PAY_PER_REQUEST",
        )
        self.item = {"text": {"S": self.secret}, "list": {"L": [{"N": "1"}, {"N": "2"}]}, "blank": {"S": ""}}
        for n in (0, 1):
            self.aws.put_item(TableName=self.name, Item=key(n) | self.item | {"bytes": {"B": b"\x00\xff"}})

    def read(self, name: str) -> State:
        return {f"item {item['at']['N']}": item for item in self.aws.scan(TableName=name)["Items"]}

    def changes(self, name: str, n: int) -> list[Change]:
        def setting(value: dict[str, Any]) -> dict[str, Any]:
            names, values = {"#l": "list"}, {":v": value}
            words = {"ExpressionAttributeNames": names, "ExpressionAttributeValues": values}
            return {"TableName": name, "Key": key(1), "UpdateExpression": "SET #l = :v", **words}

        together = [
            {"Put": {"TableName": name, "Item": key(3) | {"n": {"N": str(n)}}}},
            {"Delete": {"TableName": name, "Key": key(0)}},
            {"Update": setting({"N": str(n)})},
        ]
        return [
            change("put_item", TableName=name, Item={"price": {"N": f"{n}.50"}} | dict(reversed(key(0).items()))),
            change("put_item", TableName=name, Item=key(2) | {"n": {"N": str(n)}}),
            change("update_item", **setting({"L": [{"N": "2"}, {"N": "1"}]})),
            change("delete_item", TableName=name, Key=key(n % 2)),
            change("transact_write_items", TransactItems=together),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("put_item", TableName=name, Item=key(n) | {"by": {"S": "them"}}) for n in (0, 1, 2)]
