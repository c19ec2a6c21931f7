//! The grants that a card offers for a held call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::compiled::Grant;
use super::text::{self, Allowance, GrantText, Reach};
use super::{limits, own};
use crate::catalog::{Arn, Class, Pattern};
use crate::facts::{Fact, Preparation, Role, Target};
use crate::findings::quoted;
use crate::rules::decision::Decision;
use crate::rules::load::Loader;
use crate::rules::question::Question;
use crate::stacks::assets;

/// Default counts: enough for the job, and less for what cannot be undone.
const FEW: u32 = 50;
const MANY: u32 = 1000;
/// In hours.
const WORKING_DAY: u8 = 12;

const BUCKET: &str = "s3:bucket";
const OBJECT: &str = "s3:object";

/// All that Terraform writes in an item of its lock table.
const LOCK_ATTRIBUTES: [&str; 3] = ["LockID", "Info", "Digest"];

/// Without the file, a grant covers one operation. A test shows that it parses.
static FAMILIES: LazyLock<Families> =
    LazyLock::new(|| toml::from_str(include_str!("../../../catalog/findings/grants.toml")).unwrap_or_default());

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// A word to choose it by: `terraform-state`, `read-back`, `cdk-roles`, `new-assets`, `targets`, `subfolder`, `folder`, `bucket`,
    /// `operation`, `service`, `writes`, `build` or `own`.
    pub scope: String,
    /// What it allows, in a line.
    pub title: String,
    /// The text for [`Grant::compile`].
    pub text: String,
    /// How many calls to allow, unless the person says otherwise.
    pub count: u32,
    /// For how long, likewise.
    pub hours: u8,
}

impl Offer {
    pub fn lifetime(&self) -> SignedDuration {
        SignedDuration::from_hours(self.hours.into())
    }
}

/// The likeliest choice first, then the others from narrow to wide. Each covers the call; none if no grant can.
pub fn offers(question: &Question, decision: &Decision) -> Vec<Offer> {
    if !decision.grantable {
        return Vec::new();
    }
    let mut offers = Offers { question, decision, made: Vec::new() };
    offers.terraform_state();
    offers.read_back();
    offers.siblings();
    offers.new_assets();
    offers.targets();
    offers.folders();
    offers.classes();

    // Reading secrets, running code or changing permissions on anything at all has to be asked for.
    let is_routine = decision.held.iter().all(|class| class <= Class::Destroy && class != Class::ReadSecret);
    // A wider grant would destroy no second database, so it would only look wider.
    let is_one_store = offers.subjects().next().is_some_and(|first| limits::destroys_store(question, first));
    let routine: &[&str] = if is_routine && !is_one_store { &["folder", "bucket", "operation"] } else { &[] };
    let mut made = offers.made;
    let position = |scope: &&str| made.iter().position(|offer| offer.scope == *scope);
    if let Some(likeliest) = ["read-back", "terraform-state", "new-assets"].iter().chain(routine).find_map(position) {
        let likeliest = made.remove(likeliest);
        made.insert(0, likeliest);
    }
    made
}

