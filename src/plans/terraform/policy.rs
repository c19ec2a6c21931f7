//! The policy that `data "aws_iam_policy_document"` will give, once the ARNs in it are known.

use std::collections::BTreeMap;

use super::attributes::Attribute;
use crate::plans::planned::{Field, Form, Need, Planned};

pub const ADDRESS: &str = "data.aws_iam_policy_document.";

/// `None` where it merges other documents, or more than the items of its lists is unknown.
pub fn document(source: &Attribute) -> Option<Planned> {
    let merged = ["source_policy_documents", "override_policy_documents", "source_json", "override_json"];
    let Attribute::List(statements) = source.get("statement") else { return None };
    if merged.iter().any(|name| source.get(name).is_given()) {
        return None;
    }
    let statements = statements.iter().map(|it| statement(it).map(Field::must)).collect::<Option<_>>()?;
    let mut fields = vec![
        text(source.get("version"), "2012-10-17")?.named("Version"),
        text(source.get("policy_id"), "")?.named("Id"),
    ];
    fields.push(Field::must(Planned::Items { items: statements, is_ordered: false }).named("Statement"));
    Some(Planned::Json(Box::new(Planned::Members(fields))))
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
