//! AWS's partitions: the commercial regions, China, GovCloud and the isolated ones.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::pattern::LazyPattern;
use crate::value::Value;

#[derive(Debug)]
pub struct Partition {
    /// As in an ARN: `aws`, `aws-cn`, `aws-us-gov`.
    pub name: String,
    pub dns_suffix: String,
    /// Where global services are signed for.
    pub global_region: String,
    source: Source,
}

/// The partition of a region that AWS lists, or that is named like one. Any other name could steer a host:
/// `sts.s3.amazonaws.com` is somebody's bucket.
pub fn partition(region: &str) -> Option<&'static Partition> {
    let named_like = |partition: &&Partition| {
        region.is_ascii() && partition.source.region_regex.regex().is_some_and(|regex| regex.is_match(region))
    };
    let listed = PARTITIONS.iter().find(|partition| partition.source.regions.contains_key(region));
    listed.or_else(|| PARTITIONS.iter().find(named_like))
}

/// What the endpoint rules' `aws.partition` gives, which takes an unknown region to be commercial.
pub(super) fn attributes(region: &str) -> Option<&'static Value> {
    partition(region).or(PARTITIONS.first()).map(|partition| &partition.source.outputs)
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    outputs: Value,
    region_regex: LazyPattern,
    regions: HashMap<String, serde::de::IgnoredAny>,
}

static PARTITIONS: LazyLock<Vec<Partition>> = LazyLock::new(|| {
    let sources: Vec<Source> =
        serde_json::from_str(include_str!("../../catalog/generated/partitions.json")).unwrap_or_default();
    let read = |source: Source| {
        let text = |name| Some(source.outputs.get(name)?.as_str()?.to_owned());
        let (name, dns_suffix, global_region) = (text("name")?, text("dnsSuffix")?, text("implicitGlobalRegion")?);
        Some(Partition { name, dns_suffix, global_region, source })
    };
    sources.into_iter().filter_map(read).collect()
});
