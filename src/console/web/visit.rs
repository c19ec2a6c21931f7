//! A signed-in browser's request, and the frame around the view that answers it.

use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};

use crate::console::Console;
use crate::console::api::{self, blocking, failure};
use crate::gateway::{Access, AccessError, ShownAccount};
use crate::store::StoreError;
use crate::users::operators::Role;

/// A request from a signed-in browser.
pub struct Visit {
    pub console: Arc<Console>,
    pub access: Access,
}

/// What is around every view.
pub struct Frame {
    pub tab: &'static str,
    pub access: Access,
    pub holds: usize,
    pub unknowns: usize,
    pub all_stopped: bool,
    /// Those that have names.
    pub accounts: Vec<ShownAccount>,
}

pub type View = Result<Html<String>, AccessError>;

impl Visit {
    /// Builds a view where blocking is allowed, with the open actions up to date.
    pub async fn view<T: Template>(
        self,
        tab: &'static str,
        build: impl FnOnce(&Console, Frame) -> Result<T, AccessError> + Send + 'static,
    ) -> View {
        let Self { console, access } = self;
        let draw = move || {
            let mut open = console.open.lock();
            open.catch_up(&access)?;
            let (holds, unknowns) = (open.holds.len(), open.unknowns.len());
            drop(open);
            let (all_stopped, mut accounts) = (access.stops()?.all, access.accounts()?);
            accounts.retain(|it| !it.known.account.name.is_empty());
            render(&build(&console, Frame { tab, holds, unknowns, all_stopped, accounts, access })?)
        };
        blocking(draw).await
    }
}

impl Frame {
    pub fn tabs(&self) -> [(&'static str, &'static str, usize); 7] {
        [
            ("queue", "Queue", self.holds),
            ("unknowns", "Unknowns", self.unknowns),
            ("log", "Log", 0),
            ("agents", "Agents", 0),
            ("activity", "Activity", 0),
            ("report", "Report", 0),
            ("changes", "Changes", 0),
        ]
    }

    pub fn account_names(&self) -> Vec<&str> {
        self.accounts.iter().map(|it| it.known.account.name.as_str()).collect()
    }

    pub fn stopped_accounts(&self) -> String {
        Vec::from_iter(self.accounts.iter().filter(|it| it.stopped).map(|it| it.known.account.name.as_str())).join(", ")
    }

    pub fn may_approve(&self) -> bool {
        self.access.operator.may(Role::Approve)
    }

    pub fn may_stop(&self) -> bool {
        self.access.operator.may(Role::Stop)
    }
}

impl FromRequestParts<Arc<Console>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Response> {
        let access = console.gateway.access_for_session(session(&parts.headers));
        let access = access.map_err(|error| AccessError::from(error).into_response())?;
        let access = access.map_err(|why| failure(StatusCode::UNAUTHORIZED, why.to_string()))?;
        Ok(Self { console: console.clone(), access })
    }
}

pub fn render(template: &impl Template) -> View {
    Ok(Html(template.render().map_err(|error| StoreError::Failed(error.to_string()))?))
}

pub fn session(headers: &HeaderMap) -> &str {
    api::credential(headers, "Session ").unwrap_or_default()
}
