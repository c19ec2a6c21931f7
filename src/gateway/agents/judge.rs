//! Gathering the facts that the rules need, and asking them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::HOST;
use http::request::Parts;
use tokio::time::{Instant, sleep_until};

use super::admission::Admitted;
use super::clients::{self, Address};
use super::creating;
use super::exchange::Received;
use super::harmless;
use super::inspect::Investigator;
use super::keeping::{self, Replaced};
use super::object_urls;
use super::preparation;
use super::proposal::{Proposal, Restored};
use super::readings::Readings;
use super::refusal::{Exposure, Refusal};
use crate::action::{self, Case, preparations};
use crate::assessor::{Assessor, Subject};
use crate::catalog::{self, Arn};
use crate::facts::{Fact, Facts, OwnTags, Reversal};
use crate::gateway::shared::members::Asker;
use crate::gateway::shared::{GrantMatch, Shared};
use crate::recipes::{self, Freshness, Masks, SentTags};
use crate::rules::{Decision, Needs, Question, RuleSet, Verdict};
use crate::screen::{CardMasks, Screen};
use crate::stacks::Guard;
use crate::store::StoreError;
use crate::upstream::{Accounts, Identity, Kept, UpstreamReader};
use crate::value::Value;
use crate::vault::{Hasher, Sealed};
use crate::wire::{self, Call, Decoded, Dialect, Masked, Outcome, Params};

pub struct Judge {
    shared: Arc<Shared>,
    screen: Arc<Screen>,
    investigator: Investigator,
    readings: Readings,
    sent_tags: SentTags,
    assessor: Option<(Assessor, Hasher)>,
    masks: Hasher,
    is_tls: bool,
}

#[derive(Clone)]
pub struct Judged {
    pub case: Arc<Case>,
    /// The case masks some of the parameters.
    pub hides_values: bool,
    pub rules: Arc<RuleSet>,
    pub fresh: bool,
    /// Its targets were read with what tells each from another of its name.
    pub is_identified: bool,
    /// Some facts are left from an earlier attempt. They will do for a hold, and not for a release.
    pub is_stale: bool,
    /// The grants whose permits match.
    pub grants: Vec<GrantMatch>,
    /// What a change would replace.
    pub replaced: Option<Arc<Replaced>>,
    /// What its lookups were answered, for a closer look straight after.
    pub kept: Option<Arc<Kept>>,
}

/// How the facts for a judgment are read.
#[derive(Clone)]
pub struct Look {
    pub freshness: Freshness,
    /// Nobody has asked for it just now, so it takes turns with the lookups that somebody has.
    pub is_background: bool,
    pub kept: Option<Arc<Kept>>,
}

impl Look {
    pub const FIRST: Self = Self { freshness: Freshness::Recent, is_background: false, kept: None };
    /// For a call that may be a step of a plan.
    pub const IDENTIFIED: Self = Self { freshness: Freshness::Identified, is_background: false, kept: None };
    pub const FRESH: Self = Self { freshness: Freshness::Fresh, is_background: false, kept: None };
    pub const BACKGROUND: Self = Self { freshness: Freshness::Fresh, is_background: true, kept: None };

    /// It takes nothing from earlier attempts.
    pub fn anew(proposal: &Proposal) -> Self {
        Self { kept: Some(Kept::again(&proposal.share).into()), ..Self::FRESH }
    }
}

/// How long one judgment's lookups may take, however little or long its client can wait.
const LEAST_TIME: Duration = Duration::from_secs(15);
const MOST_TIME: Duration = Duration::from_mins(5);
/// Before the second look for a target that was not found. Later pauses are as long as all the earlier ones.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// A longer secret, such as a function's code, is kept only as its hash: no probe or approver reads it.
const MAX_SEALED_VALUE: usize = 256 << 10;

