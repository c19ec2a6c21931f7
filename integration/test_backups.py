"""`approve --backup`: AWS's own backup comes before the delete, and an undo restores from it."""

import json
import math
import signal
import threading
from functools import partial

import pytest

from harness.browsers import button, open_card, said
from harness.gateway import BINARY
from harness.marks import on_each_store, on_moto
from harness.people import Operator
from harness.plans import change, terraform
from harness.plans import held as held_plan
from harness.processes import clean_env, eventually, run
from harness.project import SCRIPTS, SETTINGS
from harness.relay import Reply, answer, delay, drop_after
from harness.resources import make_table
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid
from harness.sdk import attempt, client, expect
from harness.terminal import Terminal
from harness.undo import carry_out, left_out, propose_undo, undo

ITEM = {"id": {"S": "1"}, "note": {"S": "keep me"}}
TAGS = [{"Key": "team", "Value": "data"}]


@pytest.fixture
def gateway(serve):
    return serve()


@pytest.fixture
def table(direct, name):
    make_table(direct, name)
    direct("dynamodb").put_item(TableName=name, Item=ITEM)
    return name


def deleter(gateway, table):
    return partial(client(gateway.env(), "dynamodb").delete_table, TableName=table)


def held(gateway, call):
    return gateway.json("show", expect("CountersignHeld", call).action)


def back_up(gateway, card, check=True):
    return gateway.command("approve", card["id"], "--digest", card["digest"], "--backup", check=check)


def await_backup(gateway, card, state="complete", detail=""):
    def reached():
        shown = gateway.json("show", card["id"])
        return all(it["state"] == state and detail in it["detail"] for it in shown["backups"]) and shown

    return eventually(reached, every=0.2)


def delete_with_backup(gateway, call):
    """Gives the card on which it was offered."""
    card = held(gateway, call)
    back_up(gateway, card)
    await_backup(gateway, card)
    expect("OK", call)
    return card


def rewrite(relay, call, old, new):
    """Until `relay.heal()`."""

    def fault(exchange):
        reply = exchange.forward()
        headers = {name: value for name, value in reply.headers.items() if name != "x-amz-crc32"}
        return Reply(reply.status, reply.body.replace(old, new), headers)

    relay.on(call, fault, math.inf)


def keep_creating(relay):
    rewrite(relay, "ListBackups", b"AVAILABLE", b"CREATING")


def refusal(code):
    return answer(400, json.dumps({"__type": code, "message": "no"}))


def two_people(action):
    return f'@id("two") @hold("Two") @approvers("2") permit (principal, action in Action::"{action}", resource);'


def unrestored(card):
    return [result["detail"] for result in card["results"] if not result["restored"]]


def items(direct, table):
    return direct("dynamodb").scan(TableName=table)["Items"]


@on_each_store
def test_a_table_is_backed_up_then_deleted_and_its_items_come_back(gateway, direct, relay, table):
    arn = direct("dynamodb").describe_table(TableName=table)["Table"]["TableArn"]
    direct("dynamodb").tag_resource(ResourceArn=arn, Tags=TAGS)
    card = held(gateway, deleter(gateway, table))
    text = gateway.command("show", card["id"]).stdout
    assert f"approve {card['id']} --backup" in text
    assert "whatever is written after the backup begins" in text
    assert card["reversal"]["extent"] == "none"

    delete_with_backup(gateway, deleter(gateway, table))
    assert relay.changes() == ["CreateBackup", "DeleteTable"]
    assert gateway.json("show", card["id"])["reversal"]["extent"] == "part"
    (taken,) = [line for line in gateway.log() if line.get("continues") == card["id"]]
    assert (taken["operation"], taken["agent"]) == ("dynamodb:CreateBackup", f"operator={taken['operator']}")
    assert [it["undo"]["extent"] for it in gateway.json("changes")["resources"]] == ["part"]

    ended = undo(gateway, card["id"])
    assert (ended["state"], relay.changes()[2:]) == ("SUCCEEDED", ["RestoreTableFromBackup", "TagResource"])
    assert "time to live" in ended["results"][0]["detail"]
    assert items(direct, table) == [ITEM]
    assert direct("dynamodb").list_tags_of_resource(ResourceArn=arn)["Tags"] == TAGS
    assert gateway.command("undo", "--agent", "agent").stdout == "There is nothing to undo.\n"


