//! Works out a template's parameters, conditions and intrinsic functions, as far as they can be known beforehand.
//!
//! What cannot be known stays in the text as a mark: `�` for any value, `«Queue»` for the name of one of the
//! template's own resources, and `‹Queue›` at the end of such a resource's ARN.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::json::text_of;
use super::parse::{VALUE_SIZE, measure};
use super::types::TYPES;
use crate::catalog;
use crate::value::Value;
use crate::wire::Params;

pub const UNKNOWN: &str = "\u{fffd}";

/// Over all the values that one call's templates make.
const MAX_MADE: usize = 64 << 20;
/// CloudFormation allows a template 500 resources and 200 parameters.
const MAX_DECLARED: usize = 1000;
/// CloudFormation's limit for a logical id. No type's name comes near it.
const MAX_NAME: usize = 255;
const MAX_DEPTH: usize = 128;

/// One resource of a template, with its functions worked out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TemplateResource {
    /// Such as `AWS::S3::Bucket`.
    pub kind: String,
    pub properties: Params,
    /// `DeletionPolicy` and the like.
    pub attributes: Params,
    /// Whole parts of it depend on something unknown.
    pub vague: bool,
    /// Whether it would exist at all is not known.
    pub doubtful: bool,
}

/// By logical id.
pub type Resources = BTreeMap<String, TemplateResource>;

/// Where a stack is.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub account: &'a str,
    pub region: &'a str,
}

/// `given` is in the shape of CloudFormation's `Parameters`. With `None`, every parameter is unknown.
/// `made` counts the bytes made so far, by this template and the call's others.
pub fn resources(
    template: &Params,
    site: Site,
    stack: &str,
    given: Option<&[Value]>,
    made: &mut usize,
) -> Result<Resources, String> {
    let section = |name: &str| template.get(name).and_then(Value::as_object);
    if ["Parameters", "Resources"].into_iter().filter_map(section).any(|all| all.len() > MAX_DECLARED) {
        return Err(format!("it has more than {MAX_DECLARED} resources or parameters"));
    }
    let mut resolver = Resolver::new(template, site, stack, given, made)?;
    let mut resources = Resources::new();
    for (id, written) in section("Resources").ok_or("it has no `Resources`")? {
        if !(1..=MAX_NAME).contains(&id.len()) || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(format!("a logical id is not 1 to {MAX_NAME} letters and digits"));
        }
        resources.extend(resolver.resource(written)?.map(|resource| (id.clone(), resource)));
    }
    Ok(resources)
}

/// Something that the template writes outside its resources.
pub fn value(
    template: &Params,
    site: Site,
    stack: &str,
    given: &[Value],
    made: &mut usize,
    written: &Value,
) -> Result<Value, String> {
    Resolver::new(template, site, stack, Some(given), made)?.value(written)
}

/// A value that may be anything, or an own resource's name, which the template's author may have chosen.
pub fn is_unknown(text: &str) -> bool {
    text.contains(UNKNOWN) || text.contains('«')
}

/// The logical id of the own resource whose name or ARN this is.
pub fn own_resource(text: &str) -> Option<&str> {
    let name = text.strip_prefix('«').and_then(|rest| rest.strip_suffix('»'));
    name.or_else(|| Some(text.strip_suffix('›')?.split_once('‹')?.1))
}

/// The logical ids of the own resources whose names or ARNs are anywhere in `text`.
pub fn mentioned(text: &str) -> impl Iterator<Item = &str> {
    text.split(['«', '‹']).skip(1).filter_map(|rest| Some(rest.split_once(['»', '›'])?.0))
}

/// A `NoEcho` value is treated as unknown, so that nothing made from it can reach the log.
fn parameter(name: &str, declared: &Value, given: Option<&[Value]>) -> Value {
    let field = |key| declared.get(key).map(text_of).unwrap_or_default();
    let Some(given) = given.filter(|_| matches!(field("NoEcho").to_lowercase().as_str(), "" | "false")) else {
        return UNKNOWN.into();
    };
    let given = given.iter().rfind(|it| it.get("ParameterKey").is_some_and(|key| key == name));
    let kind = field("Type");
    let value = match given {
        _ if kind.starts_with("AWS::SSM::Parameter::Value") => given.and_then(|it| it.get("ResolvedValue")),
        Some(given) => given.get("ParameterValue"),
        None => declared.get("Default"),
    };
    match value.filter(|value| !value.is_null()).and_then(exact) {
        Some(text) if kind.contains("List") => text.split(',').map(str::trim).collect(),
        Some(text) => text.into(),
        None => UNKNOWN.into(),
    }
}