impl Judge {
    pub fn new(
        shared: Arc<Shared>,
        screen: Arc<Screen>,
        guard: Option<Guard>,
        assessor: Option<Assessor>,
        is_tls: bool,
    ) -> Self {
        let assessor = assessor.map(|assessor| (assessor, shared.vault.hasher("fingerprint")));
        let (investigator, masks) = (Investigator::new(&shared.clock, guard), shared.vault.hasher("mask"));
        let (readings, sent_tags) = (Readings::new(), SentTags::new(shared.clock.clone()));
        Self { shared, screen, investigator, readings, sent_tags, assessor, masks, is_tls }
    }

    /// Puts secrets in place of markers, and S3's address in place of ours, so that the rules see what would be sent.
    pub async fn restore(
        &self,
        admitted: &mut Admitted,
        identity: &Identity,
        parts: &Parts,
    ) -> Result<Option<Box<Restored>>, Refusal> {
        let address = Address { host: clients::text(parts.headers.get(HOST)), is_tls: self.is_tls };
        if let Some(params) = object_urls::make_real(admitted, address).await? {
            amend(&mut admitted.decoded, params)?;
        }
        let Admitted { decoded, share, .. } = admitted;
        let reader = UpstreamReader::new(identity, Some(share));
        let Some(params) = self.screen.restore(&reader, identity.account(), &decoded.call).await? else {
            return Ok(None);
        };
        let as_sent = amend(decoded, params)?;
        Ok(Some(Box::new(Restored {
            dialect: Dialect::of(parts, Some(&decoded.call.op.service.signing_name)),
            as_sent,
        })))
    }

    /// A change is judged again until its facts are fit to act on: not old, and not from before AWS showed its targets.
    pub async fn judge(&self, proposal: &Proposal, mut look: Look) -> Result<Judged, Refusal> {
        let Proposal { identity, share, arrived, .. } = proposal;
        loop {
            let mut reading = self.readings.start(proposal, look.kept.take());
            // Old answers must not get among the recent facts that other calls share.
            let freshness = if reading.is_resumed { Freshness::Fresh } else { look.freshness };
            let reader = UpstreamReader::new(identity, Some(share)).for_facts(proposal.agent());
            let reader = reader.keeping(reading.kept()).in_background(look.is_background).until(deadline(proposal));
            let reader = if freshness == Freshness::Fresh { reader.sharing() } else { reader };
            let (judged, lag) = self.judge_once(proposal, reader, freshness).await?;
            reading.has_ended = true;
            if judged.case.decision.awaits_facts {
                let is_stale = reading.kept().is_some_and(Kept::is_stale);
                // A first look is followed by a closer one, which need not wait for the same failures.
                return Ok(Judged { kept: if judged.fresh { None } else { reading.finish() }, is_stale, ..judged });
            }
            let kept = reading.finish().filter(|_| judged.case.decision.verdict != Verdict::Deny);
            let Some(kept) = kept else { return Ok(judged) };
            match lag.map(|lag| *arrived + lag).filter(|shown_by| kept.began() < *shown_by) {
                Some(shown_by) => sleep_until(shown_by.min(Instant::now() + arrived.elapsed().max(FIRST_PAUSE))).await,
                None if kept.is_stale() => look.kept = Some(Kept::again(share).into()),
                None => return Ok(Judged { kept: Some(kept), ..judged }),
            }
        }
    }

    /// One look at a step of a plan, whose steps share their lookups. What it does not find may be yet to be made.
    pub async fn judge_planned(&self, step: &Proposal, kept: &Kept) -> Result<Arc<Case>, Refusal> {
        let reader = UpstreamReader::new(&step.identity, Some(&step.share)).for_facts(step.agent());
        let reader = reader.keeping(Some(kept)).sharing().until(Instant::now() + MOST_TIME);
        Ok(self.judge_once(step, reader, Freshness::Fresh).await?.0.case)
    }

