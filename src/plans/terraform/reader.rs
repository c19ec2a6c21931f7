//! From a plan's changes to its steps.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::attributes::{Attribute, add_sensitive};
use super::file::{Configuration, DATA, File, Resource, StateModule};
use super::members::Subject;
use super::provider::{self, Setting};
use super::references::References;
use super::settling::settle;
use super::steps::{self, Calls};
use super::surroundings::Surroundings;
use super::types::{Action, Type};
use super::work::Work;
use crate::catalog::{Arn, partition};
use crate::facts::Effect;
use crate::findings::{document, quoted};
use crate::plans::conventions::CONVENTIONS;
use crate::plans::plan::{Naming, Plan, PlanError, Step, check_count};
use crate::plans::planned::{Form, Planned};
use crate::text::{and_more, clipped, counted};

const MAX_ADDRESS: usize = 512;
const UNRESOLVED_ROLE: &str = "The plan does not give the role that its provider assumes, so calls as that role are held. \
                               To cover them, run propose with that role's credentials.";
const UNRESOLVED_PROFILE: &str = "The plan does not give the profile of a provider. Its steps are shown for this account, \
                                  and are held one by one in any other.";

pub fn read(file: &File, surroundings: &Surroundings, account: &str, region: &str) -> Result<Plan, PlanError> {
    let configuration = check(file)?;
    let mut changes = Vec::new();
    for (at, resource) in file.resource_changes.iter().enumerate().filter(|(_, it)| it.mode != DATA) {
        changes.extend(actions(resource)?.into_iter().map(|(action, effect)| (at, resource, action, effect)));
    }
    check_count(changes.iter().map(|(at, ..)| at).collect::<BTreeSet<_>>().len(), "resources that change")?;
    let (mut changes, outside): (Vec<_>, Vec<_>) = changes.into_iter().partition(|(_, it, ..)| it.is_of_aws());
    let in_all = changes.len();
    if !surroundings.elsewhere.is_empty() {
        let profile_of = provider::profile_of(file, configuration);
        changes.retain(|(_, resource, ..)| !surroundings.elsewhere.contains(profile_of(resource)));
    }
    let elsewhere = in_all - changes.len();
    changes.sort_by_key(|(at, _, action, effect)| {
        (*effect != Effect::Delete, *effect != Effect::Replace, (*effect != Effect::Replace).then_some(*action), *at)
    });
    let giving = changes.iter().enumerate().filter(|(_, (_, _, action, _))| *action != Action::Delete);
    let step_of: HashMap<_, _> = giving.map(|(step, (at, ..))| (*at, step)).collect();

    let mut references = References::new(file, &configuration.root_module, |at| step_of.get(&at).copied());
    let mut plan = Plan { is_of_terraform: true, ..Plan::default() };
    let (names, sensitive) = (RefCell::default(), RefCell::new(sensitive(file, configuration)));
    let (work, mut unresolved) = (Work::allowed_for(file), BTreeSet::new());
    let subject = |name: &str, kind, action, now, before, (own, block)| Subject {
        block,
        kind,
        action,
        nouns: steps::nouns(name, kind),
        now,
        before,
        own,
        account,
        files: &surroundings.files,
        names: &names,
        work: &work,
        sensitive: &sensitive,
    };
    for (_, resource, action, effect) in changes {
        let provider =
            references.block(resource).and_then(|it| configuration.provider_config.get(&it.provider_config_key));
        let mut step = Step::new(clipped(&resource.address, MAX_ADDRESS).into(), effect);
        let (role, of_provider) = (Setting::role(file, provider), Setting::region(file, provider));
        step.role = role.text().map(str::to_owned);
        if matches!(role, Setting::Unresolved) {
            unresolved.insert(UNRESOLVED_ROLE.to_owned());
        }
        if matches!(Setting::profile(file, provider), Setting::Unresolved) {
            unresolved.insert(UNRESOLVED_PROFILE.to_owned());
        }
        let before = if action == Action::Create { Attribute::Null } else { Attribute::known(&resource.change.before) };
        let mut now = if action == Action::Delete { before.clone() } else { references.after(resource) };
        let kind = Type::named(&resource.kind);
        if let (Attribute::Block(attributes), Some(kind)) = (&mut now, kind) {
            settle(attributes, &before, kind, action);
        }
        let given = now.get("region").text().or(of_provider.text());
        if given.is_none() && matches!(of_provider, Setting::Unresolved) {
            unresolved
                .insert(format!("The plan does not give its provider's region, so calls outside {region} are held."));
        }
        let region = given.unwrap_or(region).to_owned();
        if partition(&region).is_none() {
            return Err(PlanError(format!("{}: {} is not the name of an AWS region", step.address, quoted(&region))));
        }
        let own = kind.and_then(|kind| adopted(kind, &now, plan.steps.len(), &mut references));
        let own = own.unwrap_or_else(|| Planned::Unknown { at: references.own(plan.steps.len()), form: Form::Id });
        let own = (own, references.block(resource));
        let subject = kind.map(|kind| subject(&resource.kind, kind, action, now, before, own));
        let is_abroad = step.role.as_deref().and_then(Arn::parse).is_some_and(|role| role.account != account);
        let calls = subject.as_ref().filter(|_| !is_abroad).and_then(|subject| steps::calls(subject, &region));
        work.check(&step.address)?;
        step.gap = gap(&resource.kind, calls.as_ref(), is_abroad);
        step.naming = subject.as_ref().map(naming).unwrap_or_default();
        plan.push(step, calls.map(|it| it.calls).unwrap_or_default())?;
    }
    plan.unknowns = references.into_unknowns()?;
    plan.find_twins();

    if let Some((backend, kind)) =
        surroundings.backend.as_ref().zip(Type::named("state")).filter(|_| !plan.calls.is_empty() || elsewhere > 0)
    {
        let state =
            subject("state", kind, Action::Update, backend.attributes(), Attribute::Null, (Planned::Empty, None));
        let calls =
            steps::calls(&state, backend.region.as_deref().filter(|it| partition(it).is_some()).unwrap_or(region));
        let step = Step { is_state: true, ..Step::new("the state and its lock".into(), Effect::Change) };
        plan.push(step, calls.map(|it| it.calls).unwrap_or_default())?;
    }
    plan.remarks.extend(unresolved);
    if elsewhere > 0 {
        plan.remarks
            .push(format!("Other profiles, which have plans of their own, take {} more.", counted(elsewhere, "step")));
    }
    plan.remarks.extend(remarks_on_outside(&Vec::from_iter(outside.iter().map(|(_, it, action, _)| (*it, *action)))));
    plan.sensitive = sensitive.into_inner();
    Ok(plan)
}

