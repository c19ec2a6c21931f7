//! `countersign coverage`: the register of what is known about each operation.

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;

use super::card::BOLD;
use super::common::{say, say_json};
use crate::catalog::{self, Classes, Op};
use crate::recipes::{self, InverseSource, Review};
use crate::text::counted;
use crate::{stacks, wire};

#[derive(Args)]
pub struct Coverage {
    /// A service, such as ec2, or an operation, such as ec2:RunInstances [default: every operation]
    name: Option<String>,
    /// Print only the totals
    #[arg(long, conflicts_with = "json")]
    totals: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the service's generated recipe: which resources its calls name, and how they are looked up
    #[arg(long, requires = "name", conflicts_with_all = ["json", "totals"])]
    recipe: bool,
}

#[derive(Serialize)]
struct Entry {
    operation: &'static str,
    classes: Classes,
    #[serde(flatten)]
    known: recipes::Coverage,
    /// What says how to undo it.
    inverse: Option<InverseSource>,
    /// Why the gateway refuses it, whatever the rules say.
    #[serde(skip_serializing_if = "Option::is_none")]
    refused: Option<&'static str>,
}

impl Coverage {
    pub fn run(self) -> Result<()> {
        let wanted = self.name.as_deref();
        if let Some(service) = wanted.filter(|_| self.recipe) {
            let text = catalog::derived_recipe(service);
            return say(text.with_context(|| format!("the catalog has no service called {service}"))?.trim_end());
        }
        let services = wanted.map_or_else(|| catalog::names().collect(), |it| Vec::from_iter(it.split(':').next()));
        let ops = services.into_iter().filter_map(catalog::service).flat_map(catalog::Service::ops);
        let ops = ops.filter(|op| !op.is_own() || op.is_token());
        let entries: Vec<Entry> =
            ops.filter(|op| wanted.is_none_or(|w| !w.contains(':') || w == op.id())).map(Entry::of).collect();
        ensure!(!entries.is_empty(), "the catalog has no service or operation called {}", wanted.unwrap_or_default());
        if self.json {
            return say_json(&entries);
        }
        if !self.totals {
            say(format_args!(
                "{BOLD}{:<64} {:<9} {:<9} {:<9} {:<9} class{BOLD:#}",
                "operation", "targets", "facts", "probe", "inverse"
            ))?;
            entries.iter().try_for_each(Entry::print)?;
        }
        totals(&entries)?;
        if wanted.is_none() { stack_totals() } else { Ok(()) }
    }
}

impl Entry {
    fn of(op: Op) -> Self {
        Self {
            operation: op.id(),
            classes: op.model.classes,
            known: recipes::coverage(op),
            inverse: recipes::inverse_source(op),
            refused: wire::unsupported(op),
        }
    }

    fn reviews(&self) -> [Review; 3] {
        [self.known.targets, self.known.facts, self.known.probe]
    }

    fn print(&self) -> Result<()> {
        let [targets, facts, probe] = self.reviews().map(Review::name);
        let classes: Vec<&str> = self.classes.iter().map(|class| class.name()).collect();
        let refused = self.refused.map(|why| format!("  (refused: {why})")).unwrap_or_default();
        let (inverse, classes) = (self.inverse.map_or("missing", InverseSource::name), classes.join(","));
        say(format_args!("{:<64} {targets:<9} {facts:<9} {probe:<9} {inverse:<9} {classes}{refused}", self.operation))
    }
}

fn totals(entries: &[Entry]) -> Result<()> {
    let changes: Vec<[Review; 3]> =
        entries.iter().filter(|entry| entry.classes.is_change()).map(Entry::reviews).collect();
    let refused = entries.iter().filter(|entry| entry.refused.is_some()).count();
    let (all, changing) = (counted(entries.len(), "operation"), counted(changes.len(), "change"));
    say(format_args!("\n{all}, {refused} always refused. Of the {changing}:"))?;
    for (at, subject) in ["targets", "facts", "probe"].into_iter().enumerate() {
        let [reviewed, derived, guessed, missing] =
            [Review::Reviewed, Review::Derived, Review::Guessed, Review::Missing]
                .map(|review| changes.iter().filter(|reviews| reviews.get(at) == Some(&review)).count());
        say(format_args!(
            "  {subject:<8} {reviewed:>6} reviewed {derived:>6} derived {guessed:>6} guessed {missing:>6} missing"
        ))?;
    }
    let checked = changes.iter().filter(|[targets, facts, _]| targets.max(facts) <= &Review::Derived).count();
    say(format_args!("Targets and facts are checked for {}.", share(checked, changes.len())))?;
    let inverses = Vec::from_iter(entries.iter().filter_map(|entry| entry.inverse));
    let each = InverseSource::ALL
        .map(|source| format!("{} {}", inverses.iter().filter(|it| **it == source).count(), source.name()));
    say(format_args!("There is an inverse for {}: {}.", share(inverses.len(), changes.len()), each.join(", ")))
}

fn stack_totals() -> Result<()> {
    let sees_tags = |id: &&str| catalog::operation(id).is_some_and(recipes::reads_tags_for);
    let seen: Vec<bool> = stacks::deletes_of_taggable_types().map(|calls| calls.iter().any(sees_tags)).collect();
    let checked = share(seen.iter().filter(|seen| **seen).count(), seen.len());
    say(format_args!("Of CloudFormation's {} types that have tags, the delete reads them for {checked}.", seen.len()))
}

fn share(part: usize, all: usize) -> String {
    format!("{part} ({}%)", (100 * part).checked_div(all).unwrap_or_default())
}
