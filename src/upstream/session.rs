//! Real credentials, whose they are, and their renewal.

use std::sync::Arc;

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::{SetupError, Unavailable};
use crate::catalog::Arn;
use crate::clock::{Clock, later};
use crate::identity::{AGENT_KEY_PREFIX, Secret};
use crate::wire::Params;

/// Credentials that AWS accepts.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
    pub expires: Option<Timestamp>,
}

/// Keys that are fit to sign with.
pub(super) struct Signing {
    pub id: String,
    pub secret: Secret,
    pub token: Option<HeaderValue>,
    pub expires: Option<Timestamp>,
}

pub(super) struct Session {
    pub signing: Arc<Signing>,
    pub account: String,
    pub principal: String,
}

/// Keeps a session, and has one caller at a time replace it before it expires.
#[derive(Default)]
pub(super) struct Renewing {
    state: RwLock<State>,
    renewal: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    outcome: Option<Result<Arc<Session>, Unavailable>>,
    due: Timestamp,
}

const RENEW_BEFORE_EXPIRY: SignedDuration = SignedDuration::from_mins(5);
/// Keys with no expiry may still be replaced in their file.
const REREAD_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// The calls that queued behind a failed renewal share its failure, instead of each waiting for its own.
const RETRY_AFTER: SignedDuration = SignedDuration::from_millis(200);
const RETRY_EARLY_RENEWAL_AFTER: SignedDuration = SignedDuration::from_secs(10);

impl Keys {
    /// From the answer to `sts:AssumeRole`.
    pub fn of_assumed_role(answer: &Params) -> Option<Self> {
        let field = |name| Some(answer.get("Credentials")?.get(name)?.as_str()?.to_owned());
        Some(Self {
            id: field("AccessKeyId")?,
            secret: field("SecretAccessKey")?,
            token: Some(field("SessionToken")?),
            expires: Some(field("Expiration")?.parse().ok()?),
        })
    }
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Keys").field("id", &self.id).finish_non_exhaustive()
    }
}

impl Signing {
    pub fn new(keys: Keys) -> Result<Self, Unavailable> {
        const MALFORMED: Unavailable = Unavailable::Credentials("they are malformed");
        if keys.id.starts_with(AGENT_KEY_PREFIX) {
            return Err(Unavailable::Credentials("those it found are a Countersign agent's"));
        }
        if keys.id.is_empty() || !keys.id.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(MALFORMED);
        }
        let token = keys.token.map(HeaderValue::try_from).transpose().map_err(|_| MALFORMED)?;
        Ok(Self { id: keys.id, secret: Secret::new(keys.secret), token, expires: keys.expires })
    }

    pub fn check_unexpired(&self, now: Timestamp) -> Result<(), Unavailable> {
        match self.expires {
            Some(expires) if expires <= now => Err(Unavailable::Credentials("they have expired")),
            _ => Ok(()),
        }
    }

    fn renewal_time(&self, now: Timestamp) -> Timestamp {
        match self.expires {
            Some(expires) => later(expires, -RENEW_BEFORE_EXPIRY.min(now.duration_until(expires) / 2)),
            None => later(now, REREAD_AFTER),
        }
    }
}

impl Renewing {
    /// The current session. When one is due, `renew` is given the last and makes the next.
    pub async fn get<F>(
        &self,
        clock: &Clock,
        renew: impl FnOnce(Option<Arc<Session>>) -> F,
    ) -> Result<Arc<Session>, Unavailable>
    where
        F: Future<Output = Result<Session, Unavailable>>,
    {
        if let Some(outcome) = self.fresh(clock.now()) {
            return outcome;
        }
        let _turn = match (self.renewal.try_lock(), self.unexpired(clock.now())) {
            (Ok(turn), _) => turn,
            (Err(_), Some(session)) => return Ok(session),
            (Err(_), None) => self.renewal.lock().await,
        };
        if let Some(outcome) = self.fresh(clock.now()) {
            return outcome;
        }
        // Boxed, so that every call's future does not carry room for this rare one.
        let renewed = Box::pin(renew(self.unexpired(clock.now()))).await;
        let now = clock.now();
        let renewed = renewed.and_then(|session| session.signing.check_unexpired(now).map(|()| session));
        let (due, outcome) = match (renewed, self.unexpired(now)) {
            (Ok(session), _) => (session.signing.renewal_time(now), Ok(Arc::new(session))),
            (Err(_), Some(last)) if last.signing.expires.is_some() => {
                (last.signing.renewal_time(now).min(later(now, RETRY_EARLY_RENEWAL_AFTER)), Ok(last))
            }
            (Err(error), _) => (later(now, RETRY_AFTER), Err(error)),
        };
        *self.state.write() = State { outcome: Some(outcome.clone()), due };
        outcome
    }

    /// What came of the last renewal.
    pub fn last(&self) -> Option<Result<Arc<Session>, Unavailable>> {
        self.state.read().outcome.clone()
    }

    fn fresh(&self, now: Timestamp) -> Option<Result<Arc<Session>, Unavailable>> {
        let state = self.state.read();
        state.outcome.clone().filter(|_| now < state.due)
    }

    fn unexpired(&self, now: Timestamp) -> Option<Arc<Session>> {
        self.state.read().outcome.clone()?.ok().filter(|session| session.signing.check_unexpired(now).is_ok())
    }
}

pub(super) fn check_role(arn: &str) -> Result<(), SetupError> {
    match principal_arn(arn) {
        Some(Arn { service: "iam", resource, .. }) if resource.starts_with("role/") => Ok(()),
        _ => Err(SetupError::Role),
    }
}

pub(super) fn session(keys: Keys, arn: &str) -> Result<Session, Unavailable> {
    let Arn { partition, account, resource, .. } =
        principal_arn(arn).ok_or(Unavailable::Credentials("their ARN is malformed"))?;
    let principal = match resource.strip_prefix("assumed-role/").and_then(|rest| rest.split_once('/')) {
        Some((role, _session)) => format!("arn:{partition}:iam::{account}:role/{role}"),
        None => arn.to_owned(),
    };
    Ok(Session { signing: Arc::new(Signing::new(keys)?), account: account.to_owned(), principal })
}

/// One with an account and no region, as IAM's and STS's are.
fn principal_arn(text: &str) -> Option<Arn<'_>> {
    Arn::parse(text).filter(|arn| arn.region.is_empty() && !arn.account.is_empty())
}
