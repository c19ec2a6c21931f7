//! A line about an action, as it is written. It is private to the ledger, so no state is logged another way.

use serde::Serialize;

use crate::action::{ActionId, Case, Note, Party, State};

#[derive(Serialize)]
pub(super) struct Record<'a> {
    pub action: ActionId,
    pub state: State,
    /// The states it passed through since its last line.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub via: &'a [State],
    #[serde(flatten)]
    pub about: About<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<&'a str>,
    #[serde(flatten)]
    pub note: &'a Note,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum About<'a> {
    Case(&'a Case),
    Names {
        #[serde(flatten)]
        party: Party<'a>,
        operation: &'a str,
    },
}
