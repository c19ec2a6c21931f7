//! The gateway's own calls.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Response;

use super::error::BodyError;
use super::session::Signing;
use super::{Identity, LookUpError, Upstream};
use crate::catalog::{Op, Protocol};
use crate::shares::{BRIEFLY, Memory, SMALL, Share};
use crate::wire::{self, AwsError, Params};

const TIME_LIMIT: Duration = Duration::from_secs(15);
const SIZE_LIMIT: usize = 16 << 20;

impl Upstream {
    /// A read that the gateway makes for itself. It needs no release, so it can never be a change.
    pub async fn look_up(
        &self,
        identity: &Identity,
        share: Option<&Share>,
        op: Op,
        region: &str,
        params: Params,
    ) -> Result<Params, LookUpError> {
        if op.classes(&params).is_change() {
            return Err(LookUpError::Unfit(format!("{} is a change, and a lookup may only read", op.id())));
        }
        let signing = self.signing(identity).await.map_err(LookUpError::failed)?;
        let Some(share) = share else { return self.call(&signing, op, region, &params).await };
        let (_connection, mut memory) = (share.connect_for_lookup().await?, share.memory_for_answer());
        self.call_within(Some(&mut memory), &signing, op, region, &params).await
    }

    /// The answer to `HeadBucket` as it came, since S3 names a bucket's region even to a caller that may not read it.
    pub(super) async fn head_bucket(&self, identity: &Identity, op: Op, bucket: &str) -> Option<Response<Bytes>> {
        let params = Params::from_iter([("Bucket".to_owned(), bucket.into())]);
        self.fetch(None, &self.signing(identity).await.ok()?, op, self.region(), &params).await.ok()
    }

    pub(super) async fn call(
        &self,
        signing: &Arc<Signing>,
        op: Op,
        region: &str,
        params: &Params,
    ) -> Result<Params, LookUpError> {
        self.call_within(None, signing, op, region, params).await
    }

    async fn call_within(
        &self,
        mut memory: Option<&mut Memory>,
        signing: &Arc<Signing>,
        op: Op,
        region: &str,
        params: &Params,
    ) -> Result<Params, LookUpError> {
        let mut response = self.fetch(memory.as_deref_mut(), signing, op, region, params).await?;
        if let Some(home) = wire::bucket_home(&response, region) {
            response = self.fetch(memory.as_deref_mut(), signing, op, &home, params).await?;
        }
        if let Some(memory) = memory.filter(|_| response.body().len() > SMALL) {
            memory.grow_to(response.body().len() + wire::memory_to_decode(response.body()), BRIEFLY).await?;
            memory.step_aside_if_large().await;
        }
        let results = wire::decode_answer(op, protocol(op)?, response.status(), response.headers(), response.body());
        let mut results =
            results.map_err(|error| match self.is_aws() || !is_unimplemented(op, &error, response.body()) {
                true => error,
                false => {
                    AwsError { status: 501, code: "NotImplemented".into(), message: "the upstream lacks it".into() }
                }
            })?;
        // A lookup's answer is read whole, so a body that an agent would get as a stream is one more blob.
        let streamed = op.output().iter().filter(|member| member.streaming);
        results.extend(streamed.map(|member| (member.name.clone(), BASE64_STANDARD.encode(response.body()).into())));
        Ok(results)
    }

    async fn fetch(
        &self,
        memory: Option<&mut Memory>,
        signing: &Arc<Signing>,
        op: Op,
        region: &str,
        params: &Params,
    ) -> Result<Response<Bytes>, LookUpError> {
        let outgoing = wire::encode_in(op, protocol(op)?, params).map_err(LookUpError::unfit)?;
        let prepared =
            self.assemble(signing.clone(), op, region, params, outgoing, None).map_err(LookUpError::unfit)?;
        let exchange = async {
            let (head, body) = self.transmit(prepared).await.map_err(LookUpError::failed)?.into_parts();
            let body =
                body.whole(SIZE_LIMIT, memory.map(|memory| (memory, BRIEFLY))).await.map_err(|error| match error {
                    BodyError::OverShare(over) => over.into(),
                    BodyError::TooLarge(_) => LookUpError::unfit(error),
                    error => LookUpError::failed(error),
                })?;
            Ok(Response::from_parts(head, body))
        };
        let late = |_| LookUpError::Failed(format!("{} had no answer within {TIME_LIMIT:?}", op.id()));
        tokio::time::timeout(TIME_LIMIT, exchange).await.map_err(late)?
    }
}

fn protocol(op: Op) -> Result<Protocol, LookUpError> {
    op.plainest_protocol().ok_or_else(|| LookUpError::failed("the service has no protocol"))
}

/// Asked for an operation that it lacks, an emulator's web server answers for it, with no error code of AWS's.
fn is_unimplemented(op: Op, error: &AwsError, body: &[u8]) -> bool {
    let is_page = body.get(..14).is_some_and(|start| start.eq_ignore_ascii_case(b"<!doctype html"));
    // SNS has an error of its own called `NotFound`.
    let has_code = memchr::memmem::find(body, error.code.as_bytes()).is_some();
    let is_bare =
        matches!((error.status, &*error.code, is_page), (404, "NotFound", _) | (500, "InternalServerError", true));
    is_bare && !has_code && op.model.method != "HEAD"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog;

    #[test]
    fn an_error_of_the_services_own_is_not_taken_for_a_missing_operation() {
        let error = AwsError { status: 404, code: "NotFound".into(), message: String::new() };
        for (id, body, expected) in [
            ("sns:GetTopicAttributes", "Not yet implemented", true),
            ("sns:GetTopicAttributes", "<Error><Code>NotFound</Code></Error>", false),
            ("s3:HeadObject", "", false),
        ] {
            assert_eq!(is_unimplemented(catalog::operation(id).unwrap(), &error, body.as_bytes()), expected, "{body}");
        }
    }
}
