//! The list of changes in words. The terminal, the web console and Markdown all draw these, so they cannot differ.
//!
//! The text is raw: whoever draws it passes it through `text::visible`.

use std::collections::BTreeSet;

use super::rows::literal;
use crate::action::{ActionId, account_title, leaves};
use crate::facts::{Effect, Estimate, Extent, Reversal};
use crate::recipes::Fate;
use crate::text::{and_more, clipped, counted};
use crate::undo::listing::{Asked, Authority, Calls, Cost, Later, Listing, Member, Resource, Setting};

pub struct Group {
    pub kind: Kind,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unknown,
    Created,
    Changed,
    Deleted,
    Executed,
    Other,
}

pub struct Entry {
    pub title: String,
    /// Unless it is free.
    pub cost: Option<String>,
    pub rows: Vec<String>,
    /// Which agent, where, and who allowed it.
    pub by: String,
    /// `None` for calls that changed no resource.
    pub undo: Option<Reversal>,
    pub actions: Vec<ActionId>,
}

const MAX_VALUE: usize = 200;
const FEW: usize = 3;

/// What needs a person comes first.
pub fn groups(listing: &Listing) -> Vec<Group> {
    let has_many = accounts(listing).len() > 1;
    let resources =
        |fate| listing.resources.iter().filter(|it| it.change == fate).map(|it| resource(it, has_many)).collect();
    let work = |all: &[Calls]| all.iter().map(|it| calls(it, has_many)).collect();
    let groups: [(Kind, Vec<Entry>); 6] = [
        (Kind::Unknown, work(&listing.unknown)),
        (Kind::Created, resources(Fate::Created)),
        (Kind::Changed, resources(Fate::Changed)),
        (Kind::Deleted, resources(Fate::Deleted)),
        (Kind::Executed, work(&listing.executed)),
        (Kind::Other, work(&listing.other)),
    ];
    groups
        .into_iter()
        .filter(|(_, entries)| !entries.is_empty())
        .map(|(kind, entries)| Group { kind, entries })
        .collect()
}

/// It holds only counts and fixed words.
pub fn headline(listing: &Listing) -> String {
    let fates = [(Fate::Created, "created"), (Fate::Changed, "changed"), (Fate::Deleted, "deleted")];
    let counts = fates.into_iter().filter_map(|(fate, word)| {
        let count: usize =
            listing.resources.iter().filter(|it| it.change == fate).map(|it| it.parts.unwrap_or(1)).sum();
        (count > 0).then(|| format!("{count} {word}"))
    });
    let sum = |all: &[Calls]| Some(all.iter().map(|it| it.count).sum::<u64>()).filter(|count| *count > 0);
    let work = [
        sum(&listing.unknown).map(|count| counted(count, "unknown outcome")),
        sum(&listing.executed).map(|count| format!("{} of code", counted(count, "run"))),
        sum(&listing.other).map(|count| counted(count, "other call")),
    ];
    match Vec::from_iter(counts.chain(work.into_iter().flatten())).join(", ") {
        all if all.is_empty() => "No changes.".into(),
        all => all + ".",
    }
}

/// It holds only sums and fixed words. There is none where nothing was made or changed.
pub fn total(Listing { monthly_cost: cost, resources, .. }: &Listing) -> Option<String> {
    let saves = resources.iter().any(|it| it.change == Fate::Deleted);
    let saves = if saves { " What was deleted is not subtracted." } else { "" };
    (!cost.known || resources.iter().any(|it| it.monthly_cost.is_some())).then(|| match cost.cents {
        0 if !cost.known => "Estimated cost: not known.".into(),
        _ if !cost.known => format!("Estimated cost: not known, and {}.{saves}", price(cost)),
        _ => format!("Estimated cost: {} at list prices, without usage charges.{saves}", price(cost)),
    })
}

impl Kind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Unknown => "Unknown outcomes",
            Self::Created => "Created",
            Self::Changed => "Changed",
            Self::Deleted => "Deleted",
            Self::Executed => "Code that was run",
            Self::Other => "Sends and other work",
        }
    }

    /// What holds for all its entries.
    pub fn remark(self) -> &'static str {
        match self {
            Self::Unknown => "These were sent, and may or may not have taken effect.",
            Self::Executed => "What it did is not known, and cannot be undone.",
            Self::Other => "These cannot be undone.",
            _ => "",
        }
    }
}

impl Entry {
    pub fn can_be_undone(&self) -> bool {
        self.undo.as_ref().is_some_and(|it| it.extent != Extent::None)
    }

    /// All of them, or none: a part would undo only a part.
    pub fn few_actions(&self) -> &[ActionId] {
        if self.actions.len() <= 20 { &self.actions } else { &[] }
    }
}

fn accounts(listing: &Listing) -> BTreeSet<&String> {
    let work = listing.unknown.iter().chain(&listing.executed).chain(&listing.other);
    listing.resources.iter().map(|it| &it.account).chain(work.map(|it| &it.account)).collect()
}

