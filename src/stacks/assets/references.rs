//! The objects that a stack's resources take their code or definitions from, for its card.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::StreamExt;
use serde::Deserialize;

use super::FILE;
use crate::facts::{EXISTS, UNREAD};
use crate::recipes::{self, ReadError, Reader};
use crate::stacks::resolve::{is_unknown, own_resource};
use crate::value::{Value, json};
use crate::wire::Params;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Members {
    buckets: Vec<String>,
    keys: Vec<String>,
    versions: Vec<String>,
}

/// Each a bucket and a key.
#[derive(Default)]
pub struct References(BTreeSet<(String, String)>);

/// A stack holds at most this many resources.
const MAX_OBJECTS: usize = 500;
/// The longest bucket name and key.
const MAX_NAME: usize = 63 + 1024;
const READS_AT_ONCE: usize = 8;
const SHOWN: [&str; 3] = ["ContentLength", "ETag", "LastModified"];

impl References {
    /// False if that makes too many.
    pub fn add(&mut self, properties: &Params) -> bool {
        let Members { buckets, keys, versions } = &FILE.references;
        let given = |names: &[String]| names.iter().find_map(|name| properties.get(name)?.as_str());
        if let (Some(bucket), Some(key), None) = (given(buckets), given(keys), given(versions))
            && !(own_resource(bucket).is_some() || bucket.contains('/') || bucket.len() + key.len() > MAX_NAME)
        {
            let object = (bucket.to_owned(), key.to_owned());
            if self.0.len() >= MAX_OBJECTS && !self.0.contains(&object) {
                return false;
            }
            self.0.insert(object);
        }
        properties.values().all(|value| self.add_within(value))
    }

    fn add_within(&mut self, value: &Value) -> bool {
        match value {
            Value::Object(properties) => self.add(properties),
            Value::Array(items) => items.iter().all(|item| self.add_within(item)),
            _ => true,
        }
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
