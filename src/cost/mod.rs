//! A monthly estimate of what a call would start paying for, at on-demand list prices.

mod prices;
mod recipe;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::prices::Query;
use self::recipe::{PriceRecipes, PricedItem, RECIPES, Term};
use crate::catalog;
use crate::facts::Estimate;
use crate::recipes::{self, Reader};
use crate::stacks::ResultingStack;
use crate::value::json;
use crate::wire::{Call, Params};

pub use prices::Prices;

/// The figure that AWS's own calculator uses.
const HOURS_A_MONTH: f64 = 730.0;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_LINES: usize = 500;

/// Whether the call itself may start a charge that estimates cover.
pub fn is_costly(call: &Call) -> bool {
    let name = call.op.id();
    RECIPES.as_ref().is_none_or(|all| all.charges(name).next().is_some() || all.is_unpriced(name, &call.params))
}

impl Prices {
    /// Of the stack that the call would leave, if there is one, and else of the call. `None` if nothing is costly.
    pub async fn estimate(
        &self,
        reader: &impl Reader,
        call: &Call,
        stack: Option<&ResultingStack>,
    ) -> Option<Estimate> {
        let Some(recipes) = RECIPES.as_ref() else { return Some(Estimate::failed("the recipes are broken")) };
        let mut estimate = Estimate::default();
        let pricer = Pricer { prices: self, reader, recipes, region: &call.region };
        let work = async {
            pricer.add(&mut estimate, "", call.op.id(), &call.params).await;
            for (path, resource) in stack.into_iter().flat_map(|stack| &stack.resources) {
                pricer.add(&mut estimate, &format!("{path}: "), &resource.kind, &resource.properties).await;
            }
        };
        if tokio::time::timeout(TIME_LIMIT, work).await.is_err() {
            estimate.gaps.push(format!("the estimate took over {TIME_LIMIT:?}"));
        }
        if stack.is_some_and(|stack| stack.incomplete) {
            estimate.gaps.push("not all that it deploys could be inspected".into());
        }
        (is_costly(call) || estimate != Estimate::default()).then_some(estimate)
    }
}

struct Pricer<'a, R> {
    prices: &'a Prices,
    reader: &'a R,
    recipes: &'static PriceRecipes,
    region: &'a str,
}

impl<R: Reader> Pricer<'_, R> {
    /// `name` is an operation or a CloudFormation type.
    async fn add(&self, estimate: &mut Estimate, label: &str, name: &str, params: &Params) {
        if self.recipes.is_unpriced(name, params) {
            estimate.gaps.push(format!("{label}{name} can be costly, and has no estimate"));
        }
        for charge in self.recipes.charges(name) {
            let what = format!("{label}{}", charge.what);
            let unseen = charge.unpriced.iter().filter(|member| params.contains_key(member));
            estimate.gaps.extend(unseen.map(|member| format!("{what}: {member} has no estimate")));
            let Some(parts) = charge.parts(params) else {
                estimate.gaps.push(format!("{what}: not known until it is deployed"));
                continue;
            };
            for part in parts {
                if estimate.lines.len() + estimate.gaps.len() > MAX_LINES {
                    estimate.gaps.truncate(MAX_LINES);
                    return estimate.gaps.push("there is too much to price".into());
                }
                match self.dollars(charge, [part, params]).await {
                    Ok(0.0) => {}
                    // Rounding first keeps a product such as 0.08 × 625 from going over by a float's last digit.
                    Ok(dollars) => estimate.lines.push((what.clone(), ((dollars * 1e6).round() / 1e4).ceil() as u64)),
                    Err(why) => estimate.gaps.push(format!("{what}: {why}")),
                }
            }
        }
    }

    async fn dollars(&self, charge: &'static PricedItem, scopes: [&Params; 2]) -> Result<f64, String> {
        for member in &charge.when {
            if !member.is.contains(&member.value(scopes)?.to_lowercase()) {
                return Ok(0.0);
            }
        }
        let mut units = if self.recipes.hourly.contains(&charge.unit) { HOURS_A_MONTH } else { 1.0 };
        for term in &charge.times {
            let amount = self.value(term, scopes).await?.parse().ok().filter(|it: &f64| (0.0..1e12).contains(it));
            let free = if let Term::Member(member) = term { member.free } else { 0.0 };
            units *= (amount.ok_or("an amount is not a number")? - free).max(0.0);
        }
        if units == 0.0 {
            return Ok(0.0);
        }
        let endpoint = catalog::partition(self.region).and_then(|it| self.recipes.regions.get(&it.name));
        let endpoint = endpoint.ok_or("this partition has no Price List in US dollars")?;
        let mut query = Query { endpoint, service: &charge.service, filters: Default::default(), unit: &charge.unit };
        query.filters.insert("regionCode", self.region.to_owned());
        for (attribute, term) in &charge.filters {
            query.filters.insert(attribute, self.value(term, scopes).await?);
        }
        Ok(units * self.prices.get(self.reader, query).await?)
    }

    async fn value(&self, term: &Term, scopes: [&Params; 2]) -> Result<String, String> {
        let member = match term {
            Term::Constant(text) => return Ok(text.clone()),
            Term::Member(member) => member,
        };
        let value = member.value(scopes)?;
        if let Some(names) = &member.names {
            let named = self.recipes.names.get(names).and_then(|names| names.get(&value.to_lowercase()));
            return named.cloned().ok_or_else(|| member.problem("of a kind that has no estimate"));
        }
        let Some(read) = member.read.as_ref().and_then(|read| self.recipes.reads.get(read)) else { return Ok(value) };
        let answer = recipes::ask(self.reader, &read.call, self.region, json!({ &read.list: [value] })).await;
        let answer = answer.map_err(|error| format!("{} failed: {}", read.call, error.code()))?;
        let found = read.found.values_in(&answer).first().and_then(|found| found.as_str()).map(str::to_owned);
        found.ok_or_else(|| member.problem("not found"))
    }
}
