//! What a call would cost a month.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Estimate {
    /// What is paid for, and its US cents a month.
    pub lines: Vec<(String, u64)>,
    /// What could not be priced, and why.
    pub gaps: Vec<String>,
    /// The cents in `lines` for a stack's resources that the call leaves as they are.
    #[serde(skip_serializing_if = "is_zero")]
    pub unchanged: u64,
}

impl Estimate {
    pub fn failed(why: &str) -> Self {
        Self { gaps: vec![why.to_owned()], ..Self::default() }
    }

    /// What rules read: whole dollars, rounded up. A partial estimate is over every limit.
    pub fn dollars(&self) -> i64 {
        let dollars = self.gaps.is_empty().then(|| self.cents().div_ceil(100).try_into().ok());
        dollars.flatten().unwrap_or(i64::MAX)
    }

    /// For a card: the total, and then its parts.
    pub fn rows(&self) -> Vec<String> {
        let total = match (self.gaps.is_empty(), self.cents()) {
            (true, cents) => format!("about {} a month at list prices, without usage charges", money(cents)),
            (false, 0) => "not known".to_owned(),
            (false, cents) => format!("not known, and at least {} a month", money(cents)),
        };
        let lines = self.lines.iter().map(|(what, cents)| format!("{what}: {}", money(*cents)));
        std::iter::once(total).chain(lines).chain(self.gaps.iter().cloned()).collect()
    }

    /// In a few words, which differ whenever the total does.
    pub fn total(&self) -> String {
        match (self.gaps.is_empty(), self.cents()) {
            (true, cents) => format!("{} a month", money(cents)),
            (false, 0) => "not known".to_owned(),
            (false, cents) => format!("at least {} a month", money(cents)),
        }
    }

    pub fn cents(&self) -> u64 {
        self.lines.iter().fold(0, |sum, (_, cents)| cents.saturating_add(sum))
    }

    /// For what the call makes, starts or changes.
    pub fn added_cents(&self) -> u64 {
        self.cents().saturating_sub(self.unchanged)
    }
}

fn is_zero(cents: &u64) -> bool {
    *cents == 0
}

pub fn money(cents: u64) -> String {
    format!("${}.{:02}", cents / 100, cents % 100)
}
