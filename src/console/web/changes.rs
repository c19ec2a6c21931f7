//! The list of changes, its Markdown, and the buttons that propose an undo.

use askama::Template;
use axum::Json;
use axum::extract::Query;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::visit::{Frame, View, Visit, render};
use crate::action::ActionId;
use crate::action::review::Declined;
use crate::clock::later;
use crate::console::api::blocking;
use crate::console::changes::{self, Entry, Group, Kind};
use crate::console::markdown;
use crate::gateway::{AccessError, UndoProposed};
use crate::text::and_more;
use crate::undo::Selector;
use crate::undo::listing::{Length, Listing};

/// As a form gives it, with empty text for what is not filled in.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filters {
    agent: String,
    account: String,
    plan: String,
    /// 0 for all that is kept.
    hours: Option<u16>,
    /// With spaces between them.
    ids: String,
}

#[derive(Template)]
#[template(path = "changes.html")]
struct Page {
    frame: Frame,
    filters: Filters,
    listing: Listing,
    groups: Vec<Group>,
    /// Why the filters select nothing.
    fault: Option<String>,
}

#[derive(Template)]
#[template(path = "markdown.html")]
struct Markdown {
    text: String,
}

const PERIODS: [(u16, &str); 4] =
    [(1, "Last hour"), (24, "Last 24 hours"), (168, "Last 7 days"), (0, "All that is kept")];
/// Of each group.
const MAX_ENTRIES: usize = 300;

pub async fn page(visit: Visit, Query(filters): Query<Filters>) -> View {
    let build = move |_: &_, frame: Frame| {
        let now = frame.access.now();
        // The form stays on the page, so that it can be put right.
        let (selector, fault) = match filters.selector(now) {
            Ok(selector) => (selector, None),
            Err(fault) => (Selector { since: Some(now), ..Selector::default() }, Some(fault.to_string())),
        };
        let listing = frame.access.changes(selector, Length::Brief)?;
        Ok(Page { groups: changes::groups(&listing), frame, filters, listing, fault })
    };
    visit.view("changes", build).await
}

pub async fn in_markdown(Visit { access, .. }: Visit, Json(filters): Json<Filters>) -> View {
    let listing = move || access.changes(filters.selector(access.now())?, Length::Brief);
    blocking(move || render(&Markdown { text: markdown::changes(&listing()?) })).await
}

/// Answers with the address of the undo's card.
pub async fn undo(Visit { access, .. }: Visit, Json(filters): Json<Filters>) -> Result<String, AccessError> {
    let why = match access.undo(filters.selector(access.now())?).await? {
        UndoProposed::Held(id) => return Ok(format!("#/actions/{id}")),
        UndoProposed::Nothing(reasons) => match reasons.first() {
            Some(first) => format!("none of it can be undone. {}", and_more(&first.to_string(), reasons.len())),
            None => "there is nothing to undo.".into(),
        },
    };
    Err(Declined::Invalid(why).into())
}

impl Filters {
    fn hours(&self) -> u16 {
        self.hours.unwrap_or(if self.plan.is_empty() && self.ids.is_empty() { 24 } else { 0 })
    }

    fn selector(&self, now: Timestamp) -> Result<Selector, Declined> {
        let id = |text: &str| text.parse::<ActionId>().map_err(|error| Declined::Invalid(error.to_string()));
        let [agent, account, plan] =
            [&self.agent, &self.account, &self.plan].map(|text| Some(text.trim()).filter(|it| !it.is_empty()));
        let since = match self.hours() {
            0 => Timestamp::UNIX_EPOCH,
            hours => later(now, -SignedDuration::from_hours(hours.into())),
        };
        let ids = self.ids.split_whitespace().map(id).collect::<Result<_, _>>()?;
        Ok(Selector {
            ids,
            agent: agent.map(str::to_owned),
            account: account.map(str::to_owned),
            since: Some(since),
            plan: plan.map(id).transpose()?,
        })
    }
}

impl Page {
    fn can_undo_any(&self) -> bool {
        self.groups.iter().flat_map(|group| &group.entries).any(Entry::can_be_undone)
    }

    /// With the one that the address names, if that is another.
    fn periods(&self) -> Vec<(u16, String)> {
        let hours = self.filters.hours();
        let own = PERIODS.iter().all(|it| it.0 != hours).then(|| (hours, format!("Last {hours} hours")));
        PERIODS.iter().map(|(hours, title)| (*hours, (*title).to_owned())).chain(own).collect()
    }

    fn tone(group: &Group) -> &'static str {
        match group.kind {
            Kind::Unknown => "unknown",
            Kind::Created => "created",
            Kind::Changed => "altered",
            Kind::Deleted => "deleted",
            Kind::Executed | Kind::Other => "work",
        }
    }

    fn ids(entry: &Entry) -> String {
        Vec::from_iter(entry.actions.iter().map(ActionId::as_str)).join(" ")
    }
}
