//! Runs a type's reads, a few at a time.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, Shared, join_all, select};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::failure::Failure;
use crate::catalog::{self, Arn, Member, Op};
use crate::facts::{Resource, Tier, UNREAD};
use crate::recipes::format::embedded::{self, COMMON, TAGGED};
use crate::recipes::format::error_code;
use crate::recipes::format::field::fields;
use crate::recipes::format::resource_type::{Read, ResourceType};
use crate::recipes::format::tags::{Tags, tags_at};
use crate::recipes::format::template;
use crate::recipes::naming::name::ResourceName;
use crate::recipes::naming::pick::text_at;
use crate::recipes::reader::{ReadError, Reader};
use crate::value::Value;
use crate::wire::Params;

/// For each service, so that one with a low quota does not keep the others waiting.
const AT_ONCE: usize = 16;
const MISSPELT: &str = "it is not spelt as AWS would";
const NO_OPERATION: &str = "the recipe names no operation";
const MAX_PAGES: usize = 50;
/// An id with fewer hexadecimal digits in a row is no spelling of a real one.
const FEWEST_DIGITS: usize = 6;

/// The lookups for one call.
pub struct LookupRunner<'a, R> {
    reader: &'a R,
    turns: Mutex<HashMap<&'static str, Arc<Semaphore>>>,
}

/// Which reads to make besides those that give tags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Depth {
    pub identity: bool,
    pub state: bool,
    pub links: &'static [String],
    /// The call is to the type's own service, so a name that a read is refused for would not work in the call either.
    pub is_own_service: bool,
    /// The call makes it.
    pub makes: bool,
    /// It is very likely there, so its other reads need not wait for the first to find it.
    pub is_expected: bool,
}

#[derive(Clone, Debug)]
pub enum LookupResult {
    Found(Box<Item>),
    Absent,
    Failed(String),
}

#[derive(Clone, Debug, Default)]
pub struct Item {
    pub name: Option<String>,
    pub arn: Option<String>,
    pub resource: Resource,
    pub wholes: Vec<ResourceName>,
    pub linked: Vec<ResourceName>,
}

/// The items of every page, or `None` if AWS says that there is no such resource.
type Pages = Result<Option<Vec<Params>>, Failure>;

/// A read that was begun beside the first, with the parameters that the name alone suggests.
struct Early<'a> {
    read: &'a Read,
    params: Params,
    answer: Shared<BoxFuture<'a, Pages>>,
}

impl<'a, R: Reader> LookupRunner<'a, R> {
    pub fn new(reader: &'a R) -> Self {
        Self { reader, turns: Mutex::default() }
    }

