use parking_lot::Mutex;

use super::*;
use crate::catalog;
use crate::value::{Value, json};

/// Has one product, whose prices are given by unit, and notes the filters that it is asked with.
#[derive(Default)]
struct PriceList {
    prices: Vec<(&'static str, &'static str)>,
    asked: Mutex<Vec<String>>,
}

impl Reader for PriceList {
    async fn read(&self, op: Op, _: &str, params: Params) -> Result<Params, ReadError> {
        let dimension = |(at, (unit, usd))| (format!("{at}"), json!({ "unit": unit, "pricePerUnit": { "USD": usd } }));
        let dimensions: Params = self.prices.iter().copied().enumerate().map(dimension).collect();
        let product = json!({ "terms": { "OnDemand": { "offer": { "priceDimensions": dimensions } } } });
        let answer = match op.id() {
            "ec2:DescribeImages" => json!({ "Images": [{ "UsageOperation": "RunInstances:0002" }] }),
            "ec2:DescribeInstances" => {
                json!({ "Reservations": [{ "Instances": [{ "InstanceType": "p5.48xlarge" }] }] })
            }
            "ec2:DescribeVolumes" => json!({ "Volumes": [{ "Size": 1, "VolumeType": "st1" }] }),
            "ecs:DescribeServices" => json!({ "services": [{ "desiredCount": 1, "taskDefinition": "t" }] }),
            "ecs:DescribeTaskDefinition" => json!({ "taskDefinition": { "cpu": "1024", "memory": "2048" } }),
            "kinesis:DescribeStreamSummary" => json!({ "StreamDescriptionSummary": { "OpenShardCount": 500 } }),
            _ => json!({ "PriceList": [product.to_string()] }),
        };
        self.asked.lock().extend(params.get("Filters").map(Value::to_string));
        Ok(answer.as_object().unwrap().clone())
    }
}

fn list() -> PriceList {
    let prices =
        [("Hrs", "0.01"), ("GB-Mo", "0.08"), ("IOPS-Mo", "0.005"), ("IOPS-Mo", "0.001"), ("GiBps-mo", "40.96")];
    PriceList { prices: prices.into(), ..PriceList::default() }
}

fn call(operation: &str, params: Value) -> Call {
    let (op, params) = (catalog::operation(operation).unwrap(), params.as_object().unwrap().clone());
    Call { op, region: "eu-west-1".into(), params, unknown: Vec::new(), payload: None }
}

async fn estimate(list: &PriceList, operation: &str, params: Value) -> Option<Estimate> {
    Prices::new(Clock::default()).estimate(list, &call(operation, params), None).await
}

#[test]
fn the_files_parse_and_name_real_operations_and_members() {
    let recipes: recipe::PriceRecipes = toml::from_str(recipe::FILE).unwrap();
    let billable: billable::Billable = toml::from_str(billable::FILE).unwrap();
    let is_call = |name: &&String| name.contains(':') && !name.starts_with("AWS::");
    let op = |name: &str| catalog::operation(name).unwrap_or_else(|| panic!("{name}"));
    for name in recipes.charge.iter().flat_map(|charge| &charge.of).filter(is_call) {
        assert!(op(name).model.classes.is_change(), "{name}");
    }
    let mut wrong = Vec::new();
    let resizes = recipes.existing.iter().map(|(name, existing)| (name, &existing.with));
    for (name, settings) in billable.with.iter().chain(resizes).filter(|(name, _)| is_call(name)) {
        // A `*` that stands for a structure's members cannot be followed in the model.
        let paths = settings.iter().map(|setting| &setting.path).filter(|path| !path.to_string().contains("*.*"));
        let is_missing = |path: &&catalog::Path| path.member(op(name).service, op(name).input()).is_none();
        wrong.extend(paths.filter(is_missing).map(|path| format!("{name} {path}")));
    }
    for existing in recipes.existing.values() {
        assert!(recipes.charge.iter().any(|charge| charge.of.contains(&existing.priced_as)));
        assert!(existing.reads.iter().all(|read| !op(&recipes.reads[read].call).model.classes.is_change()));
    }
    for (name, patterns) in billable.only.iter().filter(|(name, _)| !name.starts_with("AWS::")) {
        let service = catalog::service(name).unwrap_or_else(|| panic!("{name}"));
        let is_idle = |it: &&String| !service.operations.iter().any(|op| billable::matches(it, &op.name));
        wrong.extend(patterns.iter().filter(is_idle).map(|pattern| format!("{name}:{pattern}")));
    }
    assert_eq!(wrong, [""; 0]);
}

