//! A planned call as a call that the rules can judge, and as a card shows it.

use super::conventions::CONVENTIONS;
use super::plan::{Plan, PlannedCall};
use super::planned::{Field, Form, Need, Planned, Rest};
use crate::catalog::{self, partition};
use crate::facts::NEW;
use crate::text::{and_more, unquoted};
use crate::value::Value;
use crate::wire::{Call, Params, Payload};

/// A card lists this many of the things that one value refers to, and all the known values.
const MAX_SOURCES: usize = 8;

impl PlannedCall {
    /// With every value that it may have. One that is not known yet has [`NEW`] in it, or is left out.
    pub fn sample(&self, account: &str) -> Option<Call> {
        let partition = &partition(&self.region)?.name;
        let unknown = |name: &str| {
            let sample = CONVENTIONS.samples.iter().find(|(member, _)| member.is_match(name)).map_or(NEW, |it| &it.1);
            sample.replace("{partition}", partition).replace("{account}", account)
        };
        Some(Call {
            op: catalog::operation(&self.operation)?,
            region: self.region.clone(),
            params: sample_members(&self.params, &unknown),
            unknown: Vec::new(),
            payload: self.sha256.clone().map(|sha256| Payload { sha256: Some(sha256), length: None }),
        })
    }

    /// Its `sample` with `""` for each member that it may empty, if it has any.
    pub fn emptied(&self, sample: &Call) -> Option<Call> {
        fn add(fields: &[Field], params: &mut Params) {
            for Field { name, value, .. } in fields {
                match (value, params.get_mut(name)) {
                    (Planned::Empty, None) => drop(params.insert(name.clone(), "".into())),
                    (Planned::Members(fields), Some(Value::Object(inner))) => add(fields, inner),
                    _ => {}
                }
            }
        }
        let mut emptied = sample.clone();
        add(&self.params, &mut emptied.params);
        Some(emptied).filter(|it| it.params != sample.params)
    }
}

/// The value, where none of it is open.
pub fn fixed(planned: &Planned) -> Option<Value> {
    sample(planned, "", &|_| String::new())
}

fn sample_members(fields: &[Field], unknown: &dyn Fn(&str) -> String) -> Params {
    // `AttributeValue` is whatever `AttributeName` says.
    let named = |name: &str| {
        let label = format!("{}Name", name.strip_suffix("Value")?);
        fields.iter().find(|field| field.name == label).and_then(|field| fixed(&field.value))
    };
    let each = fields.iter().filter_map(|Field { name, value, .. }| {
        let label = matches!(value, Planned::Unknown { .. }).then(|| named(name)).flatten();
        Some((name.clone(), sample(value, label.as_ref().and_then(Value::as_str).unwrap_or(name), unknown)?))
    });
    each.collect()
}

fn sample(planned: &Planned, name: &str, unknown: &dyn Fn(&str) -> String) -> Option<Value> {
    Some(match planned {
        Planned::Is(value) => value.clone(),
        Planned::Empty | Planned::Any | Planned::Sha256(_) | Planned::Unknown { form: Form::Structure, .. } => {
            return None;
        }
        Planned::OneOf(each) => sample(each.first()?, name, unknown)?,
        Planned::Json(inner) => sample(inner, "", unknown)?.to_string().into(),
        Planned::Members(fields) => Some(sample_members(fields, unknown))
            .filter(|it| !it.is_empty() || fields.iter().all(|it| it.value == Planned::Any))?
            .into(),
        Planned::Items { items, .. } => items.iter().filter_map(|item| sample(&item.value, name, unknown)).collect(),
        Planned::Starts { start, rest: Rest::Unique } => format!("{start}{NEW}").into(),
        Planned::Starts { start, rest: Rest::Zone } => start.as_str().into(),
        Planned::Unknown { form: Form::Ids | Form::Texts, .. } => vec![unknown(name)].into(),
        Planned::Unknown { .. } => unknown(name).into(),
    })
}

impl Plan {
    /// What the call sets, and what else it may repeat from before. `masked` is its sample with the secrets masked.
    pub fn show(&self, call: &PlannedCall, masked: &Params, mask: &dyn Fn(&str) -> String) -> [Params; 2] {
        let describer = Describer { plan: self, mask };
        let is_repeated = |field: &Field| field.need == Need::May && !call.makes;
        [false, true].map(|wanted| {
            describer.show_members(call.params.iter().filter(|it| is_repeated(it) == wanted), Some(masked), call.makes)
        })
    }

    /// Whether any of its values is a document that is not known yet.
    pub fn has_unknown_document(call: &PlannedCall) -> bool {
        fn has(name: &str, planned: &Planned) -> bool {
            match planned {
                Planned::OneOf(each) => each.iter().any(|it| has(name, it)),
                Planned::Unknown { form: Form::Structure, .. } => true,
                Planned::Unknown { form: Form::Text | Form::Label, .. } => !CONVENTIONS.id_members.is_match(name),
                Planned::Members(fields) | Planned::Items { items: fields, .. } => {
                    fields.iter().any(|it| has(&it.name, &it.value))
                }
                _ => false,
            }
        }
        call.params.iter().any(|it| has(&it.name, &it.value))
    }
}

