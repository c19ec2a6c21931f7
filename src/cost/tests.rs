use parking_lot::Mutex;

use super::*;
use crate::catalog::Op;
use crate::clock::Clock;
use crate::recipes::ReadError;
use crate::value::Value;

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
fn the_recipes_parse_and_name_real_operations() {
    let recipes: PriceRecipes = toml::from_str(recipe::FILE).unwrap();
    let names =
        recipes.charge.iter().flat_map(|charge| &charge.of).chain(&recipes.unpriced).chain(recipes.resizes.keys());
    for name in names.filter(|name| !name.starts_with("AWS::")) {
        assert!(catalog::operation(name).is_some(), "{name}");
    }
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
        ("eks:CreateCluster", json!({})),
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
