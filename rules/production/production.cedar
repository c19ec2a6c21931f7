// For an account where everything is production, whatever its tags. It tightens the default rules beside it.

@id("confirm-destroying") @hold("This destroys something in production") @confirm
permit (principal, action in Action::"destroy", resource);

@id("two-people-for-access") @hold("Changing who can do what takes two people") @approvers("2")
permit (principal, action in [Action::"permissions", Action::"credentials"], resource);

@id("each-secret-and-program") @hold("Secrets and code are approved one call at a time")
permit (principal, action in [Action::"read-secret", Action::"execute"], resource);

@id("never-public-or-admin")
forbid (principal, action in Action::"change", resource)
when { context.findings.containsAny(["public-access", "admin-access", "unreadable-policy"]) };

@id("twenty-deletes-an-hour") @after("20/1h")
forbid (principal, action in Action::"destroy", resource);

// A success means only that AWS accepted the call, so the snapshot may still be in progress.
@id("snapshot") @remember("succeeded")
permit (principal, action in [Action::"rds:CreateDBSnapshot", Action::"rds:CreateDBClusterSnapshot"], resource);

@id("snapshot-before-deleting")
forbid (principal, action in [Action::"rds:DeleteDBInstance", Action::"rds:DeleteDBCluster"], resource)
unless {
    context.params has FinalDBSnapshotIdentifier &&
    !(context.params has SkipFinalSnapshot && context.params.SkipFinalSnapshot)
}
// A cluster's instances go with it, and its snapshot covers them.
unless { action == Action::"rds:DeleteDBCluster" && resource.type == "rds:instance" }
unless { resource.since has snapshot && resource.since.snapshot < duration("24h") };