struct Describer<'a> {
    plan: &'a Plan,
    mask: &'a dyn Fn(&str) -> String,
}

impl Describer<'_> {
    fn show_members<'a>(
        &self,
        fields: impl Iterator<Item = &'a Field>,
        masked: Option<&Params>,
        makes: bool,
    ) -> Params {
        let shown = fields.filter_map(|Field { name, need, value }| {
            let mut shown = self.show_value(value, masked.and_then(|it| it.get(name)), makes)?;
            let is_zero = matches!(value, Planned::Is(it) if it.as_bool() == Some(false) || it.as_f64() == Some(0.0));
            if *need == Need::May && (makes && is_zero || matches!(value, Planned::Unknown { .. })) {
                shown = format!("{} or left out", unquoted(&shown)).into();
            }
            Some((name.clone(), shown)).filter(|_| !(*value == Planned::Any && CONVENTIONS.incidental.is_match(name)))
        });
        shown.collect()
    }

    fn show_value(&self, planned: &Planned, masked: Option<&Value>, makes: bool) -> Option<Value> {
        Some(match (planned, masked) {
            (Planned::Empty, _) if makes => return None,
            (Planned::Empty, _) => "(empty)".into(),
            (Planned::Any, _) => "(any)".into(),
            (Planned::Sha256(hash), _) => format!("(the bytes whose SHA-256 is {hash})").into(),
            (Planned::Starts { start, rest: Rest::Unique }, _) => format!("{start}(a new suffix)").into(),
            (Planned::Starts { start, rest: Rest::Zone }, _) => format!("{start}.(the zone)").into(),
            (Planned::Unknown { at, form }, _) => self.in_words(*at, *form)?.into(),
            (Planned::OneOf(each), _) if each.contains(&Planned::Any) => "(any)".into(),
            (Planned::OneOf(each), _) => {
                let first = self.show_value(each.first()?, masked, makes)?;
                let others = each.iter().skip(1).filter_map(|it| self.show_value(it, fixed(it).as_ref(), makes));
                let (text, others) = (unquoted(&first), others.map(|it| (self.mask)(&unquoted(&it))));
                // A name and its ARN are one thing.
                let others = Vec::from_iter(others.filter(|it| !(it.ends_with(&*text) || text.ends_with(it.as_str()))));
                if others.is_empty() { first } else { format!("{text} (or {})", others.join(", ")).into() }
            }
            (Planned::Json(inner), Some(Value::String(text))) if inner.looseness() > 0 => {
                match serde_json::from_str(text) {
                    Ok(parsed) => self.show_value(inner, Some(&parsed), true)?.to_string().into(),
                    Err(_) => text.as_str().into(),
                }
            }
            (Planned::Members(fields), None | Some(Value::Object(_))) => {
                let shown = self.show_members(fields.iter(), masked.and_then(Value::as_object), makes);
                Some(shown).filter(|it| !(makes && it.is_empty()) || fields.is_empty())?.into()
            }
            (Planned::Items { items, .. }, Some(Value::Array(values))) => {
                let mut values = values.iter();
                let shown = items.iter().filter_map(|Field { value, .. }| {
                    let masked = fixed(value).and_then(|_| values.next());
                    self.show_value(value, masked, makes)
                });
                Some(shown.collect::<Vec<_>>()).filter(|it| !(makes && it.is_empty()))?.into()
            }
            (_, masked) => masked?.clone(),
        })
    }

    fn in_words(&self, at: usize, form: Form) -> Option<String> {
        let unknown = self.plan.unknowns.get(at)?;
        let mut sources = Vec::from_iter(unknown.steps.iter().take(MAX_SOURCES).filter_map(|(at, attribute)| {
            let address = &self.plan.steps.get(*at)?.address;
            Some(attribute.as_ref().map_or_else(|| address.clone(), |attribute| format!("{address}.{attribute}")))
        }));
        if let Some(last) = sources.last_mut() {
            *last = and_more(last, unknown.steps.len().saturating_sub(MAX_SOURCES) + 1);
        }
        sources.extend(unknown.is_untraced.then(|| "anything that this plan makes".to_owned()));
        sources.extend(unknown.outside.iter().take(MAX_SOURCES).cloned());
        sources
            .extend(unknown.known.iter().filter(|_| form != Form::Id).map(|known| format!("{:?}", (self.mask)(known))));
        let sources = sources.join(", ");
        Some(match form {
            Form::Id => format!("(from {sources})"),
            Form::Ids | Form::Texts => format!("(some of {sources})"),
            Form::Label if !unknown.outside.is_empty() => format!("(NOT KNOWN: any text, from {sources})"),
            Form::Text | Form::Label => format!("(built from {sources})"),
            Form::Structure => format!("(NOT KNOWN: built from {sources})"),
        })
    }
}
