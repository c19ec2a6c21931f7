//! One walker for each syntax, to tell `Pairs` of the structure. None fails: text may be cut off, or be something else.

pub(super) mod cbor;
pub(super) mod json;
pub(super) mod params;
pub(super) mod xml;
pub(super) mod yaml;

use std::ops::Range;

/// Where a value is in a text, without its quotes.
pub(super) struct Place {
    pub span: Range<usize>,
    /// It has no quotes, so it may be a number or an expression.
    pub is_bare: bool,
}