#[derive(Default, Deserialize)]
struct Families {
    family: Vec<Family>,
    siblings: Vec<Siblings>,
    tokens: BTreeMap<String, TokenTerms>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TokenTerms {
    signs_in: bool,
    same: Vec<String>,
    at_most: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Siblings {
    scope: String,
    title: String,
    operation: String,
    member: String,
    form: Pattern,
    parts: Vec<String>,
    hours: u8,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    does: String,
    operations: Vec<String>,
    unless: Option<String>,
}

struct Offers<'a> {
    question: &'a Question<'a>,
    decision: &'a Decision,
    made: Vec<Offer>,
}

impl<'a> Offers<'a> {
    /// A hold between taking the lock and writing the state strands both, so one grant covers every step.
    fn terraform_state(&mut self) {
        let params = &self.question.call.params;
        let state = match ["Item", "Key"].iter().find_map(|member| params.get(member)?.as_object()) {
            Some(item) if item.keys().all(|name| LOCK_ATTRIBUTES.contains(&name.as_str())) => {
                item.get("LockID").and_then(|id| id.get("S")?.as_str()).map(|id| id.trim_end_matches("-md5"))
            }
            _ => self.object().map(|name| name.strip_suffix(".tflock").unwrap_or(name)),
        };
        let Some(state) = state.filter(|state| state.ends_with(".tfstate")) else { return };
        let mut title = format!("Lock, read, write and unlock the Terraform state {}", quoted(state));
        let lock = format!("{state}.tflock");
        let uploads = FAMILIES.family.iter().filter(|it| it.does == "upload").flat_map(|it| &it.operations);
        let operations = uploads.map(String::as_str).chain(["s3:GetObject", "s3:HeadObject"]);
        let mut allowances = vec![
            Allowance::new(operations, Reach::Names(vec![state.to_owned(), lock.clone()])),
            Allowance::new(["s3:DeleteObject"], Reach::Names(vec![lock])),
        ];
        // An item in any other table could carry a `LockID` too.
        if let Some(table) = params.get("TableName").and_then(|name| name.as_str()) {
            title += &format!(", with its lock in the table {}", quoted(table));
            let table = text::literal(table);
            let ids = text::set(&[state.to_owned(), format!("{state}-md5")]);
            for (operation, member) in [("dynamodb:PutItem", "Item"), ("dynamodb:DeleteItem", "Key")] {
                let id = format!("{member}.LockID.S");
                let is_lock = format!("context.params has {id} && {ids}.contains(context.params.{id})");
                let clause = format!("when {{ context.params.TableName == {table} }}\nwhen {{ {is_lock} }}");
                allowances.push(Allowance::new([operation], Reach::Anything).with(clause));
            }
        }
        self.offer("terraform-state", title, MANY, allowances);
    }

    /// A run reads back every resource that it manages, in any service and region.
    fn read_back(&mut self) {
        if self.decision.reads_back {
            let classes = self.decision.held.with(Class::Read);
            let what = if classes.contains(Class::ReadData) { "settings and data" } else { "settings" };
            let title = format!("Read the {what} of any resource with the secrets in them, but change nothing");
            self.offer(
                "read-back",
                title,
                MANY,
                vec![Allowance::new(classes.iter().map(Class::name), Reach::Anything)],
            );
        }
    }

    fn siblings(&mut self) {
        let call = self.question.call;
        for Siblings { scope, title, operation, member, form, parts, hours } in &FAMILIES.siblings {
            let given = call.params.get(member).and_then(|value| value.as_str());
            let Some(given) = given.filter(|given| operation == call.op.id() && form.is_match(given)) else { continue };
            let Some(own) = parts.iter().find(|part| given.contains(*part)) else { continue };
            let all = Reach::Param(member.clone(), parts.iter().map(|part| given.replacen(own, part, 1)).collect());
            if self.offer(scope, title.clone(), MANY, vec![Allowance::new([operation], all)]) {
                self.made.last_mut().into_iter().for_each(|offer| offer.hours = *hours);
            }
        }
    }

    fn new_assets(&mut self) {
        let unverified = Preparation::UnverifiedAsset.name();
        let object = self.object().filter(|_| self.question.prepares() == unverified);
        let Some((bucket, _)) = object.and_then(|name| name.split_once('/')) else { return };
        let title = format!(
            "Add assets to {} that cannot be checked against their names. None is replaced, but anyone's later deploy \
             runs what it finds under its asset's name",
            quoted(bucket)
        );
        let uploads = Allowance::new(assets::starts(), Reach::NamePrefix(format!("{bucket}/")));
        let uploads = uploads.with(format!("when {{ context.prepares == {} }}", text::literal(unverified)));
        if self.offer("new-assets", title, MANY, vec![uploads]) {
            self.made.last_mut().into_iter().for_each(|offer| offer.hours = WORKING_DAY);
        }
    }

    /// A name that is listed can be changed, so a source is listed only if reading it is held too.
    fn targets(&mut self) {
        if !self.offer_names(self.subjects()) {
            self.offer_names(self.all_targets().iter());
        }
    }

