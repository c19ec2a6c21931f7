//! The changes that a call shows by itself, with nothing read from AWS.

use super::json::{list, text};
use super::resolve::{self, Site, TemplateResource};
use super::{control, parse, particulars};
use crate::facts::{Change, Effect};
use crate::value::Value;
use crate::wire::Call;

/// Those of Cloud Control's calls, and of a new stack whose template is in the call.
pub fn outline(call: &Call, account: &str) -> Result<Vec<Change>, String> {
    let request = Value::from(call.params.clone());
    let (kind, identifier) = (text(&request, "TypeName"), text(&request, "Identifier"));
    let one = |effect, new: Option<&TemplateResource>| {
        vec![particulars::of(Change::new(effect, control::NAME, kind), identifier, [None, new], true)]
    };
    Ok(match (call.op.id(), text(&request, "TemplateBody")) {
        ("cloudcontrol:CreateResource", _) => {
            let properties = control::properties(text(&request, "DesiredState")).ok();
            let new =
                properties.map(|properties| TemplateResource { kind: kind.into(), properties, ..Default::default() });
            one(Effect::Add, new.as_ref())
        }
        ("cloudcontrol:UpdateResource", _) => one(Effect::Change, None),
        ("cloudcontrol:DeleteResource", _) => one(Effect::Delete, None),
        ("cloudformation:CreateStack", body) if !body.is_empty() => {
            let (site, given) = (Site { account, region: &call.region }, list(&request, "Parameters"));
            let resolved = parse::template(body)
                .and_then(|it| resolve::resources(&it, site, text(&request, "StackName"), Some(given), &mut 0));
            let add = |(id, new): (&String, &TemplateResource)| {
                particulars::of(Change::new(Effect::Add, id, &new.kind), "", [None, Some(new)], true)
            };
            resolved.map_err(|why| format!("the template cannot be read: {why}"))?.iter().map(add).collect()
        }
        _ => Vec::new(),
    })
}
