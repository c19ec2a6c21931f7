//! Every recipe, checked against the catalog.

use std::collections::BTreeSet;

use crate::catalog::{self, Member, Op, Path, Shape};
use crate::facts::{EXISTS, Tier};
use crate::recipes::format::embedded::{self, COMMON, FILES};
use crate::recipes::format::field::FieldReading;
use crate::recipes::format::recipe::{Calls, Common, ProbeSpec, Recipe};
use crate::recipes::format::resource_type::{Read, ResourceType, TargetSpec, TypeSpec};
use crate::recipes::naming::members::leaves;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::{Review, coverage};
use crate::value::Value;

fn recipes() -> impl Iterator<Item = (&'static str, &'static Recipe)> {
    catalog::names_with_own().map(|name| (name, embedded::recipe(name).unwrap()))
}

fn entries() -> impl Iterator<Item = (Op, &'static Calls)> {
    recipes().flat_map(|(service, recipe)| {
        recipe.calls.iter().flat_map(move |calls| {
            let named =
                calls.operations.iter().filter_map(move |name| catalog::operation(&format!("{service}:{name}")));
            named.map(move |op| (op, calls))
        })
    })
}

/// Fails with every fault at once.
#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: BTreeSet<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "\n{}", Vec::from_iter(faults).join("\n"));
}

/// The member at `start.path`. A leading `*` stands for any member.
fn member_at(op: Op, members: &'static [Member], start: Option<&Path>, path: &str) -> Option<&'static Member> {
    let whole = start.map_or(path.into(), |start| format!("{start}.{path}"));
    let at = |path: String| path.parse::<Path>().ok()?.member(op.service, members);
    match whole.strip_prefix('*') {
        Some(rest) => members.iter().find_map(|member| at(format!("{}{rest}", member.name))),
        None => at(whole),
    }
}

fn spec_paths(spec: &TargetSpec) -> Vec<String> {
    let kind = if let TypeSpec::CloudFormation(path) = &spec.kind { Some(path) } else { None };
    let guards = spec.only_if.iter().chain(&spec.unless).map(|guard| &guard.path);
    let paths =
        [&spec.path, &spec.region, &spec.account].into_iter().chain(&spec.within).flatten().chain(kind).chain(guards);
    let paths = paths.map(|path| spec.each.as_ref().map_or(path.to_string(), |each| format!("{each}.{path}")));
    paths.chain(spec.when.iter().map(|guard| guard.path.to_string())).collect()
}

fn template_paths(prefix: &str, template: &Value) -> Vec<String> {
    match template {
        Value::Object(members) => {
            members.iter().flat_map(|(name, inner)| template_paths(&format!("{prefix}.{name}"), inner)).collect()
        }
        Value::Array(items) => items.iter().flat_map(|item| template_paths(&format!("{prefix}.*"), item)).collect(),
        _ => vec![prefix.trim_start_matches('.').into()],
    }
}

fn read_faults(read: &Read, whole: Option<&TargetSpec>) -> Vec<String> {
    let op = read.op.unwrap();
    let fields = read.identity.iter().chain(&read.state).map(|field| &field.path);
    let paths = [&read.name, &read.arn, &read.tags].into_iter().flatten().chain(fields).map(Path::to_string);
    let answered = paths.chain(read.links.values().flatten().chain(whole).flat_map(spec_paths));
    let keys_only: Vec<_> = read
        .state
        .iter()
        .filter(|field| field.reading == FieldReading::Keys)
        .map(|field| field.path.to_string())
        .collect();
    let mut faults = Vec::new();
    for path in answered {
        match member_at(op, op.output(), read.item.as_ref(), &path) {
            None => faults.push(format!("the answer has no {path}")),
            Some(member) if (member.secret || member.screening.is_some()) && !keys_only.contains(&path) => {
                faults.push(format!("{path} is a secret"))
            }
            Some(_) => {}
        }
    }
    let asked = template_paths("", &read.with.clone().into()).into_iter();
    faults
        .extend(asked.filter(|path| member_at(op, op.input(), None, path).is_none()).map(|path| format!("no {path}")));
    let lacking = op.input().iter().filter(|member| member.required && !read.with.contains_key(&member.name));
    faults.extend(lacking.map(|member| format!("{} is required", member.name)));
    if op.classes(&read.with).is_change() {
        faults.push("it is a change".into());
    }
    if read.batch.is_some() && !read.absent.is_empty() {
        faults.push("one missing name would hide the rest of the batch".into());
    }
    if read.listed && read.name.is_none() && read.arn.is_none() {
        faults.push("nothing picks the item".into());
    }
    faults.into_iter().map(|fault| format!("{op:?}: {fault}")).collect()
}

fn labels(kind: &ResourceType) -> Vec<&str> {
    let fields = kind.reads.iter().flat_map(|read| read.identity.iter().chain(&read.state));
    fields.map(|field| field.label.as_str()).chain([EXISTS]).collect()
}

fn real_kind(home: &str, spec: &TargetSpec) -> &'static ResourceType {
    let kind = spec.fixed_kind(home).unwrap();
    kind.whole.as_ref().filter(|_| kind.alias).map_or(kind, |whole| real_kind(kind.service(), whole))
}

