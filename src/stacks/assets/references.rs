//! The objects that a stack's resources take their code or definitions from, for its card.
//!
//! One that is named inside a longer text, such as user data, is left out. Whoever may overwrite an object can still do
//! so between the gateway's last read and AWS's own.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::StreamExt;

use super::format::{FILE, Members, hash_in};
use crate::facts::{EXISTS, UNREAD};
use crate::recipes::{self, ReadError, Reader};
use crate::stacks::json::text;
use crate::stacks::resolve::{is_unknown, own_resource};
use crate::stacks::url::s3_object;
use crate::value::{Value, json};
use crate::wire::Params;

/// Each a bucket and a key.
#[derive(Default)]
pub struct References(BTreeSet<(String, String)>);

/// A stack holds at most this many resources.
const MAX_OBJECTS: usize = 500;
/// The longest bucket name and key.
const MAX_NAME: usize = 63 + 1024;
const READS_AT_ONCE: usize = 8;
const SHOWN: [&str; 2] = ["ContentLength", "ETag"];

impl References {
    /// False if that makes too many.
    pub fn add(&mut self, properties: &Params, region: &str) -> bool {
        let Members { buckets, keys, versions } = &FILE.references;
        let given = |names: &[String]| {
            let value = names.iter().find_map(|name| properties.get(name));
            let each = value.into_iter().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
            each.filter_map(Value::as_str)
        };
        let has_version = given(versions).next().is_some();
        (has_version || given(buckets).zip(given(keys)).all(|(bucket, key)| self.add_object(bucket, key)))
            && properties.values().all(|value| self.add_within(value, region))
    }

    fn add_within(&mut self, value: &Value, region: &str) -> bool {
        match value {
            Value::Object(properties) => self.add(properties, region),
            Value::Array(items) => items.iter().all(|item| self.add_within(item, region)),
            Value::String(url) => asset_at(url, region).is_none_or(|(bucket, key)| self.add_object(&bucket, &key)),
            _ => true,
        }
    }

    fn add_object(&mut self, bucket: &str, key: &str) -> bool {
        if own_resource(bucket).is_some() || bucket.contains('/') || bucket.len() + key.len() > MAX_NAME {
            return true;
        }
        let object = (bucket.to_owned(), key.to_owned());
        self.0.contains(&object) || self.0.len() < MAX_OBJECTS && self.0.insert(object)
    }

    /// By `bucket/key`, what each is now.
    pub async fn read(self, reader: &impl Reader, region: &str) -> BTreeMap<String, Params> {
        let reads = self.0.into_iter().map(|(bucket, key)| async move {
            let which = json!({ "Bucket": bucket.as_str(), "Key": key.as_str() });
            let name = format!("{bucket}/{key}");
            let state = match is_unknown(&name) {
                true => one(UNREAD, "its name is not known until it is deployed".into()),
                false => state(recipes::ask(reader, "s3:HeadObject", region, which).await),
            };
            (name, state)
        });
        futures_util::stream::iter(Vec::from_iter(reads)).buffered(READS_AT_ONCE).collect().await
    }
}

fn state(answer: Result<Value, ReadError>) -> Params {
    match answer {
        Ok(head) => SHOWN.iter().filter_map(|label| Some(((*label).to_owned(), head.get(label)?.clone()))).collect(),
        Err(ReadError::Aws(error)) if error.status == 404 => one(EXISTS, false.into()),
        Err(_) => one(UNREAD, "s3:HeadObject".into()),
    }
}

fn one(label: &str, value: Value) -> Params {
    Params::from_iter([(label.to_owned(), value)])
}

/// Most URLs are of a folder, or of where something is to be written. So only an asset's counts.
fn asset_at(url: &str, region: &str) -> Option<(String, String)> {
    let (bucket, key) = match url.strip_prefix("s3://") {
        Some(path) => path.split_once('/').map(<[_; 2]>::from)?.map(str::to_owned).into(),
        None => {
            let object = s3_object(url, region).filter(|it| text(it, "VersionId").is_empty())?;
            (text(&object, "Bucket").to_owned(), text(&object, "Key").to_owned())
        }
    };
    hash_in(&key).is_some().then_some((bucket, key))
}