fn is_exact(text: &str) -> bool {
    !is_unknown(text) && !text.contains('‹') && !text.contains("{{resolve:")
}

pub fn exact(value: &Value) -> Option<String> {
    Some(text_of(value)).filter(|text| !value.is_array() && !value.is_object() && is_exact(text))
}

/// YAML 1.1 has many spellings of one number (`0x10`, `1_6`, `020`), so only the usual one is compared.
fn comparable(value: &Value) -> Option<String> {
    let text = exact(value).filter(|_| !value.is_null())?;
    let is_numeral = text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
        && text.chars().all(|letter| letter.is_ascii_hexdigit() || "+-._:xo".contains(letter));
    (!is_numeral || text.parse::<i64>().is_ok_and(|number| number.to_string() == text)).then_some(text)
}

/// CloudFormation fills in dynamic references last, so one may have been put together from pieces.
fn hide_dynamic_references(value: &mut Value) {
    match value {
        Value::String(text) if text.contains("{{resolve:") => *value = UNKNOWN.into(),
        Value::Array(items) => items.iter_mut().for_each(hide_dynamic_references),
        Value::Object(map) => map.values_mut().for_each(hide_dynamic_references),
        _ => {}
    }
}

struct Resolver<'a> {
    template: &'a Params,
    /// With the partition's name.
    place: (&'a str, Site<'a>),
    names: HashMap<&'a str, Value>,
    conditions: HashMap<&'a str, Option<bool>>,
    made: &'a mut usize,
    depth: usize,
    vague: bool,
}

impl<'a> Resolver<'a> {
    fn new(
        template: &'a Params,
        site: Site<'a>,
        stack: &str,
        given: Option<&[Value]>,
        made: &'a mut usize,
    ) -> Result<Self, String> {
        let declared = template.get("Parameters").and_then(Value::as_object).into_iter().flatten();
        let mut names: HashMap<_, _> = declared.map(|(name, it)| (name.as_str(), parameter(name, it, given))).collect();
        let partition = catalog::partition(site.region).ok_or("the region is not known")?;
        names.extend([
            ("AWS::AccountId", site.account.into()),
            ("AWS::Region", site.region.into()),
            ("AWS::Partition", partition.name.as_str().into()),
            ("AWS::URLSuffix", partition.dns_suffix.as_str().into()),
            ("AWS::StackName", stack.into()),
            ("AWS::NoValue", Value::Null),
        ]);
        let place = (partition.name.as_str(), site);
        Ok(Self { template, place, names, conditions: HashMap::new(), made, depth: 0, vague: false })
    }

    /// `None` if its condition is false.
    fn resource(&mut self, written: &'a Value) -> Result<Option<TemplateResource>, String> {
        let exists = written.get("Condition").map_or(Ok(Some(true)), |name| self.condition(name))?;
        if exists == Some(false) {
            return Ok(None);
        }
        self.vague = false;
        let kind = written.get("Type").and_then(Value::as_str).filter(|kind| kind.len() <= MAX_NAME);
        let kind = kind.ok_or("a resource has no `Type`")?.to_owned();
        let mut resolved = self.value(written)?;
        hide_dynamic_references(&mut resolved);
        let Value::Object(mut attributes) = resolved else { return Err("a resource is not a map".into()) };
        let properties = match attributes.remove("Properties") {
            Some(Value::Object(properties)) => properties,
            Some(_) => return Err("a resource's `Properties` is not a map".into()),
            None => Params::new(),
        };
        Ok(Some(TemplateResource { kind, properties, attributes, vague: self.vague, doubtful: exists.is_none() }))
    }

