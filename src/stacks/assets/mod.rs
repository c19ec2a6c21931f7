//! The files that a deployment tool uploads for a stack, as `catalog/assets.toml` describes them.
//!
//! A tool names each for a hash, and does not upload one whose name it finds taken. So whoever can add an object under
//! such a name chooses what a colleague's deploy will run, unless the content is what the name says.

mod format;
mod hashes;
mod references;
#[cfg(test)]
mod tests;
mod zip;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::format::{Bucket, FILE, File, Tag, hash_in};
use self::hashes::Hash;
pub(super) use self::references::References;
use super::json::{list, text};
use crate::catalog::Op;
use crate::facts::{Change, Fact, Facts};
use crate::recipes::{self, Reader};
use crate::text::unquoted;
use crate::value::{Value, json};
use crate::wire::{Call, Payload};

/// A call on an object whose key has the form of an asset's.
pub struct Asset<'a> {
    call: &'a Call,
    bucket: &'a str,
    key: &'a str,
    hash: &'a str,
    hashes: &'static [Hash],
}

/// The operations that start an asset's upload.
pub fn starts() -> &'static [String] {
    &FILE.starts
}

pub(super) fn is_bucket_of_tool(member: &Change) -> bool {
    member.kind == BUCKET && FILE.buckets.iter().any(|bucket| bucket.resource == member.resource)
}

const BUCKET: &str = "AWS::S3::Bucket";
/// The conditions with which S3 itself refuses an object that is there, or has changed, and a bucket of another account.
const ONLY_NEW: &str = "IfNoneMatch";
const ONLY_SAME: &str = "IfMatch";
const ONLY_OURS: &str = "ExpectedBucketOwner";

impl<'a> Asset<'a> {
    /// The one whose upload `call` starts, with no parameter that the tools leave out.
    pub fn started_by(call: &'a Call) -> Option<Self> {
        let is_usual = |(name, value): (&String, &Value)| {
            FILE.parameters.get(name).is_some_and(|usual| usual.is_match(&unquoted(value)))
        };
        Self::of(call, |file| &file.starts).filter(|_| call.unknown.is_empty() && call.params.iter().all(is_usual))
    }

    /// The one that is there once `call` has succeeded.
    pub fn ended_by(call: &'a Call) -> Option<Self> {
        Self::of(call, |file| &file.ends)
    }

    fn of(call: &'a Call, operations: fn(&File) -> &Vec<String>) -> Option<Self> {
        let key = call.params.get("Key")?.as_str()?;
        let (hash, hashes) = hash_in(key).filter(|_| is_among(call.op, operations(&FILE)))?;
        Some(Self { call, bucket: call.params.get("Bucket")?.as_str()?, key, hash, hashes })
    }

    /// As a target's name has it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.bucket, self.key)
    }

    /// Whether a tool would give `content` this name.
    pub fn is_named_for(&self, content: &[u8]) -> bool {
        self.hashes.iter().any(|hash| hash.gives(content, self.hash))
    }

    /// Whether [`Self::is_addition`] is worth its lookups.
    pub fn may_be_in_asset_bucket(&self, facts: &Facts) -> bool {
        has_tag(facts) || self.bucket_of_tool().is_some()
    }

    /// Whether it is sent with a condition that keeps it from replacing an object.
    pub fn replaces_nothing(&self, facts: &Facts, account: &str) -> bool {
        self.call.params.get(ONLY_NEW).is_some_and(|given| given == "*")
            || recipes::conditions(self.call, facts, account).contains_key(ONLY_NEW)
    }

    /// Whether it can only add an object to one of the account's own asset buckets, where others can read it. The
    /// facts must be fresh.
    pub async fn is_addition(&self, reader: &impl Reader, facts: &Facts, account: &str) -> bool {
        let is_new = match is_among(self.call.op, &FILE.ends) {
            true => self.replaces_nothing(facts, account) || self.is_sent_again(reader, facts, account).await,
            false => facts.targets.first().is_some_and(|object| object.is_missing_part()),
        };
        is_new
            && recipes::conditions(self.call, facts, account).contains_key(ONLY_OURS)
            && (has_tag(facts) || self.is_in_bucket_of_tool(reader).await)
            && self.has_no_key_of_its_own(reader).await
    }

    /// Whether it is too short for its tool to notice, and puts the very bytes that are there in their place.
    async fn is_sent_again(&self, reader: &impl Reader, facts: &Facts, account: &str) -> bool {
        let Some(Payload { sha256: Some(sha256), length: Some(length) }) = &self.call.payload else { return false };
        let conditions = recipes::conditions(self.call, facts, account);
        let Some(etag) = conditions.get(ONLY_SAME).filter(|_| *length <= FILE.always_sent) else { return false };
        // One byte more than it should have.
        let range = format!("bytes=0-{length}");
        let which = json!({ "Bucket": self.bucket, "Key": self.key, "IfMatch": etag.clone(), "Range": range });
        let present = recipes::ask(reader, "s3:GetObject", &self.call.region, which).await.ok();
        let present = present.and_then(|object| BASE64_STANDARD.decode(text(&object, "Body")).ok());
        present.is_some_and(|content| hex::encode(Sha256::digest(content)) == *sha256)
    }

    fn bucket_of_tool(&self) -> Option<&'static Bucket> {
        FILE.buckets.iter().find(|bucket| bucket.name.is_match(self.bucket))
    }

    async fn is_in_bucket_of_tool(&self, reader: &impl Reader) -> bool {
        let Some(Bucket { stack, resource, .. }) = self.bucket_of_tool() else { return false };
        let which = json!({ "StackName": stack.as_str() });
        let listed = recipes::ask(reader, "cloudformation:ListStackResources", &self.call.region, which).await;
        listed.iter().flat_map(|page| list(page, "StackResourceSummaries")).any(|member| {
            ["ResourceType", "LogicalResourceId", "PhysicalResourceId"].map(|field| text(member, field))
                == [BUCKET, resource, self.bucket]
        })
    }

    /// Under a key that the uploader chose, the name would be taken by an object that nobody else can read.
    async fn has_no_key_of_its_own(&self, reader: &impl Reader) -> bool {
        let Some(given) = self.call.params.get("SSEKMSKeyId") else { return true };
        let which = json!({ "Bucket": self.bucket });
        let answer = recipes::ask(reader, "s3:GetBucketEncryption", &self.call.region, which).await;
        let rules = answer.iter().filter_map(|it| it.get("ServerSideEncryptionConfiguration"));
        rules.flat_map(|it| list(it, "Rules")).any(|rule| {
            rule.get("ApplyServerSideEncryptionByDefault").and_then(|it| it.get("KMSMasterKeyID")) == Some(given)
        })
    }
}

fn is_among(op: Op, operations: &[String]) -> bool {
    operations.iter().any(|id| id == op.id())
}

/// An object's `tags` are its bucket's.
fn has_tag(facts: &Facts) -> bool {
    let Tag { key, value } = &FILE.tag;
    matches!(facts.targets.first().map(|it| &it.fact), Some(Fact::Found(object)) if object.tags.get(key) == Some(value))
}
