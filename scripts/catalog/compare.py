"""Compares the catalog's classes with a list of IAM actions by risk.

    .tools/python/bin/python scripts/catalog/compare.py PATH_TO_ACTIONS_YAML

The list is `actions.yaml` of https://github.com/primeharbor/sensitive_iam_actions (CC0). Each operation is compared
once for each risk that it is listed under. The classes were corrected against this list, so agreement with it does not
measure errors beyond it.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import zstandard

import sources

# One of these classes answers each risk.
WANTED = {
    "CredentialExposure": {"credentials", "read-secret"},
    "DataAccess": {"read-data", "read-secret", "credentials"},
    "PrivEsc": {"permissions", "credentials", "execute"},
    "ResourceExposure": {"permissions"},
}
# Where the catalog differs on purpose.
REASONS = {
    "the secret or signed URL in its answer is screened": """appsync:ListApiKeys cognito-idp:DescribeUserPoolClient
        lambda:GetFunction lambda:GetLayerVersion lightsail:GetBucketAccessKeys mediapackage:RotateChannelCredentials
        mediapackage:RotateIngestEndpointCredentials""",
    "it returns no credential": """athena:GetSession cognito-idp:GetUserAttributeVerificationCode
        connect:ListSecurityKeys iam:UpdateAccessKey lightsail:GetKeyPair lightsail:GetKeyPairs waf:GetChangeToken
        waf-regional:GetChangeToken""",
    "it returns no data, and is `permissions`": "kms:CreateGrant",
    "it changes nobody's access": """cognito-identity:GetId lightsail:GetRelationalDatabaseMasterUserPassword
        secretsmanager:ValidateResourcePolicy""",
    "it is `permissions` when it carries a policy": "sns:CreateTopic sqs:CreateQueue",
}


def main(listed: Path) -> int:
    by_action: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for path in (sources.ROOT / "catalog/generated").glob("*.zst"):
        service = json.loads(zstandard.decompress(path.read_bytes()))
        for operation in service["operations"]:
            for prefix in (service["name"], service["signing_name"]):
                by_action[f"{prefix}:{operation['name']}".lower()][operation["id"]] = set(operation["classes"])
    excused = {name for names in REASONS.values() for name in names.split()}
    risk, compared, differing = "", 0, []
    for heading, action in re.findall(r"^(\w+):|^ *- (\S+)", listed.read_text(), re.MULTILINE):
        risk = heading or risk
        for name, classes in by_action[action.lower()].items():
            compared += 1
            if not classes & WANTED[risk]:
                differing.append((name, risk))
    unexplained = [f"{name} is listed under {risk}" for name, risk in differing if name not in excused]
    print(*unexplained, f"{compared} compared, {len(differing)} differ, {len(unexplained)} with no reason", sep="\n")
    return 1 if unexplained or not compared else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
