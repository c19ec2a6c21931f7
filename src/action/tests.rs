//! The lifecycle, compared over seeded random event orders with a model that is small enough to read at a glance.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::review::Consent;
use super::settle::Settlement;
use super::*;
use crate::catalog::{Class, Protocol};
use crate::clock::Clock;
use crate::facts::{Fact, Facts, Resource, Role, Target};
use crate::rules::{Decision, Verdict};
use crate::store::testing::{Disk, export, verify};
use crate::store::{Store, StoreError, Tx};
use crate::vault::Vault;
use crate::wire::{Call, Decoded, Outgoing, Params};

/// Everything that can happen to one call and its repeats.
#[derive(Clone, Copy, Debug)]
enum Happening {
    Request(Verdict),
    /// The SDK retries the last request that was sent.
    Retry,
    Approve,
    ApproveWithOldDigest,
    Reject,
    Answered(Reply),
    Resolve(bool),
    TagChanges,
    Stop,
    Resume,
    Crash,
    /// Longer than any hold, approval, rejection or retry lasts.
    HoursPass,
}

#[derive(Clone, Copy, Debug)]
enum Reply {
    Succeeded,
    Failed,
    Refused,
    Throttled,
    Lost,
}

#[derive(Debug, PartialEq)]
enum Seen {
    Sent,
    Told(Code),
    Accepted(bool),
    Nothing,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Pending {
    #[default]
    None,
    Held,
    /// With the version of the facts on its card.
    Approved(u32),
    /// Permitted by a rule, and then throttled.
    Unused,
}

#[derive(Default)]
struct Model {
    pending: Pending,
    card_facts: u32,
    facts: u32,
    /// What a throttle would give back.
    in_flight: Option<Pending>,
    unknowns: usize,
    /// What the last request that was sent would be told on a retry.
    last_attempt: Option<Code>,
    repeat_notice: Option<Code>,
    stopped: bool,
    approval_has_lapsed: bool,
}

impl Model {
    fn apply(&mut self, happening: Happening) -> Seen {
        match happening {
            Happening::Request(verdict) => return self.request(verdict),
            Happening::Retry => return self.last_attempt.map_or(Seen::Nothing, Seen::Told),
            Happening::Approve if self.pending == Pending::Held => {
                self.pending = Pending::Approved(self.card_facts);
                return Seen::Accepted(true);
            }
            Happening::Reject if self.pending != Pending::None => {
                (self.pending, self.repeat_notice) = (Pending::None, Some(Code::Denied));
                return Seen::Accepted(true);
            }
            Happening::Resolve(succeeded) if self.unknowns > 0 => {
                self.unknowns -= 1;
                self.repeat_notice = succeeded.then_some(Code::AlreadyDone).or(self.repeat_notice);
                if self.in_flight.is_none() && self.last_attempt == Some(Code::Unknown) {
                    self.last_attempt = succeeded.then_some(Code::AlreadyDone);
                }
                return Seen::Accepted(true);
            }
            Happening::Approve | Happening::ApproveWithOldDigest | Happening::Reject | Happening::Resolve(_) => {
                return Seen::Accepted(false);
            }
            Happening::Answered(reply) => self.answer(reply),
            Happening::Crash => self.answer(Reply::Lost),
            Happening::TagChanges => self.facts += 1,
            Happening::Stop => (self.stopped, self.pending) = (true, Pending::None),
            Happening::Resume => self.stopped = false,
            Happening::HoursPass => {
                (self.pending, self.repeat_notice, self.last_attempt) = (Pending::None, None, None);
                self.approval_has_lapsed = true;
            }
        }
        Seen::Nothing
    }

