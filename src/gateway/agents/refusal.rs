//! Every way that a call ends without AWS's answer, and the one place where that becomes a response.

use std::borrow::Cow;
use std::sync::Arc;

use http::StatusCode;
use http::request::Parts;

use super::answer::{self, Answer};
use super::clients;
use crate::action::{self, ActionId, Code, Notice, Party, backing_up};
use crate::catalog::Op;
use crate::gateway::shared::{Caller, Shared, Stopped};
use crate::identity::{AuthError, Claim};
use crate::screen::RestoreError;
use crate::shares::OverShare;
use crate::store::StoreError;
use crate::upstream::Unavailable;
use crate::vault::VaultError;
use crate::wire::{self, Dialect, FormAnswer};

/// Grouped by who is at fault.
#[derive(Debug)]
pub enum Refusal {
    /// The agent's signature or body is wrong.
    Signature(AuthError),
    /// The agent's request is malformed, ambiguous or over a limit.
    Malformed(String),
    /// An operator has stopped the agent, or its account.
    Stopped(&'static str),
    /// The gateway could not do its part, and sent nothing.
    Unavailable(Cow<'static, str>),
    /// The client hung up before anything was sent, so nobody hears this.
    HungUp,
    /// The action's record already says why.
    Recorded(Notice),
    /// The agent's body turned out to be wrong while this action was being sent.
    Upload(ActionId, AuthError),
    /// It reads a secret, and was not judged as a call that does.
    Exposes(Exposure),
}

/// How a call whose operation and parameters do not say so comes to read a secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exposure {
    /// It downloads or copies a private key, a credentials file or a state.
    File,
    /// Its client keeps state, and would take a marker for a change.
    ReadBack,
    /// Its client keeps state, and would store a marker from the answer to this change.
    Stored,
}

impl Exposure {
    pub fn explain(self) -> &'static str {
        match self {
            Self::File => "The file starts like a private key, a credentials file or a state.",
            Self::ReadBack => "The answer holds a secret, and its client would take a marker for a change.",
            Self::Stored => "The answer holds a secret, which its client keeps in its state.",
        }
    }
}

/// What has been established about a request so far.
#[derive(Default)]
pub struct Known {
    pub caller: Option<Arc<Caller>>,
    pub op: Option<Op>,
    pub is_last_on_connection: bool,
    /// Set if it posts a form.
    pub form_answer: Option<Box<FormAnswer>>,
}

impl Refusal {
    pub const CLOSING: Self = Self::Unavailable(Cow::Borrowed("the gateway is shutting down"));

    pub fn explain(&self) -> (Code, String) {
        match self {
            Self::Recorded(notice) => (notice.code, notice.reason.clone()),
            Self::Signature(error) | Self::Upload(_, error) => (Code::Refused, error.to_string()),
            Self::Malformed(reason) => (Code::Refused, reason.clone()),
            Self::Stopped(reason) => (Code::Stopped, (*reason).into()),
            Self::Unavailable(reason) => (Code::Unavailable, reason.to_string()),
            Self::HungUp => (Code::Unavailable, "its client hung up".into()),
            Self::Exposes(exposure) => (Code::Refused, exposure.explain().into()),
        }
    }
}

/// A refusal that no action's record explains is an action of its own, even if the request has been waiting on a hold.
pub async fn answer(shared: &Shared, refusal: Refusal, parts: &Parts, known: &Known) -> Answer {
    let (code, reason) = refusal.explain();
    let recorded = match (&refusal, &known.caller) {
        (Refusal::Recorded(Notice { action, .. }) | Refusal::Upload(action, _), _) => Some(*action),
        (Refusal::HungUp, _) => None,
        (_, Some(caller)) => record(shared, (caller.party(), known.op.map_or("unknown", Op::id)), &reason).await,
        // Anyone who can reach the port could fill the log with these.
        (_, None) => {
            tracing::debug!("not authenticated: {}", crate::text::visible(&reason));
            None
        }
    };
    let notice =
        Notice { code, action: recorded.unwrap_or_else(|| shared.actions.ids.next(shared.clock.now())), reason };
    let signing_name = Claim::signing_name_in(parts);
    let signing_name = signing_name.as_deref();
    let dialect = Dialect::of(parts, signing_name);
    let ((status, code), message) = match &refusal {
        Refusal::Signature(error) | Refusal::Upload(_, error) => {
            (error.code(signing_name, dialect.protocol()), notice.reason)
        }
        // Only the store knows what became of a retry's earlier attempts.
        _ => {
            let may_be_retry = !matches!(refusal, Refusal::Recorded(_)) && clients::is_retry(&parts.headers);
            in_words(&notice, known.op.map_or("the request", Op::id), may_be_retry)
        }
    };
    answer::own(dialect.error(status, code, &message, notice.action.as_str()), notice.action)
}

