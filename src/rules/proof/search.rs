//! Asks the solver for the plainest and most readable values first, until some make a real example.

use cedar_policy_symcc::term_factory as factory;
use cedar_policy_symcc::term_type::TermType;
use cedar_policy_symcc::type_abbrevs::ExtType;

use super::model::formula::{TRUE, Term, all, any, between, equal, implies, more_than, not, text};
use super::model::unknowns::{self, Attribute, Flag, Hint, Place, Solution, Unknown, Unknowns, Variable};
use super::pair::{Pair, Side};
use super::samples;
use super::solver::{Solver, SolverError};
use crate::findings::Risk;

/// Up to this many oddities are allowed one by one, and then any number.
const LEVELS: usize = 5;
/// How many solutions are tried that turn out to be no real call.
const MAX_TRIES: usize = 8;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
/// History is kept no longer.
const OLDEST: i64 = 90 * DAY;

pub struct Search<'a> {
    unknowns: &'a Unknowns,
    /// What an example can say.
    sayable: Term,
    readable: Term,
    oddities: Vec<Term>,
}

impl<'a> Search<'a> {
    pub fn new(pair: &Pair, unknowns: &'a Unknowns, more_oddities: &[Term]) -> Self {
        let mut oddities = Vec::from_iter(unknowns.oddities.iter().flat_map(|it| [it.clone(), it.clone()]));
        oddities.extend_from_slice(more_oddities);
        for (unknown, Variable { term, .. }) in &unknowns.variables {
            let weight = match unknown {
                Unknown::Flag(_, Flag::Unsaid(_)) | Unknown::Has(..) | Unknown::Value(..) => 0,
                Unknown::Flag(_, Flag::Failed | Flag::Unchecked | Flag::NoEstimate | Flag::ReadsBack) => 2,
                Unknown::Flag(_, Flag::Lesser(_)) => 2,
                Unknown::Flag(..) => 1,
            };
            oddities.extend(std::iter::repeat_n(term.clone(), weight));
        }
        let each = || unknowns.variables.iter();
        let sayable = all(each().map(|(unknown, variable)| sayable(pair, unknowns, unknown, &variable.term)));
        let readable = all(each().map(|(unknown, variable)| readable(unknowns, unknown, variable)));
        Self { unknowns, sayable, readable, oddities }
    }

    pub async fn run<T>(
        &self,
        solver: &mut Solver,
        goal: &Term,
        example: impl Fn(&Solution) -> Option<T>,
    ) -> Result<Option<T>, SolverError> {
        let limits = Vec::from_iter(more_than(&self.oddities, LEVELS).iter().map(not).chain([TRUE]));
        for readable in [&self.readable, &TRUE] {
            let (mut goal, mut tries) = (all([goal, &self.sayable, readable]), 0);
            if !solver.is_possible(self.unknowns, &goal).await? {
                continue;
            }
            for limit in &limits {
                while tries < MAX_TRIES
                    && let Some((solution, odd)) =
                        solver.solve(self.unknowns, &all([&goal, limit]), &self.oddities).await?
                {
                    if let Some(found) = example(&solution) {
                        return Ok(Some(found));
                    }
                    // The next must be odd in another way.
                    let same = all(self.oddities.iter().zip(odd).map(|(term, holds)| equal(term, &holds.into())));
                    (goal, tries) = (all([goal, not(&same)]), tries + 1);
                }
            }
        }
        Ok(None)
    }
}

fn sayable(pair: &Pair, unknowns: &Unknowns, unknown: &Unknown, term: &Term) -> Term {
    match unknown {
        Unknown::Flag(_, Flag::Unsaid(_)) => not(term),
        Unknown::Flag(_, Flag::Finding(risk)) if samples::values_with(*risk).is_empty() => {
            implies(term, &(*risk == Risk::ChangesRuleTag).into())
        }
        // Two histories that differ may still be tied to each other, in a way that nothing here knows.
        Unknown::Has(_, Attribute::Since(history)) => {
            let is_tied = |side: Side| pair.own_histories(side.other()).next().is_some();
            // The one that was dropped or renamed is known: it is there until the new rules are loaded.
            let mut keepers = pair.keepers(*history).filter(|(_, id)| pair.has_id(Side::New, id));
            let is_apart = keepers.any(|(side, id)| is_tied(side) && pair.own_histories(side).any(|own| own == id));
            implies(term, &(!is_apart).into())
        }
        Unknown::Value(_, Attribute::Since(_)) => between(1, &unknowns::plain(term), OLDEST),
        Unknown::Value(_, Attribute::Context(name)) if name == "cost" => between(0, term, u32::MAX.into()),
        // What is yet to be made has no tags, maker or history.
        Unknown::Value(place, Attribute::Resource(name)) if name == "new" => {
            let exists = unknowns.variables.iter().filter_map(|(unknown, Variable { term, .. })| match unknown {
                Unknown::Has(own, _) if own == place => Some(term.clone()),
                Unknown::Value(own, Attribute::Resource(name)) if own == place => match name.as_str() {
                    "production" | "protected" => Some(term.clone()),
                    "createdBy" => Some(not(&equal(term, &text("")))),
                    _ => None,
                },
                _ => None,
            });
            implies(term, &not(&any(exists)))
        }
        _ => TRUE,
    }
}

/// That the variable has a usual value, or one that is made from what the rules compare it with.
fn readable(unknowns: &Unknowns, unknown: &Unknown, Variable { term, hints }: &Variable) -> Term {
    let Unknown::Value(_, attribute) = unknown else { return TRUE };
    let texts = || {
        let own = hints
            .iter()
            .filter_map(|it| if let Hint::Text(pieces) = it { Some(samples::filled(pieces)) } else { None });
        let name = match attribute {
            Attribute::Agent => "agent",
            Attribute::Context(name) | Attribute::Resource(name) => name,
            _ => "",
        };
        Vec::from_iter(own.chain(samples::usual(name)).map(|it| text(&it)))
    };
    let one_of = |term: &Term, values: Vec<Term>| any(values.iter().map(|value| equal(term, value)));
    match term.type_of() {
        _ if matches!(attribute, Attribute::Other(_)) => TRUE,
        TermType::String => {
            let agent = unknowns.variables.get(&Unknown::Value(Place::Call, Attribute::Agent));
            let agent = agent.filter(|_| *attribute != Attribute::Agent).map(|agent| agent.term.clone());
            one_of(term, texts().into_iter().chain(agent).collect())
        }
        TermType::Set { ty } if *ty == TermType::String => {
            factory::set_subset(term.clone(), factory::set_of(texts(), TermType::String))
        }
        TermType::Bitvec { .. } => {
            let numbers =
                hints.iter().filter_map(|it| if let Hint::Number(number) = it { Some(*number) } else { None });
            let near = numbers.flat_map(|number| [-1, 0, 1].map(|step| number.saturating_add(step)));
            one_of(term, near.chain([1]).map(Term::from).collect())
        }
        TermType::Ext { xty: ExtType::Duration } => {
            let minutes = [1, 10, 45, 90, 3 * 60, 18 * 60, 36 * 60, 3 * 24 * 60, 10 * 24 * 60, 45 * 24 * 60];
            one_of(&unknowns::plain(term), minutes.map(|minutes| Term::from(minutes * MINUTE)).to_vec())
        }
        TermType::Ext { xty: ExtType::Decimal } => between(0, &unknowns::plain(term), 1 << 32),
        // From 2000 to 2100.
        TermType::Ext { xty: ExtType::DateTime } => between(10_957 * DAY, &unknowns::plain(term), 47_482 * DAY),
        _ => TRUE,
    }
}
