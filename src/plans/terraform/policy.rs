//! The policy that `data "aws_iam_policy_document"` will give, once the ARNs in it are known.

use std::collections::{BTreeMap, HashSet};

use super::attributes::Attribute;
use crate::findings;
use crate::plans::planned::{Field, Form, Need, Planned};
use crate::value::Value;

pub const ADDRESS: &str = "data.aws_iam_policy_document.";

/// The lists of documents whose statements come before its own, and after.
pub const MERGED: [&str; 2] = ["source_policy_documents", "override_policy_documents"];

/// `None` where more than the items of its lists is unknown.
pub fn document(data: &Attribute, sources: Vec<Planned>, overrides: Vec<Planned>) -> Option<Planned> {
    let Attribute::List(own) = data.get("statement") else { return None };
    let own: Vec<_> = own.iter().map(|it| statement(it).map(Field::must)).collect::<Option<_>>()?;
    let [before, after] = [sources, overrides].map(|documents| documents.into_iter().flat_map(statements));
    // A statement takes the place of an earlier one with its Sid.
    let mut sids = HashSet::new();
    let mut items =
        Vec::from_iter(before.chain(own).chain(after).rev().filter(|it| sid(it).is_none_or(|it| sids.insert(it))));
    items.reverse();
    let fields = vec![
        text(data.get("version"), "2012-10-17")?.named("Version"),
        text(data.get("policy_id"), "")?.named("Id"),
        Field::must(Planned::Items { items, is_ordered: false }).named("Statement"),
    ];
    Some(Planned::Json(Box::new(Planned::Members(fields))))
}

/// A document that is known, as the provider may write it again: with its lists in any order.
pub fn known(text: &str) -> Option<Planned> {
    fn planned(value: &Value) -> Field {
        match value {
            Value::Object(map) => {
                Field::must(Planned::Members(map.iter().map(|(key, it)| planned(it).named(key)).collect()))
            }
            Value::Array(items) => {
                Field::must(Planned::Items { items: items.iter().map(planned).collect(), is_ordered: false })
            }
            _ if *value == "" => Field::may(Planned::Empty),
            _ => Field::must(Planned::Is(value.clone())),
        }
    }
    Some(Planned::Json(Box::new(planned(&findings::document(text)?).value)))
}

fn statements(document: Planned) -> Vec<Field> {
    let Planned::Json(inner) = document else { return Vec::new() };
    match member(&inner, "Statement") {
        Some(Planned::Items { items, .. }) => items.clone(),
        one => Vec::from_iter(one.cloned().map(Field::must)),
    }
}

fn sid(statement: &Field) -> Option<String> {
    let Planned::Is(sid) = member(&statement.value, "Sid")? else { return None };
    sid.as_str().map(str::to_owned)
}

fn member<'a>(structure: &'a Planned, name: &str) -> Option<&'a Planned> {
    let Planned::Members(fields) = structure else { return None };
    fields.iter().find(|field| field.name == name).map(|field| &field.value)
}

fn statement(block: &Attribute) -> Option<Planned> {
    let mut fields =
        vec![text(block.get("sid"), "")?.named("Sid"), text(block.get("effect"), "Allow")?.named("Effect")];
    for (name, attribute) in [
        ("Action", "actions"),
        ("NotAction", "not_actions"),
        ("Resource", "resources"),
        ("NotResource", "not_resources"),
    ] {
        fields.push(list([block.get(attribute)])?.named(name));
    }
    for (name, attribute) in [("Principal", "principals"), ("NotPrincipal", "not_principals")] {
        let by_type = grouped(block.get(attribute).items(), "type")?;
        let field = match by_type.contains_key("*") {
            true => Field::must(Planned::Is("*".into())),
            false => lists(&by_type, "identifiers")?,
        };
        fields.push(field.named(name));
    }
    let tests = grouped(block.get("condition").items(), "test")?
        .into_iter()
        .map(|(test, conditions)| Some(lists(&grouped(conditions, "variable")?, "values")?.named(test)));
    fields.push(Field::holding(tests.collect::<Option<_>>()?, Planned::Members).named("Condition"));
    fields.retain(|field| field.need == Need::Must || field.name == "Sid");
    Some(Planned::Members(fields))
}

fn grouped<'a>(
    blocks: impl IntoIterator<Item = &'a Attribute>,
    key: &str,
) -> Option<BTreeMap<&'a str, Vec<&'a Attribute>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for block in blocks {
        groups.entry(block.get(key).text()?).or_default().push(block);
    }
    Some(groups)
}

fn lists(groups: &BTreeMap<&str, Vec<&Attribute>>, attribute: &str) -> Option<Field> {
    let each = groups.iter().map(|(key, blocks)| Some(list(blocks.iter().map(|it| it.get(attribute)))?.named(key)));
    Some(Field::holding(each.collect::<Option<_>>()?, Planned::Members))
}

fn list<'a>(lists: impl IntoIterator<Item = &'a Attribute>) -> Option<Field> {
    let mut items = Vec::new();
    for list in lists {
        match list {
            // The provider writes a list of one as that one.
            Attribute::Unknown { at, .. } if items.is_empty() => {
                let forms = [Form::Texts, Form::Text].map(|form| Planned::Unknown { at: *at, form });
                return Some(Field::must(Planned::OneOf(forms.into())));
            }
            Attribute::Computed | Attribute::Unknown { .. } => return None,
            _ => list.items().iter().try_for_each(|item| text(item, "").map(|field| items.push(field)))?,
        }
    }
    Some(Field::holding(items, |items| Planned::Items { items, is_ordered: false }))
}

fn text(attribute: &Attribute, default: &str) -> Option<Field> {
    Some(match attribute {
        Attribute::Unknown { at, .. } => Field::must(Planned::Unknown { at: *at, form: Form::Text }),
        Attribute::Computed => return None,
        _ if attribute.text().is_none() && default.is_empty() => Field::may(Planned::Empty),
        // `&{` is how a policy variable is written there.
        _ => Field::must(Planned::Is(attribute.text().unwrap_or(default).replace("&{", "${").into())),
    })
}
