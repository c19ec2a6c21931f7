//! JSON values that cost a small multiple of their text.
//!
//! Cedar turns on serde_json's `preserve_order`, under which a value takes 72 bytes and the smallest map several
//! hundred. These read and write the same JSON, under the same method names.

mod convert;
mod exact;
mod ordered;
mod serde;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use convert::json;
pub(crate) use exact::Exact;
pub use serde_json::Number;
pub use tree::{Map, Value};
