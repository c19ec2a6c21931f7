//! What a call is taken to have made, where no emulator behaves as AWS does.

use jiff::Timestamp;

use super::{ACCOUNT, Aws, call};
use crate::facts::Resource;
use crate::recipes::format::embedded;
use crate::recipes::{Binding, Earlier, Freshness, Made, Succeeded, ended};
use crate::value::{Value, json};
use crate::{catalog, recipes};

const NOW: &str = "2030-01-01T00:00:10Z";
const OLD: &str = "2029-01-01T00:00:00Z";

/// AWS answers reads with `before`, the call with `answer`, and then reads with `after`.
async fn made(id: &str, params: Value, [before, answer, after]: [Value; 3]) -> Vec<Made> {
    let (call, before) = (call(id, params), Aws::with(before));
    let (facts, earlier) =
        (before.gather(&call, Freshness::Recent).await, Earlier::list(&before, &call, ACCOUNT).await);
    let between =
        ["2030-01-01T00:00:08Z", "2030-01-01T00:00:12Z"].map(|time| time.parse::<Timestamp>().unwrap()).into();
    let succeeded = Succeeded { call: &call, account: ACCOUNT, facts: &facts, earlier: &earlier, between };
    let mut made = succeeded.made(answer.as_object());
    succeeded.bind(&Aws::with(after), &mut made).await;
    succeeded.bind_unseen(&mut made);
    made
}

async fn names(id: &str, params: Value, before: Value, answer: Value) -> Vec<String> {
    made(id, params, [before, answer, json!({})]).await.into_iter().map(|made| made.target.name).collect()
}

#[tokio::test]
async fn a_token_that_aws_has_seen_makes_nothing() {
    let launch = |before, at| {
        let answer = json!({"Instances": [{"InstanceId": "i-0000000a", "LaunchTime": at}]});
        names("ec2:RunInstances", json!({"ClientToken": "t"}), json!({"DescribeInstances": before}), answer)
    };
    let bearing = json!({"Reservations": [{"Instances": [{"InstanceId": "i-0000000a", "ClientToken": "t"}]}]});
    assert_eq!(launch(json!({}), NOW).await, ["i-0000000a"]);
    assert!(launch(bearing, NOW).await.is_empty() && launch(json!({}), OLD).await.is_empty());

    let system = json!({"FileSystemId": "fs-0000000a", "CreationTime": NOW});
    let before = json!({"DescribeFileSystems": {"FileSystems": [system.clone()]}});
    let create = |before| names("efs:CreateFileSystem", json!({"CreationToken": "t"}), before, system.clone());
    assert!(create(before).await.is_empty());
    assert_eq!(create(json!({})).await, ["fs-0000000a"]);

    // Its answer has no time, so only a listing can tell.
    let table = |listed| {
        let answer = json!({"RouteTable": {"RouteTableId": "rtb-0000000a"}});
        names("ec2:CreateRouteTable", json!({"ClientToken": "t"}), json!({"DescribeRouteTables": listed}), answer)
    };
    assert_eq!(table(json!({"RouteTables": [{"RouteTableId": "rtb-0000000b"}]})).await, ["rtb-0000000a"]);
    assert!(table(json!({"RouteTables": [{"RouteTableId": "rtb-0000000a"}]})).await.is_empty());
    assert!(table(json!("UnauthorizedOperation")).await.is_empty());
}

#[tokio::test]
async fn a_create_that_finds_its_like_makes_nothing() {
    let gateway = json!({"CustomerGatewayId": "cgw-0000000a"});
    let before = json!({"DescribeCustomerGateways": {"CustomerGateways": [gateway.clone()]}});
    let create =
        |before| names("ec2:CreateCustomerGateway", json!({}), before, json!({"CustomerGateway": gateway.clone()}));
    assert!(create(before).await.is_empty());
    assert_eq!(create(json!({})).await, ["cgw-0000000a"]);
}

