//! The log: a search form, and its results a turn at a time.

use askama::Template;
use axum::Json;
use serde::Deserialize;

use super::visit::{Frame, View, Visit, render};
use crate::action::review::Declined;
use crate::action::{ActionId, State};
use crate::console::api::blocking;
use crate::console::caption;
use crate::console::search::{Hits, LogSearch};
use crate::store::Cursor;

#[derive(Deserialize)]
pub struct SearchQuery {
    #[serde(default)]
    words: String,
    state: Option<State>,
    account: Option<String>,
    /// Go on with an earlier search from here.
    before: Option<Cursor>,
    /// The browser has what comes before this.
    after: Option<Cursor>,
    /// The actions that it has found, and that were still open.
    #[serde(default)]
    watched: Vec<ActionId>,
}

#[derive(Template)]
#[template(path = "log.html")]
struct SearchForm {
    frame: Frame,
}

#[derive(Template)]
#[template(path = "rows.html")]
struct SearchResults {
    found: Hits,
    start: Cursor,
}

const STATES: [State; 8] = {
    use State::*;
    [HeldForReview, Authorized, Rejected, Expired, Blocked, Succeeded, Failed, Unknown]
};

pub async fn log(visit: Visit) -> View {
    visit.view("log", |_, frame| Ok(SearchForm { frame })).await
}

pub async fn rows(visit: Visit, Json(wanted): Json<SearchQuery>) -> View {
    let log = visit.access.log();
    let search = move || {
        let account = visit.access.account_meant(wanted.account.as_deref())?;
        let search = LogSearch::new(&wanted.words, wanted.state, wanted.watched)
            .and_then(|search| search.within(account.as_deref()))
            .map_err(|error| Declined::Invalid(error.to_string()))?;
        let start = wanted.before.map_or_else(|| log.end(), Ok)?;
        let found = search.run(&log, start, wanted.after.unwrap_or_default(), |id| visit.access.open_state(id))?;
        render(&SearchResults { found, start })
    };
    blocking(search).await
}