    /// With how long a target that was not found may take to show.
    async fn judge_once(
        &self,
        proposal: &Proposal,
        reader: UpstreamReader<'_>,
        freshness: Freshness,
    ) -> Result<(Judged, Option<Duration>), Refusal> {
        let Proposal { call, classes, identity, .. } = proposal;
        let Shared { store, clock, accounts, .. } = &*self.shared;
        let (rules, agent, account) = (self.shared.rules.get(), proposal.agent(), identity.account());
        let given = self.shared.grants.of(agent)?;
        let given = || given.iter().filter(|grant| !grant.has_expired(clock.now()));
        let lesser = match harmless::entry(proposal) {
            Some(entry) => Box::pin(entry.classes(&reader, store, proposal)).await,
            None => None,
        };
        let classes = lesser.unwrap_or(*classes);
        let (account_name, production) = (accounts.name_of(identity), accounts.is_production(account));
        let mut question =
            Question { agent, account, account_name, production, call, classes, facts: None, history: None };

        let fresh = freshness == Freshness::Fresh;
        let needs = if freshness != Freshness::Recent { Needs::Creators } else { rules.needs(agent, call, classes) };
        let needs = given().map(|grant| grant.needs(&rules, &question)).fold(needs, Needs::max);
        let freshness = if needs == Needs::Creators && !fresh { Freshness::Identified } else { freshness };
        let mut facts = self.investigator.gather(&reader, proposal, needs, freshness).await;
        let mask = |secret: &[u8]| self.mask(secret);
        let card = fresh.then_some(CardMasks { screen: &self.screen, mask: &mask });
        let masks = card.as_ref().map(|masks| masks as &dyn Masks);
        let inspected = self.investigator.inspect(&reader, proposal, &rules, &mut facts, freshness, masks).await;
        if let Some((facts, masks)) = facts.as_mut().zip(masks) {
            self.investigator.compare(&reader, proposal, facts, masks).await;
        }
        if let Some(facts) = facts.as_mut().filter(|_| fresh && classes.is_change() && !proposal.is_by_operator()) {
            facts.backups = recipes::backup_offers(&reader, call, facts, account).await;
            for offer in facts.backups.iter_mut().filter(|_| !self.shared.actions.keeps_changes()) {
                offer.reversal = Reversal::none("changes are not kept, so it would have to be restored by hand");
            }
        }
        if let Some(facts) = facts.as_mut().filter(|_| classes.is_change() && rules.reads_prepares()) {
            facts.prepares = preparation::of(&reader, proposal, facts).await;
        }
        if let Some(facts) = facts.as_mut().filter(|facts| facts.inspection.is_some()) {
            store.view(|view| preparations::add_to(view, facts, call, account))?;
        }
        question.classes = lesser.unwrap_or(inspected);
        let (kept, mut replaced) = (reader.kept(), None);
        reader.finish().map_err(|why| Refusal::Unavailable(why.to_string().into()))?;
        let lag = facts.as_mut().filter(|_| classes.is_change()).and_then(|facts| {
            let lag = recipes::lag(call, facts, account);
            self.sent_tags.add_to(facts, call, account);
            lag
        });
        if let Some(facts) = facts.as_mut().filter(|_| needs == Needs::Creators) {
            creating::add_creators(&self.shared, facts, Asker { agent, account, region: &call.region }).await?;
        }
        let (is_change, is_read_by_rules) = (question.classes.is_change(), rules.reads_reversible());
        if let Some(facts) = facts.as_mut().filter(|_| is_change && is_read_by_rules) {
            replaced = keeping::before(&self.shared, proposal, facts, kept, true).await;
        }
        if let Some(facts) = facts.as_mut().filter(|_| accounts.has_production()) {
            mark_production(facts, account, accounts);
        }
        let question = Question { facts: facts.as_ref(), ..question };
        let keys = rules.history_keys(&question);
        let history = (!keys.is_empty()).then(|| store.view(|view| action::history(view, keys))).transpose()?;
        let mut question = Question { history: history.as_ref(), ..question };

        let (mut decision, classes) = (rules.decide(&question), question.classes);
        // A dry run of a snapshot must not pass for one.
        if !classes.is_change() && call.op.model.classes.is_change() {
            let Decision { remember_released, remember_succeeded, .. } = Arc::make_mut(&mut decision);
            (*remember_released, *remember_succeeded) = (Vec::new(), Vec::new());
        }
        let reads_back = proposal.exposure == Some(Exposure::ReadBack);
        if reads_back {
            question.classes = call.op.classes(&call.params);
            Arc::make_mut(&mut decision).hold_read_back(question.classes);
        }
        if let Some(exposure) = proposal.exposure.filter(|_| decision.verdict != Verdict::Permit) {
            Arc::make_mut(&mut decision).reason =
                format!("{} {}", exposure.explain(), decision.reason).trim_end().to_owned();
        }
        let matches = given().filter_map(|grant| grant.matches(&rules, &question, &decision));
        let mut grants: Vec<GrantMatch> = matches.filter(|grant| grant.unscreens || !reads_back).collect();
        grants.sort_by_key(|grant| !grant.unscreens);

        if let Some(facts) =
            facts.as_mut().filter(|_| is_change && !is_read_by_rules && decision.verdict != Verdict::Deny)
        {
            replaced = keeping::before(&self.shared, proposal, facts, kept, fresh).await;
        }

        let Masked { params, hides_values } =
            card.map_or_else(|| self.screen.mask_call(call, mask), |it| it.params(call));
        facts.iter_mut().for_each(|facts| self.mask_tags(facts));
        let case = Case {
            agent: agent.to_owned(),
            operation: call.op.id().into(),
            account: account.to_owned(),
            account_name: account_name.to_owned(),
            production,
            principal: identity.principal().to_owned(),
            region: call.region.clone(),
            classes,
            params,
            unknown_members: call.unknown.clone(),
            payload: call.payload.clone(),
            facts,
            history,
            decision,
            assessment: None,
            rules_digest: rules.digest().to_owned(),
            catalog: catalog::version().into(),
        };
        Ok((
            Judged {
                case: Arc::new(case),
                hides_values,
                rules,
                fresh,
                is_identified: needs == Needs::Creators,
                is_stale: false,
                grants,
                replaced: replaced.map(Arc::new),
                kept: None,
            },
            lag,
        ))
    }