def test_a_plain_approval_takes_no_backup_and_the_offer_costs_no_lookup(gateway, relay, table):
    card = held(gateway, deleter(gateway, table))
    assert (card["offers_backup"], relay.count("DescribeTable")) == (True, 1)
    gateway.approve(card)
    expect("OK", deleter(gateway, table))
    assert relay.changes() == ["DeleteTable"]


def test_a_backup_that_is_not_offered_is_an_error_that_approves_nothing(gateway, queue):
    card = held(gateway, partial(client(gateway.env(), "sqs").delete_queue, QueueUrl=queue))
    refused = back_up(gateway, card, check=False)
    assert (refused.returncode, gateway.state_of(card["id"])) == (1, "HELD_FOR_REVIEW")
    assert "offers no backup" in refused.stderr


def test_nothing_releases_the_delete_while_a_slow_backup_outlasts_the_approval(serve, direct, relay, table):
    gateway = serve(READS + ASK_FIRST, "--hold-expiry", "8s")
    keep_creating(relay)
    card = held(gateway, deleter(gateway, table))
    back_up(gateway, card)
    await_backup(gateway, card, "under-way", "CREATING")
    assert "is being backed up" in gateway.command("holds").stdout
    assert "is approved, and waits for a backup" in expect("CountersignHeld", deleter(gateway, table)).message

    # A hold that was made later expires first.
    later = held(gateway, partial(client(gateway.env(), "sqs").create_queue, QueueName=table))
    gateway.await_state(later["id"], "EXPIRED")
    gateway.reload(EVERYTHING)
    arn = direct("dynamodb").describe_table(TableName=table)["Table"]["TableArn"]
    expect("CountersignHeld", deleter(gateway, table))
    expect("CountersignHeld", deleter(gateway, arn))
    expect("CountersignHeld", partial(client(gateway.env("other"), "dynamodb").delete_table, TableName=table))
    assert relay.changes() == ["CreateBackup"]

    relay.heal()
    await_backup(gateway, card)
    assert expect("OK", deleter(gateway, table)).action == card["id"]
    assert relay.changes() == ["CreateBackup", "DeleteTable"]


def test_a_waiting_request_goes_through_once_the_backup_is_complete(serve, relay, background, table):
    gateway = serve(wait="2m")
    keep_creating(relay)
    waiting = background(attempt, deleter(gateway, table))
    card = gateway.hold()
    back_up(gateway, card)
    await_backup(gateway, card, "under-way", "CREATING")
    assert relay.changes() == ["CreateBackup"]
    relay.heal()
    assert waiting.result().code == "OK"
    assert relay.changes() == ["CreateBackup", "DeleteTable"]


@pytest.mark.parametrize("why", ["DELETED", "AccessDeniedException", "forbids it", "asks more", "ListBackups"])
def test_a_backup_that_fails_leaves_a_hold_that_only_a_person_ends(serve, relay, table, why):
    two = two_people("dynamodb:CreateBackup")
    gateway = serve(READS + ASK_FIRST + {"forbids it": forbid("dynamodb:CreateBackup"), "asks more": two}.get(why, ""))
    if why == "DELETED":
        rewrite(relay, "ListBackups", b"AVAILABLE", b"DELETED")
    elif why in ("AccessDeniedException", "ListBackups"):
        relay.on(why if why == "ListBackups" else "CreateBackup", refusal("AccessDeniedException"), math.inf)
    card = held(gateway, deleter(gateway, table))
    back_up(gateway, card)
    again = await_backup(gateway, card, "failed", why)
    assert (again["state"], again["approvals"], again["grantable"]) == ("HELD_FOR_REVIEW", [], False)
    assert gateway.command("approve", card["id"], "--digest", card["digest"], check=False).returncode == 1
    assert relay.count("CreateBackup") == (why not in ("forbids it", "asks more"))

    gateway.reload(EVERYTHING)
    assert why in expect("CountersignHeld", deleter(gateway, table)).message
    assert relay.count("DeleteTable") == 0
    relay.heal()
    if why == "DELETED":
        delete_with_backup(gateway, deleter(gateway, table))
        assert len({json.loads(it.body)["BackupName"] for it in relay.seen("CreateBackup")}) == 2
    else:
        gateway.approve()
        expect("OK", deleter(gateway, table))
        assert gateway.json("show", card["id"])["reversal"]["extent"] == "none"