#[tokio::test]
async fn what_has_one_rate_needs_no_price_list() {
    let capacity = json!({ "ReadCapacityUnits": 100, "WriteCapacityUnits": 100 });
    let update = json!([{ "Create": { "ProvisionedThroughput": capacity } }]);
    for (operation, params, cents) in [
        ("shield:CreateSubscription", json!({}), 300_000),
        ("dynamodb:CreateTable", json!({ "ProvisionedThroughput": capacity }), 4745 + 949),
        ("dynamodb:UpdateTable", json!({ "GlobalSecondaryIndexUpdates": update }), 4745 + 949),
        ("kinesis:CreateStream", json!({ "ShardCount": 500 }), 547_500),
        ("kinesis:CreateStream", json!({}), 2920),
        ("kinesis:UpdateShardCount", json!({ "TargetShardCount": 2 }), 2190),
        ("ec2:CreateVpcEndpoint", json!({ "VpcEndpointType": "Interface", "SubnetIds": ["a", "b"] }), 1460),
        ("efs:UpdateFileSystem", json!({ "ProvisionedThroughputInMibps": 10.5 }), 6300),
    ] {
        let (list, call) = (PriceList::default(), Call { region: "us-east-1".into(), ..call(operation, params) });
        let found = Prices::new(Clock::default()).estimate(&list, &call, None).await.unwrap();
        assert_eq!((found.cents(), found.gaps, list.asked.lock().len()), (cents, Vec::new(), 0), "{operation}");
    }
    assert_eq!(estimate(&list(), "kms:CreateKey", json!({})).await.unwrap().cents(), 150);
}

#[tokio::test]
async fn a_start_or_resize_costs_what_the_resource_would_afterwards() {
    for (operation, params, cents, filter) in [
        ("ec2:StartInstances", json!({ "InstanceIds": ["i-1"] }), 730, "p5.48xlarge"),
        ("ec2:ModifyInstanceAttribute", json!({ "InstanceId": "i-1", "InstanceType": { "Value": "x" } }), 730, "\"x\""),
        ("ec2:ModifyVolume", json!({ "VolumeId": "vol-1", "Size": 100 }), 800, "st1"),
        ("ecs:UpdateService", json!({ "service": "s", "desiredCount": 10 }), 29551 + 6490, ""),
        ("kinesis:RegisterStreamConsumer", json!({ "StreamARN": "arn", "ConsumerName": "c" }), 547_500, ""),
    ] {
        let list = list();
        let call = Call { region: "us-east-1".into(), ..call(operation, params) };
        let found = Prices::new(Clock::default()).estimate(&list, &call, None).await.unwrap();
        assert_eq!((found.cents(), found.gaps), (cents, Vec::new()), "{operation}");
        assert!(list.asked.lock().concat().contains(filter), "{operation}");
    }
}

#[test]
fn a_recorded_call_has_an_estimate_only_if_that_takes_no_lookup() {
    assert_eq!(without_lookups(&call("secretsmanager:CreateSecret", json!({}))).unwrap().cents(), 60);
    assert_eq!(without_lookups(&call("ec2:CreateNatGateway", json!({}))), None);
    assert_eq!(without_lookups(&call("kendra:CreateIndex", json!({}))), None);
}

