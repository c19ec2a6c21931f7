//! Calls for which the sources of the derived recipes miss a subject or its tags.

use super::*;
use crate::facts::{Fact, Role, TagChange};
use crate::recipes::Freshness::Recent;
use crate::recipes::targets;

#[tokio::test]
async fn a_protected_resource_is_seen_behind_the_call() {
    let (pairs, map) = (protect(), json!({"countersign": "protect"}));
    let lower = json!([{"key": "countersign", "value": "protect"}]);
    let arn = |service, resource| format!("arn:aws:{service}:eu-west-1:{ACCOUNT}:{resource}");
    let template = arn("inspector", "target/0-a/template/0-b");
    for (id, params, answers) in [
        (
            "ds:RestoreFromSnapshot",
            json!({"SnapshotId": "s-1"}),
            json!({
                "DescribeSnapshots": {"Snapshots": [{"SnapshotId": "s-1", "DirectoryId": "d-1"}]},
                "DescribeDirectories": {"DirectoryDescriptions": [{"DirectoryId": "d-1"}]},
                "ListTagsForResource": {"Tags": pairs},
            }),
        ),
        (
            "opensearchserverless:DeleteIndex",
            json!({"id": "c", "indexName": "i"}),
            json!({"BatchGetCollection": {"collectionDetails": [{"id": "c"}]}, "ListTagsForResource": {"tags": lower}}),
        ),
        (
            "iotwireless:CreateWirelessGatewayTask",
            json!({"Id": "g"}),
            json!({"GetWirelessGatewayTask": "ResourceNotFoundException", "ListTagsForResource": {"Tags": pairs}}),
        ),
        (
            "pinpoint:PutEventStream",
            json!({"ApplicationId": "a"}),
            json!({
                "GetEventStream": "NotFoundException",
                "GetApp": {"ApplicationResponse": {"Id": "a", "Arn": "arn:aws:mobiletargeting:::apps/a", "tags": map}},
            }),
        ),
        (
            "keyspaces:RestoreTable",
            json!({"targetKeyspaceName": "k", "targetTableName": "t"}),
            json!({"GetTable": "ResourceNotFoundException", "ListTagsForResource": {"tags": lower}}),
        ),
        (
            "inspector:DeleteAssessmentTemplate",
            json!({"assessmentTemplateArn": template}),
            json!({
                "DescribeAssessmentTemplates": {"assessmentTemplates": [{"arn": template}]},
                "ListTagsForResource": {"tags": lower},
            }),
        ),
        ("lexv2-models:DeleteTestSet", json!({"testSetId": "t"}), json!({"ListTagsForResource": {"tags": map}})),
        (
            "route53domains:DeleteDomain",
            json!({"DomainName": "a.org"}),
            json!({"ListTagsForDomain": {"TagList": pairs}}),
        ),
        (
            "directconnect:AssociateMacSecKey",
            json!({"connectionId": "dxlag-1"}),
            json!({"DescribeLags": {"lags": [{"lagId": "dxlag-1", "tags": lower}]}}),
        ),
        (
            "redshift:DeleteUsageLimit",
            json!({"UsageLimitId": "u"}),
            json!({
                "DescribeUsageLimits": {"UsageLimits": [{"UsageLimitId": "u", "ClusterIdentifier": "c"}]},
                "DescribeClusters": {"Clusters": [{"ClusterIdentifier": "c", "Tags": pairs}]},
            }),
        ),
        (
            "es:DeleteOutboundCrossClusterSearchConnection",
            json!({"CrossClusterSearchConnectionId": "x"}),
            json!({
                "DescribeOutboundCrossClusterSearchConnections": {"CrossClusterSearchConnections": [
                    {"CrossClusterSearchConnectionId": "x", "SourceDomainInfo": {"DomainName": "d"}},
                ]},
                "DescribeDomain": {"DomainStatus": {"DomainName": "d"}},
                "ListTags": {"TagList": pairs},
            }),
        ),
        (
            "pinpoint:DeleteCampaign",
            json!({"ApplicationId": "a", "CampaignId": "c"}),
            json!({"GetCampaign": "NotFoundException", "GetApp": {"ApplicationResponse": {"Id": "a", "tags": map}}}),
        ),
        (
            "rekognition:DeleteDataset",
            json!({"DatasetArn": arn("rekognition", "project/p/dataset/train/1")}),
            json!({
                "DescribeDataset": "ResourceNotFoundException",
                "DescribeProjects": {"ProjectDescriptions": [{"ProjectArn": arn("rekognition", "project/p/1")}]},
                "ListTagsForResource": {"Tags": map},
            }),
        ),
        (
            "elasticache:FailoverGlobalReplicationGroup",
            json!({"GlobalReplicationGroupId": "g", "PrimaryRegion": "eu-west-2", "PrimaryReplicationGroupId": "r"}),
            json!({
                "DescribeReplicationGroups": {"ReplicationGroups": [{"ReplicationGroupId": "r"}]},
                "ListTagsForResource": {"TagList": pairs},
            }),
        ),
        (
            "rds:CreateIntegration",
            json!({"SourceArn": arn("rds", "cluster:a"), "TargetArn": arn("redshift", "cluster:c")}),
            json!({"DescribeClusters": {"Clusters": [{"ClusterIdentifier": "c", "Tags": pairs}]}}),
        ),
        ("lambda:DeleteLayerVersion", json!({"LayerName": "l"}), json!({"ListTags": {"Tags": map}})),
        ("securityhub:DisableSecurityHub", json!({}), json!({"ListTagsForResource": {"Tags": map}})),
        (
            "vpc-lattice:PutAuthPolicy",
            json!({"resourceIdentifier": "sn-1"}),
            json!({"GetServiceNetwork": {"id": "sn-1"}, "ListTagsForResource": {"tags": map}}),
        ),
    ] {
        let facts = Aws::with(answers).gather(&call(id, params), Recent).await;
        assert!(facts.targets.iter().any(|it| it.role == Role::Subject && is_protected(it)), "{id}: {facts:?}");
    }
}

