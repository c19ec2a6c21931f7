//! What a call does to a resource that it names.

use crate::facts::Role;

/// The list of a recipe's entry that a target is named in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    On,
    Inside,
    Copies,
    From,
}

impl Relation {
    pub fn role(self) -> Role {
        match self {
            Self::On | Self::Inside => Role::Subject,
            Self::Copies | Self::From => Role::Source,
        }
    }
}