    /// The parameters that the case masks, for an approver who asks and for a probe.
    pub fn seal(&self, proposal: &Proposal, judged: &Judged) -> Result<Option<Sealed>, Refusal> {
        if !judged.hides_values {
            return Ok(None);
        }
        let is_long = |secret: &Value| secret.as_str().is_some_and(|text| text.len() > MAX_SEALED_VALUE);
        let Masked { params, .. } =
            proposal.call.masked(|secret| is_long(secret).then(|| self.mask_value(secret)), |text| text.into());
        Ok(Some(self.shared.vault.seal(&proposal.fingerprint, &params)?))
    }

    /// Adds the assessor's judgment to the case, and lets it tighten the decision.
    pub async fn assess(&self, proposal: &Proposal, judged: &mut Judged) -> Result<(), StoreError> {
        let Judged { case, fresh, grants, .. } = judged;
        // Such a hold is about to be judged again, with the facts for its card.
        let is_provisional = case.decision.verdict == Verdict::Hold && !*fresh && grants.is_empty();
        let Some((assessor, hasher)) = self.assessor.as_ref().filter(|_| !case.is_by_operator()) else { return Ok(()) };
        if case.decision.verdict == Verdict::Deny || is_provisional {
            return Ok(());
        }
        let subject = Subject { case, call: &proposal.call, task: proposal.caller.key.task.as_deref() };
        let judgment = Box::pin(assessor.judge(&self.shared.store, hasher, subject, self.shared.closing())).await?;
        let case = Arc::make_mut(case);
        judgment.tighten(Arc::make_mut(&mut case.decision));
        case.assessment = Some(judgment);
        Ok(())
    }