@pytest.mark.parametrize("ending", ["expires", "is stopped midway"])
def test_a_backup_that_was_asked_for_is_missed_after_its_hold_has_ended(serve, direct, relay, table, ending):
    gateway = serve(READS + ASK_FIRST, "--hold-expiry", "8s" if ending == "expires" else "1h")
    rewrite(relay, "ListBackups", b"AVAILABLE", b"DELETED" if ending == "expires" else b"CREATING")
    card = held(gateway, deleter(gateway, table))
    back_up(gateway, card)
    if ending == "expires":
        gateway.await_state(card["id"], "EXPIRED")
    else:
        await_backup(gateway, card, "under-way", "CREATING")
        gateway.command("stop")
        gateway.command("resume")
    gateway.reload(EVERYTHING)
    again = held(gateway, deleter(gateway, table))
    assert (again["grantable"], [it["state"] for it in again["backups"]]) == (False, ["failed"])
    assert relay.count("DeleteTable") == 0
    gateway.approve(again)
    expect("OK", deleter(gateway, table))
    make_table(direct, table)
    expect("OK", deleter(gateway, table))
    assert relay.count("DeleteTable") == 2


def test_a_throttled_backup_is_tried_again_and_taken_once(gateway, direct, relay, table):
    relay.on("CreateBackup", refusal("ThrottlingException"), 3)
    relay.on("ListBackups", refusal("ThrottlingException"), 3)
    delete_with_backup(gateway, deleter(gateway, table))
    assert relay.changes() == ["CreateBackup"] * 4 + ["DeleteTable"]
    assert len(direct("dynamodb").list_backups(TableName=table)["BackupSummaries"]) == 1


def test_a_backup_that_stays_throttled_leaves_a_hold(gateway, relay, table):
    relay.on("CreateBackup", refusal("ThrottlingException"), math.inf)
    card = held(gateway, deleter(gateway, table))
    back_up(gateway, card)
    eventually(lambda: gateway.state_of(card["id"]) == "HELD_FOR_REVIEW", seconds=200, every=2)
    assert "AWS throttles dynamodb:CreateBackup" in expect("CountersignHeld", deleter(gateway, table)).message
    assert relay.count("DeleteTable") == 0


def test_a_backup_whose_answer_is_lost_is_found_and_not_taken_again(gateway, relay, table):
    relay.on("CreateBackup", drop_after)
    delete_with_backup(gateway, deleter(gateway, table))
    assert (relay.changes(), gateway.json("unknowns")) == (["CreateBackup", "DeleteTable"], [])


def test_a_crash_while_the_backup_is_out_does_not_repeat_it(gateway, relay, table):
    answered = threading.Event()
    relay.on("CreateBackup", delay(60, answered))
    card = held(gateway, deleter(gateway, table))
    back_up(gateway, card)
    eventually(lambda: relay.count("CreateBackup"))
    gateway.restart()
    answered.set()
    await_backup(gateway, card)
    expect("OK", deleter(gateway, table))
    assert (relay.changes(), gateway.json("unknowns")) == (["CreateBackup", "DeleteTable"], [])


def test_another_replica_finishes_the_backup_of_one_that_died(serve, postgres, tmp_path, relay, table):
    database = postgres.new_database()
    one = serve(None, "--store", database)
    one.command("store", "replica", tmp_path / "two")
    keep_creating(relay)
    card = held(one, deleter(one, table))
    back_up(one, card)
    await_backup(one, card, "under-way", "CREATING")
    two = serve(None, "--store", database, state=tmp_path / "two")
    one.daemon.end(signal.SIGKILL)
    expect("CountersignHeld", deleter(two, table))
    relay.heal()
    await_backup(two, card)
    expect("OK", deleter(two, table))
    assert relay.changes() == ["CreateBackup", "DeleteTable"]
    one.start()


