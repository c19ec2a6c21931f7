"""IAM and keys."""

import json

from harness.emulators import ACCOUNT, MOTO_ACCOUNT

from .kind import NONE, PART, WHOLE, Change, Kind, State, alone, change, keyed, pick, policy, tags, unless_missing


def allowing(n: int) -> str:
    return policy("s3:GetObject", n, Resource=f"arn:aws:s3:::b{n}/a b/*")


def trusting(n: int) -> str:
    return policy("sts:AssumeRole", n, Principal={"Service": "lambda.amazonaws.com"})


class Holder(Kind):
    service = "iam"

    def make_policies(self) -> None:
        made = [self.aws.create_policy(PolicyName=f"{self.name}{n}", PolicyDocument=allowing(n)) for n in range(3)]
        self.policies = [answer["Policy"]["Arn"] for answer in made]

    def held(self, kind: str, name: str) -> State:
        own = {f"{kind.capitalize()}Name": name}
        attached = getattr(self.aws, f"list_attached_{kind}_policies")(**own)["AttachedPolicies"]
        return keyed(kind, attached, "PolicyArn") | {
            f"{kind} inline {inline}": getattr(self.aws, f"get_{kind}_policy")(PolicyName=inline, **own)[
                "PolicyDocument"
            ]
            for inline in getattr(self.aws, f"list_{kind}_policies")(**own)["PolicyNames"]
        }

    def give(self, kind: str) -> None:
        own = {f"{kind.capitalize()}Name": self.name}
        getattr(self.aws, f"attach_{kind}_policy")(PolicyArn=self.policies[0], **own)
        getattr(self.aws, f"put_{kind}_policy")(PolicyName="p1", PolicyDocument=allowing(0), **own)

    def holding(self, kind: str, name: str, n: int) -> list[Change]:
        own = {f"{kind.capitalize()}Name": name}
        return [
            change(f"attach_{kind}_policy", PolicyArn=self.policies[n % 2], **own),
            change(f"detach_{kind}_policy", PolicyArn=self.policies[1 - n % 2], **own),
            change(f"put_{kind}_policy", PolicyName="p1", PolicyDocument=allowing(n), **own),
            change(f"put_{kind}_policy", PolicyName="p2", PolicyDocument=allowing(n), **own),
            change(f"delete_{kind}_policy", PolicyName="p1", **own),
        ]


class Role(Holder):
    def make(self) -> None:
        self.make_policies()
        for name in (self.name, f"{self.name}bare"):
            more = {"Tags": tags(a="b"), "Path": "/app/", "Description": "old"}
            self.aws.create_role(RoleName=name, AssumeRolePolicyDocument=trusting(0), **more)
        self.give("role")
        self.aws.create_instance_profile(InstanceProfileName=self.name)

    def read(self, name: str) -> State:
        members = "AssumeRolePolicyDocument Description MaxSessionDuration PermissionsBoundary Tags Path"
        state = pick(self.aws.get_role(RoleName=name)["Role"], members) | self.held("role", name)
        bare = unless_missing(self.aws.get_role, RoleName=f"{name}bare")
        profile = unless_missing(self.aws.get_instance_profile, InstanceProfileName=name)
        return state | {
            "bare": bare and pick(bare["Role"], members),
            "profile": profile and [role["RoleName"] for role in profile["InstanceProfile"]["Roles"]],
        }

    def creates(self) -> list[Change]:
        return [
            change("create_role", RoleName=self.new, AssumeRolePolicyDocument=trusting(0)),
            change("create_instance_profile", InstanceProfileName=self.new),
        ]

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            *self.holding("role", name, n),
            change("update_assume_role_policy", RoleName=name, PolicyDocument=trusting(n)),
            change("update_role", RoleName=name, Description=f"d{n}", MaxSessionDuration=3600 + n),
            change("add_role_to_instance_profile", InstanceProfileName=name, RoleName=name),
            alone("delete_role", PART, RoleName=f"{name}bare"),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [
            change("attach_role_policy", RoleName=name, PolicyArn=self.policies[2]),
            change("put_role_policy", RoleName=name, PolicyName="p1", PolicyDocument=allowing(77)),
            change("update_assume_role_policy", RoleName=name, PolicyDocument=trusting(77)),
        ]