fn gap(kind: &str, calls: Option<&Calls>, is_abroad: bool) -> Option<String> {
    Some(match calls {
        None if is_abroad => "its provider assumes a role in another account, so its calls are held one by one: run \
                              propose with that role's credentials"
            .into(),
        None => format!("the calls of {} are not known, so they are held one by one", quoted(kind)),
        Some(Calls { left, .. }) if left.is_empty() => return None,
        Some(Calls { left, .. }) => {
            format!("no call is known for {}, so one that sets it is held", clipped(&left.join(", "), MAX_ADDRESS))
        }
    })
}

fn remarks_on_outside(changes: &[(&Resource, Action)]) -> impl Iterator<Item = String> + use<> {
    let unseen = changes.first().map(|(first, _)| {
        let which = and_more(&clipped(&first.address, MAX_ADDRESS), changes.len());
        format!("The gateway does not see what the plan does outside AWS: {which}.")
    });
    let drawn = changes.iter().find(|(it, action)| *action == Action::Create && CONVENTIONS.drawn.is_match(&it.kind));
    let drawn = drawn.map(|(first, _)| {
        format!(
            "{} has no value yet, so calls that use it may be held. If it is applied first, with -target, the next plan \
             has their values.",
            clipped(&first.address, MAX_ADDRESS)
        )
    });
    unseen.into_iter().chain(drawn)
}