def test_an_approval_that_is_passed_on_keeps_its_backup(gateway, direct, relay, table):
    card = held(gateway, deleter(gateway, table))
    back_up(gateway, card)
    await_backup(gateway, card)
    relay.on("DeleteTable", refusal("ResourceInUseException"))
    expect("ResourceInUseException", deleter(gateway, table))
    expect("OK", deleter(gateway, table))
    assert relay.changes() == ["CreateBackup", "DeleteTable", "DeleteTable"]
    undo(gateway)
    assert items(direct, table) == [ITEM]


def test_rejecting_ends_the_wait(gateway, relay, table):
    keep_creating(relay)
    card = held(gateway, deleter(gateway, table))
    back_up(gateway, card)
    await_backup(gateway, card, "under-way", "CREATING")
    gateway.command("reject", card["id"])
    relay.heal()
    expect("CountersignDenied", deleter(gateway, table))
    assert (relay.changes(), gateway.holds()) == (["CreateBackup"], [])


def test_one_of_two_approvers_is_enough_to_ask_for_it(serve, relay, table):
    gateway = serve(READS + ASK_FIRST + two_people("destroy"))
    card = held(gateway, deleter(gateway, table))
    back_up(gateway, card)
    await_backup(gateway, card, "asked")
    expect("CountersignHeld", deleter(gateway, table))
    assert relay.changes() == []
    Operator(gateway, "bea", "approve").approve(card)
    await_backup(gateway, card)
    expect("OK", deleter(gateway, table))
    assert relay.changes() == ["CreateBackup", "DeleteTable"]


def test_review_offers_it(gateway, relay, table):
    card = held(gateway, deleter(gateway, table))
    terminal = Terminal([BINARY, "review"], gateway.operator_env)
    terminal.wait_for("Type approve, approve --backup, reject")
    terminal.type("approve --backup\n")
    terminal.wait_for("Waiting for holds")
    terminal.type("quit\n")
    assert terminal.finish() == 0
    await_backup(gateway, card)
    assert relay.changes() == ["CreateBackup"]


def test_the_console_offers_it_beside_approve(gateway, visit, relay, table):
    card = held(gateway, deleter(gateway, table))
    keep_creating(relay)
    page = visit(gateway)
    open_card(page)
    button(page, "Back up, then approve").click()
    said(page, "AWS takes its backup first")
    await_backup(gateway, card, "under-way", "CREATING")
    assert relay.changes() == ["CreateBackup"]


def test_a_plans_deletes_wait_for_their_own_backups(gateway, direct, relay, table):
    lost = f"{table}-lost"
    make_table(direct, lost)
    steps = [{"call": "dynamodb:DeleteTable", "params": {"TableName": it}} for it in (table, lost)]
    card = held_plan(gateway, [*steps, {"call": "sqs:CreateQueue", "params": {"QueueName": table}}])
    denied = refusal("AccessDeniedException")
    relay.on("CreateBackup", lambda it: denied(it) if lost.encode() in it.arrival.body else it.forward(), math.inf)
    keep_creating(relay)
    back_up(gateway, card)

    def states():
        return [it["state"] for it in gateway.json("show", card["id"])["backups"]]

    eventually(lambda: states() == ["under-way", "failed"], every=0.2)
    expect("OK", client(gateway.env(), "sqs").create_queue, QueueName=table)
    assert "waits for a backup" in expect("CountersignHeld", deleter(gateway, table)).message
    assert "FAILED" in expect("CountersignHeld", deleter(gateway, lost)).message
    relay.heal()
    eventually(lambda: states() == ["complete", "failed"], every=0.2)
    deleted = expect("OK", deleter(gateway, table))
    assert relay.count("DeleteTable") == 1
    undo(gateway, deleted.action)
    assert items(direct, table) == [ITEM]


