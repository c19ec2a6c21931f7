// The rules that Countersign uses when it is given none. `--rules` replaces them, so start from a copy.

@id("read-freely")
permit (principal, action in [Action::"read", Action::"read-data"], resource);

@id("ask-before-secrets") @hold("Reading a secret needs a person") @otherwise
permit (principal, action in Action::"read-secret", resource);

// This holds sts:AssumeRole too. Other calls that mint credentials are denied, unless a rule accepts them.
@id("ask-first") @hold("Changes need a person") @otherwise
permit (principal, action in Action::"change", resource);

// What `countersign token` asks for. Each is short-lived, and opens one cluster, database or object.
@id("ask-before-tokens") @hold("What is done with a token is not seen") @otherwise @accept("mints-credentials")
permit (
    principal,
    action in [
        Action::"countersign:SignEksToken", Action::"countersign:SignRdsToken",
        Action::"countersign:SignDownloadUrl", Action::"countersign:SignUploadUrl"
    ],
    resource
);

@id("confirm-destroying-production") @hold("This destroys something in production") @confirm
permit (principal, action in Action::"destroy", resource)
when { resource.production };

// An estimate that failed or is partial is over any limit. No grant releases this.
// The cap also applies to the sum of all that one grant releases. Calls that a rule permits have no sum, so limit
// their number with `@after`.
@id("fifty-dollars-a-month") @hold("This may cost more than $50 a month")
permit (principal, action in Action::"change", resource)
when { context.cost > 50 };

// A change set changes nothing until it is executed, so `aws cloudformation deploy` needs one approval. One whose
// template cannot be read or has a custom macro has the finding `uninspected`, and is held.
@id("draft-change-sets")
permit (principal, action == Action::"cloudformation:CreateChangeSet", resource);

// The role is used when the change set is executed, and that card has the finding.
@id("draft-with-a-role") @accept("passes-role")
permit (principal, action == Action::"cloudformation:CreateChangeSet", resource)
when { context.prepares == "change-set" };

@id("limit-change-sets") @hold("That is a lot of change sets") @after("20/1h")
permit (principal, action == Action::"cloudformation:CreateChangeSet", resource);

// Such an upload adds an object to one of the account's asset buckets, under the hash of its content. So it can neither
// replace an asset nor take the name of another. The card of the change set that uses it lists it.
@id("upload-assets")
permit (principal, action == Action::"s3:PutObject", resource)
when { context.prepares == "asset" };

@id("limit-assets") @hold("That is a lot of assets") @after("500/24h")
permit (principal, action in Action::"write", resource)
when { context.prepares == "asset" };

// `sam deploy --resolve-s3` never recovers from a stack that it drafted and could not execute. So the question comes
// before the draft, and the draft may then be executed if all that it does is add a bucket and that bucket's policy.
@id("ask-before-sams-bucket") @hold("Once this is drafted, SAM may make the bucket for its uploads")
permit (principal, action == Action::"cloudformation:CreateChangeSet", resource)
when { context.params.StackName like "*aws-sam-cli-managed-default*" };

@id("make-sams-bucket")
permit (principal, action == Action::"cloudformation:ExecuteChangeSet", resource)
when {
    (resource.type == "cloudformation:change-set" && resource.name == "InitialCreation") ||
    (resource.type == "cloudformation:stack" && resource.name == "aws-sam-cli-managed-default")
}
when { ["AWS::S3::Bucket", "AWS::S3::BucketPolicy"].containsAll(context.adds) }
when { context.changes.isEmpty() && context.deletes.isEmpty() };

// These are in the class `write` only where they destroy nothing: the change set is the agent's own or is not there,
// the stack was only made to have change sets and has none, and the log group is still empty.
@id("drop-own-change-sets")
permit (principal, action == Action::"cloudformation:DeleteChangeSet", resource)
when { action in Action::"write" };

