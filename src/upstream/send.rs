//! Sending a request at most once, and knowing afterwards whether it may have arrived.

use std::pin::pin;
use std::time::Duration;

use http::header::{CONNECTION, LOCATION, TRANSFER_ENCODING};
use http::{HeaderName, Response, StatusCode};

use super::destination::s3_redirect_host;
use super::expect::{self, Withheld};
use super::payload::{End, Progress, Unframed, Whole};
use super::pool::Connection;
use super::prepare::{Head, Prepared};
use super::{Identity, SendError, Upstream, UpstreamBody};
use crate::action::Released;
use crate::http_client::explain;

/// How long nothing may happen. A Lambda function may take 15 minutes to answer.
const PATIENCE: Duration = Duration::from_mins(16);
const HOP_BY_HOP: [HeaderName; 3] = [CONNECTION, TRANSFER_ENCODING, HeaderName::from_static("keep-alive")];

/// Stops an upload whose caller has stopped waiting for it.
struct Watch(Option<Progress>);

/// Signs with real credentials, and sends.
pub async fn send(released: Released<Identity>) -> Result<Response<UpstreamBody>, SendError> {
    let request = released.finish();
    let upstream = request.signer.upstream.clone();
    upstream.transmit(upstream.prepare(request).await?).await
}

impl Upstream {
    pub(super) async fn transmit(&self, prepared: Prepared) -> Result<Response<UpstreamBody>, SendError> {
        let Prepared { mut head, upload } = prepared;
        let asks_first = upload.as_ref().is_some_and(|it| expect::is_worthwhile(it, &head.endpoint.signing_name));
        let content = match upload {
            Some(upload) if asks_first => Unframed::unread(upload),
            Some(upload) => Box::pin(Unframed::start(upload)).await.map_err(SendError::Upload)?,
            None => Unframed::Whole(Whole { bytes: std::mem::take(&mut head.request.body), trailer: None }),
        };
        let replay = match &content {
            _ if self.0.fixed.is_some() || head.endpoint.signing_name != "s3" => None,
            Unframed::Whole(whole) => Some(Box::new((head.clone(), Some(whole.clone())))),
            Unframed::Begun(..) => asks_first.then(|| Box::new((head.clone(), None))),
        };
        let mut response = self.exchange(head, content, asks_first).await?;

        // S3 answers 307, having done nothing, while a new bucket's name spreads through DNS.
        if let Some((mut head, whole)) =
            replay.filter(|_| response.status() == StatusCode::TEMPORARY_REDIRECT).map(|replay| *replay)
            && let Some(location) = response.headers().get(LOCATION)
            && let Some(host) = s3_redirect_host(location, &head.request.path, &head.endpoint.signing_region)
            && let Some(content) =
                whole.map(Unframed::Whole).or_else(|| response.body_mut().take_unsent_upload().map(Unframed::unread))
        {
            head.host = host;
            response = Box::pin(self.exchange(head, content, asks_first)).await?;
        }
        // A client would follow it away from the gateway. SDKs find a bucket by x-amz-bucket-region instead.
        if response.status().is_redirection() {
            response.headers_mut().remove(LOCATION);
        }
        for name in &HOP_BY_HOP {
            response.headers_mut().remove(name);
        }
        Ok(response)
    }

    async fn exchange(
        &self,
        head: Head,
        content: Unframed,
        asks_first: bool,
    ) -> Result<Response<UpstreamBody>, SendError> {
        let (host, is_change) = (head.host.clone(), head.is_change);
        let mut request = head.sign(content, self.0.clock.now()).map_err(|error| SendError::Unsent(explain(&error)))?;
        let mut watch = Watch(request.body().progress());
        let mut withheld = asks_first.then(|| Withheld::out_of(&mut request));
        loop {
            let (mut connection, is_new) = match self.0.pool.take(&host, is_change) {
                Some(connection) => (connection, false),
                None => {
                    let origin = self.origin(&host).map_err(|error| SendError::Unsent(explain(&error)))?;
                    let sender = Box::pin(self.0.connector.connect(&origin)).await;
                    let sender = sender.map_err(|error| SendError::Unsent(error.to_string()))?;
                    (Connection { host: host.clone(), sender }, true)
                }
            };
            let answer = {
                let answer = pin!(connection.sender.try_send_request(request));
                let answer = pin!(expect::send_when_wanted(&mut withheld, answer));
                watch.wait(answer).await?
            };
            let mut error = match (answer, withheld.take()) {
                (Ok(response), Some(unwanted)) if response.status() == StatusCode::EXPECTATION_FAILED => {
                    request = unwanted.without_asking();
                    continue;
                }
                (Ok(response), Some(unwanted)) if !response.status().is_success() => {
                    return Ok(response.map(|body| UpstreamBody::in_place_of_continue(body, unwanted)));
                }
                (Ok(response), unsent) => {
                    // The upstream may answer before it has read everything, and then the upload goes on.
                    watch.0 = None;
                    if let Some(unsent) = unsent {
                        unsent.send();
                    }
                    return Ok(response.map(|body| UpstreamBody::new(body, self.0.pool.clone(), connection)));
                }
                (Err(error), unsent) => {
                    withheld = unsent;
                    error
                }
            };
            // hyper gives a request back only if it wrote none of it.
            request = match error.take_message() {
                Some(request) if !is_new => request,
                Some(_) => return Err(SendError::Unsent(explain(error.error()))),
                None => return Err(watch.failure(explain(error.error()))),
            };
        }
    }
}

impl Watch {
    async fn wait<T>(&self, mut answer: impl Future<Output = T> + Unpin) -> Result<T, SendError> {
        let blocks = || self.0.as_ref().map(Progress::blocks);
        loop {
            let before = blocks();
            match tokio::time::timeout(PATIENCE, &mut answer).await {
                Ok(answer) => return Ok(answer),
                Err(_) if blocks() == before => return Err(self.failure("the upstream went quiet".into())),
                Err(_) => {}
            }
        }
    }

    fn failure(&self, cause: String) -> SendError {
        match self.0.as_ref().map(Progress::settle) {
            None | Some(End::Complete) => SendError::PossiblySent(cause),
            Some(End::Abandoned) => SendError::Unsent(format!("the upload was cut off before its end: {cause}")),
            Some(End::Failed(error)) => SendError::Upload(error),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(progress) = &self.0 {
            progress.settle();
        }
    }
}
