//! One piece of state that a call changes, whatever says how to read it and put it back.

use serde::{Deserialize, Serialize};

use super::entries::{Entries, exact};
use super::fitted::Fitted;
use super::format::{COMMON, SettingSpec};
use super::reviewed::Reviewed;
use super::tags::Tagged;
use crate::facts::{Difference, Differences};
use crate::recipes::difference::{Masks, compare_values};
use crate::recipes::lookup::failure::Failure;
use crate::recipes::reader::Reader;
use crate::text::{unquoted, words};
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub(super) region: String,
    pub(super) kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    Reviewed(Reviewed),
    Tags(Tagged),
    Fitted(Fitted),
}

impl Setting {
    /// `None` if its resource is gone. The error says why it cannot be read.
    pub async fn read(&self, reader: &impl Reader) -> Result<Option<Entries>, String> {
        self.try_read(reader).await.map_err(|failure| failure.why)
    }

    pub(super) async fn try_read(&self, reader: &impl Reader) -> Result<Option<Entries>, Failure> {
        match &self.kind {
            Kind::Reviewed(it) => Box::pin(it.read(reader, &self.region)).await,
            Kind::Tags(it) => Box::pin(it.read(reader)).await,
            Kind::Fitted(it) => Box::pin(it.read(reader, &self.region)).await,
        }
    }

    /// Those that lead from `now` to `wanted`, or why none do.
    pub fn calls(&self, now: &Entries, wanted: &Entries) -> Result<Vec<Call>, String> {
        let calls = match &self.kind {
            Kind::Reviewed(it) => it.calls(now, wanted),
            Kind::Tags(it) => it.calls(now, wanted),
            Kind::Fitted(it) => it.calls(now, wanted),
        };
        Ok(calls?.into_iter().map(|(op, params)| Call::new(op, &self.region, params)).collect())
    }

    /// Whether an entry reads as it will once `wanted` has been put back. What cannot be removed gets its default.
    pub fn shows(&self, key: &str, now: Option<&Value>, wanted: Option<&Value>) -> bool {
        let default = self.spec().and_then(|it| it.defaults.get(key));
        super::entries::same(key, now.or(default), wanted.or(default))
    }

    /// Whether a new resource comes with this entry.
    pub fn is_initial(&self, key: &str) -> bool {
        self.spec().is_some_and(|spec| spec.initial.iter().any(|initial| initial == key))
    }

    /// For a setting whose entries hide one another, as an object's versions do: the entry that names the newest.
    pub fn newest(&self) -> Option<&'static str> {
        self.spec()?.pointer.as_ref().filter(|it| it.is_newest).map(|it| &*it.key)
    }

    /// Whether a caller can give its entries any key, as with tags and variables.
    pub fn has_free_keys(&self) -> bool {
        self.title().ends_with("tags") || self.spec().is_some_and(|spec| spec.spread)
    }

    /// Whether both are of one thing, such as an object's current version.
    pub fn is_named_as(&self, other: &Self) -> bool {
        self.names() == other.names()
    }

    pub fn plain_names(&self) -> impl Iterator<Item = &str> {
        self.names().values().filter_map(Value::as_str)
    }

    /// What an entry is called among all of its resource's.
    pub fn listed_as(&self, key: &str) -> String {
        if key.is_empty() { self.title() } else { key.into() }
    }

    pub(super) fn spec(&self) -> Option<&'static SettingSpec> {
        if let Kind::Reviewed(it) = &self.kind { it.spec() } else { None }
    }

    /// `bucket policy`, or `tags`.
    pub fn title(&self) -> String {
        match &self.kind {
            Kind::Reviewed(it) => it.name.replace('-', " "),
            Kind::Tags(_) => "tags".into(),
            Kind::Fitted(it) => {
                let name = words(it.setter.rsplit(':').next().unwrap_or_default());
                name.split_once(' ').map_or_else(|| name.clone(), |(_, noun)| noun.to_owned())
            }
        }
    }

    /// Whether this entry must be put back before its resource can be deleted.
    pub fn is_attached(&self, key: &str) -> bool {
        match &self.kind {
            _ if self.spec().is_some_and(|spec| spec.attached) => true,
            Kind::Tags(_) => false,
            _ => COMMON.guarding.is_match(key),
        }
    }

    /// What it is called beside its resource. `spellings` are those of the resource's own name.
    pub(super) fn id(&self, spellings: &[&str]) -> String {
        let others = self.names().values().filter(|value| !spellings.contains(&&*unquoted(value)));
        let mut others = Vec::from_iter(others.map(|value| exact("", value)));
        others.sort();
        format!("{} {}", self.title(), others.join(" "))
    }

    pub(super) fn names(&self) -> &Params {
        static NONE: std::sync::LazyLock<Params> = std::sync::LazyLock::new(Params::new);
        match &self.kind {
            Kind::Reviewed(it) => &it.names,
            Kind::Tags(_) => &NONE,
            Kind::Fitted(it) => &it.with,
        }
    }

    /// One entry's old and new value, masked as the calls that would set them are.
    pub fn differences(
        &self,
        target: &str,
        key: &str,
        values: [Option<&Value>; 2],
        masks: &dyn Masks,
    ) -> Vec<Difference> {
        if let Kind::Tags(_) = self.kind {
            let [old, new] = values.map(|value| Some(masked_tag(key, value?.as_str()?, masks)));
            return vec![Difference::new(target, &format!("tag {key}"), old, new)];
        }
        let [old, new] = values.map(|value| value.map(|value| self.masked(key, value, masks)).unwrap_or_default());
        let mut found = Differences::default();
        compare_values(target, [&old, &new], &mut found);
        if found.listed.is_empty() {
            let [old, new] = values.map(|value| value.map(|value| masks.mask(&unquoted(value)).into()));
            found.add(Difference::new(target, &self.title(), old, new));
        }
        found.listed
    }

    /// Without the members that only name its resource.
    fn masked(&self, key: &str, value: &Value, masks: &dyn Masks) -> Params {
        let entry = Entries::from_iter([(key.to_owned(), value.clone())]);
        let calls = match &self.kind {
            Kind::Fitted(it) => {
                Vec::from_iter(crate::catalog::operation(&it.setter).map(|op| Call::new(op, &self.region, entry)))
            }
            _ => self.calls(&Entries::new(), &entry).unwrap_or_default(),
        };
        let mut params = Params::from_iter(calls.iter().flat_map(|call| masks.call(call)));
        let is_name = |member: &str, value: &Value| self.names().get(member) == Some(value);
        if params.iter().any(|(member, value)| !is_name(member, value)) {
            params.retain(|member, value| !is_name(member, value));
        }
        params
    }
}

pub(super) fn masked_tag(key: &str, value: &str, masks: &dyn Masks) -> Value {
    if masks.is_secret(key, value) { masks.mask(value).into() } else { value.into() }
}