    /// Call it once a call has been sent, whatever came of it.
    pub fn note_sent(&self, proposal: &Proposal, received: &Received) {
        let Proposal { call, classes, identity, .. } = proposal;
        if !classes.is_change() {
            return;
        }
        self.investigator.gatherer.forget(call);
        let may_have_acted = matches!(
            received,
            Received::Whole(_, Outcome::Succeeded { .. } | Outcome::Untrustworthy(_)) | Received::Lost(_)
        );
        if may_have_acted {
            self.sent_tags.note(call, identity.account(), || received.results(proposal));
        }
    }

    /// A card and the log show no tag that an answer would not.
    fn mask_tags(&self, facts: &mut Facts) {
        // The objects of a bucket share its tags.
        let mut last: Option<[Arc<BTreeMap<String, String>>; 2]> = None;
        for target in &mut facts.targets {
            let (Fact::Found(resource) | Fact::Unchecked(Some(resource))) = &mut target.fact else { continue };
            if let Some(OwnTags::Read(tags)) = &mut resource.own_tags {
                for (key, value) in tags {
                    *value = self.screen.mask_named(key, value, |it| self.mask(it)).into_owned();
                }
            }
            let tags = &mut resource.tags;
            let shown =
                || tags.iter().map(|(key, value)| (key, self.screen.mask_named(key, value, |it| self.mask(it))));
            let masked = match &last {
                Some([clear, masked]) if Arc::ptr_eq(clear, tags) => masked.clone(),
                _ if shown().all(|(_, value)| matches!(value, Cow::Borrowed(_))) => tags.clone(),
                _ => Arc::new(shown().map(|(key, value)| (key.clone(), value.into_owned())).collect()),
            };
            last = Some([std::mem::replace(tags, masked.clone()), masked]);
        }
    }

    /// The parameters as a card compares them.
    pub fn card_params(&self, call: &Call) -> Params {
        self.card_masks(&|secret| self.mask(secret)).call(call)
    }

    /// `mask` is [`Self::mask`].
    pub fn card_masks<'a>(&'a self, mask: &'a (dyn Fn(&[u8]) -> String + Sync)) -> CardMasks<'a> {
        CardMasks { screen: &self.screen, mask }
    }

    pub fn mask_text(&self, text: &str) -> String {
        self.screen.mask_text(text, |secret| self.mask(secret)).into()
    }

    fn mask_value(&self, secret: &Value) -> String {
        match secret {
            Value::String(text) => self.mask(text.as_bytes()),
            other => self.mask(other.to_string().as_bytes()),
        }
    }

    /// Equal secrets have equal masks, so a reader of the log can tell whether a value changed.
    pub fn mask(&self, secret: &[u8]) -> String {
        format!("[secret {}]", hex::encode(self.masks.hash(&[secret]).split_at(8).0))
    }
}

/// A resource's policy can let in a call from another account, so each target goes by the account that it is in.
fn mark_production(facts: &mut Facts, home: &str, accounts: &Accounts) {
    for target in &mut facts.targets {
        let account = Arn::parse(&target.arn).map(|arn| arn.account).filter(|it| !it.is_empty()).unwrap_or(home);
        target.production = catalog::is_account_id(account) && accounts.is_production(account);
    }
}

/// When its lookups must end, so that its client hears why before it gives up.
fn deadline(proposal: &Proposal) -> Instant {
    let patience = if proposal.classes.is_change() { proposal.patience() } else { Some(LEAST_TIME) };
    Instant::now() + patience.map_or(MOST_TIME, |wait| wait.saturating_sub(proposal.arrived.elapsed()).max(LEAST_TIME))
}

/// Returns the parameters as they were.
fn amend(Decoded { call, protocol, outgoing }: &mut Decoded, params: Params) -> Result<Params, Refusal> {
    *outgoing = wire::amend(outgoing, call.op, *protocol, &call.params, &params)?;
    Ok(std::mem::replace(&mut call.params, params))
}
