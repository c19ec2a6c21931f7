//! `Condition::truth`, over tests whose answers are formulas.

use std::collections::BTreeMap;

use super::formula::{FALSE, TRUE, Term, all, any, not, unless};

/// Just one of the first four holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Truth {
    pub yes: Term,
    pub no: Term,
    pub error: Term,
    pub unknown: Term,
    /// It is unknown, by `Gap::Failed` or worse.
    pub failed: Term,
    /// It is unknown, by `Gap::Unread`.
    pub unread: Term,
}

/// The conjunctions made so far. Terms that are equal must be one term, or comparing them takes too long.
#[derive(Default)]
pub struct Conjunctions(BTreeMap<Vec<Truth>, Truth>);

impl Truth {
    pub const YES: Self = Self { yes: TRUE, no: FALSE, error: FALSE, unknown: FALSE, failed: FALSE, unread: FALSE };
    pub const NO: Self = Self { yes: FALSE, no: TRUE, error: FALSE, unknown: FALSE, failed: FALSE, unread: FALSE };
    pub const ERROR: Self = Self { yes: FALSE, no: FALSE, error: TRUE, unknown: FALSE, failed: FALSE, unread: FALSE };

    pub fn known(yes: Term, error: Term) -> Self {
        Self { no: not(&any([&yes, &error])), yes, error, ..Self::YES }
    }

    pub fn unknown(failed: Term, unread: Term) -> Self {
        Self { yes: FALSE, no: FALSE, error: FALSE, unknown: TRUE, failed, unread }
    }

    pub fn negated(self) -> Self {
        Self { yes: self.no, no: self.yes, ..self }
    }

    pub fn may_match(&self) -> Term {
        not(&self.no)
    }

    /// `instead` where `condition` holds, and elsewhere this.
    pub fn or_if(&self, condition: &Term, instead: &Self) -> Self {
        let pick = |own: &Term, other: &Term| any([all([condition, other]), unless(own, condition)]);
        Self {
            yes: pick(&self.yes, &instead.yes),
            no: pick(&self.no, &instead.no),
            error: pick(&self.error, &instead.error),
            unknown: pick(&self.unknown, &instead.unknown),
            failed: pick(&self.failed, &instead.failed),
            unread: pick(&self.unread, &instead.unread),
        }
    }
}

impl Conjunctions {
    /// Goes from left to right until a part is false or an error.
    pub fn all(&mut self, parts: Vec<Truth>) -> Truth {
        let conjunction = |parts: &Vec<Truth>| {
            let (mut is_reached, mut so_far) = (TRUE, Truth::YES);
            for part in parts {
                let or_here = |before: &Term, here: &Term| any([before, &all([&is_reached, here])]);
                so_far = Truth {
                    yes: all([&so_far.yes, &part.yes]),
                    no: or_here(&so_far.no, &part.no),
                    error: or_here(&so_far.error, &unless(&part.error, &so_far.unknown)),
                    unknown: or_here(&so_far.unknown, &part.unknown),
                    failed: or_here(&so_far.failed, &part.failed),
                    unread: or_here(&so_far.unread, &part.unread),
                };
                is_reached = unless(&is_reached, &any([&part.no, &part.error]));
            }
            let [unknown, failed, unread] =
                [&so_far.unknown, &so_far.failed, &so_far.unread].map(|gap| unless(gap, &so_far.no));
            Truth { unknown, failed, unread, ..so_far }
        };
        self.0.entry(parts).or_insert_with_key(conjunction).clone()
    }

    pub fn any(&mut self, parts: Vec<Truth>) -> Truth {
        self.all(parts.into_iter().map(Truth::negated).collect()).negated()
    }
}