@pytest.mark.timeout(900)
def test_opentofu_destroys_with_one_approval_after_its_backups(serve, upstream, direct, relay, background, name):
    gateway = serve(wait=None)

    def tofu(script, variables):
        env = clean_env(gateway.home) | SETTINGS | {"TF_VAR_name": name} | variables
        return run(["sh", "-ec", script], env, cwd=gateway.home, seconds=600).stdout

    tofu(f"{SCRIPTS}/tofu-init.sh stores.tf; tofu apply -auto-approve", upstream.env)
    direct("dynamodb").put_item(TableName=name, Item=ITEM)
    proposing = f"tofu plan -destroy -out p >/dev/null; tofu show -json p | {BINARY} propose --no-wait -"
    card = gateway.json("show", tofu(proposing, gateway.env()).strip())
    keep_creating(relay)
    back_up(gateway, card)
    applying = background(tofu, "tofu apply p", gateway.env())
    eventually(lambda: relay.count("DeleteVolume"), seconds=300)
    assert relay.count("DeleteTable") == 0
    relay.heal()
    assert "2 destroyed" in applying.result()
    assert sorted(relay.changes()[:2]) + relay.changes()[2:] == [
        "CreateBackup",
        "CreateSnapshot",
        "DeleteVolume",
        "DeleteTable",
    ]
    assert unrestored(undo(gateway, "--plan", card["id"])) == []
    assert items(direct, name) == [ITEM]


def test_what_a_plan_marked_as_sensitive_stays_masked_in_a_restore(gateway, direct, table):
    secret = [{"Key": "note", "Value": "alpha plain words"}]
    arn = direct("dynamodb").describe_table(TableName=table)["Table"]["TableArn"]
    direct("dynamodb").tag_resource(ResourceArn=arn, Tags=secret)
    before = {"id": table, "name": table, "tags": {"note": "alpha plain words"}}
    step = change("aws_dynamodb_table.a", "delete", before=before, before_sensitive={"tags": {"note": True}})
    card = held_plan(gateway, terraform(step))
    back_up(gateway, card)
    await_backup(gateway, card)
    expect("OK", deleter(gateway, table))
    ended = undo(gateway)
    (tagging,) = [it for it in gateway.log() if it.get("operation") == "dynamodb:TagResource" and "params" in it]
    assert "plain words" not in json.dumps([ended["steps"], tagging["params"]])
    assert direct("dynamodb").list_tags_of_resource(ResourceArn=arn)["Tags"] == secret


def test_an_agent_cannot_delete_a_tables_backup_unasked(serve, direct, relay, table):
    gateway = serve(READS + ASK_FIRST)
    delete_with_backup(gateway, deleter(gateway, table))
    gateway.reload(EVERYTHING)
    (backup,) = direct("dynamodb").list_backups(TableName=table)["BackupSummaries"]
    card = held(gateway, partial(client(gateway.env(), "dynamodb").delete_backup, BackupArn=backup["BackupArn"]))
    assert "the backup that a person had taken" in card["reason"]
    assert (card["grantable"], relay.count("DeleteBackup")) == (False, 0)


def test_nothing_is_restored_over_a_namesake_or_from_a_backup_that_is_gone(gateway, direct, relay, table):
    delete_with_backup(gateway, deleter(gateway, table))
    card = propose_undo(gateway)
    make_table(direct, table)
    (result,) = carry_out(gateway, card)["results"]
    assert (result["restored"], result["detail"]) == (False, "another has its name now")
    assert "another has its name now" in gateway.command("undo", "--agent", "agent", check=False).stdout

    direct("dynamodb").delete_table(TableName=table)
    (backup,) = direct("dynamodb").list_backups(TableName=table)["BackupSummaries"]
    direct("dynamodb").delete_backup(BackupArn=backup["BackupArn"])
    assert "its backup is gone" in gateway.command("undo", "--agent", "agent", check=False).stdout
    assert relay.count("RestoreTableFromBackup") == 0


def test_a_table_that_the_agent_replaced_is_swapped_back(serve, direct, table):
    gateway = serve(READS + ASK_FIRST)
    delete_with_backup(gateway, deleter(gateway, table))
    gateway.reload(EVERYTHING)
    make_table(partial(client, gateway.env()), table)
    card = propose_undo(gateway)
    assert left_out(card) == {}
    assert unrestored(carry_out(gateway, card)) == []
    assert items(direct, table) == [ITEM]


