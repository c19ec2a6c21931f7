//! What a plan does not say, and its working folder does.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::attributes::Attribute;
use crate::value::{Value, json};

/// What the agent says of the folder that a Terraform plan was made in.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Surroundings {
    /// By the path that the plan gives.
    pub files: BTreeMap<String, LocalFile>,
    pub backend: Option<Backend>,
    /// The profiles whose resources have a plan of their own. The empty one stands for providers that name none.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub elsewhere: BTreeSet<String>,
}

/// A file that a plan uploads.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LocalFile {
    pub sha256: String,
    pub bytes: u64,
}

/// Where Terraform keeps its state.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    bucket: String,
    key: String,
    pub(super) region: Option<String>,
    table: Option<String>,
    kms_key_id: Option<String>,
    acl: Option<String>,
    /// Empty if it names none.
    #[serde(skip)]
    pub profile: String,
}

impl Backend {
    /// From `terraform.tfstate` in the data folder. `None` unless the state is in S3.
    pub fn of(settings: &Value, workspace: &str) -> Option<Self> {
        let backend = settings.get("backend").filter(|it| it.get("type").is_some_and(|kind| kind == "s3"))?;
        let text = |name| Some(backend.get("config")?.get(name)?.as_str().filter(|it| !it.is_empty())?.to_owned());
        let key = match workspace {
            "" | "default" => text("key")?,
            _ => format!("{}/{workspace}/{}", text("workspace_key_prefix").unwrap_or("env:".into()), text("key")?),
        };
        let (region, table, profile) = (text("region"), text("dynamodb_table"), text("profile").unwrap_or_default());
        Some(Self {
            bucket: text("bucket")?,
            key,
            region,
            table,
            kms_key_id: text("kms_key_id"),
            acl: text("acl"),
            profile,
        })
    }

    /// For the type `state` of `catalog/terraform/types.toml`.
    pub(super) fn attributes(&self) -> Attribute {
        let Self { bucket, key, table, kms_key_id, acl, .. } = self;
        Attribute::known(&json!({
            "bucket": bucket, "key": key, "lock_key": format!("{key}.tflock"), "kms_key_id": kms_key_id, "acl": acl,
            "table": table, "lock_id": format!("{bucket}/{key}"), "digest_id": format!("{bucket}/{key}-md5"),
        }))
    }
}