    fn request(&mut self, verdict: Verdict) -> Seen {
        if self.in_flight.is_some() {
            return Seen::Nothing;
        }
        let before = std::mem::take(&mut self.pending);
        let refusal = [(self.stopped, Code::Stopped), (verdict == Verdict::Deny, Code::Denied)];
        if let Some(code) = refusal.iter().find(|(applies, _)| *applies).map(|(_, code)| *code).or(self.repeat_notice) {
            return Seen::Told(code);
        }
        let permitted = verdict == Verdict::Permit && self.unknowns == 0;
        if permitted || before == Pending::Approved(self.facts) {
            self.in_flight = Some(if matches!(before, Pending::Approved(_)) {
                Pending::Approved(self.facts)
            } else {
                Pending::Unused
            });
            (self.last_attempt, self.approval_has_lapsed) = (Some(Code::Unknown), false);
            return Seen::Sent;
        }
        (self.pending, self.card_facts) = (Pending::Held, self.facts);
        Seen::Told(Code::Held)
    }

    fn answer(&mut self, reply: Reply) {
        let Some(given_back) = self.in_flight.take() else { return };
        match reply {
            Reply::Succeeded => self.last_attempt = self.last_attempt.and(Some(Code::AlreadyDone)),
            Reply::Failed => self.last_attempt = None,
            Reply::Refused => {
                let is_kept = !self.stopped && !self.approval_has_lapsed && given_back != Pending::Unused;
                (self.last_attempt, self.pending) = (None, if is_kept { given_back } else { Pending::None });
            }
            Reply::Throttled => {
                let is_void = self.stopped || self.approval_has_lapsed && given_back != Pending::Unused;
                (self.last_attempt, self.pending) = (None, if is_void { Pending::None } else { given_back });
            }
            Reply::Lost => self.unknowns += 1,
        }
    }
}

struct Real {
    disk: Disk,
    store: Store,
    clock: Clock,
    facts: u32,
    requests: u32,
    /// The invocation id of the last request that was sent.
    last_sent: String,
    in_flight: Option<Sending>,
}

fn settings() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(|| {
        Settings::new(SignedDuration::from_hours(1), SignedDuration::from_hours(1), &Vault::new(&[1; 32])).unwrap()
    })
}

fn submit(tx: &mut Tx<'_>, submission: Submission) -> Result<Step<()>, StoreError> {
    let op = crate::catalog::operation("sqs:PurgeQueue").unwrap();
    let call = Call { op, region: "us-east-1".into(), params: Params::new(), unknown: Vec::new(), payload: None };
    let decoded = Decoded { call, protocol: Protocol::Json, outgoing: Outgoing::default() };
    super::submit(tx, settings(), submission, Request::new(decoded, None, ()))
}

fn stop_all(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    stop::stop(tx, &crate::store::StopScope::Everyone, "operator")?;
    stop::to_void(&tx.view())?.iter().try_for_each(|batch| stop::void_batch(tx, batch, Some("operator")).map(drop))
}

impl Real {
    fn new() -> Self {
        let (disk, clock) = (Disk::default(), Clock::default());
        let store = disk.store(&clock).unwrap();
        Self { disk, store, clock, facts: 0, requests: 0, last_sent: String::new(), in_flight: None }
    }

    async fn tx<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> T {
        self.store.transact(work).await.unwrap()
    }

    fn newest(&self, wanted: impl Fn(State) -> bool) -> Option<Action> {
        self.store.view(|view| Ok(live(view).map(Result::unwrap).filter(|action| wanted(action.state)).last())).unwrap()
    }