    /// `AWS::NoValue` is null, and is left out of lists and maps.
    fn value(&mut self, written: &'a Value) -> Result<Value, String> {
        self.nested(|this| match written {
            Value::Array(items) => {
                let items = items.iter().map(|item| this.value(item));
                items.filter(|item| item != &Ok(Value::Null)).collect()
            }
            Value::Object(map) => match map.iter().find(|(key, _)| *key == "Ref" || key.starts_with("Fn::")) {
                Some((function, argument)) if map.len() == 1 => {
                    let made = this.function(function, argument)?;
                    this.spend(measure(&made).0).map(|()| made)
                }
                Some(_) => Ok(this.vaguely()),
                None => {
                    this.spend(map.keys().map(String::len).sum())?;
                    let fields = map.iter().map(|(key, item)| Ok((key.clone(), this.value(item)?)));
                    fields.filter(|field| !matches!(field, Ok((_, Value::Null)))).collect()
                }
            },
            scalar => this.spend(measure(scalar).0).map(|()| scalar.clone()),
        })
    }

    fn function(&mut self, name: &str, argument: &'a Value) -> Result<Value, String> {
        let arguments = argument.as_array().map_or(std::slice::from_ref(argument), Vec::as_slice);
        let known = match (name, arguments) {
            ("Ref" | "Fn::GetAtt", [Value::String(name)]) => Some(self.lookup(name)),
            ("Fn::GetAtt", [Value::String(id), Value::String(field)]) => Some(self.lookup(&format!("{id}.{field}"))),
            ("Fn::If", [condition, yes, no]) => match self.condition(condition)? {
                Some(holds) => Some(self.value(if holds { yes } else { no })?),
                None => {
                    let either = [self.value(yes)?, self.value(no)?];
                    Some(self.one_of(&either))
                }
            },
            ("Fn::Sub", [Value::String(text)]) => Some(self.substitute(text, &Value::Null)?),
            ("Fn::Sub", [Value::String(text), variables]) => {
                let variables = self.value(variables)?;
                Some(self.substitute(text, &variables)?)
            }
            ("Fn::Join", [Value::String(between), list]) => match self.value(list)? {
                Value::Array(items) => {
                    self.spend(between.len().saturating_mul(items.len()))?;
                    Some(items.iter().map(text_of).collect::<Vec<_>>().join(between).into())
                }
                _ => None,
            },
            ("Fn::Split", [Value::String(between), text]) => {
                let text = exact(&self.value(text)?);
                self.spend(text.as_ref().map_or(0, |text| text.matches(between.as_str()).count() * VALUE_SIZE))?;
                text.map(|text| text.split(between.as_str()).collect())
            }
            ("Fn::Select", [index, list]) => {
                let index = exact(&self.value(index)?).and_then(|index| index.parse::<usize>().ok());
                let list = self.value(list)?;
                list.as_array().map(|all| index.and_then(|at| all.get(at).cloned()).unwrap_or_else(|| self.one_of(all)))
            }
            ("Fn::FindInMap", [map, first, second]) => {
                let keys = [self.value(map)?, self.value(first)?, self.value(second)?];
                let found = keys.iter().fold(self.template.get("Mappings"), |within, key| within?.get(&exact(key)?));
                found.map(|found| self.value(found)).transpose()?
            }
            ("Fn::Base64", [text]) => exact(&self.value(text)?).map(|text| BASE64_STANDARD.encode(text).into()),
            ("Fn::ImportValue" | "Fn::GetAZs" | "Fn::Cidr" | "Fn::GetAtt", _) => None,
            _ => Some(self.vaguely()),
        };
        Ok(known.unwrap_or_else(|| UNKNOWN.into()))
    }