/// If the store has failed, the agent is refused all the same.
async fn record(shared: &Shared, names: (Party<'_>, &str), reason: &str) -> Option<ActionId> {
    let (id, commit) = action::refuse(&shared.store, (&shared.actions.ids, shared.clock.now()), names, reason).ok()?;
    drop(commit.await);
    Some(id)
}

/// A 403 with a code of our own stops every SDK at once and shows the message. A 503 is retried.
fn in_words(
    Notice { code, action, reason }: &Notice,
    operation: &str,
    may_be_retry: bool,
) -> ((StatusCode, &'static str), String) {
    let (name, what, next) = match code {
        Code::Held if reason.starts_with(backing_up::AWAITED) => (
            "CountersignHeld",
            "is approved, and waits for a backup",
            "Nothing was sent. Repeat exactly the same call in a minute or so, until it goes through.",
        ),
        Code::Held => (
            "CountersignHeld",
            "is held for a person to review",
            "Nothing was sent. Tell your user, and repeat exactly the same call once it is approved.",
        ),
        Code::Denied => {
            ("CountersignDenied", "is denied", "This request was not sent. Do not try another way: tell your user.")
        }
        Code::Unknown => (
            "CountersignUnknown",
            "may or may not have taken effect",
            "Check with a read before you do anything that depends on it.",
        ),
        Code::AlreadyDone => (
            "CountersignAlreadyDone",
            "has already been done",
            "It was not sent again. Read the resource for the result, and go on.",
        ),
        Code::Stopped => {
            ("CountersignStopped", "is stopped", "This request was not sent. Stop your work and tell your user.")
        }
        Code::Refused => ("CountersignRefused", "is refused", "Nothing was sent. Correct the request."),
        Code::Unavailable => (
            "CountersignUnavailable",
            "was not carried out",
            if may_be_retry {
                "This attempt changed nothing, but an earlier one may have: check with a read before you try again."
            } else {
                "Nothing was changed. Try again."
            },
        ),
    };
    let status = if *code == Code::Unavailable { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::FORBIDDEN };
    ((status, name), format!("{operation} (action {action}) {what}: {}. {next}", reason.trim_end_matches('.')))
}

impl From<AuthError> for Refusal {
    fn from(error: AuthError) -> Self {
        Self::Signature(error)
    }
}

impl From<wire::WireError> for Refusal {
    fn from(error: wire::WireError) -> Self {
        Self::Malformed(error.to_string())
    }
}

impl From<Unavailable> for Refusal {
    fn from(error: Unavailable) -> Self {
        if error.is_agents_fault() {
            Self::Malformed(error.to_string())
        } else {
            Self::Unavailable(error.to_string().into())
        }
    }
}

impl From<RestoreError> for Refusal {
    fn from(error: RestoreError) -> Self {
        match error {
            RestoreError::Unread(_) => Self::Unavailable(error.to_string().into()),
            RestoreError::Misplaced(_) | RestoreError::Stale(_) => Self::Malformed(error.to_string()),
        }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::BadRow { .. } => Self::Unavailable(error.to_string().into()),
            _ => Self::Unavailable("the gateway cannot write its log".into()),
        }
    }
}

impl From<Stopped> for Refusal {
    fn from(Stopped(reason): Stopped) -> Self {
        Self::Stopped(reason)
    }
}

impl From<OverShare> for Refusal {
    fn from(over: OverShare) -> Self {
        Self::Unavailable(over.to_string().into())
    }
}

impl From<VaultError> for Refusal {
    fn from(error: VaultError) -> Self {
        Self::Unavailable(error.to_string().into())
    }
}
