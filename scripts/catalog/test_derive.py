"""The derived recipes, held to the reviewed ones. The generator never reads those."""

import tomllib

import pytest
import zstandard

import generated
import sources
from derive import files, recipe, render

REVIEWED = sorted(path for path in (sources.ROOT / "catalog/recipes").glob("[!_]*") if path.stem != "countersign")


def committed(service):
    return zstandard.decompress((files.FOLDER / f"{service}.toml.zst").read_bytes()).decode()


def by_operation(parsed):
    return {
        name: entry for entry in parsed.get("calls", []) if not entry.get("incomplete") for name in entry["operations"]
    }


def subjects(entry):
    """Each line's type, the path of its name, and those of its whole."""
    for line in entry.get("on", []) + entry.get("inside", []):
        kind, path, *rest = line.split()
        options = dict(zip(rest[::2], rest[1::2], strict=True))
        start = f"{options['each']}." if "each" in options else ""
        yield kind, start + path, [start + it for it in options.get("in", "-").split(",") if it != "-"]


def is_covered(path, entry):
    """It names a subject, or a call that gives it is only a guess."""
    covered = [it for _, name, wholes in subjects(entry) for it in (name, *wholes)] + entry.get("unsettled", [])
    return any(path == it or path.startswith(f"{it}.") for it in covered)


def comparisons():
    """Each subject of a reviewed change that is derived too, whether it is destroyed, and whether it was found."""
    for file in REVIEWED:
        reviewed, derived = tomllib.loads(file.read_text()), by_operation(tomllib.loads(committed(file.stem)))
        for name, entry in by_operation(reviewed).items():
            classes = set(generated.service(file.stem)["operations"].get(name, {}).get("classes", []))
            if name not in derived or classes <= {"read", "read-data", "read-secret"}:
                continue
            for at, (kind, path, wholes) in enumerate(subjects(entry)):
                described = reviewed.get("types", {}).get(kind, {})
                has_tags = "own_tags" in described or any("tags" in read for read in described.get("reads", []))
                is_part = "whole" in described and not has_tags and wholes
                found = is_covered(path, derived[name]) or bool(is_part and is_covered(wholes[-1], derived[name]))
                # The name that a create gives its new resource is no existing resource's.
                is_new = entry.get("probe") == "made" and at < len(entry["on"]) and not name.startswith("Put")
                if found or not is_new:
                    yield f"{file.stem}:{name} {path}", "destroy" in classes, found


def test_no_subject_of_a_destroying_call_is_missed():
    destroyed = [(name, found) for name, destroys, found in comparisons() if destroys]
    assert len(destroyed) > 100
    assert [name for name, found in destroyed if not found] == []


def test_under_one_in_a_hundred_other_subjects_is_missed():
    others = [(name, found) for name, destroys, found in comparisons() if not destroys]
    missed = [name for name, found in others if not found]
    assert len(others) > 400
    assert len(missed) < len(others) / 100, missed


@pytest.mark.parametrize("service", ["apigateway", "dynamodb", "ec2", "glue", "iam", "kinesis", "rds", "wafv2"])
def test_the_committed_recipe_is_what_the_generator_makes(service):
    assert render.text(service, recipe.derive(service)) == committed(service), "run scripts/catalog/generate.py"


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        # Its id comes from AWS.
        ("apigateway:CreateRestApi", []),
        ("apigateway:CreateDeployment", ["restApiId", "stageName"]),
        ("backup:StartBackupJob", ["BackupVaultName", "LogicallyAirGappedBackupVaultArn"]),
        ("drs:StartSourceNetworkReplication", ["sourceNetworkID"]),
        ("entityresolution:AddPolicyStatement", ["arn"]),
        ("efs:CreateReplicationConfiguration", ["Destinations.*.FileSystemId", "SourceFileSystemId"]),
        ("fsx:CopySnapshotAndUpdateVolume", ["VolumeId"]),
        ("glue:DeleteDatabase", ["Name"]),
        ("glue:DeleteTable", ["Name"]),
        # The run is optional.
        ("glue:StartJobRun", ["JobName", "JobRunId"]),
        ("redshift:RevokeSnapshotAccess", ["SnapshotArn", "SnapshotClusterIdentifier", "SnapshotIdentifier"]),
        ("sesv2:CreateImportJob", ["ImportDestination.ContactListDestination.ContactListName"]),
        ("workspaces:MigrateWorkspace", ["BundleId", "SourceWorkspaceId"]),
        ("workspaces:StartWorkspaces", ["StartWorkspaceRequests.*.WorkspaceId"]),
        # What it ends has tags, and the call does not name it.
        ("organizations:DeleteResourcePolicy", None),
        ("securityhub:DisableSecurityHub", None),
        ("cognito-idp:DeleteUser", None),
        # It names only the copy, and overwrites what that was taken from.
        ("ds:RestoreFromSnapshot", None),
        ("timestream-influxdb:RestoreFromDbBackup", None),
    ],
)
def test_an_entry_has_its_subjects_or_is_left_out(operation, expected):
    service, name = operation.split(":")
    entry = by_operation(tomllib.loads(committed(service))).get(name)
    assert (entry and sorted(path for _, path, _ in subjects(entry))) == expected


@pytest.mark.parametrize(
    ("operation", "key", "expected"),
    [
        ("fsx:CopyBackup", "copies", "backup SourceBackupId at SourceRegion"),
        (
            "elasticache:DisassociateGlobalReplicationGroup",
            "on",
            "replication-group ReplicationGroupId at ReplicationGroupRegion",
        ),
        ("ec2:DeleteIpam", "unsettled", "Cascade"),
        ("cloudfront:AssociateAlias", "unsettled", "Alias"),
        ("ec2:AssociateAddress", "unsettled", "PublicIp"),
        ("workmail:DeleteOrganization", "unsettled", "DeleteDirectory"),
        ("servicecatalog:UpdatePortfolio", "tags", "unknown"),
    ],
)
def test_a_member_that_widens_a_call_is_heeded(operation, key, expected):
    service, name = operation.split(":")
    assert expected in by_operation(tomllib.loads(committed(service)))[name][key]


def test_a_type_is_not_lightly_taken_to_have_no_tags():
    def kind(service, name):
        return tomllib.loads(committed(service))["types"][name]

    assert kind("route53domains", "domain")["reads"][1]["call"] == "ListTagsForDomain"
    assert kind("ses", "configuration-set")["reads"][1]["call"] == "sesv2:ListTagsForResource"
    assert kind("opensearchserverless", "index")["unsure"], "it is in a collection"
    assert kind("cloudfront-keyvaluestore", "key")["unsure"], "it is in a store"


def test_an_arn_is_neither_borrowed_nor_built_from_the_wrong_kind_of_name():
    def kind(service, name):
        return tomllib.loads(committed(service))["types"][name]

    assert "arn" not in kind("networkmanager", "attachment")["reads"][0], "its ResourceArn is the attached VPC's"
    assert "arn_forms" not in kind("config", "config-rule"), "calls give its name, and its ARN holds an id"
    assert "arn_forms" not in kind("organizations", "organizational-unit"), "the template holds only a part of the id"
    assert "absent" not in kind("glue", "job")["reads"][1], "an ARN that was built may be wrong"
    assert "absent" not in kind("appsync", "api")["reads"][0], "GetApi does not find a GraphQL API"