#[test]
fn every_file_parses_and_is_for_a_service() {
    toml::from_str::<Common>(FILES.get_file("_common.toml").unwrap().contents_utf8().unwrap()).unwrap();
    let files = FILES.files().map(|file| file.path().file_stem().unwrap().to_str().unwrap());
    assert_none(files.filter(|name| *name != "_common" && catalog::service(name).is_none()).map(String::from));
    assert_none(catalog::names().filter_map(|service| {
        assert!(catalog::derived_recipe(service).is_some(), "{service} has no derived recipe: regenerate");
        embedded::load(service).err().map(|error| format!("{service}: {error}"))
    }));
}

/// Or one resource would have two types, and a rule on one would miss calls that name the other.
#[test]
fn a_reviewed_type_replaces_the_derived_one_that_has_its_read() {
    assert_none(recipes().flat_map(|(_, recipe)| {
        let of = |tier| recipe.types.values().filter(move |kind| kind.tier == tier && !kind.alias);
        let call = |kind: &'static ResourceType| {
            kind.reads.first().filter(|it| it.tags.is_none() || it.name.is_some()).map(|read| &read.call)
        };
        of(Tier::Derived).filter(move |kind| call(kind).is_some()).filter_map(move |derived| {
            let reviewed = of(Tier::Reviewed).find(|kind| call(kind) == call(derived))?;
            Some(format!("{} needs `replaces` for {}", reviewed.id, derived.id))
        })
    }));
}

#[test]
fn every_listed_operation_exists_and_is_listed_once() {
    assert_none(recipes().flat_map(|(service, recipe)| {
        let ops: Vec<_> = catalog::service(service).unwrap().ops().collect();
        let mut seen = BTreeSet::new();
        let names = recipe.calls.iter().flat_map(|calls| &calls.operations).chain(&recipe.guessed);
        let wrong = names.filter(move |name| {
            let fits = |op: &Op| {
                name.strip_suffix('*').map_or(op.model.name == **name, |start| op.model.name.starts_with(start))
            };
            !seen.insert(*name) || !ops.iter().any(fits)
        });
        wrong.map(move |name| format!("{service}:{name}"))
    }));
}

#[test]
fn every_read_fits_the_model_and_keeps_no_secret() {
    let kinds = recipes().flat_map(|(_, recipe)| recipe.types.values());
    let of_kinds = kinds.flat_map(|kind| {
        let faults = kind
            .reads
            .iter()
            .enumerate()
            .flat_map(|(at, read)| read_faults(read, kind.whole.as_ref().filter(|_| at == 0)));
        let gone = kind.gone.keys().filter(|label| !labels(kind).contains(&label.as_str())).cloned();
        faults.chain(gone).map(|fault| format!("{}: {fault}", kind.id))
    });
    let of_probes = entries().flat_map(|(_, calls)| match &calls.probe {
        Some(ProbeSpec::Finds { read, .. }) => read_faults(read, None),
        _ => Vec::new(),
    });
    assert_none(of_kinds.chain(of_probes));
}

/// Or going without it would hide tags, a whole, or that the resource is another one of the same name.
#[test]
fn nothing_depends_on_an_optional_read() {
    let kinds = recipes().flat_map(|(_, recipe)| recipe.types.values());
    let is_sound = |kind: &ResourceType| {
        let Some((first, rest)) = kind.reads.split_first() else { return true };
        let gives_little = first.tags.is_none() && first.identity.is_empty() && first.links.is_empty();
        let is_named = !(kind.arn.is_empty() || kind.arn.contains('*')) && kind.whole.is_none();
        let shows_it = kind.has_tags() && rest.iter().all(|read| read.absent.is_empty());
        !rest.iter().any(|read| read.optional) && (!first.optional || gives_little && is_named && shows_it)
    };
    assert_none(kinds.filter(|kind| !is_sound(kind)).map(|kind| kind.id.clone()));
}