#[test]
fn ordinary_work_is_not_costly() {
    for (operation, params) in [
        ("dynamodb:CreateTable", json!({ "BillingMode": "PAY_PER_REQUEST" })),
        ("ec2:CreateVpcEndpoint", json!({})),
        ("ec2:ModifyInstanceAttribute", json!({ "Attribute": "disableApiTermination", "Value": "true" })),
        ("kinesis:IncreaseStreamRetentionPeriod", json!({ "RetentionPeriodHours": 24 })),
        ("apigateway:CreateStage", json!({ "cacheClusterEnabled": false })),
        ("rds:ModifyDBInstance", json!({ "DeletionProtection": true })),
        ("application-autoscaling:RegisterScalableTarget", json!({ "ServiceNamespace": "ecs", "MinCapacity": 1 })),
        ("mediaconvert:CreateQueue", json!({ "PricingPlan": "ON_DEMAND" })),
    ] {
        assert!(!is_costly(&call(operation, params)), "{operation}");
    }
    let free = "ec2:CreateVpc ec2:CancelCapacityReservation ecs:CreateCluster iam:CreateRole lambda:CreateFunction \
        redshift:DeleteCluster redshift:CreateClusterSubnetGroup kendra:TagResource kendra:ListIndices s3:PutObject \
        elasticbeanstalk:CreateApplicationVersion mediaconvert:CreateJob rekognition:CompareFaces location:CreateMap";
    for operation in free.split(' ') {
        assert!(!is_costly(&call(operation, json!({}))), "{operation}");
    }
}

#[test]
fn a_type_is_billable_unless_it_was_reviewed() {
    let billable = BILLABLE.as_ref().unwrap();
    for kind in ["AWS::Kendra::Index", "AWS::EC2::Host", "AWS::New::Thing", "MongoDB::Atlas::Cluster", "odd"] {
        assert!(billable.by_name(kind), "{kind}");
    }
    for kind in ["AWS::CDK::Metadata", "AWS::Lambda::Function", "AWS::EC2::Subnet", "AWS::DocDB::DBSubnetGroup"] {
        assert!(!billable.by_name(kind), "{kind}");
    }
}

#[test]
fn a_type_is_not_free_if_the_call_that_creates_it_is_billable() {
    let (recipes, billable) = (RECIPES.as_ref().unwrap(), BILLABLE.as_ref().unwrap());
    let types: serde_json::Map<_, _> =
        serde_json::from_str(include_str!("../../catalog/generated/resource-types.json")).unwrap();
    let is_reviewed =
        |call: &&str| call.split_once(':').is_some_and(|(service, _)| billable.only.contains_key(service));
    let mut wrong = Vec::new();
    for (kind, handlers) in types.iter().filter(|(kind, _)| !recipes.covers(kind) && !billable.by_name(kind)) {
        let calls = handlers["create"]["main"].as_array().into_iter().flatten().filter_map(|call| call.as_str());
        wrong.extend(
            calls.filter(is_reviewed).filter(|call| billable.by_name(call)).map(|call| format!("{kind} {call}")),
        );
    }
    assert_eq!(wrong, [""; 0]);
}

#[tokio::test]
async fn each_kind_of_create_is_priced_in_cents_a_month() {
    let disk = json!([{ "Ebs": { "VolumeSize": 10, "VolumeType": "io2", "Iops": 100 } }]);
    let database = json!({ "Engine": "postgres", "DBInstanceClass": "db.t3.micro", "AllocatedStorage": 20 });
    for (operation, params, cents) in [
        (
            "ec2:RunInstances",
            json!({ "ImageId": "ami-1", "MaxCount": 3, "BlockDeviceMappings": disk }),
            3 * (730 + 80 + 50),
        ),
        ("ec2:CreateVolume", json!({ "Size": 625 }), 5000),
        ("ec2:CreateVolume", json!({ "Size": 1, "VolumeType": "gp3", "Iops": 4000, "Throughput": 225 }), 8 + 500 + 400),
        ("rds:CreateDBInstance", database, 730 + 160),
        ("ec2:CreateNatGateway", json!({}), 730),
        ("elbv2:CreateLoadBalancer", json!({ "Type": "network" }), 730),
        ("elb:CreateLoadBalancer", json!({}), 730),
    ] {
        let found = estimate(&list(), operation, params).await.unwrap();
        assert_eq!((found.cents(), found.gaps), (cents, Vec::new()), "{operation}");
    }
    assert_eq!(estimate(&list(), "sqs:CreateQueue", json!({})).await, None);
}