    fn offer_names(&mut self, targets: impl Iterator<Item = &'a Target>) -> bool {
        let operation = self.question.call.op.id();
        let names: Vec<_> = targets.map(|target| target.name.clone()).collect();
        let title = match names.as_slice() {
            [] => return false,
            [name] => format!("{operation} on {}", quoted(name)),
            _ => format!("{operation} on these {} targets", names.len()),
        };
        let is_offered = self.offer("targets", title, FEW, vec![self.same_operation(Reach::Names(names))]);
        if is_offered && FAMILIES.tokens.get(operation).is_some_and(|terms| terms.signs_in) {
            self.made.last_mut().into_iter().for_each(|offer| (offer.count, offer.hours) = (MANY, WORKING_DAY));
        }
        is_offered
    }

    fn folders(&mut self) {
        let Some(name) = self.object() else { return };
        let shared = |prefix: &&str| self.subjects().all(|target| target.name.starts_with(prefix));
        let prefixes: Vec<_> =
            name.match_indices('/').filter_map(|(at, _)| name.get(..=at)).take_while(shared).collect();
        let subfolder = prefixes.get(2..).and_then(<[_]>::last);
        let operation = self.question.call.op.id();
        for (scope, prefix) in [("subfolder", subfolder), ("folder", prefixes.get(1)), ("bucket", prefixes.first())] {
            let Some(prefix) = prefix else { continue };
            let reach = || Reach::NamePrefix((*prefix).to_owned());
            let by_family = FAMILIES.family.iter().any(|Family { does, operations, unless }| {
                let clause = unless.as_ref().map(|unless| format!("unless {{ {unless} }}"));
                let allowance = Allowance { clause, ..Allowance::new(operations, reach()) };
                self.offer(scope, format!("Any {does} under {}", quoted(prefix)), MANY, vec![allowance])
            });
            if !by_family {
                let title = format!("{operation} under {}", quoted(prefix));
                self.offer(scope, title, FEW, vec![self.same_operation(reach())]);
            }
        }
    }

    fn classes(&mut self) {
        let op = self.question.call.op;
        let anything = |actions: &[&str]| Allowance::new(actions.iter().copied(), Reach::Anything);
        self.offer_wide("operation", &format!("{} on anything", op.id()), FEW, self.same_operation(Reach::Anything));

        let service = &op.service.name;
        let in_service = format!("when {{ action in Action::{} }}", text::literal(&format!("{service}:*")));
        let title = format!("Any ordinary write in {service}, but no deletes, permissions or code");
        self.offer_wide("service", &title, MANY, anything(&["write"]).with(in_service));
        let title = "Any ordinary write, but no deletes, permissions or code";
        self.offer_wide("writes", title, MANY, anything(&["write"]));

        // Terraform reads back the secrets that it wrote, and sees a marker as a change.
        let confined = |classes| Allowance { unscreen: true, ..anything(classes).with(own::CLAUSE) };
        let title = "Create things within the cost cap, and change and read the secrets of what this agent created, but no deletes";
        self.offer_wide("build", title, MANY, confined(&["read", "read-secret", "write", "permissions", "execute"]));
        let title =
            "Create things within the cost cap, and change, read the secrets of and delete what this agent created";
        let all = ["read", "read-data", "read-secret", "write", "destroy", "permissions", "execute"];
        if self.offer_wide("own", title, MANY, confined(&all)) {
            self.made.last_mut().into_iter().for_each(|offer| offer.hours = WORKING_DAY);
        }
    }

    /// With a payload or template that makes it something more, such as user data or a delete, it is another matter.
    fn same_operation(&self, reach: Reach) -> Allowance {
        let is_more = |class: &Class| *class >= Class::ReadSecret && !self.question.classes.contains(*class);
        let more = Class::ALL.into_iter().filter(is_more);
        let more: Vec<_> = more.map(|class| format!("Action::{}", text::literal(class.name()))).collect();
        let no_more = (!more.is_empty()).then(|| format!("unless {{ action in [{}] }}", more.join(", ")));
        let terms = self.token_terms().into_iter().map(|term| format!("when {{ context.params.{term} }}"));
        let clause = Some(Vec::from_iter(terms.chain(no_more)).join("\n")).filter(|clause| !clause.is_empty());
        Allowance { clause, ..Allowance::new([self.question.call.op.id()], reach) }
    }

