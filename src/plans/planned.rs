//! What a plan says of one value of a call.

use serde::{Deserialize, Serialize};

use crate::findings::document;
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Planned {
    Is(Value),
    /// The plan sets nothing, and a provider may send that as `""`, `0`, `false` or an empty list.
    Empty,
    /// A token or a checksum.
    Any,
    /// The first is the one to show.
    OneOf(Vec<Planned>),
    /// Text that is this, once it is parsed.
    Json(Box<Planned>),
    Members(Vec<Field>),
    Items {
        items: Vec<Field>,
        is_ordered: bool,
    },
    /// A name that the provider completes.
    Starts {
        start: String,
        rest: Rest,
    },
    /// Bytes, by their hash in hex.
    Sha256(String),
    /// `at` is a position in the plan's list of unknowns.
    Unknown {
        at: usize,
        form: Form,
    },
}

/// A member of a structure, an entry of a map, or with no name an item of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub need: Need,
    pub value: Planned,
}

/// Whether a call must have a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Need {
    May,
    /// It must have one of the fields that are what its step changes.
    Sets,
    /// It must have one of the fields that name its step's resource.
    Names,
    Must,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rest {
    /// The time and the counter that Terraform makes a unique name of.
    Unique,
    /// A dot and the name of a DNS zone.
    Zone,
}

/// What a value that is not known yet may turn out to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// One of the values that it refers to.
    Id,
    /// That, or text around one.
    Text,
    /// The same, or any text that names no resource, if it refers to something outside AWS such as a random value.
    Label,
    Ids,
    Texts,
    /// A structure, or a list of them.
    Structure,
}

impl Planned {
    /// A document is compared parsed.
    pub fn text(text: &str) -> Self {
        document(text).map_or_else(|| Self::Is(text.into()), |parsed| Self::Json(Box::new(Self::Is(parsed))))
    }

    /// How many of its values are not fixed.
    pub fn looseness(&self) -> usize {
        match self {
            Self::Is(_) | Self::Empty | Self::Sha256(_) | Self::OneOf(_) => 0,
            Self::Any | Self::Starts { .. } | Self::Unknown { .. } => 1,
            Self::Json(inner) => inner.looseness(),
            Self::Members(fields) | Self::Items { items: fields, .. } => looseness(fields),
        }
    }

    /// Lets a call give any part of its lists and maps. Returns how many calls that could take.
    pub fn allow_parts(&mut self, is_map: bool) -> usize {
        let (fields, is_loose) = match self {
            Self::Items { items, is_ordered } => (items, !*is_ordered),
            Self::Members(fields) => (fields, is_map),
            _ => return 1,
        };
        let parts = fields.iter_mut().map(|field| {
            if is_loose && field.need == Need::Must {
                field.need = Need::Sets;
            }
            field.value.allow_parts(false)
        });
        if is_loose { parts.sum::<usize>().max(1) } else { parts.max().unwrap_or(1) }
    }
}

impl Field {
    pub fn new(need: Need, value: Planned) -> Self {
        Self { name: String::new(), need, value }
    }

    pub fn must(value: Planned) -> Self {
        Self::new(Need::Must, value)
    }

    pub fn may(value: Planned) -> Self {
        Self::new(Need::May, value)
    }

    /// A structure or a list, which is needed if any part of it is.
    pub fn holding(fields: Vec<Self>, whole: impl FnOnce(Vec<Self>) -> Planned) -> Self {
        let is_needed = fields.iter().any(|field| field.need > Need::May);
        Self::new(if is_needed { Need::Must } else { Need::May }, whole(fields))
    }

    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }
}

pub fn looseness(fields: &[Field]) -> usize {
    fields.iter().map(|field| field.value.looseness()).sum()
}
