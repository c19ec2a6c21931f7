//! The holds, in groups, and the UNKNOWNs. Only the cards that are drawn are read.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use axum::Json;
use axum::extract::Query;

use super::visit::{Frame, View, Visit};
use crate::action::{ActionId, Card, State};
use crate::console::Console;
use crate::console::api::{InAccount, blocking};
use crate::console::open::Kind;
use crate::console::sections::{self, Section, Tone};
use crate::gateway::{Access, AccessError};
use crate::text::visible;

#[derive(Template)]
#[template(path = "queue.html")]
struct Queue {
    frame: Frame,
    groups: Vec<Group>,
    more_groups: usize,
    is_one_group: bool,
    filter: InAccount,
}

#[derive(Template)]
#[template(path = "unknowns.html")]
struct Unknowns {
    frame: Frame,
    items: Vec<Item>,
    filter: InAccount,
}

struct Group {
    kind: Kind,
    count: usize,
    items: Vec<Item>,
}

struct Item {
    card: Card,
    /// `None` if they are too long for a list.
    details: Option<Vec<Section>>,
}

const GROUPS_SHOWN: usize = 40;
const SHOWN_OF_EACH: usize = 5;
const SHOWN_OF_ONE: usize = 250;
const DETAIL_BYTES: usize = 1200;

pub async fn queue(visit: Visit, Query(filter): Query<InAccount>) -> View {
    visit.view("queue", |console, frame| Queue::new(console, frame, None, filter)).await
}

pub async fn group(visit: Visit, Query(kind): Query<Kind>) -> View {
    visit.view("queue", move |console, frame| Queue::new(console, frame, Some(&kind), InAccount::default())).await
}

/// Every hold in a few words, by its id. Each view asks for this often, for its title and its notifications.
pub async fn open_holds(Visit { console, access }: Visit) -> Result<Json<BTreeMap<ActionId, String>>, AccessError> {
    let list = move || {
        let mut open = console.open.lock();
        open.catch_up(&access)?;
        let words = |kind: &Kind| visible(&format!("{} asks for {}", kind.caller(), kind.operation)).into_owned();
        Ok(Json(open.holds.iter().map(|(id, kind)| (*id, words(kind))).collect()))
    };
    blocking(list).await
}

pub async fn unknowns(visit: Visit, Query(filter): Query<InAccount>) -> View {
    let build = |console: &Console, frame: Frame| {
        let (account, open) = (frame.access.account_meant(filter.account.as_deref())?, console.open.lock());
        let wanted = open.unknowns.iter().filter(|(_, own)| account.as_ref().is_none_or(|it| own.contains(it)));
        let ids = Vec::from_iter(wanted.map(|(id, _)| *id).take(SHOWN_OF_ONE));
        drop(open);
        Ok(Unknowns {
            items: cards(&frame.access, &ids, State::Unknown)?.into_iter().map(Item::of).collect(),
            frame,
            filter,
        })
    };
    visit.view("unknowns", build).await
}

impl Queue {
    fn new(console: &Console, frame: Frame, only: Option<&Kind>, filter: InAccount) -> Result<Self, AccessError> {
        let (account, open) = (frame.access.account_meant(filter.account.as_deref())?, console.open.lock());
        let is_here = |kind: &Kind| account.as_ref().is_none_or(|it| [&kind.account, &kind.account_name].contains(&it));
        let mut kinds: HashMap<&Kind, Vec<ActionId>> = HashMap::new();
        for (id, kind) in open.holds.iter().filter(|(_, kind)| only.is_none_or(|only| only == *kind) && is_here(kind)) {
            kinds.entry(kind).or_default().push(*id);
        }
        let mut kinds: Vec<_> = kinds.into_iter().collect();
        kinds.sort_by_key(|(kind, ids)| (!kind.destroys, ids.first().copied()));
        let shown = if only.is_some() { SHOWN_OF_ONE } else { SHOWN_OF_EACH };
        let group = |(kind, ids): &(&Kind, Vec<ActionId>)| {
            let cards = cards(&frame.access, ids.get(..shown).unwrap_or(ids), State::HeldForReview)?;
            Ok(Group { kind: (*kind).clone(), count: ids.len(), items: cards.into_iter().map(Item::of).collect() })
        };
        let groups = kinds.iter().take(GROUPS_SHOWN).map(group).collect::<Result<Vec<_>, AccessError>>()?;
        Ok(Self { more_groups: kinds.len() - groups.len(), groups, frame, is_one_group: only.is_some(), filter })
    }
}

impl Group {
    fn query(&self) -> String {
        let Kind { agent, account, account_name, operation, destroys } = &self.kind;
        let pairs = [
            ("agent", agent),
            ("account", account),
            ("account_name", account_name),
            ("operation", operation),
            ("destroys", &destroys.to_string()),
        ];
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}

impl Item {
    fn of(card: Card) -> Self {
        let mut details = sections::sections(&card);
        details.retain(|section| section.tone != Tone::Context);
        let fits = details.iter().map(Section::size).sum::<usize>() <= DETAIL_BYTES;
        Self { card, details: fits.then_some(details) }
    }

    /// The list does not show enough for an approval.
    fn needs_its_card(&self) -> bool {
        self.details.is_none() || self.card.confirm.is_some() || self.card.state != State::HeldForReview
    }
}

fn cards(access: &Access, ids: &[ActionId], state: State) -> Result<Vec<Card>, AccessError> {
    let cards = ids.iter().filter_map(|id| access.open_card(*id).transpose()).collect::<Result<Vec<_>, _>>()?;
    Ok(cards.into_iter().filter(|card| card.listed_as() == state).collect())
}