    /// Tests of a token's parameters, such as `ExpiresIn <= 3600`.
    fn token_terms(&self) -> Vec<String> {
        let call = self.question.call;
        let Some(TokenTerms { same, at_most, .. }) = FAMILIES.tokens.get(call.op.id()) else { return Vec::new() };
        let text = |name| text::literal(call.params.get(name).and_then(|it| it.as_str()).unwrap_or_default());
        let number = |name| call.params.get(name).and_then(|it| it.as_i64()).unwrap_or_default();
        let same = same.iter().map(|name| format!("{name} == {}", text(name.as_str())));
        same.chain(at_most.iter().map(|name| format!("{name} <= {}", number(name.as_str())))).collect()
    }

    /// Repeats `wide` for the resources on the card that a grant has to name.
    fn offer_wide(&mut self, scope: &str, title: &str, count: u32, wide: Allowance) -> bool {
        let (mut by_kind, mut buckets) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for target in self.subjects().filter(|target| limits::must_be_named(self.question, target)) {
            if target.kind != OBJECT {
                by_kind.entry(target.kind.as_str()).or_default().push(target.name.clone());
            }
            if target.kind == OBJECT || target.kind == BUCKET && !limits::destroys_store(self.question, target) {
                buckets.extend(target.name.split('/').next());
            }
        }
        let objects = buckets.into_iter().map(|bucket| (OBJECT, Reach::NamePrefix(format!("{bucket}/"))));
        let named = by_kind.into_iter().map(|(kind, names)| (kind, Reach::Names(names))).chain(objects);
        let named = named.map(|(kind, names)| {
            let region = self.question.call.region.clone();
            Allowance { reach: Reach::Only { kind: kind.to_owned(), region, names: Box::new(names) }, ..wide.clone() }
        });
        let allowances = [wide.clone()].into_iter().chain(named).collect();
        let destroys = self.question.classes.contains(Class::Destroy) || scope == "own";
        let stores = if destroys { " and stores of data" } else { "" };
        let made = if wide.clause.as_deref() == Some(own::CLAUSE) { " or this grant creates" } else { "" };
        self.offer(
            scope,
            format!("{title} (of production{stores}, only what this card names{made})"),
            count,
            allowances,
        )
    }

    /// Adds the offer if it covers the call.
    fn offer(&mut self, scope: &str, mut title: String, count: u32, mut allowances: Vec<Allowance>) -> bool {
        if self.decision.reads_back {
            allowances.iter_mut().for_each(|allowance| allowance.unscreen = true);
            title += if matches!(scope, "read-back" | "build" | "own") { "" } else { ", with secrets" };
        }
        let terms = self.token_terms();
        if !terms.is_empty() {
            title += &format!(", where {}", terms.join(" and "));
        }
        let Question { agent, account, call, .. } = *self.question;
        // A whole configuration reaches global services, and often a second region.
        let is_everywhere =
            matches!(scope, "read-back" | "build" | "own") || allowances.iter().all(|it| self.is_global(&it.reach));
        let region = (!is_everywhere).then_some(call.region.as_str());
        let text = GrantText { agent, account, region, allowances }.to_string();
        let covers =
            Grant::load(&text, Loader::default()).is_ok_and(|grant| grant.covers(self.question, self.decision));
        if covers {
            self.made.push(Offer { scope: scope.to_owned(), title, text, count, hours: 1 });
        }
        covers
    }

    /// Whether it names the same things in every region. S3 sends a client on to its bucket's.
    fn is_global(&self, reach: &Reach) -> bool {
        let is_in_s3 = |it: &Target| [BUCKET, OBJECT].contains(&it.kind.as_str()) && matches!(it.fact, Fact::Found(_));
        match reach {
            Reach::Names(_) | Reach::NamePrefix(_) => self.all_targets().iter().all(is_in_s3),
            Reach::Param(_, values) => values.iter().all(|value| Arn::parse(value).is_some()),
            Reach::Anything | Reach::Only { .. } => false,
        }
    }

    fn all_targets(&self) -> &'a [Target] {
        self.question.facts.map_or(&[], |facts| &facts.targets)
    }

    fn subjects(&self) -> impl Iterator<Item = &'a Target> + use<'a> {
        self.all_targets().iter().filter(|target| target.role == Role::Subject)
    }

    /// The first S3 object acted on, as `bucket/key`.
    fn object(&self) -> Option<&'a str> {
        self.subjects().find(|target| target.kind == OBJECT).map(|target| target.name.as_str())
    }
}
