//! Who made each resource. A record is written in the transaction that settles its create.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::ledger::unless_bad;
use super::{Action, ActionId, Case};
use crate::catalog::{self, Class};
use crate::facts::{Creation, Fact, Facts, Target};
use crate::recipes::{self, Binding, Made};
use crate::store::{StoreError, Table, Tx, View};

/// The release that made something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maker {
    pub agent: String,
    pub account: String,
    pub region: String,
    pub action: ActionId,
    /// When the call was sent.
    pub sent: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<ActionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<ActionId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ownership {
    pub maker: Maker,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub arn: String,
    pub binding: Binding,
    /// When it was recorded.
    pub at: Timestamp,
}

/// By [`recipes::resource_key`].
const OWNED: Table<Ownership> = Table::new("owned");
/// By agent: how many it has ever made.
const COUNTS: Table<u64> = Table::new("owned-count");
/// By `agent/place`, in a ring: the key of each, and its action.
const ORDER: Table<(String, ActionId)> = Table::new("owned-order");

/// An agent owns no more than the latest so many that it made.
const MAX_OWNED: u64 = if cfg!(test) { 8 } else { 100_000 };
/// For so long, AWS may say of a new resource that it is not there.
const LAG: SignedDuration = SignedDuration::from_mins(1);
/// A create that is sent so soon after another may have been judged before AWS showed that one.
const RACE: SignedDuration = SignedDuration::from_secs(10);

impl Maker {
    /// `None` for an action that is not out.
    pub fn of(Action { id, case, flight, .. }: &Action) -> Option<Self> {
        let flight = flight.as_ref()?;
        let (agent, account, region) = (case.agent.clone(), case.account.clone(), case.region.clone());
        Some(Self {
            agent,
            account,
            region,
            action: *id,
            sent: flight.sent,
            grant: flight.grant,
            plan: flight.plan.map(|used| used.plan),
        })
    }
}

/// Parts are left out. What is not bound is nobody's, and may stand where another agent's once did.
pub fn record(tx: &mut Tx<'_>, maker: &Maker, made: &[Made]) -> Result<(), StoreError> {
    for Made { target, binding, .. } in made.iter().filter(|made| !made.is_part()) {
        let Some(key) = recipes::resource_key(target, &maker.account, &maker.region) else { continue };
        let Some(binding) = binding.clone() else {
            take_name(tx, maker, &key)?;
            continue;
        };
        // Two agents may each have found the name free, and AWS have said yes to both. Then it is nobody's.
        let is_rival = |other: &Ownership| {
            other.maker.agent != maker.agent
                && maker.sent.duration_since(other.at) < RACE
                && !other.binding.gives_way_to(&binding)
        };
        if unless_bad(tx.view().get(&OWNED, &key))?.as_ref().is_some_and(is_rival) {
            tx.remove(&OWNED, &key)?;
            continue;
        }
        make_room(tx, maker, &key)?;
        let (kind, name, arn) = (target.kind.clone(), target.name.clone(), target.arn.clone());
        tx.put(&OWNED, &key, &Ownership { maker: maker.clone(), kind, name, arn, binding, at: tx.now() })?;
    }
    Ok(())
}

/// Ends another agent's record that has only the name to go by, since `maker` may have made something under it.
pub(super) fn take_name(tx: &mut Tx<'_>, maker: &Maker, key: &str) -> Result<(), StoreError> {
    let is_stale = |other: Ownership| other.maker.agent != maker.agent && other.binding == Binding::Name;
    if unless_bad(tx.view().get(&OWNED, key))?.is_some_and(is_stale) { tx.remove(&OWNED, key) } else { Ok(()) }
}

/// For a call that has succeeded: what it deleted is nobody's.
pub(super) fn end(tx: &mut Tx<'_>, case: &Case) -> Result<(), StoreError> {
    let Some(facts) = case.facts.as_ref().filter(|_| case.classes.contains(Class::Destroy)) else { return Ok(()) };
    let ended = catalog::operation(&case.operation).map(|op| recipes::ended(op, || case.call(), &case.account, facts));
    ended.iter().flatten().try_for_each(|key| tx.remove(&OWNED, key))
}

/// Whether a resource with this key came through the gateway, as far as its name tells.
pub fn is_owned(view: &View<'_>, key: &str) -> Result<bool, StoreError> {
    Ok(unless_bad(view.get(&OWNED, key))?.is_some())
}