def test_a_slow_restore_outlasts_its_approval_and_a_crash_before_its_tags_are_put_back(serve, direct, relay, table):
    gateway = serve(None, "--hold-expiry", "15s")
    arn = direct("dynamodb").describe_table(TableName=table)["Table"]["TableArn"]
    direct("dynamodb").tag_resource(ResourceArn=arn, Tags=TAGS)
    delete_with_backup(gateway, deleter(gateway, table))
    rewrite(relay, "DescribeTable", b"ACTIVE", b"CREATING")
    card = propose_undo(gateway)
    assert gateway.api("POST", f"/api/actions/{card['id']}/approve", {"digest": card["digest"]}) == 200
    eventually(lambda: relay.count("RestoreTableFromBackup"))
    gateway.restart()
    later = held(gateway, partial(client(gateway.env(), "sqs").create_queue, QueueName=table))
    gateway.await_state(later["id"], "EXPIRED")
    assert relay.changes()[2:] == ["RestoreTableFromBackup"]
    relay.heal()
    gateway.await_state(card["id"], "SUCCEEDED")
    assert relay.changes()[2:] == ["RestoreTableFromBackup", "TagResource"]


def test_a_volume_comes_back_as_a_new_one_and_its_snapshot_is_protected(gateway, direct, relay, name):
    tags = [{"Key": "Name", "Value": name}]
    settings = {"AvailabilityZone": "us-east-1b", "Size": 7, "VolumeType": "gp2"}
    volume = direct("ec2").create_volume(**settings, TagSpecifications=[{"ResourceType": "volume", "Tags": tags}])
    ec2 = client(gateway.env(), "ec2")
    delete_with_backup(gateway, partial(ec2.delete_volume, VolumeId=volume["VolumeId"]))
    named = [{"Name": "tag:Name", "Values": [name]}]
    (snapshot,) = direct("ec2").describe_snapshots(Filters=named)["Snapshots"]
    expect("CountersignDenied", ec2.delete_snapshot, SnapshotId=snapshot["SnapshotId"])
    share = {"Attribute": "createVolumePermission", "OperationType": "add", "UserIds": ["111122223333"]}
    expect("CountersignDenied", ec2.modify_snapshot_attribute, SnapshotId=snapshot["SnapshotId"], **share)

    (result,) = undo(gateway)["results"]
    (back,) = direct("ec2").describe_volumes(Filters=named)["Volumes"]
    assert {key: back[key] for key in settings} == settings
    assert (back["SnapshotId"], back["Tags"]) == (snapshot["SnapshotId"], tags)
    assert result["restored"]
    assert back["VolumeId"] in result["detail"]
    assert relay.changes() == ["CreateSnapshot", "DeleteVolume", "CreateVolume"]
    assert "Iops" not in relay.seen("CreateVolume")[0].form


@pytest.fixture
def network(direct, name):
    """A subnet group and a security group that a restore would not pick by itself."""
    ec2 = direct("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    made = [
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.9.{at}.0/24", AvailabilityZone=f"us-east-1{zone}")
        for at, zone in enumerate("ab")
    ]
    subnets = [it["Subnet"]["SubnetId"] for it in made]
    direct("rds").create_db_subnet_group(DBSubnetGroupName=name, DBSubnetGroupDescription=name, SubnetIds=subnets)
    group = ec2.create_security_group(GroupName=name, Description=name, VpcId=vpc)["GroupId"]
    return {"DBSubnetGroupName": name, "VpcSecurityGroupIds": [group]}


LOGIN = {"MasterUsername": "root", "MasterUserPassword": "Not-a-secret-1"}


def make_instance(direct, name, **more):
    direct("rds").create_db_instance(DBInstanceIdentifier=name, DBInstanceClass="db.t3.small", **more)


def instance_deleter(gateway, name):
    return partial(client(gateway.env(), "rds").delete_db_instance, DBInstanceIdentifier=name, SkipFinalSnapshot=True)


