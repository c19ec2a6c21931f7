//! Whether a change can be undone.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reversal {
    pub extent: Extent,
    /// What an undo would not bring back, or why there is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// A lookup failed, and another may not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Extent {
    #[default]
    None,
    Part,
    Whole,
}

const MAX_LOST: usize = 20;

impl Reversal {
    pub const WHOLE: Self = Self { extent: Extent::Whole, lost: Vec::new(), unread: false };

    pub fn none(why: impl Into<String>) -> Self {
        Self { lost: vec![why.into()], ..Self::default() }
    }

    /// Whole, if nothing is lost.
    pub fn losing(lost: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let lost = Vec::from_iter(lost.into_iter().map(Into::into));
        Self { extent: if lost.is_empty() { Extent::Whole } else { Extent::Part }, lost, unread: false }
    }

    /// The same words, for a change of which nothing was kept after all.
    pub fn as_failure(&self) -> Self {
        if self.extent == Extent::None { self.clone() } else { Self::none("AWS did not show what it did") }
    }

    /// Of several effects together. `None` if there are none.
    pub fn of_all(each: impl IntoIterator<Item = Self>) -> Option<Self> {
        each.into_iter().reduce(|mut all, next| {
            for lost in next.lost {
                if all.lost.len() < MAX_LOST && !all.lost.contains(&lost) {
                    all.lost.push(lost);
                }
            }
            let extent = if all.extent == next.extent { all.extent } else { Extent::Part };
            Self { extent, unread: all.unread || next.unread, ..all }
        })
    }
}

impl Extent {
    pub fn words(self) -> &'static str {
        match self {
            Self::None => "cannot be undone",
            Self::Part => "can be undone partly",
            Self::Whole => "can be undone",
        }
    }
}

impl std::fmt::Display for Reversal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let colon = if self.lost.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.extent.words(), self.lost.join("; "))
    }
}
