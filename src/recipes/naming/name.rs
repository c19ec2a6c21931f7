//! From whatever a call says (an id, a name, an ARN, a URL) to the name and place that a lookup needs.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use regex::Captures;

use crate::catalog::{self, Arn};
use crate::recipes::format::resource_type::{Read, ResourceType};
use crate::recipes::format::template;
use crate::value::Value;
use crate::wire::Params;

const BETWEEN_PIECES: &str = "|";

/// A resource as a call or an answer names it.
#[derive(Clone, Debug)]
pub struct ResourceName {
    pub kind: &'static ResourceType,
    /// Exactly as it was written.
    pub given: String,
    pub name: String,
    /// The whole that it is in, as that was written, or the pieces of its type's scope, [`joined`].
    pub within: Option<String>,
    pub place: Place,
    /// False if it fits none of its type's forms, so that there is no telling what AWS would make of it.
    pub understood: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// Always the call's own, since credentials are good in only one.
    pub partition: &'static str,
    pub region: Arc<str>,
    pub account: Arc<str>,
}

impl ResourceName {
    pub fn parse(kind: &'static ResourceType, given: &str, within: Option<&str>, place: Place) -> Self {
        let within = within.map(String::from);
        let mut named = Self { kind, given: given.into(), name: given.into(), within, place, understood: true };
        // An object's key is a key, however much it looks like an ARN.
        if !(kind.is_plain_part() && kind.forms.is_empty() && named.within.is_some()) {
            named.understood = named.read_forms(given).is_some();
        }
        // A piece that holds the separator could pass for two.
        named.understood &= named.within.is_none() || named.pieces().is_some();
        if kind.url_encoded {
            named.name = percent_decode_str(&named.name.replace('+', " ")).decode_utf8_lossy().into_owned();
        }
        if kind.ignores_case {
            named.name.make_ascii_lowercase();
        }
        match kind.whole_kind() {
            Some(whole) if kind.alias && kind.whole_is_named() && named.understood => {
                Self::parse(whole, &named.name, named.within.as_deref(), named.place)
            }
            _ => named,
        }
    }

    /// Its type, or the one that its type is an alias of.
    pub fn real_kind(&self) -> &'static ResourceType {
        self.kind.whole_kind().filter(|_| self.kind.alias).unwrap_or(self.kind)
    }

    /// The whole, where the call names it.
    pub fn named_whole(&self) -> Option<Self> {
        let kind = self.kind.whole_kind().filter(|_| self.kind.whole_is_named())?;
        let pieces = self.pieces()?;
        let (outer, rest) = pieces.split_at_checked(kind.scope.len())?;
        let name = rest.first().filter(|name| !name.is_empty())?;
        Some(Self::parse(kind, name, joined(outer.iter().copied()).as_deref(), self.place.clone()))
    }

    /// One for each label of the scope, and empty where the call leaves it out.
    pub fn pieces(&self) -> Option<Vec<&str>> {
        let (within, count) = (self.within.as_deref()?, self.kind.scope.len());
        if count < 2 {
            return Some(vec![within]);
        }
        Some(within.split(BETWEEN_PIECES).collect::<Vec<_>>()).filter(|pieces| pieces.len() == count)
    }

    /// The ARN, if the name is enough to build it, or it was given in full.
    pub fn arn(&self) -> Option<String> {
        let is_passed = self.kind.passes_arns && Arn::parse(&self.given).is_some();
        if self.kind.arn.is_empty() || self.kind.arn.contains('*') || !self.understood || is_passed {
            return Arn::parse(&self.given).map(|_| self.given.clone());
        }
        let rest = template::text(&self.kind.arn, &|variable| self.variable(variable))?;
        Some(format!("arn:{}:{rest}", self.place.partition))
    }

    /// What a recipe's templates may refer to.
    pub fn variable(&self, variable: &str) -> Option<Value> {
        let text = match variable {
            "name" => &self.name,
            "given" => &self.given,
            "in" => self.within.as_deref()?,
            "region" => &*self.place.region,
            "account" => &*self.place.account,
            "arn" if !self.understood => &self.given,
            "arn" => return self.arn().map(Value::from),
            label => {
                let at = self.kind.scope.iter().position(|own| own == label)?;
                self.pieces()?.get(at).copied().filter(|piece| !piece.is_empty())?
            }
        };
        Some(text.into())
    }

    /// The parameters of a read of it alone.
    pub fn asking(&self, read: &Read) -> Params {
        template::params(&read.with, &|variable| match variable {
            "names" => Some(Value::from_iter([self.name.as_str()])),
            _ => self.variable(variable),
        })
    }

    pub fn is_well_spelt(&self) -> bool {
        self.understood && self.kind.exact.as_ref().is_none_or(|form| form.matches(&self.name))
    }

    /// Equal for two mentions that one lookup answers.
    pub fn key(&self) -> (&'static str, &str, Option<&str>, &Place) {
        (&self.kind.id, &self.given, self.within.as_deref(), &self.place)
    }

    fn read_forms(&mut self, given: &str) -> Option<()> {
        let looks_like_arn = given.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("arn:"));
        let (forms, text) = match &self.kind.arn_forms {
            Some(forms) if looks_like_arn => {
                let arn = Arn::parse(given).filter(|arn| self.kind.passes_arns || self.kind.takes(arn))?;
                self.place = self.place.moved(Some(arn.region), Some(arn.account));
                if self.kind.passes_arns && !forms.iter().any(|form| form.matches(arn.resource)) {
                    return Some(());
                }
                (forms, arn.resource)
            }
            // Some services trim a name and some do not.
            _ if self.kind.forms.is_empty() => return (given.trim() == given).then_some(()),
            _ => (&self.kind.forms, given),
        };
        let found = forms.iter().find_map(|form| form.0.captures(text))?;
        self.name = captured(&found, "name")?.into();
        let given = self.pieces().unwrap_or_default();
        let piece = |(at, label): (usize, &String)| captured(&found, label).or(given.get(at).copied()).unwrap_or("");
        let scope = joined(self.kind.scope.iter().enumerate().map(piece));
        self.within = scope.or(captured(&found, "in").map(String::from)).or(self.within.take());
        self.place = self.place.moved(None, captured(&found, "account"));
        Some(())
    }
}

impl Place {
    pub fn new(region: &str, account: &str) -> Self {
        let partition = catalog::partition(region).map_or("aws", |partition| &partition.name);
        Self { partition, region: region.into(), account: account.into() }
    }

    /// ARNs leave out the region of a global resource and the account of a bucket, so an empty one changes nothing.
    pub fn moved(&self, region: Option<&str>, account: Option<&str>) -> Self {
        let or = |new: Option<&str>, old: &Arc<str>| new.filter(|new| !new.is_empty()).map_or(old.clone(), Arc::from);
        Self { region: or(region, &self.region), account: or(account, &self.account), ..*self }
    }
}

/// `None` if every piece is empty.
pub fn joined<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let pieces = Vec::from_iter(pieces);
    pieces.iter().any(|piece| !piece.is_empty()).then(|| pieces.join(BETWEEN_PIECES))
}

fn captured<'a>(found: &Captures<'a>, group: &str) -> Option<&'a str> {
    found.name(group).map(|text| text.as_str())
}