#[tokio::test]
async fn whatever_is_left_out_makes_the_estimate_over_every_limit() {
    for (operation, params) in [
        ("ec2:CreateVolume", json!({ "SnapshotId": "snap-1" })),
        ("ec2:CreateVolume", json!({ "Size": -5 })),
        ("ec2:RunInstances", json!({ "ImageId": "ami-1", "LaunchTemplate": {} })),
        ("ec2:RunInstances", json!({ "ImageId": "ami-1", "Placement": { "Tenancy": "host" } })),
        ("ec2:RunInstances", json!({ "ImageId": "ami-1", "InstanceType": "\u{fffd}" })),
        ("ec2:RunInstances", json!({ "ImageId": "ami-1", "BlockDeviceMappings": "\u{fffd}" })),
        (
            "rds:CreateDBInstance",
            json!({ "Engine": "oracle-ee", "DBInstanceClass": "db.t3.small", "AllocatedStorage": 1 }),
        ),
        ("rds:ModifyDBInstance", json!({ "DBInstanceClass": "db.r5.24xlarge" })),
        ("ec2:StartInstances", json!({ "InstanceIds": ["i-1", "i-2"] })),
        ("dynamodb:CreateTable", json!({ "ProvisionedThroughput": "\u{fffd}" })),
        ("dynamodb:CreateTable", json!({ "GlobalSecondaryIndexes": ["\u{fffd}"] })),
        ("apigateway:CreateStage", json!({ "cacheClusterEnabled": true })),
        ("application-autoscaling:RegisterScalableTarget", json!({ "MinCapacity": 40000 })),
        ("application-autoscaling:RegisterScalableTarget", json!({ "ServiceNamespace": "rds", "MinCapacity": 1 })),
        ("autoscaling:BatchPutScheduledUpdateGroupAction", json!({})),
        ("ec2:CreateVpnConnection", json!({ "Options": { "TunnelBandwidth": "large" } })),
        ("eks:CreateNodegroup", json!({})),
        ("eks:UpdateNodegroupVersion", json!({ "launchTemplate": { "version": "2" } })),
        ("elasticbeanstalk:CreateEnvironment", json!({})),
        ("glue:CreateJob", json!({ "Command": { "Name": "gluestreaming" } })),
        ("mediaconvert:CreateQueue", json!({ "PricingPlan": "RESERVED" })),
        ("rds:ModifyDBInstance", json!({ "DatabaseInsightsMode": "advanced" })),
        ("kendra:CreateIndex", json!({})),
        ("redshift:ResizeCluster", json!({})),
        ("route53domains:RegisterDomain", json!({})),
        ("sagemaker:StartNotebookInstance", json!({})),
    ] {
        assert_eq!(estimate(&list(), operation, params.clone()).await.unwrap().dollars(), i64::MAX, "{params}");
    }
    for prices in [vec![], vec![("Hrs", "0.0")], vec![("Hrs", "NaN")], vec![("GB", "1")]] {
        let list = PriceList { prices, ..PriceList::default() };
        assert_eq!(estimate(&list, "ec2:CreateNatGateway", json!({})).await.unwrap().dollars(), i64::MAX);
    }
}

#[tokio::test]
async fn a_price_is_for_the_region_and_the_images_licence_and_is_kept_for_a_day() {
    let (clock, list) = (Clock::default(), list());
    let (prices, call) = (Prices::new(clock.clone()), call("ec2:RunInstances", json!({ "ImageId": "ami-1" })));
    for (hours, asked) in [(0, 1), (23, 1), (2, 2)] {
        clock.advance(jiff::SignedDuration::from_hours(hours));
        assert_eq!(prices.estimate(&list, &call, None).await.unwrap().dollars(), 8);
        assert_eq!(list.asked.lock().len(), asked);
    }
    let filters = list.asked.lock()[0].clone();
    assert!(["eu-west-1", "RunInstances:0002", "m1.small"].iter().all(|value| filters.contains(value)), "{filters}");
}
