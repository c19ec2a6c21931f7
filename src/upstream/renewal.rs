//! Getting and renewing the sessions behind identities.

use std::sync::Arc;

use super::identity::{Identity, Source, protect_policy};
use super::session::{Keys, Renewing, Session, Signing, session};
use super::{Unavailable, Upstream};
use crate::catalog;
use crate::value::json;
use crate::wire::Params;

/// The most that AWS allows when one role assumes another.
const SESSION_SECONDS: u32 = 3600;

impl Upstream {
    /// The gateway's own identity or, where a role is configured, this agent's session of it.
    pub async fn identity(&self, agent: &str) -> Result<Identity, Unavailable> {
        Ok(match &self.0.account.role {
            None => self.own_identity().await?,
            Some(role) => {
                let session = self.agent_session(role, agent).await?;
                Identity { session, source: Source::Agent(agent.into()), upstream: self.clone() }
            }
        })
    }

    pub(super) async fn own_identity(&self) -> Result<Identity, Unavailable> {
        Ok(Identity { session: self.own_session().await?, source: Source::Gateway, upstream: self.clone() })
    }

    /// Keys for the identity that are good now, however long ago it was looked up.
    pub(super) async fn signing(&self, identity: &Identity) -> Result<Arc<Signing>, Unavailable> {
        let session = match (&identity.source, &self.0.account.role) {
            (Source::Gateway, _) => self.own_session().await?,
            (Source::Agent(agent), Some(role)) => self.agent_session(role, agent).await?,
            _ => {
                identity.session.signing.check_unexpired(self.0.clock.now())?;
                identity.session.clone()
            }
        };
        // An approval is for one principal in one account.
        if session.principal != identity.session.principal {
            return Err(Unavailable::PrincipalChanged);
        }
        Ok(session.signing.clone())
    }

    /// Whether the gateway has credentials, and has learned whose they are.
    pub async fn knows_itself(&self) -> bool {
        self.own_session().await.is_ok()
    }

    pub(super) async fn own_session(&self) -> Result<Arc<Session>, Unavailable> {
        self.0.own.get(&self.0.clock, |last| self.renew_own(last)).await
    }

    async fn renew_own(&self, last: Option<Arc<Session>>) -> Result<Session, Unavailable> {
        const DOING: &str = "learn its account";
        let keys = self.0.chain.keys().await?;
        // Only AWS knows when a session that was pasted into a file or a variable has expired.
        let may_have_expired = keys.token.is_some() && keys.expires.is_none();
        if let Some(last) = last.filter(|last| last.signing.id == keys.id && !may_have_expired) {
            return session(keys, &last.principal);
        }
        let signing = Arc::new(Signing::new(keys.clone())?);
        signing.check_unexpired(self.0.clock.now())?;
        let caller = self.call_sts(&signing, "sts:GetCallerIdentity", Params::new(), DOING).await?;
        let arn = caller.get("Arn").and_then(|arn| arn.as_str());
        let own = session(keys, arn.ok_or_else(|| Unavailable::own_call(DOING, "the answer has no ARN"))?)?;
        if self.0.account.role.is_none() {
            *self.0.id.write() = Some(own.account.as_str().into());
        }
        Ok(own)
    }

    async fn agent_session(&self, role: &str, agent: &str) -> Result<Arc<Session>, Unavailable> {
        let known = self.0.agents.read().get(agent).cloned();
        let renewing: Arc<Renewing> =
            known.unwrap_or_else(|| self.0.agents.write().entry(agent.into()).or_default().clone());
        renewing.get(&self.0.clock, |_| self.assume(role, agent)).await
    }

    async fn assume(&self, role: &str, agent: &str) -> Result<Session, Unavailable> {
        const DOING: &str = "assume its role";
        // A session policy only narrows the role, so it has to allow everything that it does not deny.
        let policy = protect_policy([json!({ "Effect": "Allow", "Action": "*", "Resource": "*" })]);
        let params = Params::from_iter([
            ("RoleArn".into(), role.into()),
            ("RoleSessionName".into(), session_name(agent).into()),
            ("DurationSeconds".into(), SESSION_SECONDS.into()),
            ("Policy".into(), policy.to_string().into()),
        ]);
        let answer = self.call_sts(&self.own_session().await?.signing, "sts:AssumeRole", params, DOING).await?;
        let keys = Keys::of_assumed_role(&answer);
        session(keys.ok_or_else(|| Unavailable::own_call(DOING, "the answer has no credentials"))?, role)
    }

    async fn call_sts(
        &self,
        signing: &Arc<Signing>,
        id: &str,
        params: Params,
        doing: &'static str,
    ) -> Result<Params, Unavailable> {
        let op = catalog::operation(id).ok_or_else(|| Unavailable::own_call(doing, "the catalog has no STS"))?;
        let answer = self.call(signing, op, &self.0.chain.region, &params).await;
        answer.map_err(|error| Unavailable::own_call(doing, error))
    }
}

/// STS takes 2 to 64 characters from a small set.
fn session_name(agent: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || "_+=,.@-".contains(c) { c } else { '-' };
    format!("{:-<2}", agent.chars().map(allowed).take(64).collect::<String>())
}
