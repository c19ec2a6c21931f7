//! A card as labelled sections of text. The terminal, the web console and chat all draw these, so they cannot differ.
//!
//! The text is raw: whoever draws it passes it through `text::visible`.

use jiff::Timestamp;

pub use super::rows::{Row, assignments};
use super::rows::{difference, literal};
use super::steps;
use crate::action::aws_backup::BackupState;
use crate::action::grant::Given;
use crate::action::{ActionId, Approval, Card, Earlier, REMARKS, ShownTarget};
use crate::catalog::Class;
use crate::facts::{Creation, Extent, Role, Tier};
use crate::text::{and_more, counted};
use crate::wire::Payload;

pub struct Section {
    pub label: &'static str,
    pub tone: Tone,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    /// Much the same for every call of a kind, so a list says it once.
    Context,
    Detail,
    Warning,
}

/// A card as someone saw it, written `id:digest` in a button or a checkbox.
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Seen {
    pub id: ActionId,
    pub digest: String,
}

/// Everything on the card but its summary and its standing.
pub fn sections(card: &Card) -> Vec<Section> {
    use Tone::{Context, Detail, Warning};
    let classes: Vec<&str> = card.classes.iter().map(|class| class.name()).collect();
    let needed = (card.approvers > 1).then(|| format!("{} are needed", card.approvers));
    let sections = [
        section("emergency", Warning, emergency(card)),
        section("stuck", Warning, card.stuck.clone()),
        section("caution", Warning, card.cautions.iter().cloned()),
        section("operation", Context, [format!("{} ({})", card.operation, classes.join(", "))]),
        section(
            "where",
            Context,
            [format!("account {}, {}, as {}", card.account_title(), card.region, card.principal)],
        ),
        production(card),
        reversal(card),
        backups(card),
        section("data", Context, data(card)),
        section("dependents", Context, dependents(card)),
        section("why", Context, [card.reason.clone()]),
        section("rules", Context, [card.rules.join(", ")]),
        section("findings", Warning, card.findings.iter().map(|found| format!("{}: {}", found.name, found.detail))),
        section("cost", Detail, card.cost.iter().flat_map(|cost| cost.rows())),
        section("assessor", Detail, card.assessment.iter().flat_map(|judgment| judgment.rows())),
        section("calls", Detail, card.steps.iter().flat_map(steps::rows)),
        section("targets", Detail, card.targets.iter().flat_map(|shown| target(shown, card))),
        section("parameters", Detail, parameters(card)),
        section("body", Detail, card.payload.iter().map(body)),
        section("earlier", Detail, card.earlier.iter().map(earlier)),
        section("approvals", Detail, card.approvals.iter().map(approval).chain(needed)),
        section("granted", Detail, card.grants.iter().map(granted)),
        section("digest", Context, [card.digest.clone()]),
    ];
    comparison(card).into_iter().chain(sections.into_iter().filter(Section::has_rows)).collect()
}

/// Before and after, with which a card starts.
pub fn comparison(card: &Card) -> Vec<Section> {
    let sections = [
        section("changed", Tone::Warning, changed(card)),
        section("progress", Tone::Detail, steps::progress(card)),
        section("plan", Tone::Detail, steps::outline(card)),
        section("changes", Tone::Detail, card.differences.iter().flat_map(difference)),
        section("incomplete", Tone::Warning, card.not_compared.iter().cloned()),
        section("resources", Tone::Detail, card.changes.iter().map(ToString::to_string)),
    ];
    sections.into_iter().filter(Section::has_rows).collect()
}

fn changed(card: &Card) -> Vec<String> {
    let lead = (!card.changed.is_empty()).then(|| "Since this card was first shown or approved:".to_owned());
    lead.into_iter().chain(card.changed.iter().cloned()).collect()
}

fn subjects(card: &Card) -> impl Iterator<Item = &ShownTarget> {
    card.targets.iter().filter(|target| target.role == Role::Subject)
}

fn data(card: &Card) -> Option<String> {
    let stores = || subjects(card).filter(|target| target.holds_data);
    let first = stores().next()?;
    Some(format!(
        "it acts on what holds data: {}",
        and_more(&format!("{} {}", first.kind, first.name), stores().count())
    ))
}

/// Recipes read some kinds of attachment, so an empty list does not show that there is none.
fn dependents(card: &Card) -> Vec<String> {
    let listed = subjects(card).flat_map(|target| {
        let used = |label: &String| {
            Some(format!("{} is in use by {label}: {}", target.name, literal(target.state.get(label)?)))
        };
        target.dependents.iter().filter_map(used)
    });
    let mut rows = Vec::from_iter(listed);
    if rows.is_empty() && card.classes.contains(Class::Destroy) {
        rows.push("none was seen, but not every kind is looked up".into());
    }
    rows
}

fn production(card: &Card) -> Section {
    let (tone, answer) = match card.production {
        Some(true) => (Tone::Warning, "YES, it acts on something in production"),
        Some(false) => (Tone::Context, "no"),
        None => (Tone::Context, "not known"),
    };
    section("production", tone, [answer.to_owned()])
}