@on_moto
def test_a_database_that_shows_its_backup_is_not_asked_about_again(gateway, direct, relay, network, name):
    options = {"EngineName": "mysql", "MajorEngineVersion": "5.6", "OptionGroupDescription": name}
    direct("rds").create_option_group(OptionGroupName=name, **options)
    make_instance(
        direct, name, Engine="mysql", AllocatedStorage=20, OptionGroupName=name, Tags=TAGS, **LOGIN, **network
    )
    delete, busy = instance_deleter(gateway, name), (b"<DBInstanceStatus>available", b"<DBInstanceStatus>backing-up")
    card = held(gateway, delete)

    def take(exchange):
        rewrite(relay, "DescribeDBInstances", *busy)
        return exchange.forward()

    relay.on("CreateDBSnapshot", take)
    back_up(gateway, card)
    await_backup(gateway, card, "under-way", "finishing")
    expect("CountersignHeld", delete)
    relay.heal()
    await_backup(gateway, card)
    rewrite(relay, "DescribeDBInstances", *busy)
    assert expect("OK", delete).action == card["id"]
    relay.heal()

    assert unrestored(undo(gateway)) == []
    assert relay.changes() == ["CreateDBSnapshot", "DeleteDBInstance", "RestoreDBInstanceFromDBSnapshot"]
    asked = set(relay.seen("RestoreDBInstanceFromDBSnapshot")[0].form.items())
    assert {("DBSubnetGroupName", name), ("OptionGroupName", name), ("DBInstanceClass", "db.t3.small")} <= asked
    assert network["VpcSecurityGroupIds"][0] in dict(asked).values()
    (back,) = direct("rds").describe_db_instances(DBInstanceIdentifier=name)["DBInstances"]
    assert back["TagList"] == TAGS


@on_moto
def test_a_cluster_comes_back_and_its_members_have_no_backup(gateway, direct, relay, network, name):
    rds = direct("rds")
    rds.create_db_cluster(DBClusterIdentifier=name, Engine="aurora-postgresql", Tags=TAGS, **LOGIN, **network)
    make_instance(direct, f"{name}-1", Engine="aurora-postgresql", DBClusterIdentifier=name)
    assert not held(gateway, instance_deleter(gateway, f"{name}-1"))["offers_backup"]
    rds.delete_db_instance(DBInstanceIdentifier=f"{name}-1")
    # moto names these by the minute, and so would refuse to make the cluster again so soon.
    for automated in rds.describe_db_cluster_snapshots(DBClusterIdentifier=name)["DBClusterSnapshots"]:
        rds.delete_db_cluster_snapshot(DBClusterSnapshotIdentifier=automated["DBClusterSnapshotIdentifier"])

    delete = client(gateway.env(), "rds").delete_db_cluster
    delete_with_backup(gateway, partial(delete, DBClusterIdentifier=name, SkipFinalSnapshot=True))
    assert unrestored(undo(gateway)) == []
    assert relay.changes() == ["CreateDBClusterSnapshot", "DeleteDBCluster", "RestoreDBClusterFromSnapshot"]
    (back,) = rds.describe_db_clusters(DBClusterIdentifier=name)["DBClusters"]
    assert (back["DBSubnetGroup"], back["Engine"]) == (name, "aurora-postgresql")


@on_moto
def test_a_warehouse_comes_back(gateway, direct, relay, name):
    direct("redshift").create_cluster(ClusterIdentifier=name, NodeType="ra3.xlplus", ClusterType="single-node", **LOGIN)
    delete = client(gateway.env(), "redshift").delete_cluster
    delete_with_backup(gateway, partial(delete, ClusterIdentifier=name, SkipFinalClusterSnapshot=True))
    assert unrestored(undo(gateway)) == []
    assert relay.changes() == ["CreateClusterSnapshot", "DeleteCluster", "RestoreFromClusterSnapshot"]


def test_a_redis_node_comes_back_and_memcached_has_no_backup(gateway, direct, relay, name):
    delete = client(gateway.env(), "elasticache").delete_cache_cluster
    for engine in ("redis", "memcached"):
        node = {"Engine": engine, "CacheNodeType": "cache.t3.small", "NumCacheNodes": 1}
        direct("elasticache").create_cache_cluster(CacheClusterId=f"{name}-{engine}", **node)
    assert not held(gateway, partial(delete, CacheClusterId=f"{name}-memcached"))["offers_backup"]
    delete_with_backup(gateway, partial(delete, CacheClusterId=f"{name}-redis"))
    assert unrestored(undo(gateway)) == []
    assert relay.changes() == ["CreateSnapshot", "DeleteCacheCluster", "CreateCacheCluster"]
    assert (
        relay.seen("CreateCacheCluster")[0].form["SnapshotName"] == relay.seen("CreateSnapshot")[0].form["SnapshotName"]
    )