#[tokio::test]
async fn a_dash_for_an_owner_is_the_callers_account() {
    let call = call("glacier:DeleteVault", json!({"accountId": "-", "vaultName": "v"}));
    let facts = Aws::with(json!({"DescribeVault": "ResourceNotFoundException"})).gather(&call, Recent).await;
    assert_eq!(facts.targets[0].fact, Fact::Absent);
}

#[tokio::test]
async fn only_a_resources_own_tags_are_taken_to_replace_those_that_it_has() {
    let aws = Aws::with(json!({"GetLens": {"Lens": {"Tags": {"old": "1"}}}}));
    let import = call("wellarchitected:ImportLens", json!({"LensAlias": "l", "Tags": {"new": "1"}}));
    assert_eq!(aws.gather(&import, Recent).await.tag_change, TagChange::Keys(["new", "old"].map(String::from).into()));
    let launched = json!({"computeEnvironment": "e", "computeResources": {"tags": {"new": "1"}}});
    assert_eq!(aws.gather(&call("batch:UpdateComputeEnvironment", launched), Recent).await.tag_change, TagChange::None);
}

#[tokio::test]
async fn only_a_type_that_surely_has_no_tags_has_all_of_them_unread() {
    let denied = Aws::new(|_, _| "AccessDeniedException".into());
    for (id, params, expected) in [
        ("identitystore:DeleteUser", json!({"IdentityStoreId": "d-1", "UserId": "u"}), true),
        ("kinesis:DeleteStream", json!({"StreamName": "s"}), false),
        // Its whole has tags, and only its answer names that.
        ("opensearch:DeleteVpcEndpoint", json!({"VpcEndpointId": "e"}), false),
        ("glue:DeleteCustomEntityType", json!({"Name": "unsure"}), false),
    ] {
        let facts = denied.gather(&call(id, params), Recent).await;
        assert!(matches!(facts.targets[0].fact, Fact::Unchecked(_)), "{facts:?}");
        assert_eq!(facts.targets[0].fact.has_all_tags(), expected, "{id}");
    }
}

