//! The generated catalog, built into the binary. A service is unpacked when it is first used.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, OnceLock};

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::model::{OWN_SERVICE, Op, Service};

/// Names the sources and overlays that the catalog was generated from.
pub fn version() -> &'static str {
    CATALOG.index.version
}

/// botocore's name for every service, sorted.
pub fn names() -> impl Iterator<Item = &'static str> {
    CATALOG.index.services.iter().copied()
}

/// The gateway's own operations that sign a token.
pub fn tokens() -> impl Iterator<Item = Op> {
    own(OWN_SERVICE).into_iter().flat_map(Service::ops).filter(|op| op.is_token())
}

/// [`names`], and then the gateway's own.
pub fn names_with_own() -> impl Iterator<Item = &'static str> {
    names().chain([OWN_SERVICE])
}

pub fn service(name: &str) -> Option<&'static Service> {
    match CATALOG.loaded.get(name) {
        Some(loaded) => loaded.get_or_init(|| load(name)).as_deref(),
        None => own(name),
    }
}

/// The gateway's own service, which agents' commands call as they would AWS. It is not among [`names`].
fn own(name: &str) -> Option<&'static Service> {
    static MODEL: LazyLock<Option<Service>> = LazyLock::new(|| {
        let mut model: Service = serde_json::from_str(include_str!("../../catalog/countersign.json")).ok()?;
        for own in &mut model.operations {
            // A URL for a secret file reads a secret.
            if let Some(id) = &own.signs {
                own.adds.clone_from(&operation(id)?.model.adds);
            }
        }
        Some(model)
    });
    (name == OWN_SERVICE).then(|| MODEL.as_ref()).flatten()
}

impl Op {
    /// The operation that its URL makes, if it is for one.
    pub fn signs(self) -> Option<Self> {
        operation(self.model.signs.as_deref()?)
    }
}

/// Finds `ec2:RunInstances`.
pub fn operation(id: &str) -> Option<Op> {
    let (service_name, name) = id.split_once(':')?;
    service(service_name)?.operation(name)
}

/// The services whose clients may put `signing_name` in a credential scope, sorted by name.
pub fn signed_as(signing_name: &str) -> impl Iterator<Item = &'static Service> + Clone + use<> {
    let names = CATALOG.index.signed_as.get(signing_name).map(Vec::as_slice).unwrap_or_default();
    names.iter().filter_map(|name| service(name)).chain(own(signing_name))
}

/// Each service's host prefixes, by the name in its `AWS_ENDPOINT_URL_<NAME>` variable. S3 is left out.
pub fn host_prefixes() -> &'static BTreeMap<&'static str, Vec<&'static str>> {
    &CATALOG.index.host_prefixes
}

/// The text of the recipe that was derived for a service.
pub fn derived_recipe(service: &str) -> Option<String> {
    String::from_utf8(unpack(&format!("recipes/{service}.toml.zst"))?).ok()
}

/// The JSON of the operations that each of Terraform's resource types can call.
pub fn terraform_types() -> Option<Vec<u8>> {
    unpack("terraform/types.json.zst")
}

static FRAMES: Dir = include_dir!("$CARGO_MANIFEST_DIR/catalog/generated");

// The index changes whenever a frame does, and naming it here makes Cargo rebuild then.
const INDEX: &str = include_str!("../../catalog/generated/index.json");

// Data that does not parse gives no service, so its calls are refused. A test loads all of it.
static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let index: Index = serde_json::from_str(INDEX).unwrap_or_default();
    let loaded = index.services.iter().map(|name| (*name, OnceLock::new())).collect();
    Catalog { index, loaded }
});

struct Catalog {
    index: Index<'static>,
    loaded: HashMap<&'static str, OnceLock<Option<Box<Service>>>>,
}

#[derive(Default, Deserialize)]
struct Index<'a> {
    version: &'a str,
    services: Vec<&'a str>,
    signed_as: HashMap<&'a str, Vec<&'a str>>,
    host_prefixes: BTreeMap<&'a str, Vec<&'a str>>,
}

fn load(name: &str) -> Option<Box<Service>> {
    let json = unpack(&format!("{name}.json.zst"))?;
    serde_json::from_slice(&json).inspect_err(|error| tracing::error!(name, %error, "unreadable catalog")).ok()
}

fn unpack(path: &str) -> Option<Vec<u8>> {
    zstd::decode_all(FRAMES.get_file(path)?.contents()).ok()
}
