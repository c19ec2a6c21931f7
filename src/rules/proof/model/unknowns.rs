//! The variables of one formula: what they stand for, and what is true of them in every real call.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_symcc::term::TermVar;
use cedar_policy_symcc::term_factory as factory;
use cedar_policy_symcc::term_type::TermType;
use cedar_policy_symcc::type_abbrevs::{ExtType, SIXTY_FOUR};
use serde_json::Value as Json;

use super::formula::{Term, all};
use crate::catalog::Class;
use crate::findings::Risk;
use crate::rules::proof::pair::Side;
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unknown {
    Flag(Place, Flag),
    Has(Place, Attribute),
    Value(Place, Attribute),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Call,
    Subject(u8),
    Source(u8),
    /// A call that this one has the effect of, and its target.
    Implied,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attribute {
    Agent,
    /// By its name in `context`.
    Context(String),
    Param(Vec<String>),
    /// By its name in `resource`.
    Resource(String),
    Tag(String),
    /// By the number of the history.
    Since(usize),
    /// One that no example sets.
    Other(String),
}

/// Each is false of the plainest call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flag {
    Class(Class),
    Lesser(Class),
    ReadsBack,
    Finding(Risk),
    /// It changes a tag that only this side reads.
    ChangesTagOf(Side),
    /// The old budget with this id would be overdrawn.
    Spent(String),
    HasSource,
    Failed,
    Unchecked,
    NoEstimate,
    InProductionAccount,
    /// An example has it or not by the call that it is of.
    Incidental(String),
    /// No example can have it.
    Unsaid(String),
}

/// Values that the solver found.
pub type Solution = BTreeMap<Unknown, Value>;

#[derive(Default)]
pub struct Unknowns {
    pub variables: BTreeMap<Unknown, Variable>,
    axioms: BTreeSet<Term>,
    /// What a call may do and seldom does, beside its flags.
    pub oddities: BTreeSet<Term>,
}

pub struct Variable {
    pub term: Term,
    /// What rules compare it with.
    pub hints: BTreeSet<Hint>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    Number(i64),
    /// The pieces between a pattern's wildcards.
    Text(Vec<String>),
}

impl Unknowns {
    pub fn variable(&mut self, unknown: Unknown, kind: TermType) -> &mut Variable {
        self.variables.entry(unknown).or_insert_with_key(|unknown| Variable {
            term: Term::Var(TermVar { id: format!("{unknown:?}").into(), ty: kind }),
            hints: BTreeSet::new(),
        })
    }

    pub fn truth(&mut self, unknown: Unknown) -> Term {
        self.variable(unknown, TermType::Bool).term.clone()
    }

    pub fn flag(&mut self, place: Place, flag: Flag) -> Term {
        self.truth(Unknown::Flag(place, flag))
    }

    pub fn unsaid(&mut self, place: Place, what: impl Into<String>) -> Term {
        self.flag(place, Flag::Unsaid(what.into()))
    }

    pub fn incidental(&mut self, place: Place, what: impl Into<String>) -> Term {
        self.flag(place, Flag::Incidental(what.into()))
    }

    pub fn assume(&mut self, axiom: Term) {
        self.axioms.insert(axiom);
    }

    pub fn axioms(&self) -> Term {
        all(&self.axioms)
    }
}

/// The solver's type for one in Cedar's JSON schema format. `None` for a record.
pub fn type_of(schema: &Json) -> Option<TermType> {
    let extension = |xty| Some(TermType::Ext { xty });
    match schema.get("name").or(schema.get("type"))?.as_str()? {
        "String" => Some(TermType::String),
        "Boolean" => Some(TermType::Bool),
        "Long" => Some(TermType::Bitvec { n: SIXTY_FOUR }),
        "Set" => Some(TermType::set_of(type_of(schema.get("element")?)?)),
        "decimal" => extension(ExtType::Decimal),
        "datetime" => extension(ExtType::DateTime),
        "duration" => extension(ExtType::Duration),
        _ => None,
    }
}

/// A decimal in ten-thousandths, a time in milliseconds, and any other term as it is.
pub fn plain(term: &Term) -> Term {
    match term.type_of() {
        TermType::Ext { xty: ExtType::Decimal } => factory::ext_decimal_val(term.clone()),
        TermType::Ext { xty: ExtType::DateTime } => factory::ext_datetime_val(term.clone()),
        TermType::Ext { xty: ExtType::Duration } => factory::ext_duration_val(term.clone()),
        _ => term.clone(),
    }
}