#[test]
fn a_call_that_reaches_what_it_does_not_name_is_a_guess() {
    let is_guess = |id, params| targets(&call(id, params), ACCOUNT).guessed;
    assert!(!is_guess("workmail:DeleteOrganization", json!({"OrganizationId": "m-1"})));
    assert!(is_guess("workmail:DeleteOrganization", json!({"OrganizationId": "m-1", "DeleteDirectory": true})));
    assert!(is_guess("fis:StartExperiment", json!({"experimentTemplateId": "t"})));
    assert!(is_guess("frauddetector:PutExternalModel", json!({"inputConfiguration": {"eventTypeName": "e"}})));
}

#[test]
fn what_is_scaled_is_known_by_its_spelling() {
    for (id, kind, name) in [
        ("service/c/web", "ecs:service", "web"),
        ("table/t/index/i", "dynamodb:table", "t"),
        ("function:f:live", "lambda:function", "f"),
        ("cluster:c", "rds:cluster", "c"),
        ("fleet/f", "appstream:fleet", "f"),
        ("cache-cluster/c", "elasticache:cache-cluster", "c"),
        ("replication-group/g", "elasticache:replication-group", "g"),
        ("instancegroup/j-1/ig-1", "emr:cluster", "j-1"),
        ("keyspace/k/table/t", "keyspaces:table", "k/t"),
        ("endpoint/E/variant/v", "sagemaker:endpoint", "E"),
        ("inference-component/i", "sagemaker:inference-component", "i"),
        ("spot-fleet-request/sfr-1", "ec2:spot-fleet-request", "sfr-1"),
        ("workspacespool/wspool-1", "workspaces:workspaces-pool", "wspool-1"),
        ("https://example.com/prod/dimensions/1", "unknown", "https://example.com/prod/dimensions/1"),
    ] {
        let facts = targets(&call("application-autoscaling:PutScheduledAction", json!({"ResourceId": id})), ACCOUNT);
        assert_eq!((&*facts.targets[1].kind, &*facts.targets[1].name), (kind, name), "{id}");
    }
}

#[tokio::test]
async fn a_scaled_id_that_fits_no_form_is_unchecked_unless_it_could_pass_for_one() {
    for (id, is_failed) in
        [("ecs cluster 0", false), ("service/web", false), (" service/c/web", true), ("Service/c/web", true)]
    {
        let params = json!({"ServiceNamespace": "ecs", "ResourceId": id, "ScalableDimension": "d"});
        let facts =
            Aws::with(json!({})).gather(&call("application-autoscaling:PutScalingPolicy", params), Recent).await;
        match &facts.targets[1].fact {
            Fact::Failed(_) => assert!(is_failed, "{id}"),
            fact => assert!(!is_failed && matches!(fact, Fact::Unchecked(_)), "{id}: {fact:?}"),
        }
    }
}

#[tokio::test]
async fn the_tags_of_a_namespace_are_enough_where_it_may_not_be_described() {
    let delete = call("quicksight:DeleteGroup", json!({"AwsAccountId": ACCOUNT, "Namespace": "n", "GroupName": "g"}));
    let gather = async |described: &str, tags: Value| {
        let aws = Aws::with(json!({"DescribeNamespace": described, "ListTagsForResource": tags}));
        let target = aws.gather(&delete, Recent).await.targets.remove(0);
        (target, aws.asked.into_inner())
    };
    let (target, asked) = gather("AccessDeniedException", json!({"Tags": protect()})).await;
    assert!(matches!(target.fact, Fact::Found(_)) && is_protected(&target), "{target:?}");
    let arn = json!({"ResourceArn": format!("arn:aws:quicksight:eu-west-1:{ACCOUNT}:namespace/n")});
    assert!(asked.iter().any(|(.., params)| *params == arn), "{asked:?}");

    for refusal in ["AccessDeniedException", "ResourceNotFoundException"] {
        let (target, _) = gather("AccessDeniedException", refusal.into()).await;
        assert!(matches!(target.fact, Fact::Unchecked(_)) && !target.fact.has_all_tags(), "{target:?}");
    }
    assert!(matches!(gather("ThrottlingException", json!({})).await.0.fact, Fact::Failed(_)));
}