#[test]
fn every_type_that_is_referred_to_exists() {
    let mut ids: Vec<_> = COMMON.members.refer.keys().map(|id| ("", id)).collect();
    ids.push(("", &COMMON.any_arn));
    for (service, recipe) in recipes() {
        let of_calls = recipe.calls.iter().flat_map(|calls| [&calls.on, &calls.inside, &calls.copies, &calls.from]);
        let links = recipe.types.values().flat_map(|kind| &kind.reads).flat_map(|read| read.links.values());
        let wholes = recipe.types.values().filter_map(|kind| kind.whole.as_ref());
        for spec in of_calls.chain(links).flatten().chain(wholes) {
            if let TypeSpec::Named(id) = &spec.kind {
                ids.push((service, id));
            }
            ids.extend(spec.fallback.iter().map(|id| (service, id)));
        }
        ids.extend(recipe.members.refer.keys().filter(|id| *id != "any").map(|id| (service, id)));
    }
    let missing = ids.into_iter().filter(|(home, id)| embedded::kind(home, id).id == "unknown");
    assert_none(missing.map(|(home, id)| format!("{home}: {id}")));
}

#[test]
fn every_path_of_an_entry_is_in_each_of_its_operations() {
    let reads = recipes().flat_map(|(_, recipe)| recipe.types.values()).flat_map(|kind| &kind.reads);
    let links: Vec<_> = reads.filter(|read| !read.links.is_empty()).collect();
    assert_none(entries().flat_map(|(op, calls)| {
        let specs = [&calls.on, &calls.inside, &calls.copies, &calls.from].into_iter().flatten();
        let guards = calls.unprobed.iter().chain(&calls.also_if).chain(&calls.new_if).map(|guard| &guard.path);
        let others = guards
            .chain(calls.sets.iter().map(|field| &field.path))
            .chain(calls.tags.iter().flat_map(|effect| &effect.paths))
            .map(Path::to_string);
        let paths =
            specs.flat_map(spec_paths).chain(others).chain(calls.continues.iter().chain(&calls.unsettled).cloned());
        let missing = paths.filter(move |path| member_at(op, op.input(), None, path).is_none());
        let unlinked = calls.also.iter().filter(|link| !links.iter().any(|read| read.links.contains_key(*link)));
        missing.chain(unlinked.cloned()).map(move |path| format!("{op:?}: {path}"))
    }));
}

#[test]
fn probes_conditions_and_differences_use_fields_that_are_read() {
    let of_probes = entries().flat_map(|(op, calls)| {
        let Some(ProbeSpec::Has(test) | ProbeSpec::Lacks(test)) = &calls.probe else { return Vec::new() };
        let read = labels(real_kind(&op.service.name, calls.on.iter().chain(&calls.inside).next().unwrap()));
        let variables = test.values().flatten().filter_map(|value| value.strip_prefix('{')?.strip_suffix('}'));
        let missing = variables.filter(|path| member_at(op, op.input(), None, path).is_none());
        let unread = test.keys().map(String::as_str).filter(|label| !read.contains(label));
        unread.chain(missing).map(|label| format!("{op:?}: {label}")).collect()
    });
    let of_conditions = recipes().flat_map(|(service, recipe)| {
        recipe.conditions.iter().flat_map(move |condition| {
            let unread = condition
                .when
                .keys()
                .filter(|label| !recipe.types.values().any(|kind| labels(kind).contains(&label.as_str())));
            let lacking = condition.operations.iter().filter(move |name| {
                let op = catalog::operation(&format!("{service}:{name}")).unwrap();
                member_at(op, op.input(), None, &condition.member).is_none()
            });
            unread.chain(lacking).map(move |fault| format!("{service} {}: {fault}", condition.member))
        })
    });
    let of_sets = entries().flat_map(|(op, calls)| {
        let is_read = move |label: &str| labels(real_kind(&op.service.name, &calls.on[0])).contains(&label);
        calls
            .sets
            .iter()
            .filter(move |field| !is_read(&field.label))
            .map(move |field| format!("{op:?}: {}", field.label))
    });
    assert_none(of_probes.chain(of_conditions).chain(of_sets));
}

#[test]
fn no_reviewed_operation_leaves_a_naming_member_unaccounted_for() {
    assert_none(
        entries()
            .filter(|(_, calls)| calls.tier == Tier::Reviewed)
            .flat_map(|(op, _)| Targeting::of(op).unaccounted.iter().map(move |path| format!("{op:?} {path}"))),
    );
}

