//! What the buttons do. Each answers with a sentence for the operator.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::Path;
use axum::routing::post;
use axum::{Json, Router};
use futures_util::future::join_all;
use jiff::SignedDuration;
use serde::Deserialize;

use super::visit::Visit;
use crate::action::review::{Consent, Declined};
use crate::action::stop::Lift;
use crate::action::{ActionId, Card, State};
use crate::console::Console;
use crate::console::api::{Resolution, Whom};
use crate::console::sections::Seen;
use crate::gateway::{AccessError, GrantRequest, Halted};
use crate::text::counted;

#[derive(Deserialize)]
struct DecisionForm {
    #[serde(default)]
    cards: Vec<Seen>,
    confirm: Option<String>,
    reason: Option<String>,
    emergency: Option<String>,
    #[serde(default)]
    backup: bool,
}

#[derive(Deserialize)]
struct Granting {
    cards: [Seen; 1],
    scope: String,
    count: u32,
    hours: u16,
}

type Said = Result<String, AccessError>;

const MOST_AT_ONCE: usize = 1000;

pub fn routes() -> Router<Arc<Console>> {
    Router::new()
        .route("/ui/approve", post(approve))
        .route("/ui/reject", post(reject))
        .route("/ui/grant", post(grant))
        .route("/ui/grants/{id}/revoke", post(revoke))
        .route("/ui/actions/{id}/resolve", post(resolve))
        .route("/ui/stop", post(stop))
        .route("/ui/resume", post(resume))
}

async fn approve(visit: Visit, Json(form): Json<DecisionForm>) -> Said {
    let (access, form) = (&visit.access, &form);
    let approve = |Seen { id, digest }: Seen| async move {
        let (confirm, emergency) = (form.confirm.clone(), form.emergency.clone());
        let consent = Consent { digest: digest.clone(), confirm, emergency, backup: form.backup };
        let card = access.after_recheck(access.approve(id, consent).await?).await?;
        let not_sent = |why: String| Err(Declined::Invalid(format!("it was not sent: {why}")).into());
        match card.state {
            State::HeldForReview if card.digest != digest => {
                not_sent(format!("it is held again, because {}", card.changed.join("; ")))
            }
            State::Blocked => not_sent("it was blocked when it was checked again. Its card says why".into()),
            _ => Ok(card),
        }
    };
    let cards = each("Approved", &form.cards, approve).await?;
    let next = if cards.iter().any(|card| card.state == State::HeldForReview) {
        " Another operator's approval is still needed."
    } else if cards.iter().all(Card::is_undo) {
        return Ok("Approved. The gateway carries it out, and its card shows each result.".into());
    } else if cards.iter().any(Card::is_backing_up) {
        " AWS takes its backup first."
    } else if cards.iter().any(|card| card.state == State::Authorized && !card.waiting && !card.is_plan()) {
        " It takes effect when the agent repeats the call."
    } else {
        ""
    };
    Ok(format!("Approved {}.{next}", counted(cards.len(), "call")))
}

async fn reject(visit: Visit, Json(form): Json<DecisionForm>) -> Said {
    let cards = each("Rejected", &form.cards, |seen| visit.access.reject(seen.id, form.reason.clone())).await?;
    Ok(format!("Rejected {}.", counted(cards.len(), "call")))
}

async fn grant(visit: Visit, Json(form): Json<Granting>) -> Said {
    let Granting { cards: [Seen { id, digest }], scope, count, hours } = form;
    let lifetime = Some(SignedDuration::from_hours(hours.into()));
    let given =
        visit.access.grant(id, GrantRequest { digest, scope: Some(scope), count: Some(count), lifetime }).await?;
    Ok(format!("Granted to {}. It is listed under Agents.", given.agent))
}

async fn revoke(visit: Visit, Path(id): Path<ActionId>) -> Said {
    visit.access.revoke_grant(id).await.map(|()| "Revoked.".into())
}

async fn resolve(visit: Visit, Path(id): Path<ActionId>, Json(form): Json<Resolution>) -> Said {
    visit.access.resolve(id, form.succeeded).await.map(|card| format!("Recorded as {}.", card.state))
}

async fn stop(visit: Visit, Json(whom): Json<Whom>) -> Said {
    let Halted { voided, undos, unanswered } = visit.access.stop(whom.scope(&visit.access)?).await?;
    let halted = String::from_iter(undos.iter().map(|id| format!(" Halted the undo {id}.")));
    Ok(format!(
        "Stopped, and any grants revoked. Holds and approvals voided: {voided}. Sent already, and not answered yet: {unanswered}.{halted}"
    ))
}

async fn resume(visit: Visit, Json(whom): Json<Whom>) -> Said {
    let left = visit.access.resume(whom.lift_or(&visit.access, Lift::StopOnAll)?).await?;
    Ok(match left.still_stopped().filter(|_| whom.agent.is_none() && whom.account.is_none()) {
        _ if left.all => "Its own stop is lifted. All agents are still stopped.".into(),
        Some(still) => format!("Resumed the others. {still}"),
        None => "Resumed.".into(),
    })
}

/// Each card is decided on its own, so one that has changed or ended fails alone.
async fn each<F>(done: &str, cards: &[Seen], decide: impl Fn(Seen) -> F) -> Result<Vec<Card>, AccessError>
where
    F: Future<Output = Result<Card, AccessError>>,
{
    if !(1..=MOST_AT_ONCE).contains(&cards.len()) {
        return Err(Declined::Invalid(format!("choose from 1 to {MOST_AT_ONCE} calls")).into());
    }
    let (mut decided, mut errors) = (Vec::new(), BTreeSet::new());
    for result in join_all(cards.iter().cloned().map(decide)).await {
        match result {
            Ok(card) => decided.push(card),
            Err(error) if cards.len() == 1 => return Err(error),
            Err(error) => drop(errors.insert(error.to_string())),
        }
    }
    if errors.is_empty() {
        return Ok(decided);
    }
    let why = errors.into_iter().take(3).collect::<Vec<_>>().join("; ");
    Err(Declined::Invalid(format!("{done} {} of {}. Of the rest: {why}", decided.len(), cards.len())).into())
}