    pub fn reader(&self) -> &'a R {
        self.reader
    }

    /// One result for each of `batch`, which are of one type and in one place.
    pub async fn look(&self, batch: &[&ResourceName], depth: Depth) -> Vec<LookupResult> {
        let Some((named, first)) = batch.first().and_then(|named| Some((named, named.kind.reads.first()?))) else {
            return Vec::new();
        };
        let params = template::params(&first.with, &|variable| match variable {
            "names" => Some(batch.iter().map(|named| named.name.as_str()).collect()),
            _ => named.variable(variable),
        });
        // A search by prefix may go on long after the one wanted.
        let is_enough =
            |items: &[Params]| first.listed && batch.len() == 1 && !own_items(named, first, items).is_empty();
        let early = if batch.len() == 1 && depth.is_expected { self.early(named, first, depth) } else { Vec::new() };
        let looking = pin!(async {
            let answer = self.ask_until(first, &named.place.region, params, is_enough).await;
            // A refusal of one name says nothing of the others, on which the call might still act.
            let is_about_a_name = |it: &Failure| batch.iter().any(|named| it.is_about_name(first, named));
            if batch.len() > 1 && answer.as_ref().is_err_and(is_about_a_name) {
                let (one, other) = batch.split_at(batch.len() / 2);
                let halves = join_all([one, other].map(|half| self.look_boxed(half, depth)));
                return halves.await.concat();
            }
            join_all(batch.iter().map(|named| self.complete(named, first, (&answer, &early), depth))).await
        });
        // An early read that is not used must still run on, or it would keep its turn from the reads behind it.
        match select(looking, join_all(early.iter().map(|it| it.answer.clone()))).await {
            Either::Left((results, _)) => results,
            Either::Right((_, looking)) => looking.await,
        }
    }

    /// Only reads that fail for a resource that is not there. If it appeared meanwhile, another would show it untagged.
    fn early<'b>(&'b self, named: &'b ResourceName, first: &Read, depth: Depth) -> Vec<Early<'b>> {
        let means_absent = |entry: &String| first.absent.iter().any(|it| error_code::may_overlap(it, entry));
        let fails_if_absent = |read: &&Read| !read.listed && !read.absent.iter().chain(&read.empty).any(means_absent);
        let reads = depth.further(named.kind).filter(fails_if_absent).map(|read| (read, named.asking(read)));
        let complete = reads.filter(|(read, params)| params.len() == read.with.len());
        Vec::from_iter(complete.map(|(read, params)| {
            let answer = self.ask(read, &named.place.region, params.clone()).boxed().shared();
            Early { read, params, answer }
        }))
    }

    fn look_boxed<'b>(&'b self, batch: &'b [&'b ResourceName], depth: Depth) -> BoxFuture<'b, Vec<LookupResult>> {
        Box::pin(self.look(batch, depth))
    }

    pub async fn ask(&self, read: &Read, region: &str, params: Params) -> Pages {
        self.ask_until(read, region, params, |_| false).await
    }

    /// The first page, as it came.
    pub async fn ask_once(&self, read: &Read, region: &str, params: Params) -> Result<Params, ReadError> {
        let op = read.op.ok_or_else(|| ReadError::Unfit(NO_OPERATION.into()))?;
        self.send(op, region, params).await
    }

    pub async fn ask_until(
        &self,
        read: &Read,
        region: &str,
        mut params: Params,
        is_enough: impl Fn(&[Params]) -> bool,
    ) -> Pages {
        let op = read.op.ok_or_else(|| Failure::unfit(NO_OPERATION.into()))?;
        let partition = catalog::partition(region).filter(|_| read.global);
        let region = partition.map_or(region, |partition| &partition.global_region);
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = match self.send(op, region, params.clone()).await {
                Ok(page) => page,
                Err(error) if is_among(&error, &read.absent) => return Ok(None),
                Err(error) if is_among(&error, &read.empty) => Params::new(),
                Err(error) => return Err(Failure::new(op, error)),
            };
            let next = next_page(op, &page);
            match &read.item {
                Some(path) => items.extend(path.values(&page).into_iter().filter_map(Value::as_object).cloned()),
                None => items.push(page),
            }
            let Some((member, token)) = next.filter(|_| !is_enough(&items)) else { return Ok(Some(items)) };
            params.insert(member.into(), token);
        }
        Err(Failure::unfit(format!("{} has more than {MAX_PAGES} pages", op.id())))
    }

    async fn send(&self, op: Op, region: &str, params: Params) -> Result<Params, ReadError> {
        let new = || Arc::new(Semaphore::new(AT_ONCE));
        let turns = self.turns.lock().entry(&op.service.name).or_insert_with(new).clone();
        let _turn = turns.acquire().await;
        self.reader.read(op, region, params).await
    }

    /// Picks one resource out of the first read's answer, and makes the other reads for it.
    async fn complete(
        &self,
        named: &ResourceName,
        first: &Read,
        (answer, early): (&Pages, &[Early<'_>]),
        depth: Depth,
    ) -> LookupResult {
        let nothing = Params::new();
        let found = match answer {
            Err(failure) if first.optional && failure.is_settled(first) => vec![&nothing],
            Ok(items) => own_items(named, first, items.as_deref().unwrap_or_default()),
            Err(failure) => return Box::pin(self.unfound(named, first, failure, depth)).await,
        };
        let Some(main) = found.first() else { return Box::pin(self.absent(named, first, depth)).await };
        let name = text_at(first.name.as_ref(), main).map(String::from);
        let canonical = ResourceName { name: name.clone().unwrap_or_else(|| named.name.clone()), ..named.clone() };
        let arn = text_at(first.arn.as_ref(), main).map(String::from).or_else(|| canonical.arn());
        let mut item = Item { name, arn, ..Item::default() };
        if let Some(whole) = &named.kind.whole {
            item.wholes.extend(found.iter().flat_map(|found| whole.pick(named.kind.service(), found, &named.place)));
        }
        item.absorb(named, first, &found, depth);
        if answer.is_err() {
            mark_unread(&mut item.resource, first);
        }

        let further: Vec<_> = depth.further(named.kind).collect();
        let answers = join_all(further.iter().map(|read| {
            let params = template::params(&read.with, &|variable| match variable {
                "arn" => item.arn.clone().map(Value::from),
                _ => canonical.variable(variable).or_else(|| main.get(variable).cloned()),
            });
            match early.iter().find(|it| std::ptr::eq(it.read, *read) && it.params == params) {
                Some(begun) => Either::Left(begun.answer.clone()),
                None => Either::Right(self.ask(read, &named.place.region, params)),
            }
        }));
        let is_reviewed = named.kind.tier == Tier::Reviewed;
        for (read, answer) in further.iter().zip(answers.await) {
            match answer {
                Ok(items) => item.absorb(named, read, &own_items(&canonical, read, &items.unwrap_or_default()), depth),
                Err(failure)
                    if depth.needs(read)
                        && (failure.may_pass(read) || is_reviewed && is_among(&failure.error, &first.absent)) =>
                {
                    return LookupResult::Failed(failure.why);
                }
                Err(Failure { why, .. }) if depth.needs(read) => item.resource.unreadable = Some(why),
                Err(_) => mark_unread(&mut item.resource, read),
            }
        }
        LookupResult::Found(Box::new(item))
    }

    /// What it means that the first read failed.
    async fn unfound(&self, named: &ResourceName, first: &Read, failure: &Failure, depth: Depth) -> LookupResult {
        if depth.is_own_service && failure.is_about_name(first, named) {
            return LookupResult::Absent;
        }
        // A reviewed read works, so any other refusal may be down to a spelling that the agent chose. A derived one
        // may just be wrong.
        let is_settled = failure.is_settled(first);
        if failure.may_pass(first) || !is_settled && named.kind.tier == Tier::Reviewed {
            return LookupResult::Failed(failure.why.clone());
        }
        // A name that another account has taken is free in this one, and AWS will say so to the agent.
        if let Some(list) = named.kind.reads.iter().skip(1).find(|read| depth.makes && read.listed)
            && let Ok(Some(items)) =
                self.ask(list, &named.place.region, template::params(&list.with, &|it| named.variable(it))).await
            && own_items(named, list, &items).is_empty()
        {
            return LookupResult::Absent;
        }
        let mut unread = unread(named, failure.why.clone());
        let leads_on = named.kind.whole.is_some() || named.kind.reads.iter().any(|read| depth.needs(read));
        unread.resource.is_untaggable = is_settled && !leads_on;
        LookupResult::Found(unread)
    }

    /// AWS's template for an ARN may be wrong, and then a derived read is asked about the wrong name.
    async fn tagged_under_arn(&self, named: &ResourceName) -> Option<LookupResult> {
        let any = embedded::kind(named.kind.service(), TAGGED);
        let is_in_doubt = named.kind.tier == Tier::Derived && named.kind.id != any.id && any.scope.is_empty();
        let read = any.reads.first().filter(|_| is_in_doubt && Arn::parse(&named.given).is_some())?;
        let params = template::params(&read.with, &|variable| named.variable(variable));
        let pages = match self.ask(read, &named.place.region, params).await {
            Ok(pages) => pages?,
            Err(failure) => return failure.error.may_pass().then_some(LookupResult::Failed(failure.why)),
        };
        let tags: Tags = pages.iter().flat_map(|page| read.tags.iter().flat_map(|path| tags_at(path, page))).collect();
        let unreadable = Some("it has tags, and was not found by the name in its ARN".into());
        let resource =
            Resource { tags: Some(tags).filter(|tags| !tags.is_empty())?.into(), unreadable, ..Resource::default() };
        Some(LookupResult::Found(Box::new(Item { arn: Some(named.given.clone()), resource, ..Item::default() })))
    }

    /// A filter misses an id that is not spelt as AWS would, though a change might accept it. So it is asked for by id.
    async fn absent(&self, named: &ResourceName, first: &Read, depth: Depth) -> LookupResult {
        if let Some(found) = self.tagged_under_arn(named).await {
            return found;
        }
        if first.omits {
            return unreadable(named, format!("{} left it out, and may have failed to read it", first.call));
        }
        if named.kind.exact.as_ref().is_none_or(|form| form.matches(&named.name)) {
            return LookupResult::Absent;
        }
        let ids = first.name.as_ref().map(|name| format!("{name}s"));
        let ids = ids.filter(|ids| first.op.is_some_and(|op| op.input().iter().any(|member| member.name == *ids)));
        let digits = named.name.split(|letter: char| !letter.is_ascii_hexdigit()).map(str::len).max();
        let is_absent = match ids {
            Some(ids) => {
                let by_id = Params::from_iter([(ids, Value::from_iter([named.given.as_str()]))]);
                match self.ask(first, &named.place.region, by_id).await {
                    Ok(items) => items.is_none_or(|items| items.is_empty()),
                    Err(failure) => failure.is_about_name(first, named),
                }
            }
            None => named.kind.ignores_case && digits < Some(FEWEST_DIGITS),
        };
        match (is_absent, depth.is_own_service) {
            (true, true) => LookupResult::Absent,
            (true, false) => unreadable(named, MISSPELT.into()),
            (false, _) => LookupResult::Failed(MISSPELT.into()),
        }
    }
}

impl Depth {
    /// Without this read, a rule could miss a tag.
    fn needs(self, read: &Read) -> bool {
        read.tags.is_some() || self.links.iter().any(|link| read.links.contains_key(link))
    }

    /// Those to make after the first.
    fn further(self, kind: &ResourceType) -> impl Iterator<Item = &Read> {
        kind.reads.iter().skip(1).filter(move |read| self.calls_for(read))
    }

    fn calls_for(self, read: &Read) -> bool {
        self.needs(read) || self.state && !read.state.is_empty() || self.identity && !read.identity.is_empty()
    }
}

impl Item {
    fn absorb(&mut self, named: &ResourceName, read: &Read, items: &[&Params], depth: Depth) {
        let specs: Vec<_> = depth.links.iter().filter_map(|link| read.links.get(link)).flatten().collect();
        for item in items {
            Arc::make_mut(&mut self.resource.tags).extend(read.tags.iter().flat_map(|path| tags_at(path, item)));
            self.linked.extend(specs.iter().flat_map(|spec| spec.pick(named.kind.service(), item, &named.place)));
        }
        self.resource.identity.extend(fields(&read.identity, items));
        self.resource.state.extend(fields(&read.state, items));
    }
}

fn unreadable(named: &ResourceName, why: String) -> LookupResult {
    LookupResult::Found(unread(named, why))
}

fn unread(named: &ResourceName, why: String) -> Box<Item> {
    let resource = Resource { unreadable: Some(why), ..Resource::default() };
    Box::new(Item { arn: named.arn(), resource, ..Item::default() })
}

pub fn mark_unread(resource: &mut Resource, read: &Read) {
    if let Value::Array(calls) = resource.state.get_or_insert(UNREAD, Value::Array(Vec::new())) {
        calls.push(read.call.as_str().into());
    }
}

pub fn own_items<'a>(named: &ResourceName, read: &Read, items: &'a [Params]) -> Vec<&'a Params> {
    let is_own = |item: &&Params| {
        text_at(read.name.as_ref(), item).is_some_and(|name| same_name(named.kind, name, &named.name))
            || text_at(read.arn.as_ref(), item) == Some(&named.given)
    };
    let own: Vec<_> = items.iter().filter(|item| !read.listed || is_own(item)).collect();
    if !own.is_empty() || named.kind.tier == Tier::Reviewed {
        return own;
    }
    // No source says which services ignore case.
    let is_alike = |text: Option<&str>, other: &str| text.is_some_and(|text| text.eq_ignore_ascii_case(other));
    let is_own = |item: &&Params| {
        is_alike(text_at(read.name.as_ref(), item), &named.name)
            || is_alike(text_at(read.arn.as_ref(), item), &named.given)
    };
    items.iter().filter(is_own).collect()
}

fn same_name(kind: &ResourceType, one: &str, other: &str) -> bool {
    one == other || kind.ignores_case && one.eq_ignore_ascii_case(other)
}

pub fn is_among(error: &ReadError, codes: &[String]) -> bool {
    let ReadError::Aws(error) = error else { return false };
    codes.iter().any(|code| error_code::matches(code, error))
}

fn next_page(op: Op, page: &Params) -> Option<(&'static str, Value)> {
    let has = |members: &[Member], name: &str| members.iter().any(|member| member.name == name);
    let (output, input) = COMMON.pages.iter().find(|(from, to)| has(op.output(), from) && has(op.input(), to))?;
    Some((input, page.get(output).filter(|token| *token != "")?.clone()))
}