fn reversal(card: &Card) -> Section {
    let is_whole = card.reversal.as_ref().is_some_and(|it| it.extent == Extent::Whole);
    let tone = if is_whole || !card.classes.contains(Class::Destroy) || card.is_undo() {
        Tone::Context
    } else {
        Tone::Warning
    };
    section("undo", tone, card.reversal.iter().map(ToString::to_string))
}

fn backups(card: &Card) -> Section {
    let each = card.backups.iter().flat_map(|backup| {
        [
            backup.to_string().into(),
            Row { nested: true, ..format!("with a backup, its delete {}", backup.reversal).into() },
        ]
    });
    let how = card.offers_backup.then(|| {
        format!(
            "To wait for a backup: countersign approve {} --backup. AWS charges for it until you delete it.",
            card.id
        )
    });
    let has_failed = card.backups.iter().any(|it| it.state == BackupState::Failed);
    section("backup", if has_failed { Tone::Warning } else { Tone::Detail }, each.chain(how.map(Row::from)))
}

fn parameters(card: &Card) -> Vec<Row> {
    let unparsed = |_| vec![card.params.as_str().to_owned().into()];
    card.params.parse().map_or_else(unparsed, |mut params| {
        // A plan's are among its cautions.
        params.retain(|name, _| !card.is_plan() || name != REMARKS);
        assignments(&card.operation, &params)
    })
}

impl Section {
    fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    /// In bytes of text.
    pub fn size(&self) -> usize {
        self.rows.iter().map(|row| row.key.len() + row.value.len()).sum()
    }
}

impl TryFrom<String> for Seen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let seen =
            text.split_once(':').and_then(|(id, digest)| Some(Self { id: id.parse().ok()?, digest: digest.into() }));
        seen.ok_or("a card is named by its id and its digest")
    }
}

fn section(label: &'static str, tone: Tone, rows: impl IntoIterator<Item = impl Into<Row>>) -> Section {
    Section { label, tone, rows: rows.into_iter().map(Into::into).filter(|row| !row.value.is_empty()).collect() }
}

fn target(target: &ShownTarget, card: &Card) -> Vec<Row> {
    let role = if target.role == Role::Source { ", only read" } else { "" };
    let production = if target.production == Some(true) { ", in production" } else { "" };
    let tier = if target.tier == Some(Tier::Derived) { ", by a derived recipe" } else { "" };
    let title = format!("{} {} ({}{production}{role}{tier})", target.kind, target.name, target.status);
    let tags = target.tags.iter().map(|(key, value)| (format!("tag {key}"), literal(&value.as_str().into())));
    let own = target.own_tags.iter().map(|(key, value)| (format!("own tag {key}"), literal(&value.as_str().into())));
    let same =
        target.tags_of.and_then(|at| card.targets.get(at)).map(|it| ("tags".into(), format!("as on {}", it.name)));
    let created = target.created.as_ref().map(|created| ("created".into(), creation(created, card.created)));
    let facts = [("ARN".into(), target.arn.clone())].into_iter().chain(created).chain(tags).chain(same).chain(own);
    let facts = facts.map(|(key, value)| Row { key, value, ..Row::default() }).chain(assignments("", &target.state));
    std::iter::once(title.into()).chain(facts.map(|row| Row { nested: true, ..row })).collect()
}

/// The age is that at `asked`, so a card reads the same whenever it is drawn.
fn creation(Creation { by, at, of_whole, .. }: &Creation, asked: Timestamp) -> String {
    let age = match asked.duration_since(*at).as_secs().max(0) {
        seconds @ ..120 => counted(seconds, "second"),
        seconds @ ..7200 => counted(seconds / 60, "minute"),
        seconds @ ..172_800 => counted(seconds / 3600, "hour"),
        seconds => counted(seconds / 86_400, "day"),
    };
    format!("{}by {by}, {age} ago", if *of_whole { "what it is in, " } else { "" })
}

fn body(payload: &Payload) -> String {
    let length = payload.length.map_or("an unstated number of".into(), |length| length.to_string());
    format!("{length} bytes, SHA-256 {}", payload.sha256.as_deref().unwrap_or("not stated"))
}

fn earlier(earlier: &Earlier) -> Row {
    Row { link: Some(earlier.action), ..format!("{} {}", earlier.action, earlier.state).into() }
}

fn approval(approval: &Approval) -> String {
    let how = if approval.emergency { ", breaking the glass" } else { "" };
    let why = approval.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} at {:.0}{how}{why}", approval.operator, approval.time)
}

/// While the glass has been broken by one operator only.
fn emergency(card: &Card) -> Vec<String> {
    let broken: Vec<&Approval> = card.approvals.iter().filter(|approval| approval.emergency).collect();
    let ([first], true) = (&broken[..], card.state.is_pending()) else { return Vec::new() };
    vec![
        format!("{} broke the glass: {}", first.operator, first.reason.as_deref().unwrap_or("the log says why")),
        format!(
            "A second operator who agrees releases it by breaking the glass too, on its card in the console or with: \
             countersign approve {} --break-glass REASON",
            card.id
        ),
    ]
}

fn granted(grant: &Given) -> String {
    let Given { id, given_by, title, remaining, expires, .. } = grant;
    format!("grant {id}, from {given_by}, was given for {} until {expires:.0}: {title}", counted(remaining, "call"))
}