/// Says of each target who made it. They must have been looked up with their identities.
pub fn add_creators(view: &View<'_>, facts: &mut Facts, account: &str, region: &str) -> Result<(), StoreError> {
    // The objects of a call are in one bucket.
    let mut last: Option<(String, Option<Ownership>)> = None;
    let makes_stack = facts.inspection.as_ref().is_some_and(|inspection| inspection.makes_stack);
    for target in &mut facts.targets {
        let whole = outermost(target);
        let Some(key) = recipes::resource_key(whole, account, region) else { continue };
        if last.as_ref().is_none_or(|(known, _)| *known != key) {
            last = Some((key.clone(), unless_bad(view.get(&OWNED, &key))?));
        }
        let owned = last.as_ref().and_then(|(_, owned)| owned.as_ref()).filter(|it| it.is_of(whole, view.now()));
        let owned = owned.filter(|it| !matches!(it.binding, Binding::Draft(_)) || makes_stack || is_in_review(whole));
        target.created = owned.map(|owned| owned.creation(!std::ptr::eq(whole, target)).into());
    }
    facts.has_creators = true;
    Ok(())
}

impl Ownership {
    fn is_of(&self, target: &Target, now: Timestamp) -> bool {
        let is_there = match &target.fact {
            Fact::Found(found) => self.binding.fits(found),
            Fact::Absent => now.duration_since(self.at) < LAG,
            _ => false,
        };
        is_there && recipes::is_same_type(&self.kind, target)
    }

    fn creation(&self, of_whole: bool) -> Creation {
        let Maker { agent, action, grant, plan, .. } = &self.maker;
        let [grant, plan] = [grant, plan].map(|id| id.map(|id| id.to_string()));
        Creation { by: agent.clone(), at: self.at, action: action.to_string(), grant, plan, of_whole }
    }
}

fn is_in_review(stack: &Target) -> bool {
    stack.fact.resource().is_some_and(Binding::is_in_review)
}

fn outermost(target: &Target) -> &Target {
    target.fact.resource().and_then(|resource| resource.whole.0.as_deref()).map_or(target, outermost)
}

/// Gives `key` the next place in its agent's ring, and drops the record that had it.
fn make_room(tx: &mut Tx<'_>, maker: &Maker, key: &str) -> Result<(), StoreError> {
    let count = unless_bad(tx.view().get(&COUNTS, &maker.agent))?.unwrap_or(0);
    let place = format!("{}/{}", maker.agent, count % MAX_OWNED);
    if let Some((oldest, action)) = unless_bad(tx.view().get(&ORDER, &place))?
        && unless_bad(tx.view().get(&OWNED, &oldest))?.is_none_or(|owned| owned.maker.action == action)
    {
        tx.remove(&OWNED, &oldest)?;
    }
    tx.put(&ORDER, &place, &(key.to_owned(), maker.action))?;
    tx.put(&COUNTS, &maker.agent, &count.wrapping_add(1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action::Ids;
    use crate::clock::Clock;
    use crate::facts::{Resource, Role};
    use crate::store::testing::Disk;

    fn topic(number: u64) -> Target {
        let (name, fact) = (number.to_string(), Fact::Found(Resource::default()));
        let arn = format!("arn:aws:sns:eu-west-1:111111111111:{name}");
        Target {
            kind: "sns:topic".into(),
            name,
            arn,
            role: Role::Subject,
            fact,
            tier: None,
            created: None,
            production: false,
        }
    }

    #[tokio::test]
    async fn an_agent_owns_the_latest_that_it_made_and_never_crowds_out_another() {
        let (clock, ids) = (Clock::default(), Ids::new().unwrap());
        let store = Disk::default().store(&clock).unwrap();
        // The other agent makes topic 0 again, once the first agent's is gone.
        let first = [("busy", 0), ("other", 0)].into_iter();
        for (agent, number) in first.chain((1..=MAX_OWNED + 2).map(|number| ("busy", number))) {
            clock.advance(RACE * 2);
            let (agent, account, region) = (agent.into(), "111111111111".into(), "eu-west-1".into());
            let (sent, action) = (clock.now(), ids.next(clock.now()));
            let maker = Maker { agent, account, region, action, sent, grant: None, plan: None };
            store.transact(move |tx| record(tx, &maker, Made::found(topic(number)).as_slice())).await.unwrap();
        }
        let mut facts = Facts { targets: (0..=3).map(topic).collect(), ..Facts::default() };
        store.view(|view| add_creators(view, &mut facts, "111111111111", "eu-west-1")).unwrap();
        let creators = facts.targets.iter().map(|target| target.created.as_ref().map(|created| created.by.as_str()));
        assert_eq!(Vec::from_iter(creators), [Some("other"), None, None, Some("busy")]);
        assert_eq!(store.view(|view| view.scan(&OWNED, "")).unwrap().len() as u64, MAX_OWNED + 1);
    }
}
