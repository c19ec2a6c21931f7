//! What an agent gets in place of a secret.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem::Finder;

/// Needs no escaping in JSON, XML, a URL or a header.
const PREFIX: &str = "countersign-screened-";
const DIGEST_BYTES: usize = 16;

pub(super) fn of(hash: &[u8; 32]) -> String {
    format!("{PREFIX}{}", hex::encode(hash.split_at(DIGEST_BYTES).0))
}

pub(super) fn is_marker(text: &[u8]) -> bool {
    text.strip_prefix(PREFIX.as_bytes()).is_some_and(|digest| digest.len() == 2 * DIGEST_BYTES)
}

/// Whether there is a marker anywhere in `text`, or in what it is the base64 of.
pub(super) fn holds_marker(text: &str) -> bool {
    static SPELLINGS: LazyLock<Vec<Finder<'static>>> = LazyLock::new(|| {
        // Base64 works on groups of three bytes, so one of these starts where a group does.
        let groups = PREFIX.as_bytes().windows(18).take(3).map(|bytes| STANDARD.encode(bytes));
        groups.chain([PREFIX.to_owned()]).map(|spelling| Finder::new(&spelling).into_owned()).collect()
    });
    text.len() >= PREFIX.len() && SPELLINGS.iter().any(|spelling| spelling.find(text.as_bytes()).is_some())
}