@id("drop-empty-drafts")
permit (principal, action == Action::"cloudformation:DeleteStack", resource)
when { action in Action::"write" };

@id("retention-of-empty-logs")
permit (principal, action == Action::"logs:PutRetentionPolicy", resource)
when { action in Action::"write" && !resource.production };

// The gateway often may not read these roles. A grant can cover them all the same.
@id("ask-about-cdk-roles") @hold("Assuming a role needs a person") @otherwise @accept("unchecked-target")
permit (principal, action == Action::"sts:AssumeRole", resource)
when { context.params.RoleArn like "arn:*:role/cdk-*-role-*" };

// The audit trail.

@id("keep-auditing-in-stacks")
forbid (principal, action in [Action::"cloudformation:*", Action::"cloudcontrol:*"], resource)
when {
    [
        "AWS::CloudTrail::Channel", "AWS::CloudTrail::EventDataStore", "AWS::CloudTrail::Trail",
        "AWS::Config::ConfigurationRecorder", "AWS::Config::DeliveryChannel",
        "AWS::GuardDuty::Detector", "AWS::GuardDuty::Master", "AWS::GuardDuty::Member"
    ].containsAny(context.deletes) ||
    // A change to one of these can switch it off.
    [
        "AWS::CloudTrail::EventDataStore", "AWS::CloudTrail::Trail", "AWS::Config::ConfigurationRecorder",
        "AWS::GuardDuty::Detector"
    ].containsAny(context.changes)
};

@id("keep-cloudtrail-on")
forbid (
    principal,
    action in [
        Action::"cloudtrail:StopLogging",
        Action::"cloudtrail:DeleteTrail",
        Action::"cloudtrail:StopEventDataStoreIngestion",
        Action::"cloudtrail:DeleteEventDataStore",
        Action::"cloudtrail:DeleteChannel",
        Action::"cloudtrail:DeregisterOrganizationDelegatedAdmin"
    ],
    resource
);

@id("keep-cloudtrail-whole")
forbid (principal, action in [Action::"cloudtrail:UpdateTrail", Action::"cloudtrail:UpdateEventDataStore"], resource)
when {
    (context.params has IsMultiRegionTrail && !context.params.IsMultiRegionTrail) ||
    (context.params has IsOrganizationTrail && !context.params.IsOrganizationTrail) ||
    (context.params has IncludeGlobalServiceEvents && !context.params.IncludeGlobalServiceEvents) ||
    (context.params has EnableLogFileValidation && !context.params.EnableLogFileValidation) ||
    (context.params has MultiRegionEnabled && !context.params.MultiRegionEnabled) ||
    (context.params has OrganizationEnabled && !context.params.OrganizationEnabled)
};

// Selectors replace those a trail has, so they must still record management events that write.
@id("keep-management-events")
forbid (principal, action == Action::"cloudtrail:PutEventSelectors", resource)
unless {
    context.params has EventSelectors &&
    !(context.params.EventSelectors has IncludeManagementEvents &&
      context.params.EventSelectors.IncludeManagementEvents.contains(false)) &&
    !(context.params.EventSelectors has ReadWriteType &&
      context.params.EventSelectors.ReadWriteType.contains("ReadOnly"))
}
unless {
    context.params has AdvancedEventSelectors.FieldSelectors.Equals &&
    context.params.AdvancedEventSelectors.FieldSelectors.Equals.contains("Management") &&
    !context.params.AdvancedEventSelectors.FieldSelectors.Equals.contains("true")
};

@id("keep-config-on")
forbid (
    principal,
    action in [
        Action::"config:StopConfigurationRecorder",
        Action::"config:DeleteConfigurationRecorder",
        Action::"config:DeleteServiceLinkedConfigurationRecorder",
        Action::"config:DeleteDeliveryChannel",
        Action::"config:DisassociateResourceTypes"
    ],
    resource
);

