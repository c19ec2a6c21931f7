//! Pricing one call or one resource of a template.

use super::billable::Billable;
use super::prices::{Prices, Query};
use super::recipe::{Existing, PriceRecipes, PricedItem, Term};
use crate::catalog;
use crate::facts::Estimate;
use crate::recipes::{self, Reader};
use crate::value::{Value, json};
use crate::wire::Params;

/// The figure that AWS's own calculator uses.
const HOURS_A_MONTH: f64 = 730.0;
const MAX_LINES: usize = 500;

pub struct Pricer<'a, R> {
    pub prices: &'a Prices,
    pub reader: &'a R,
    pub recipes: &'static PriceRecipes,
    pub billable: &'static Billable,
    pub region: &'a str,
}

impl<R: Reader> Pricer<'_, R> {
    /// `name` is an operation or a CloudFormation type.
    pub async fn add(&self, estimate: &mut Estimate, label: &str, name: &str, params: &Params) {
        if !self.recipes.covers(name) && self.billable.by_name(name) {
            estimate.gaps.push(format!("{label}{name} can be costly, and has no estimate"));
        }
        let settings = self.billable.settings_in(name, params);
        estimate.gaps.extend(settings.map(|it| format!("{label}{} can be costly, and has no estimate", it.path)));
        let Some(existing) = self.recipes.of_existing(name, params) else {
            return self.add_charges(estimate, label, name, params).await;
        };
        match self.afterwards(existing, params).await {
            Ok(resources) => {
                for resource in &resources {
                    self.add_charges(estimate, label, &existing.priced_as, resource).await;
                }
            }
            Err(why) => estimate.gaps.push(format!("{label}its size is not known: {why}")),
        }
    }

    async fn add_charges(&self, estimate: &mut Estimate, label: &str, name: &str, params: &Params) {
        for charge in self.recipes.charges(name) {
            let what = format!("{label}{}", charge.what);
            let unseen = charge.unpriced.iter().filter(|setting| setting.is_in(params));
            estimate.gaps.extend(unseen.map(|setting| format!("{what}: {} has no estimate", setting.path)));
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

    /// Each resource that the call starts or resizes, as it would then be.
    async fn afterwards(&self, existing: &Existing, params: &Params) -> Result<Vec<Params>, String> {
        let mut resources = vec![params.clone()];
        for read in &existing.reads {
            for known in std::mem::take(&mut resources) {
                for mut found in self.read(read, &known).await? {
                    known.iter().for_each(|(member, value)| drop(found.insert(member.clone(), value.clone())));
                    resources.push(found);
                }
            }
        }
        Ok(resources)
    }

    /// What the read keeps of each structure that it finds. It must find all that it was asked for.
    async fn read(&self, name: &str, known: &Params) -> Result<Vec<Params>, String> {
        let read = self.recipes.reads.get(name).ok_or("the recipes are broken")?;
        let (mut arguments, mut wanted) = (Params::new(), 1);
        for (argument, member) in &read.arguments {
            arguments.insert(argument.clone(), known.get(member).cloned().unwrap_or(Value::Null));
        }
        for (argument, member) in &read.lists {
            // With no list, a read would describe everything.
            let list = match known.get(member).ok_or_else(|| format!("{member} is not given"))? {
                list @ Value::Array(_) => list.clone(),
                one => json!([one]),
            };
            wanted = list.as_array().map_or(1, Vec::len).max(1);
            arguments.insert(argument.clone(), list);
        }
        let answer = recipes::ask(self.reader, &read.call, self.region, arguments.into()).await;
        let answer = answer.map_err(|error| format!("{} failed: {}", read.call, error.code()))?;
        let found = read.found.as_ref().map_or_else(|| vec![&answer], |path| path.values_in(&answer));
        if found.len() != wanted {
            return Err(format!("{} did not find it", read.call));
        }
        let kept =
            |found: &Value| read.keep.iter().filter_map(|it| Some((it.clone(), found.get(it)?.clone()))).collect();
        Ok(found.into_iter().map(kept).collect())
    }

    async fn dollars(&self, charge: &'static PricedItem, scopes: [&Params; 2]) -> Result<f64, String> {
        let hours = if self.recipes.hourly.contains(&charge.unit) { HOURS_A_MONTH } else { 1.0 };
        let units = charge.units(scopes)? * hours;
        if units == 0.0 {
            return Ok(0.0);
        }
        if let Some(usd) = charge.usd {
            return Ok(units * usd * self.recipes.markup.of(self.region));
        }
        let endpoint = catalog::partition(self.region).and_then(|it| self.recipes.regions.get(&it.name));
        let endpoint = endpoint.ok_or("this partition has no Price List in US dollars")?;
        let mut query = Query { endpoint, service: &charge.service, filters: Default::default(), unit: &charge.unit };
        query.filters.insert("regionCode", self.region.to_owned());
        for (attribute, term) in &charge.filters {
            query.filters.insert(attribute, self.filter(term, scopes).await?);
        }
        Ok(units * self.prices.get(self.reader, query).await?)
    }

    async fn filter(&self, term: &Term, scopes: [&Params; 2]) -> Result<String, String> {
        let member = match term {
            Term::Constant(text) => return Ok(text.clone()),
            Term::Member(member) => member,
        };
        let value = member.value(scopes)?;
        if let Some(names) = &member.names {
            let named = self.recipes.names.get(names).and_then(|names| names.get(&value.to_lowercase()));
            return named.cloned().ok_or_else(|| member.problem("of a kind that has no estimate"));
        }
        let Some(read) = &member.read else { return Ok(value) };
        let found = self.read(read, scopes[0]).await?;
        let found = found.iter().flat_map(Params::values).find_map(Value::as_str);
        found.map(str::to_owned).ok_or_else(|| member.problem("not found"))
    }
}
