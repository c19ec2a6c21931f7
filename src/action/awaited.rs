//! Creates that have succeeded, and of which AWS is still making more.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::ledger::unless_bad;
use super::ownership::{self, Maker};
use super::{Action, Case};
use crate::catalog::Op;
use crate::facts::STACK;
use crate::recipes::{self, Binding, Made};
use crate::store::{Lapsing, StoreError, Tx, View};
use crate::{catalog, stacks};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub maker: Maker,
    /// The agent key that sent it.
    pub key: String,
    /// By AWS's clock, the earliest that the call can have taken effect.
    pub since: Timestamp,
    /// The stack's id, or the new resource's name.
    pub name: String,
    pub what: What,
    until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum What {
    Members(stacks::Awaited),
    /// Of a resource of this type, but for those that the call named.
    Companions {
        kind: String,
        named: Vec<String>,
    },
}

/// By `account/region/name`.
const AWAITED: Lapsing<Awaited> = Lapsing::new("awaited");

const LONGEST_DEPLOYMENT: SignedDuration = SignedDuration::from_hours(6);
/// Later than this, what is attached to an instance may as well be somebody else's.
const LONGEST_START: SignedDuration = SignedDuration::from_mins(2);

pub fn may_create(op: Op) -> bool {
    recipes::may_make(op) || recipes::may_make_undoable(op) || stacks::deploys(op)
}

/// Records what a successful action made, and notes what more to look for.
pub fn note(tx: &mut Tx<'_>, action: &Action, Creations { made, since, .. }: &Creations) -> Result<(), StoreError> {
    let Some(maker) = Maker::of(action) else { return Ok(()) };
    let (case, mut all) = (&action.case, Vec::new());
    let op = catalog::operation(&case.operation);
    let deploys = op.is_some_and(stacks::deploys);
    ownership::record(tx, &maker, &with_stack(made, case))?;
    ownership::record(tx, &maker, &Vec::from_iter(op.into_iter().flat_map(|op| Made::perhaps(op, case.targets()))))?;
    for key in case.facts.iter().flat_map(|facts| &facts.inspection).flat_map(|it| &it.free_names) {
        ownership::take_name(tx, &maker, key)?;
    }
    let members = case.facts.iter().flat_map(|facts| &facts.inspection).map(stacks::awaited).find(|it| !it.is_empty());
    let stack = made.iter().map(|made| &made.target).chain(case.targets()).find(|target| target.kind == STACK);
    if let Some((members, stack)) = members.zip(stack).filter(|_| deploys) {
        let name = if stack.arn.is_empty() { &stack.name } else { &stack.arn };
        all.push((name, What::Members(members), LONGEST_DEPLOYMENT));
    }
    for target in made.iter().map(|made| &made.target).filter(|target| recipes::has_companions(&target.kind)) {
        let named = case.targets().iter().map(|target| target.name.clone()).collect();
        all.push((&target.name, What::Companions { kind: target.kind.clone(), named }, LONGEST_START));
    }
    all.into_iter().try_for_each(|(name, what, lifetime)| {
        let (key, until) = (action.key.clone(), crate::clock::later(tx.now(), lifetime));
        save(tx, Awaited { maker: maker.clone(), key, since: *since, name: name.clone(), what, until })
    })
}

/// A stack belongs to whoever first deploys something there. Until then it is only its drafter's draft.
pub fn with_stack(made: &[Made], case: &Case) -> Vec<Made> {
    let (mut made, deploys) = (made.to_vec(), catalog::operation(&case.operation).is_some_and(stacks::deploys));
    for stack in made.iter_mut().filter(|made| made.target.kind == STACK && !deploys) {
        stack.binding = match stack.binding.take() {
            Some(Binding::Identity(id)) => Some(Binding::Draft(id)),
            _ => None,
        };
    }
    let is_first = deploys && case.facts.iter().flat_map(|facts| &facts.inspection).any(|it| it.makes_stack);
    let first = case.targets().iter().find(|target| is_first && target.kind == STACK);
    made.extend(first.cloned().and_then(Made::found));
    made
}

/// What a successful call is known to have made.
pub struct Creations {
    pub made: Vec<Made>,
    pub since: Timestamp,
    /// The answer is of something that was there before.
    pub is_old: bool,
}

/// In one account and region, or in all.
pub fn all(view: &View<'_>, place: Option<(&str, &str)>) -> Result<Vec<Awaited>, StoreError> {
    view.recall_all(&AWAITED, &place.map(|(account, region)| format!("{account}/{region}/")).unwrap_or_default())
}

/// Records what was found of `before`, unless somebody else has since. `rest` is what is still awaited.
pub fn settle(tx: &mut Tx<'_>, before: &Awaited, made: &[Made], rest: Option<What>) -> Result<(), StoreError> {
    if unless_bad(tx.view().recall(&AWAITED, &before.row()))?.as_ref() != Some(before) {
        return Ok(());
    }
    ownership::record(tx, &before.maker, made)?;
    match rest {
        Some(what) => save(tx, Awaited { what, ..before.clone() }),
        None => tx.forget(&AWAITED, &before.row()),
    }
}

fn save(tx: &mut Tx<'_>, awaited: Awaited) -> Result<(), StoreError> {
    let lifetime = awaited.until.duration_since(tx.now());
    tx.keep(&AWAITED, &awaited.row(), awaited, lifetime)
}

impl Awaited {
    fn row(&self) -> String {
        format!("{}/{}/{}", self.maker.account, self.maker.region, self.name)
    }
}
