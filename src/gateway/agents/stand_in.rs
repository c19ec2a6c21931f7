//! `sts:AssumeRole`: the gateway keeps the real session, and the agent gets keys that work only here.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;

use super::proposal::Proposal;
use crate::catalog::{Arn, Op};
use crate::gateway::shared::Shared;
use crate::prefixes::HostsFolder;
use crate::upstream::Keys;
use crate::users::keys::{self, Key, Session};
use crate::value::Value;
use crate::wire;

pub struct StandIns {
    pub shared: Arc<Shared>,
    pub hosts_files: Option<HostsFolder>,
}

pub fn applies(op: Op) -> bool {
    op.id() == "sts:AssumeRole"
}

impl StandIns {
    pub async fn replace(&self, proposal: &Proposal, answer: Response<Bytes>) -> Result<Response<Bytes>, String> {
        // A parser's complaint could quote the real keys.
        self.swap_keys(proposal, answer)
            .await
            .map_err(|_| "its credentials could not be replaced with stand-ins".into())
    }

    async fn swap_keys(
        &self,
        proposal: &Proposal,
        answer: Response<Bytes>,
    ) -> Result<Response<Bytes>, Box<dyn Error + Send + Sync>> {
        let (op, protocol) = (proposal.call.op, proposal.protocol);
        let (mut head, body) = answer.into_parts();
        let mut results = wire::decode_answer(op, protocol, head.status, &head.headers, &body)?;
        let real = Keys::of_assumed_role(&results).ok_or("no credentials")?;
        let role = proposal.call.params.get("RoleArn").and_then(Value::as_str).ok_or("no role")?;

        let (account, expires) = (&proposal.caller.key.account, real.expires.ok_or("no expiry")?);
        let mut key = Key::new(proposal.agent(), account, self.shared.clock.now(), Some(expires))?;
        key.task.clone_from(&proposal.caller.key.task);
        let root = proposal.caller.key.root().to_owned();
        key.stands_for = Some(Session { role: role.into(), root, keys: Some(self.shared.vault.seal(&key.id, &real)?) });
        let stand_ins = [
            ("AccessKeyId", Some(key.id.clone())),
            ("SecretAccessKey", Some(key.secret(&self.shared.vault))),
            ("SessionToken", key.session_token()),
        ];
        results
            .get_mut("Credentials")
            .and_then(Value::as_object_mut)
            .ok_or("no credentials")?
            .extend(stand_ins.map(|(name, value)| (name.into(), value.into())));
        let body = wire::amend_answer(op, protocol, &mut head.headers, &body, &results)?;

        self.name_account(key.root(), role).await;
        // If the agent's key was revoked meanwhile, its stand-in never comes to life.
        let issue = self.shared.store.transact(move |tx| match keys::find(&tx.view(), key.root())? {
            Some(_) => keys::issue(tx, &key, None),
            None => Ok(()),
        });
        issue.await?;
        Ok(Response::from_parts(head, body))
    }

    /// Before the agent has the keys, since its next call may be to S3 Control at the name of the role's account.
    async fn name_account(&self, key: &str, role: &str) {
        let (Some(files), Some(role)) = (self.hosts_files.clone(), Arn::parse(role)) else { return };
        let (key, account) = (key.to_owned(), role.account.to_owned());
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || files.add_account(&key, &account)).await {
            tracing::warn!("cannot add an account to an agent's hosts file: {error}");
        }
    }
}