fn check(file: &File) -> Result<&Configuration, PlanError> {
    let why = match &file.configuration {
        _ if file.format_version.is_empty() => {
            "it is neither a list of calls nor what `tofu show -json PLAN` prints".into()
        }
        _ if !(file.format_version.starts_with("1.") || file.format_version.starts_with("0.")) => {
            format!("its format is {}, and only 1.x is known", quoted(&file.format_version))
        }
        _ if file.errored => "planning failed, so it cannot be applied".into(),
        None if file.resource_changes.is_empty() => {
            "it is a state. Name the plan's file: `tofu show -json PLAN`".into()
        }
        found => {
            static NONE: std::sync::LazyLock<Configuration> = std::sync::LazyLock::new(Configuration::default);
            return Ok(found.as_ref().unwrap_or(&NONE));
        }
    };
    Err(PlanError(why))
}

fn actions(resource: &Resource) -> Result<Vec<(Action, Effect)>, PlanError> {
    let written: Vec<_> = resource.change.actions.iter().map(String::as_str).filter(|it| *it != "forget").collect();
    Ok(match written[..] {
        [] if !resource.change.actions.is_empty() => Vec::new(),
        ["no-op" | "read"] => Vec::new(),
        ["create"] => vec![(Action::Create, Effect::Add)],
        ["update"] => vec![(Action::Update, Effect::Change)],
        ["delete"] => vec![(Action::Delete, Effect::Delete)],
        ["delete", "create"] | ["create", "delete"] => {
            vec![(Action::Delete, Effect::Replace), (Action::Create, Effect::Replace)]
        }
        _ => return Err(PlanError(format!("{} has actions that are not known", quoted(&resource.address)))),
    })
}

/// The id of a resource that is there already, and that a create only takes over.
fn adopted(kind: Type, now: &Attribute, step: usize, references: &mut References<'_>) -> Option<Planned> {
    let (given, attribute) = (now.get(kind.reviewed.adopts.first()?), kind.reviewed.adopts.last()?);
    match given {
        Attribute::Unknown { at, .. } => {
            Some(Planned::Unknown { at: references.adopted(step, *at, attribute), form: Form::Id })
        }
        _ => Some(Planned::Is(now.get(attribute).text()?.into())),
    }
}

fn naming(Subject { kind, nouns, now, before, .. }: &Subject<'_>) -> Naming {
    let ids: BTreeSet<_> = CONVENTIONS.ids.values().flatten().filter_map(|name| before.get(name).text()).collect();
    let computed = now.block().into_iter().flatten().filter(|(_, value)| **value == Attribute::Computed);
    Naming {
        nouns: nouns.clone(),
        ids: ids.into_iter().map(str::to_owned).collect(),
        unknown: computed.map(|(name, _)| (name.clone(), kind.reviewed.gives.get(name).cloned())).collect(),
    }
}

fn sensitive(file: &File, configuration: &Configuration) -> BTreeSet<String> {
    fn add_data(module: &StateModule, found: &mut BTreeSet<String>) {
        module.resources.iter().for_each(|it| add_sensitive(&it.values, &it.sensitive_values, found));
        module.child_modules.iter().for_each(|child| add_data(child, found));
    }
    let mut found = BTreeSet::new();
    for Resource { change, .. } in &file.resource_changes {
        add_sensitive(&change.before, &change.before_sensitive, &mut found);
        add_sensitive(&change.after, &change.after_sensitive, &mut found);
    }
    for (name, variable) in &file.variables {
        let is_sensitive = configuration.root_module.variables.get(name).is_some_and(|it| it.sensitive);
        add_sensitive(&variable.value, &is_sensitive.into(), &mut found);
    }
    add_data(&file.prior_state.values.root_module, &mut found);
    // A planned call has a document as it is written again, and bytes in base64.
    let forms = found
        .iter()
        .flat_map(|text| document(text).map(|it| it.to_string()).into_iter().chain([BASE64_STANDARD.encode(text)]));
    found.extend(forms.collect::<Vec<_>>());
    found
}