fn resource(it: &Resource, names_account: bool) -> Entry {
    let title = match it.parts {
        Some(count) if it.name.is_empty() => format!("{count} × {}", it.kind),
        Some(count) => format!("{count} × {} in {}", it.kind, it.name),
        None => format!("{} {}", it.kind, it.name),
    };
    let cost = it.monthly_cost.as_ref().filter(|cost| **cost != Cost::FREE);
    let rows = (it
        .differences
        .iter()
        .map(setting)
        .chain(it.asked.iter().map(asked))
        .chain(it.members.iter().map(member)))
    .chain(it.omitted.map(|count| format!("and {count} more")))
    .chain(
        (!it.changed_by.is_empty() && it.change != Fate::Deleted).then(|| format!("with {}", it.changed_by.join(", "))),
    )
    .chain(it.notes.iter().cloned())
    .chain(it.later.iter().map(later))
    .chain(cost.and_then(|cost| Some(format!("no price: {}", and_more(cost.unpriced.first()?, cost.unpriced.len())))));
    Entry {
        title,
        cost: cost.map(|cost| if cost.cents == 0 { "cost not known".into() } else { price(cost) }),
        rows: rows.collect(),
        by: by(&it.agents, &it.region, place(&it.account, &it.account_name, names_account), &it.allowed_by),
        undo: Some(it.undo.clone()),
        actions: it.actions.clone(),
    }
}

fn calls(it: &Calls, names_account: bool) -> Entry {
    let count = if it.count > 1 { format!("{} × ", it.count) } else { String::new() };
    let on =
        it.kind.as_ref().zip(it.name.as_ref()).map(|(kind, name)| format!(" on {kind} {name}")).unwrap_or_default();
    let (agents, allowed) = (std::slice::from_ref(&it.agent), std::slice::from_ref(&it.allowed_by));
    Entry {
        title: format!("{count}{}{on}", it.operation),
        cost: None,
        rows: Vec::new(),
        by: by(agents, &it.region, place(&it.account, &it.account_name, names_account), allowed),
        undo: None,
        actions: vec![it.action],
    }
}

fn price(cost: &Cost) -> String {
    Estimate { lines: vec![(String::new(), cost.cents)], gaps: cost.unpriced.clone(), unchanged: 0 }.total()
}

fn setting(Setting { field, from, to, meaning, .. }: &Setting) -> String {
    let [from, to] = [from, to].map(|value| value.as_ref().map(|it| clipped(&literal(it), MAX_VALUE).into_owned()));
    match (from, to, meaning) {
        (_, to, Some(meaning)) => format!("{} {field}: {meaning}", if to.is_some() { '+' } else { '-' }),
        (Some(from), Some(to), _) => format!("{field}: {from} → {to}"),
        (None, Some(to), _) => format!("+ {field}: {to}"),
        (from, None, _) => format!("- {field}: {}", from.unwrap_or_default()),
    }
}

fn asked(Asked { operation, params }: &Asked) -> String {
    let values = Vec::from_iter(leaves(params).into_iter().map(|(key, value)| format!(", {key} = {}", literal(value))));
    format!("asked for, and not seen afterwards: {operation}{}", clipped(&values.concat(), 2 * MAX_VALUE))
}

fn member(Member { change, kind, logical_id, properties, retained, .. }: &Member) -> String {
    let verb = match change {
        Effect::Add => "added",
        Effect::Import => "imported",
        Effect::Change => "changed",
        Effect::ChangeOrReplace => "changed or replaced",
        Effect::Replace => "replaced",
        Effect::Delete if *retained => "let go of, and left in place,",
        Effect::Delete => "deleted",
    };
    format!("{verb} {logical_id} ({kind}){}{}", if properties.is_empty() { "" } else { ": " }, properties.join(", "))
}

fn later(Later { change, agent, action }: &Later) -> String {
    format!("{agent} has {} it since, in action {action}", if *change == Fate::Deleted { "deleted" } else { "changed" })
}

/// An account with no name is told only among others.
fn place(id: &str, name: &str, is_among_others: bool) -> Option<String> {
    (is_among_others || !name.is_empty()).then(|| account_title(id, name))
}

fn by(agents: &[String], region: &str, account: Option<String>, allowed: &[Authority]) -> String {
    let account = account.map(|account| format!(" of account {account}")).unwrap_or_default();
    let first = Vec::from_iter(allowed.iter().take(FEW).map(authority)).join("; ");
    format!(
        "by {} in {region}{account}, {}",
        agents.join(", "),
        and_more(&first, allowed.len().saturating_sub(FEW - 1))
    )
}

fn authority(authority: &Authority) -> String {
    match authority {
        Authority::Rule { rules } if rules.len() > 1 => format!("allowed by the rules {}", rules.join(", ")),
        Authority::Rule { rules } => format!("allowed by the rule {}", rules.concat()),
        Authority::Approval { approvers } if approvers.is_empty() => "allowed by an earlier approval".into(),
        Authority::Approval { approvers } => format!("approved by {}", approvers.join(" and ")),
        Authority::Grant { id, given_by } => format!("under grant {id} from {given_by}"),
        Authority::Plan { id, approvers } => format!("in plan {id}, approved by {}", approvers.join(" and ")),
    }
}