class Members(Holder):
    """A group and a user of one name."""

    def make(self) -> None:
        self.make_policies()
        self.aws.create_group(GroupName=self.name)
        for name in (self.name, f"{self.name}in", f"{self.name}other"):
            self.aws.create_user(UserName=name)
        self.aws.add_user_to_group(GroupName=self.name, UserName=f"{self.name}in")
        self.give("user")
        self.give("group")

    def read(self, name: str) -> State:
        members = {f"member {user['UserName']}": True for user in self.aws.get_group(GroupName=name)["Users"]}
        user = unless_missing(self.aws.get_user, UserName=name) and self.held("user", name) | {"user": True}
        return {"group": True} | members | self.held("group", name) | (user or {})

    def creates(self) -> list[Change]:
        return [change("create_group", GroupName=self.new), change("create_user", UserName=self.new)]

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("add_user_to_group", GroupName=name, UserName=self.name),
            change("add_user_to_group", GroupName=self.name, UserName=name),
            change("remove_user_from_group", GroupName=name, UserName=f"{self.name}in"),
            *self.holding("user", name, n),
            *self.holding("group", name, n),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("add_user_to_group", GroupName=name, UserName=f"{self.name}other")]


class Policy(Kind):
    service = "iam"
    emulator = "moto"

    def arn(self, name: str) -> str:
        return f"arn:aws:iam::{MOTO_ACCOUNT}:policy/{name}"

    def make(self) -> None:
        self.aws.create_policy(PolicyName=self.name, PolicyDocument=allowing(0))
        self.aws.create_policy_version(PolicyArn=self.arn(self.name), PolicyDocument=allowing(10))

    def read(self, name: str) -> State:
        listed = self.aws.list_policy_versions(PolicyArn=self.arn(name))["Versions"]
        return {version["VersionId"]: version["IsDefaultVersion"] for version in listed}

    def creates(self) -> list[Change]:
        return [change("create_policy", PolicyName=self.new, PolicyDocument=allowing(0))]

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("create_policy_version", PolicyArn=self.arn(name), PolicyDocument=allowing(n), SetAsDefault=True),
            change("create_policy_version", PolicyArn=self.arn(name), PolicyDocument=allowing(n)),
            alone("set_default_policy_version", WHOLE, PolicyArn=self.arn(name), VersionId="v2"),
            change("delete_policy_version", NONE, PolicyArn=self.arn(name), VersionId="v2"),
        ]


def key_policy(n: int) -> str:
    return policy("kms:*", n, Principal={"AWS": f"arn:aws:iam::{ACCOUNT}:root"}, Resource="*")


class Key(Kind):
    service = "kms"

    def make(self) -> None:
        self.id, self.ending = (self.aws.create_key(Policy=key_policy(0))["KeyMetadata"]["KeyId"] for _ in "ab")
        self.aws.schedule_key_deletion(KeyId=self.ending)

    def state(self) -> State:
        states = {key: self.aws.describe_key(KeyId=key)["KeyMetadata"]["KeyState"] for key in (self.id, self.ending)}
        return states | {
            "policy": json.loads(self.aws.get_key_policy(KeyId=self.id, PolicyName="default")["Policy"]),
            "rotates": self.aws.get_key_rotation_status(KeyId=self.id)["KeyRotationEnabled"],
        }

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("disable_key", KeyId=self.id),
            change("schedule_key_deletion", KeyId=self.id, PendingWindowInDays=7),
            change("cancel_key_deletion", PART, KeyId=self.ending if n % 2 else self.id),
            change("put_key_policy", KeyId=self.id, PolicyName="default", Policy=key_policy(n)),
            change("enable_key_rotation", KeyId=self.id),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("put_key_policy", KeyId=self.id, PolicyName="default", Policy=key_policy(77))]
