//! The kinds of effect an operation can have.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    Read,
    ReadData,
    ReadSecret,
    Write,
    Destroy,
    Permissions,
    Execute,
    Credentials,
}

/// A set of classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<Class>", into = "Vec<Class>")]
pub struct Classes(u8);

impl Class {
    pub const ALL: [Self; 8] = [
        Self::Read,
        Self::ReadData,
        Self::ReadSecret,
        Self::Write,
        Self::Destroy,
        Self::Permissions,
        Self::Execute,
        Self::Credentials,
    ];

    /// The name that rules use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::ReadData => "read-data",
            Self::ReadSecret => "read-secret",
            Self::Write => "write",
            Self::Destroy => "destroy",
            Self::Permissions => "permissions",
            Self::Execute => "execute",
            Self::Credentials => "credentials",
        }
    }

    pub fn is_change(self) -> bool {
        self >= Self::Write
    }
}

impl Classes {
    pub fn with(self, class: Class) -> Self {
        Self(self.0 | 1 << class as u8)
    }

    pub fn contains(self, class: Class) -> bool {
        self.with(class) == self
    }

    pub fn iter(self) -> impl Iterator<Item = Class> {
        Class::ALL.into_iter().filter(move |class| self.contains(*class))
    }

    pub fn is_change(self) -> bool {
        self.iter().any(Class::is_change)
    }
}

impl From<Vec<Class>> for Classes {
    fn from(classes: Vec<Class>) -> Self {
        classes.into_iter().fold(Self::default(), Self::with)
    }
}

impl From<Classes> for Vec<Class> {
    fn from(classes: Classes) -> Self {
        classes.iter().collect()
    }
}
