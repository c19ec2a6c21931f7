//! The contents of `quirks.toml`, which explains each field.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::{Op, Path, Service};

/// The limit on a body where neither the model nor `quirks.toml` allows more.
const BODY_MIB: usize = 4;

#[expect(clippy::expect_used, reason = "the file is built in, and every test of the codec reads it")]
pub static QUIRKS: LazyLock<Quirks> =
    LazyLock::new(|| toml::from_str(include_str!("../quirks.toml")).expect("quirks.toml is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quirks {
    pub throttling: Names,
    pub server_faults: Names,
    pub bad_credentials: Names,
    pub bad_tokens: HashMap<String, Names>,
    pub answered_early: Names,
    pub any_root: Names,
    pub failure_lists: Vec<String>,
    pub failure_counts: Names,
    pub headers: HeaderLists,
    pub query: QueryLists,
    pub form: FormLists,
    pub aliases: HashMap<String, Vec<String>>,
    pub only_signed_as: HashMap<String, String>,
    pub signed_with_v2: HashMap<String, String>,
    pub services: HashMap<String, ServiceQuirks>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeaderLists {
    pub own: Names,
    pub forwarded: Names,
    pub consumed: Names,
    pub meaningful: Names,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueryLists {
    pub presigning: Names,
    pub ignored_by_s3: Names,
    pub paging_in_s3: Names,
    pub unsigned_in_v2: Names,
    pub reserved: Names,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FormLists {
    pub headers: Names,
    pub renamed: HashMap<String, String>,
    pub client_headers: Names,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceQuirks {
    pub body_mib: usize,
    pub headers: BTreeMap<String, String>,
    pub marked_by: Vec<String>,
    pub marked_path: String,
    pub arns: Vec<String>,
    pub buckets: bool,
    pub url_member: Option<String>,
    pub key_headers: Vec<String>,
    pub key_members: Vec<Path>,
}

/// Exact names, and prefixes that end in `*`.
#[derive(Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Names {
    exact: Vec<String>,
    prefixes: Vec<String>,
}

pub fn of(service: &Service) -> &'static ServiceQuirks {
    static NONE: LazyLock<ServiceQuirks> = LazyLock::new(ServiceQuirks::default);
    QUIRKS.services.get(&service.name).unwrap_or(&NONE)
}

/// The most bytes that a buffered body may have.
pub fn body_limit(op: Op) -> usize {
    BODY_MIB.max(op.model.body_mib).max(of(op.service).body_mib) << 20
}

impl Names {
    pub fn has(&self, name: &str) -> bool {
        self.exact.iter().any(|exact| exact == name) || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }
}

impl From<Vec<String>> for Names {
    fn from(mut exact: Vec<String>) -> Self {
        let prefixes = exact.extract_if(.., |name| name.ends_with('*')).map(|name| name.replace('*', "")).collect();
        Self { exact, prefixes }
    }
}