    fn submission(&self, verdict: Verdict, invocation: &str) -> Submission {
        let tags = [("version".to_owned(), self.facts.to_string())].into();
        let fact = Fact::Found(Resource { tags: Arc::new(tags), ..Resource::default() });
        let target = Target {
            kind: "sqs:queue".into(),
            name: "q".into(),
            arn: String::new(),
            role: Role::Subject,
            fact,
            tier: None,
            created: None,
            production: false,
        };
        let case = Case {
            assessment: None,
            agent: "agent".into(),
            operation: "sqs:PurgeQueue".into(),
            account: "111122223333".into(),
            account_name: String::new(),
            production: false,
            principal: "gateway".into(),
            region: "us-east-1".into(),
            classes: vec![Class::Destroy].into(),
            params: crate::wire::ParamsText::of(&Params::new()),
            unknown_members: Vec::new(),
            payload: None,
            facts: Some(Facts { targets: vec![target], ..Facts::default() }),
            history: None,
            decision: Arc::new(Decision::new(verdict)),
            rules_digest: String::new(),
            catalog: "".into(),
        };
        Submission {
            invocation: Some(invocation.into()),
            has_connection: true,
            ..Submission::new("f".into(), "key".into(), case)
        }
    }

    async fn submit(&mut self, submission: Submission) -> Seen {
        let invocation = submission.invocation.clone().unwrap();
        match self.tx(|tx| submit(tx, submission)).await {
            Step::Send(_released, sending) => {
                (self.in_flight, self.last_sent) = (Some(sending), invocation);
                Seen::Sent
            }
            Step::Keep(_, Next::Wait { notice, .. } | Next::Replay(notice) | Next::Tell(notice)) => {
                Seen::Told(notice.code)
            }
            Step::Keep(_, other) => panic!("{other:?}"),
        }
    }

    async fn decide(&self, action: Option<Action>, decide: fn(&mut Tx<'_>, Action) -> review::Reviewed) -> Seen {
        let Some(action) = action else { return Seen::Accepted(false) };
        Seen::Accepted(self.tx(move |tx| decide(tx, action)).await.is_ok())
    }

    async fn apply(&mut self, happening: Happening, has_attempt: bool) -> Seen {
        fn approve(tx: &mut Tx<'_>, id: ActionId, digest: String) -> review::Reviewed {
            review::approve(tx, settings(), id, "operator", &Consent { digest, ..Consent::default() }, None)
        }
        let (pending, unknown) = (self.newest(State::is_pending), self.newest(|state| state == State::Unknown));
        match happening {
            Happening::Request(verdict) if self.in_flight.is_none() => {
                self.requests += 1;
                return self.submit(self.submission(verdict, &self.requests.to_string())).await;
            }
            Happening::Retry if has_attempt => {
                return self.submit(self.submission(Verdict::Permit, &self.last_sent)).await;
            }
            Happening::Request(_) | Happening::Retry => {}
            Happening::Approve => return self.decide(pending, |tx, a| approve(tx, a.id, a.digest)).await,
            Happening::ApproveWithOldDigest => {
                return self.decide(pending, |tx, a| approve(tx, a.id, "old".into())).await;
            }
            Happening::Reject => return self.decide(pending, |tx, a| review::reject(tx, a.id, "operator", None)).await,
            Happening::Resolve(true) => {
                return self.decide(unknown, |tx, a| settle::reconcile(tx, a.id, true, &Note::default())).await;
            }
            Happening::Resolve(false) => {
                return self.decide(unknown, |tx, a| settle::reconcile(tx, a.id, false, &Note::default())).await;
            }
            Happening::Answered(reply) => {
                let outcome = match reply {
                    Reply::Succeeded => Settlement::Succeeded { status: 200, remark: None, opens: None },
                    Reply::Failed => Settlement::Failed { status: 400, reason: "NoSuchQueue".into() },
                    Reply::Refused => {
                        Settlement::Refused { status: 403, reason: "AccessDenied".into(), redirect: None }
                    }
                    Reply::Throttled => Settlement::NoEffect("throttled".into()),
                    Reply::Lost => Settlement::Unknown("lost".into()),
                };
                if let Some(sending) = self.in_flight.take() {
                    self.tx(move |tx| settle::settle(tx, settings(), sending.current(&tx.view())?.unwrap(), outcome))
                        .await;
                }
            }
            Happening::TagChanges => self.facts += 1,
            Happening::Stop => self.tx(stop_all).await,
            Happening::Resume => drop(self.tx(|tx| stop::resume(tx, &stop::Lift::Widest, "operator")).await),
            Happening::Crash => {
                self.disk = self.disk.after_power_cut();
                (self.store, self.in_flight) = (self.disk.store(&self.clock).unwrap(), None);
                self.tx(|tx| settle::recover(tx, &[], "it crashed", |_, _| true)).await;
            }
            Happening::HoursPass => self.clock.advance(SignedDuration::from_hours(3)),
        }
        self.tx(|tx| review::expire(tx, 100).and(tx.sweep(100))).await;
        Seen::Nothing
    }

    /// Every action's lines must spell a path through the states, and the chain must hold.
    async fn check_log(&self) {
        self.store.append(&Event::new("end", serde_json::json!({}))).unwrap().await.unwrap();
        let lines = export(&self.store);
        verify(&lines).unwrap();
        let mut states: HashMap<ActionId, State> = HashMap::new();
        for line in lines.iter().map(|line| serde_json::from_str::<Line>(line).unwrap()) {
            let (Some(id), Some(state)) = (line.action, line.state) else { continue };
            let path: Vec<State> = states.insert(id, state).into_iter().chain(line.via).chain([state]).collect();
            let is_remark = path == [state, state] && state.is_pending();
            assert!(is_remark || path.windows(2).all(|step| step[0].successors().contains(&step[1])), "{path:?}");
        }
    }
}

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    use Happening::*;
    let reply =
        prop::sample::select(&[Reply::Succeeded, Reply::Failed, Reply::Refused, Reply::Throttled, Reply::Lost][..]);
    let rare = prop::sample::select(&[Request(Verdict::Deny), ApproveWithOldDigest, Reject, Stop, Crash][..]);
    let common = prop::sample::select(&[Request(Verdict::Permit), Retry, TagChanges, Resume, HoursPass][..]);
    let one = prop_oneof![
        5 => Just(Request(Verdict::Hold)),
        4 => Just(Approve),
        4 => reply.prop_map(Answered),
        1 => any::<bool>().prop_map(Resolve),
        5 => common,
        2 => rare,
    ];
    prop::collection::vec(one, 1..60)
}

