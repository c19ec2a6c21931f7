//! One call, from the agent's request to the agent's answer.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use http::Request;
use http::request::Parts;
use hyper::body::Incoming;
use tokio::sync::oneshot;

use super::Gateway;
use super::answer::Answer;
use super::authorize::{Authorized, Release};
use super::exchange::Received;
use super::judge::Judged;
use super::proposal::Proposal;
use super::refusal::{Known, Refusal};
use crate::action::{self, Released};
use crate::identity::{Claim, Reading};
use crate::recipes::Freshness;
use crate::wire;

/// Never fails: whatever goes wrong becomes an error in the protocol that the agent spoke.
pub async fn serve(gateway: Arc<Gateway>, request: Request<Incoming>) -> Answer {
    let (parts, body) = request.into_parts();
    let mut known = Known::new(gateway.ids.next(gateway.clock.now()));
    let answer = call(&gateway, &parts, body, &mut known).await;
    gateway.requests.count(answer.as_ref().err().map(|refusal| refusal.notice(known.action).code));
    match answer {
        Ok(answer) => answer,
        Err(refusal) => Box::pin(gateway.refuse(refusal, &parts, &known)).await,
    }
}

async fn call(gateway: &Arc<Gateway>, parts: &Parts, body: Incoming, known: &mut Known) -> Result<Answer, Refusal> {
    // Authenticate. The route comes first only because it says how the body is to be read.
    let claim = Claim::parse(parts)?;
    let caller = gateway.caller(&claim)?;
    let route = wire::route(parts, claim.signing_name(), &gateway.settings.host_names);
    let reading = match &route {
        Ok(route) if !route.streams_body() => Reading::buffer(route.body_limit()),
        _ => Reading::stream(),
    };
    let (authenticated, content) = claim.verify(body, &caller.secret, reading, gateway.clock.now()).await?;
    known.caller = Some(caller.clone());

    // Decode.
    let (decoded, upload) = Proposal::decode(authenticated, route?, parts, claim.region(), content)?;
    known.op = Some(decoded.call.op);
    gateway.upstream.check_one_reading(&decoded)?;
    gateway.gate.check(&caller.key.agent)?;
    let identity = gateway.identity(&caller).await?;
    let mut proposal = Box::new(Proposal::new(known.action, caller, identity, decoded, upload, parts));
    gateway.restore(&mut proposal, parts).await?;
    take_turns().await;

    // Gather facts, and ask the rules.
    let judged = gateway.judge(&proposal, Freshness::Recent).await?;
    if judged.case.is_plain_read() && judged.grants.is_empty() {
        return read(gateway, &mut proposal, &judged).await;
    }

    // From here on the call is a task of its own, which a client that hangs up does not cancel.
    proposal.note_client(parts);
    let (reply, answer) = oneshot::channel();
    // Boxed, since the runtime copies what it is given several times.
    tokio::spawn(Box::pin(act(gateway.clone(), proposal, judged, reply)));
    answer.await.unwrap_or(Err(Refusal::CLOSING))
}

/// A plain read. Its record is committed while AWS works and the answer is screened, and the agent waits for it.
async fn read(gateway: &Arc<Gateway>, proposal: &mut Proposal, judged: &Judged) -> Result<Answer, Refusal> {
    let prepared = gateway.prepare(proposal).await?;
    let (_ticket, release) =
        gateway.gate.pass(&judged.case.agent, || action::release_read(&gateway.store, proposal.id, &judged.case))?;
    let (released, recorded) = release?.ok_or(Refusal::CLOSING)?;
    let received = gateway.exchange(released, prepared, proposal).await;
    gateway.record_failed_read(proposal, &received).await?;
    let answer = gateway.answer(proposal, judged.case.decision.unscreen, received).await;
    recorded.await?;
    answer
}

/// Any other call. Nothing is sent before its record is durable, and no answer is given before its outcome's is.
async fn act(gateway: Arc<Gateway>, mut proposal: Box<Proposal>, judged: Judged, mut reply: Reply) {
    // Ask the assessor, record, hold, release.
    let answer = match gateway.authorize(&mut proposal, judged, &mut reply).await {
        Ok(Authorized::Released(released, release)) => {
            // Sign and send.
            let id = release.sending.action;
            let received =
                gateway.note_hang_up(id, &mut reply, pin!(send(&gateway, released, &mut proposal, &release))).await;
            // Screen, and record the outcome.
            gateway.conclude(&proposal, release, received).await
        }
        Ok(Authorized::Replayed(answer)) => Ok(answer),
        Err(refusal) => Err(Box::pin(proposal.drain(refusal)).await),
    };
    drop(reply.send(answer));
}

async fn send(gateway: &Arc<Gateway>, released: Released, proposal: &mut Proposal, release: &Release) -> Received {
    let prepared = async {
        proposal.bind(release)?;
        gateway.prepare(proposal).await
    };
    match prepared.await {
        Ok(prepared) => gateway.exchange(released, prepared, proposal).await,
        Err(refusal) => Received::Unsent(refusal),
    }
}

/// Lets the other calls that are ready get this far first. The code for a whole call does not fit in a core's cache, so
/// under load this saves a tenth of a change's time. Unlike tokio's `yield_now`, it does not wait for a poll of sockets.
async fn take_turns() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Where the answer goes. It closes when the client hangs up.
pub type Reply = oneshot::Sender<Result<Answer, Refusal>>;
