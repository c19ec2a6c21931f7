//! Every way that a call ends without AWS's answer, and the one place where that becomes a response.

use std::borrow::Cow;
use std::sync::Arc;

use http::StatusCode;
use http::request::Parts;

use super::Gateway;
use super::answer::{self, Answer};
use super::callers::Caller;
use crate::action::{ActionId, Code, Note, Notice, Record, State, stop};
use crate::catalog::Op;
use crate::identity::{AuthError, Claim};
use crate::screen::RestoreError;
use crate::store::StoreError;
use crate::upstream::Unavailable;
use crate::vault::VaultError;
use crate::wire::{self, Dialect};

/// Grouped by who is at fault.
#[derive(Debug)]
pub enum Refusal {
    /// The agent's signature or body is wrong.
    Signature(AuthError),
    /// The agent's request is malformed, ambiguous or over a limit.
    Malformed(String),
    /// An operator has stopped the agent.
    Stopped,
    /// The gateway could not do its part, and sent nothing.
    Unavailable(Cow<'static, str>),
    /// The action's record already says why.
    Recorded(Notice),
    /// The agent's body turned out to be wrong while this action was being sent.
    Upload(ActionId, AuthError),
}

/// What has been established about a request so far.
pub struct Known {
    pub action: ActionId,
    pub caller: Option<Arc<Caller>>,
    pub op: Option<Op>,
}

impl Known {
    pub fn new(action: ActionId) -> Self {
        Self { action, caller: None, op: None }
    }
}

impl Refusal {
    pub const CLOSING: Self = Self::Unavailable(Cow::Borrowed("the gateway is shutting down"));

    pub fn notice(&self, action: ActionId) -> Notice {
        let (code, action, reason) = match self {
            Self::Recorded(notice) => return notice.clone(),
            Self::Signature(error) => (Code::Refused, action, error.to_string()),
            Self::Upload(action, error) => (Code::Refused, *action, error.to_string()),
            Self::Malformed(reason) => (Code::Refused, action, reason.clone()),
            Self::Stopped => (Code::Stopped, action, stop::REASON.into()),
            Self::Unavailable(reason) => (Code::Unavailable, action, reason.to_string()),
        };
        Notice { code, action, reason }
    }
}

impl Gateway {
    pub(super) async fn refuse(&self, refusal: Refusal, parts: &Parts, known: &Known) -> Answer {
        let claim = Claim::parse(parts).ok();
        let signing_name = claim.as_ref().map(Claim::signing_name);
        let operation = known.op.map_or("the request", Op::id);
        let notice = refusal.notice(known.action);
        match &known.caller {
            _ if matches!(refusal, Refusal::Recorded(_) | Refusal::Upload(..)) => {}
            Some(caller) => self.record_refusal(&notice, (&caller.key.agent, known.op.map_or("unknown", Op::id))).await,
            // Anyone who can reach the port could fill the log with these.
            None => {
                tracing::debug!(action = %notice.action, "not authenticated: {}", crate::text::visible(&notice.reason))
            }
        }
        let dialect = Dialect::of(parts, signing_name);
        let ((status, code), message) = match &refusal {
            Refusal::Signature(error) | Refusal::Upload(_, error) => {
                (error.code(signing_name, dialect.protocol()), notice.reason)
            }
            _ => explain(&notice, operation),
        };
        answer::own(dialect.error(status, code, &message, notice.action.as_str()), notice.action)
    }

    async fn record_refusal(&self, notice: &Notice, names: (&str, &str)) {
        let note = Note::because(&notice.reason);
        // If the store has failed, the agent is refused all the same.
        if let Ok(commit) =
            self.store.append(&Record::brief(notice.action, &State::JUDGED, State::Blocked, names, &note))
        {
            drop(commit.await);
        }
    }
}

/// A 403 with a code of our own stops every SDK at once and shows the message. A 503 is retried.
fn explain(Notice { code, action, reason }: &Notice, operation: &str) -> ((StatusCode, &'static str), String) {
    let (name, what, next) = match code {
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
        Code::Unavailable => ("CountersignUnavailable", "was not carried out", "Nothing was changed. Try again."),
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
    fn from(_: StoreError) -> Self {
        Self::Unavailable("the gateway cannot write its log".into())
    }
}

impl From<VaultError> for Refusal {
    fn from(error: VaultError) -> Self {
        Self::Unavailable(error.to_string().into())
    }
}
