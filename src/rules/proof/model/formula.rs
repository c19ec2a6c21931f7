//! Logic over the solver's terms.

use std::borrow::Borrow;

pub use cedar_policy_symcc::term::Term;
use cedar_policy_symcc::term::TermPrim;
use cedar_policy_symcc::term_factory as factory;

pub const TRUE: Term = Term::Prim(TermPrim::Bool(true));
pub const FALSE: Term = Term::Prim(TermPrim::Bool(false));

pub fn all(terms: impl IntoIterator<Item = impl Borrow<Term>>) -> Term {
    balanced(&Vec::from_iter(terms), factory::and).unwrap_or(TRUE)
}

pub fn any(terms: impl IntoIterator<Item = impl Borrow<Term>>) -> Term {
    balanced(&Vec::from_iter(terms), factory::or).unwrap_or(FALSE)
}

pub fn not(term: &Term) -> Term {
    factory::not(term.clone())
}

pub fn unless(term: &Term, exception: &Term) -> Term {
    all([term, &not(exception)])
}

pub fn implies(premise: &Term, consequence: &Term) -> Term {
    any([&not(premise), consequence])
}

pub fn equal(one: &Term, other: &Term) -> Term {
    factory::eq(one.clone(), other.clone())
}

pub fn text(text: &str) -> Term {
    Term::Prim(TermPrim::String(text.into()))
}

pub fn between(least: i64, number: &Term, most: i64) -> Term {
    all([factory::bvsle(least.into(), number.clone()), factory::bvsle(number.clone(), most.into())])
}

/// At each index below `limit`, whether more than that many of the terms hold.
pub fn more_than(terms: &[Term], limit: usize) -> Vec<Term> {
    terms.iter().fold(vec![FALSE; limit], |counts, term| {
        let one_fewer = [TRUE].into_iter().chain(counts.clone());
        counts.iter().zip(one_fewer).map(|(already, fewer)| any([already, &all([&fewer, term])])).collect()
    })
}

/// Terms are walked by recursion, so a long list must not make a deep one.
fn balanced(terms: &[impl Borrow<Term>], join: fn(Term, Term) -> Term) -> Option<Term> {
    match terms {
        [] => None,
        [only] => Some(only.borrow().clone()),
        _ => {
            let (left, right) = terms.split_at(terms.len() / 2);
            Some(join(balanced(left, join)?, balanced(right, join)?))
        }
    }
}