fn run(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(test);
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(4570), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_lifecycle_does_what_its_model_does(happenings in happenings()) {
        run(async {
            let (mut model, mut real) = (Model::default(), Real::new());
            for happening in happenings {
                let seen = real.apply(happening, model.last_attempt.is_some()).await;
                assert_eq!(seen, model.apply(happening), "{happening:?}");
            }
            real.check_log().await;
        });
    }
}

#[tokio::test]
async fn of_fifty_uses_of_one_approval_in_one_commit_exactly_one_is_released() {
    let mut real = Real::new();
    real.apply(Happening::Request(Verdict::Hold), false).await;
    real.apply(Happening::Approve, false).await;
    let uses = (0..50).map(|n| real.submission(Verdict::Hold, &format!("use {n}")));
    let uses: Vec<_> = uses.map(|submission| real.store.transact(|tx| submit(tx, submission))).collect();
    let steps = futures_util::future::try_join_all(uses).await.unwrap();
    assert_eq!(steps.iter().filter(|step| matches!(step, Step::Send(..))).count(), 1);
}

#[tokio::test]
async fn a_person_can_decide_without_a_fact_that_still_cannot_be_read_after_five_minutes() {
    let unread = |real: &Real| {
        let mut submission = real.submission(Verdict::Hold, "i");
        let Case { facts, decision, .. } = Arc::make_mut(&mut submission.case);
        facts.as_mut().unwrap().targets[0].fact = Fact::Failed("no answer".into());
        Arc::make_mut(decision).awaits_facts = true;
        submission
    };
    for (is_read_at_last, expected) in [(false, Seen::Sent), (true, Seen::Told(Code::Held))] {
        let mut real = Real::new();
        assert_eq!(real.submit(unread(&real)).await, Seen::Told(Code::Held));
        real.clock.advance(SignedDuration::from_mins(4));
        assert_eq!(real.apply(Happening::Approve, false).await, Seen::Accepted(false));
        real.clock.advance(SignedDuration::from_mins(1));
        assert_eq!(real.apply(Happening::Approve, false).await, Seen::Accepted(true));
        let repeat = if is_read_at_last { real.submission(Verdict::Hold, "i") } else { unread(&real) };
        assert_eq!(real.submit(repeat).await, expected);
    }
}

