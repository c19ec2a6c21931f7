//! The web console. The page at `/` is the same for everyone; its script fetches each view from `/ui` with a session.

mod activity;
mod card;
mod changes;
mod escape;
mod forms;
mod log;
mod queue;
mod signing_in;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::routing::{get, post};
pub use escape::Visible;

use super::Console;
use super::sections::Section;

const SCRIPTS: [(&str, &str); 10] = [
    ("/card.js", include_str!("assets/card.js")),
    ("/changes.js", include_str!("assets/changes.js")),
    ("/console.js", include_str!("assets/console.js")),
    ("/forms.js", include_str!("assets/forms.js")),
    ("/gateway.js", include_str!("assets/gateway.js")),
    ("/holds.js", include_str!("assets/holds.js")),
    ("/keys.js", include_str!("assets/keys.js")),
    ("/log.js", include_str!("assets/log.js")),
    ("/page.js", include_str!("assets/page.js")),
    ("/redraw.js", include_str!("assets/redraw.js")),
];

/// How many of a section's rows come before its fold.
fn unfolded(section: &Section, folds: bool) -> usize {
    if folds && section.rows.len() > 60 { 20 } else { section.rows.len() }
}

pub fn routes() -> Router<Arc<Console>> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    let scripts = SCRIPTS.iter().map(|(path, text)| (*path, asset("text/javascript; charset=utf-8", text)));
    scripts
        .fold(Router::new(), |routes, (path, script)| routes.route(path, script))
        .route("/", asset("text/html; charset=utf-8", include_str!("assets/index.html")))
        .route("/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/api/sign-in-links", post(signing_in::link))
        .route("/ui/sign-in", post(signing_in::sign_in))
        .route("/ui/sign-out", post(signing_in::sign_out))
        .route("/ui/open-holds", get(queue::open_holds))
        .route("/ui/queue", get(queue::queue))
        .route("/ui/queue/group", get(queue::group))
        .route("/ui/unknowns", get(queue::unknowns))
        .route("/ui/actions/{id}", get(card::card))
        .route("/ui/actions/{id}/reveal", post(card::reveal))
        .route("/ui/log", get(log::log))
        .route("/ui/log/rows", post(log::rows))
        .route("/ui/agents", get(activity::agents))
        .route("/ui/activity", get(activity::chart))
        .route("/ui/report", get(activity::report))
        .route("/ui/changes", get(changes::page))
        .route("/ui/changes/markdown", post(changes::in_markdown))
        .route("/ui/changes/undo", post(changes::undo))
        .merge(forms::routes())
}