#[test]
fn every_entry_about_members_is_about_one_that_exists() {
    assert_none(recipes().flat_map(|(service, recipe)| {
        let ops = catalog::service(service).unwrap().ops();
        let all: Vec<_> =
            ops.flat_map(|op| leaves(op.service, op.input()).into_iter().map(move |leaf| (op, leaf))).collect();
        let entries = recipe.members.refer.values().flatten().chain(&recipe.members.ignore);
        entries
            .filter(move |entry| !all.iter().any(|(op, leaf)| leaf.is_called(*op, entry)))
            .map(move |entry| format!("{service}: {entry}"))
    }));
}

/// Or it would be a side door for taking off a tag that a rule reads.
#[test]
fn an_operation_that_is_named_for_tags_says_which_it_changes() {
    let is_about_tags = |op: Op| {
        let has_tags = op.input().iter().any(|member| !matches!(op.service.shape(member.shape), Shape::String));
        let name = &op.model.name;
        // The tags of images, and those of Lake Formation, are not facts. Nor are those that a create gives.
        let is_another_kind = ["ImageTag", "LFTag", "TagSync", "WithTags"].iter().any(|kind| name.contains(kind));
        has_tags && op.model.classes.is_change() && (name.contains("Tag") || name.contains("Untag")) && !is_another_kind
    };
    assert_none(
        entries().filter(|(op, calls)| is_about_tags(*op) && calls.tags.is_none()).map(|(op, _)| op.id().into()),
    );
}

#[test]
fn the_register_tells_the_tiers_apart() {
    use Review::{Derived, Guessed, Missing, Reviewed};
    for (id, expected) in [
        ("ec2:TerminateInstances", [Reviewed, Reviewed, Reviewed]),
        ("dynamodb:PutItem", [Reviewed, Reviewed, Missing]),
        ("ssm:GetParametersByPath", [Reviewed, Missing, Missing]),
        ("ec2:DeleteClientVpnEndpoint", [Derived, Derived, Derived]),
        ("codepipeline:DeletePipeline", [Derived, Derived, Derived]),
        ("cloudformation:UpdateStackSet", [Guessed, Guessed, Missing]),
        ("sqs:CancelMessageMoveTask", [Missing, Missing, Missing]),
    ] {
        let found = coverage(catalog::operation(id).unwrap());
        assert_eq!([found.targets, found.facts, found.probe], expected, "{id}");
    }
}

#[test]
fn what_destroys_a_store_is_an_operation_of_its_service() {
    let kinds = recipes().flat_map(|(_, recipe)| recipe.types.values());
    let ids = kinds.flat_map(|kind| kind.destroyed_by.iter().map(|name| format!("{}:{name}", kind.service())));
    assert_none(ids.filter(|id| catalog::operation(id).is_none()));
}

#[test]
fn the_reads_of_own_tags_fit_the_model() {
    let own = recipes().flat_map(|(_, recipe)| recipe.types.values()).filter_map(|kind| kind.own_tags.as_ref());
    assert_none(own.flat_map(|own| [&own.read, &own.list]).flat_map(|read| read_faults(read, None)));
}

#[test]
fn every_listing_fits_the_model_and_gives_names() {
    let kinds = recipes().flat_map(|(_, recipe)| recipe.types.values());
    assert_none(kinds.filter_map(|kind| Some((kind, kind.list.as_ref()?))).flat_map(|(kind, list)| {
        let mut faults = read_faults(list, None);
        faults.extend(list.name.is_none().then(|| format!("{}: its listing gives no name", kind.id)));
        faults
    }));
}

/// Or a protected version could be deleted on the strength of the current one's tags.
#[test]
fn a_change_that_takes_an_objects_version_says_where() {
    assert_none(entries().filter_map(|(op, calls)| {
        let has_own_tags =
            |spec: &TargetSpec| spec.fixed_kind(&op.service.name).is_some_and(|it| it.own_tags.is_some());
        let taken = leaves(op.service, op.input()).into_iter().find(|leaf| leaf.member.name == "VersionId");
        let taken = taken.filter(|_| op.possible_classes().is_change() && calls.on.iter().any(has_own_tags))?;
        let said = calls.versions.as_ref().map(|versions| match &versions.each {
            Some(each) => format!("{each}.{}", versions.id),
            None => versions.id.to_string(),
        });
        (said != Some(taken.path)).then(|| op.id().to_owned())
    }));
}