    /// `Name` or `Resource.Attribute`.
    fn lookup(&self, name: &str) -> Value {
        if let Some(value) = self.names.get(name) {
            return value.clone();
        }
        let (id, attribute) = name.split_once('.').map_or((name, None), |(id, attribute)| (id, Some(attribute)));
        let written = self.template.get("Resources").and_then(|all| all.get(id));
        let kind = written.and_then(|it| it.get("Type")?.as_str());
        let Some(kind) = kind.filter(|kind| !TYPES.runs_code(kind)) else { return UNKNOWN.into() };
        if let Some(attribute) = attribute.filter(|attribute| TYPES.is_as_given(kind, attribute)) {
            let given = written.and_then(|it| it.get("Properties")?.get(attribute));
            return given.and_then(exact).unwrap_or(UNKNOWN.into()).into();
        }
        let (partition, Site { account, region }) = self.place;
        let lower = kind.to_lowercase();
        match (attribute, lower.split("::").collect::<Vec<_>>().as_slice()) {
            (None | Some("Arn"), [_, service, noun]) if attribute.is_some() || TYPES.is_named_by_arn(kind) => {
                format!("arn:{partition}:{service}:{region}:{account}:{noun}/‹{id}›").into()
            }
            _ if attribute.is_none_or(|attribute| TYPES.names_itself(kind, attribute)) => format!("«{id}»").into(),
            _ => UNKNOWN.into(),
        }
    }

    fn substitute(&mut self, text: &str, variables: &Value) -> Result<Value, String> {
        let mut pieces = text.split("${");
        let mut made = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let filled = match (piece.strip_prefix('!'), piece.split_once('}')) {
                (Some(literal), _) => format!("${{{literal}"),
                (_, Some((name, rest))) => {
                    text_of(&variables.get(name).cloned().unwrap_or_else(|| self.lookup(name))) + rest
                }
                _ => UNKNOWN.to_owned(),
            };
            self.spend(filled.len())?;
            made.push_str(&filled);
        }
        Ok(made.into())
    }

    /// `None` where it depends on something unknown.
    fn condition(&mut self, name: &'a Value) -> Result<Option<bool>, String> {
        let Some(name) = name.as_str() else { return Ok(None) };
        if let Some(known) = self.conditions.get(name) {
            return Ok(*known);
        }
        let test = self.template.get("Conditions").and_then(|all| all.get(name));
        let holds = test.map(|test| self.test(test)).transpose()?.flatten();
        self.conditions.insert(name, holds);
        Ok(holds)
    }

    fn test(&mut self, test: &'a Value) -> Result<Option<bool>, String> {
        let Some((name, argument)) = test.as_object().filter(|it| it.len() == 1).and_then(|it| it.iter().next()) else {
            return Ok(None);
        };
        self.nested(|this| match (name.as_str(), argument.as_array().map(Vec::as_slice)) {
            ("Condition", _) => this.condition(argument),
            ("Fn::Not", Some([test])) => Ok(this.test(test)?.map(|holds| !holds)),
            ("Fn::Equals", Some([one, other])) => {
                Ok(comparable(&this.value(one)?).zip(comparable(&this.value(other)?)).map(|(one, other)| one == other))
            }
            ("Fn::And" | "Fn::Or", Some(tests)) => {
                let decisive = name == "Fn::Or";
                let all = tests.iter().map(|test| this.test(test)).collect::<Result<Vec<_>, _>>()?;
                let undecided = (!all.contains(&None)).then_some(!decisive);
                Ok(if all.contains(&Some(decisive)) { Some(decisive) } else { undecided })
            }
            _ => Ok(None),
        })
    }

    /// A mark can stand for a scalar. In place of a structure it would hide the members that checks look for.
    fn one_of(&mut self, values: &[Value]) -> Value {
        self.vague |= values.iter().any(|value| value.is_object() || value.is_array());
        UNKNOWN.into()
    }

    fn vaguely(&mut self) -> Value {
        self.vague = true;
        UNKNOWN.into()
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, String>) -> Result<T, String> {
        if self.depth >= MAX_DEPTH {
            return Err("its functions or conditions nest too deeply".into());
        }
        self.spend(VALUE_SIZE)?;
        self.depth += 1;
        let done = work(self);
        self.depth -= 1;
        done
    }

    fn spend(&mut self, size: usize) -> Result<(), String> {
        *self.made = self.made.saturating_add(size);
        if *self.made > MAX_MADE { Err("its functions expand too far".into()) } else { Ok(()) }
    }
}