#[tokio::test]
async fn nothing_is_made_by_a_restore_from_the_bin_or_by_a_name_that_is_anothers_id() {
    let snapshot = json!({"SnapshotId": "snap-0000000a"});
    assert!(names("ec2:RestoreSnapshotFromRecycleBin", snapshot.clone(), json!({}), snapshot).await.is_empty());
    let (secret, arn) = (json!({"SecretId": "s"}), "arn:aws:secretsmanager:eu-west-1:111111111111:secret:s-abcdef");
    let deleted = json!({"DescribeSecret": {"Name": "s", "ARN": arn, "DeletedDate": OLD}});
    assert!(names("secretsmanager:RestoreSecret", secret, deleted, json!({"ARN": arn})).await.is_empty());
    let group = json!({"GroupName": "sg-0000000a"});
    assert!(
        names("ec2:CreatePlacementGroup", group.clone(), json!({}), json!({"PlacementGroup": group})).await.is_empty()
    );
}

#[tokio::test]
async fn a_queue_is_bound_to_its_creation_time_however_aws_lags() {
    let url = format!("https://sqs.eu-west-1.amazonaws.com/{ACCOUNT}/q");
    let queue =
        |at: &str| json!({"Attributes": {"CreatedTimestamp": at, "QueueArn": "arn:aws:sqs:eu-west-1:111111111111:q"}});
    let create = |after| {
        let before = json!({"GetQueueUrl": "QueueDoesNotExist"});
        made(
            "sqs:CreateQueue",
            json!({"QueueName": "q"}),
            [before, json!({"QueueUrl": url.clone()}), json!({"GetQueueAttributes": after})],
        )
    };
    let fits = |binding: &Binding, at: &str| {
        let identity = json!({"CreatedTimestamp": at}).as_object().unwrap().clone();
        binding.fits(&Resource { identity, ..Resource::default() })
    };
    for after in [queue("1893456010"), json!("QueueDoesNotExist"), json!("RequestThrottled")] {
        let binding = create(after).await.remove(0).binding.unwrap();
        assert!(fits(&binding, "1893456010") && !fits(&binding, "1893456020") && !fits(&binding, "1893450000"));
    }
    // The lookup before it missed a queue that was there.
    assert!(create(queue("1893450000")).await.is_empty());
}

#[tokio::test]
async fn deleting_a_version_does_not_end_its_function() {
    let aws = Aws::with(json!({"GetFunction": {"Configuration": {"FunctionName": "f"}}}));
    for (params, count) in [(json!({"FunctionName": "f"}), 1), (json!({"FunctionName": "f", "Qualifier": "1"}), 0)] {
        let call = call("lambda:DeleteFunction", params);
        assert_eq!(
            ended(call.op, || Some(call.clone()), ACCOUNT, &aws.gather(&call, Freshness::Recent).await).len(),
            count
        );
    }
}

#[test]
fn reviewed_files_name_creates_and_links_that_exist() {
    for file in embedded::FILES.files().filter_map(|file| file.path().file_stem()?.to_str()) {
        for kind in embedded::recipe(file).into_iter().flat_map(|recipe| recipe.types.values()) {
            for name in &kind.reused_by {
                assert!(recipes::may_make(catalog::operation(&format!("{file}:{name}")).unwrap()), "{name}");
            }
            assert!(kind.made_with.iter().all(|link| kind.reads.iter().any(|read| read.links.contains_key(link))));
        }
    }
}

#[tokio::test]
async fn a_job_is_bound_by_the_time_in_its_answer_and_an_old_one_is_looked_up() {
    let start = |at: &str| {
        let job = json!({"TranscriptionJob": {"TranscriptionJobName": "j", "CreationTime": at}});
        let old =
            json!({"GetTranscriptionJob": {"TranscriptionJob": {"TranscriptionJobName": "j", "CreationTime": OLD}}});
        let before = json!({"GetTranscriptionJob": "NotFoundException"});
        made("transcribe:StartTranscriptionJob", json!({"TranscriptionJobName": "j"}), [before, job, old])
    };
    let binding = start(NOW).await.remove(0).binding.unwrap();
    let made_at = |at: &str| Resource {
        identity: [("CreationTime".to_owned(), at.into())].into_iter().collect(),
        ..Resource::default()
    };
    assert!(binding.fits(&made_at("2030-01-01T00:00:10.6Z")) && !binding.fits(&made_at("2030-01-01T00:00:12Z")));
    assert!(start(OLD).await.is_empty());
}
