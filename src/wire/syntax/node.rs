//! The tree that every syntax is read into and written from, and the limits on its size.

use std::borrow::Cow;

use crate::value::Number;
use crate::wire::error::{WireError, refuse};

/// DynamoDB's 32 levels of attributes take about 70.
pub const MAX_DEPTH: usize = 100;
/// A value takes about 100 bytes of memory, however few it took to send.
pub const MAX_VALUES: usize = 1_000_000;

#[derive(Debug, Default, PartialEq)]
pub enum Node<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    /// A CBOR float that JSON has no number for.
    NotFinite(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Seconds since 1970, tagged as a time in CBOR.
    Time(Number),
    List(Vec<Node<'a>>),
    Fields(Fields<'a>),
}

/// In XML, an attribute is a field named `@name`, and the text of an element with attributes is `#text`.
pub type Field<'a> = (Cow<'a, str>, Node<'a>);

pub type Fields<'a> = Vec<Field<'a>>;

/// A request is read strictly, since the upstream must not read it another way. An answer is read as an SDK would.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Request,
    Answer,
}

/// How many more values a message may hold.
pub struct ValueLimit(usize);

impl ValueLimit {
    pub fn new(side: Side) -> Self {
        Self(if side == Side::Request { MAX_VALUES } else { usize::MAX })
    }

    pub fn spend(&mut self, depth: usize) -> Result<(), WireError> {
        if depth > MAX_DEPTH {
            refuse!("the body nests deeper than the limit of {MAX_DEPTH} levels");
        }
        let Some(left) = self.0.checked_sub(1) else {
            refuse!("the body holds more than the limit of {MAX_VALUES} values");
        };
        self.0 = left;
        Ok(())
    }
}

impl<'a> Node<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// How many fields it has.
    pub fn width(&self) -> usize {
        if let Self::Fields(fields) = self { fields.len() } else { 0 }
    }

    /// The first field of this name.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Fields(fields) = self else { return None };
        fields.iter().find(|(key, _)| key == name).map(|(_, node)| node)
    }
}