#[tokio::test]
async fn an_agents_thousand_and_first_hold_is_refused_until_one_ends() {
    let mut real = Real::new();
    let numbered =
        |real: &Real, n: u32| Submission { fingerprint: format!("{n:04}"), ..real.submission(Verdict::Hold, "i") };
    let first: Vec<_> = (0..1000).map(|n| numbered(&real, n)).collect();
    real.tx(|tx| first.into_iter().try_for_each(|submission| submit(tx, submission).map(drop))).await;
    assert_eq!(real.submit(numbered(&real, 1000)).await, Seen::Told(Code::Refused));
    real.apply(Happening::Reject, false).await;
    assert_eq!(real.submit(numbered(&real, 1000)).await, Seen::Told(Code::Held));
}

#[tokio::test]
async fn an_approval_that_covers_repeats_does_so_only_for_its_hours() {
    let session = |real: &Real, invocation| {
        let mut submission = Submission { continues: Some("day".into()), ..real.submission(Verdict::Hold, invocation) };
        Arc::make_mut(&mut submission.case).operation = "sts:AssumeRole".into();
        submission
    };
    let mut real = Real::new();
    real.submit(session(&real, "held")).await;
    real.apply(Happening::Approve, false).await;
    assert_eq!(real.submit(session(&real, "first")).await, Seen::Sent);
    let opens = Some(settle::Opens { key: "day".into(), repeats_for: Some(SignedDuration::from_hours(12)) });
    let (sending, outcome) =
        (real.in_flight.take().unwrap(), Settlement::Succeeded { status: 200, remark: None, opens });
    real.tx(move |tx| settle::settle(tx, settings(), sending.current(&tx.view())?.unwrap(), outcome)).await;
    for (hours, invocation, seen) in [(11, "renewal", Seen::Sent), (2, "late", Seen::Told(Code::Held))] {
        real.clock.advance(SignedDuration::from_hours(hours));
        assert_eq!(real.submit(session(&real, invocation)).await, seen);
    }
}

#[tokio::test]
async fn a_success_just_before_a_crash_is_not_repeated_by_a_new_command() {
    let mut real = Real::new();
    real.apply(Happening::Request(Verdict::Permit), false).await;
    real.apply(Happening::Answered(Reply::Succeeded), false).await;
    let lines: Vec<Line> = export(&real.store).iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    real.tx(move |tx| settle::recover(tx, &lines, "it crashed", |_, _| true)).await;
    assert_eq!(real.apply(Happening::Request(Verdict::Permit), false).await, Seen::Told(Code::AlreadyDone));
}

#[tokio::test]
async fn an_ended_action_is_found_in_the_log_by_its_id_alone() {
    let mut real = Real::new();
    real.apply(Happening::Request(Verdict::Hold), false).await;
    let id = real.newest(State::is_pending).unwrap().id;
    real.apply(Happening::HoursPass, false).await;
    real.apply(Happening::Request(Verdict::Hold), false).await;
    let story = Story::find(&real.store.log(), id.as_str().to_uppercase().parse().unwrap()).unwrap().unwrap();
    assert_eq!(
        story.lines.iter().map(|line| line.state.unwrap()).collect::<Vec<_>>(),
        [State::HeldForReview, State::Expired]
    );
    assert_eq!(
        Card::recalled(id, &story).unwrap().summary,
        "agent asks sqs to purge queue (q) in us-east-1, which destroys something."
    );
}