@id("keep-config-whole")
forbid (principal, action == Action::"config:PutConfigurationRecorder", resource)
when { context.params.ConfigurationRecorder has recordingGroup }
unless {
    context.params.ConfigurationRecorder has recordingGroup.allSupported &&
    context.params.ConfigurationRecorder.recordingGroup.allSupported
};

@id("keep-guardduty-on")
forbid (
    principal,
    action in [
        Action::"guardduty:DeleteDetector",
        Action::"guardduty:DeleteMembers",
        Action::"guardduty:DeletePublishingDestination",
        Action::"guardduty:DisableOrganizationAdminAccount",
        Action::"guardduty:DisassociateFromAdministratorAccount",
        Action::"guardduty:DisassociateFromMasterAccount",
        Action::"guardduty:DisassociateMembers",
        Action::"guardduty:StopMonitoringMembers"
    ],
    resource
);

@id("keep-guardduty-whole")
forbid (principal, action in [Action::"guardduty:UpdateDetector", Action::"guardduty:UpdateMemberDetectors"], resource)
when {
    (context.params has Enable && !context.params.Enable) ||
    (context.params has Features.Status && context.params.Features.Status.contains("DISABLED")) ||
    (context.params has DataSources.S3Logs.Enable && !context.params.DataSources.S3Logs.Enable) ||
    (context.params has DataSources.Kubernetes.AuditLogs.Enable &&
     !context.params.DataSources.Kubernetes.AuditLogs.Enable) ||
    (context.params has DataSources.MalwareProtection.ScanEc2InstanceWithFindings.EbsVolumes &&
     !context.params.DataSources.MalwareProtection.ScanEc2InstanceWithFindings.EbsVolumes)
};

@id("keep-auditing-the-organization")
forbid (
    principal,
    action in [
        Action::"organizations:DisableAWSServiceAccess",
        Action::"organizations:DeregisterDelegatedAdministrator"
    ],
    resource
)
when {
    context.params.ServicePrincipal like "*cloudtrail.*" ||
    context.params.ServicePrincipal like "config*" ||
    context.params.ServicePrincipal like "*guardduty.*"
};

// An account that leaves is no longer covered by its organization's trail, recorder or detector.
@id("stay-in-the-organization")
forbid (
    principal,
    action in [Action::"organizations:LeaveOrganization", Action::"organizations:RemoveAccountFromOrganization"],
    resource
);

// These set auditing up, and can also redirect or silence it. No grant releases them.
@id("review-audit-settings") @hold("This changes what is audited")
permit (
    principal,
    action in [
        Action::"cloudtrail:PutEventSelectors",
        Action::"cloudtrail:PutInsightSelectors",
        Action::"cloudtrail:UpdateChannel",
        Action::"cloudtrail:UpdateEventDataStore",
        Action::"cloudtrail:UpdateTrail",
        Action::"config:PutConfigurationRecorder",
        Action::"config:PutDeliveryChannel",
        Action::"config:PutRetentionConfiguration",
        Action::"guardduty:CreateFilter",
        Action::"guardduty:CreateIPSet",
        Action::"guardduty:CreateTrustedEntitySet",
        Action::"guardduty:UpdateFilter",
        Action::"guardduty:UpdateIPSet",
        Action::"guardduty:UpdateOrganizationConfiguration",
        Action::"guardduty:UpdatePublishingDestination",
        Action::"guardduty:UpdateTrustedEntitySet"
    ],
    resource
);

// Reads that AWS charges for, by the request or by the data scanned.

@id("limit-cost-explorer") @hold("Cost Explorer charges for each request") @after("100/1h")
permit (principal, action in Action::"ce:*", resource);

@id("limit-logs-insights") @hold("Logs Insights charges for the data it scans") @after("100/1h")
permit (principal, action == Action::"logs:StartQuery", resource);

@id("limit-athena") @hold("Athena charges for the data it scans") @after("50/1h")
permit (principal, action == Action::"athena:StartQueryExecution", resource);
