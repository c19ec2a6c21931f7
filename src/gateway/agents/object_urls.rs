//! A client builds an S3 object's URL from its endpoint, which AWS cannot reach. S3's own address takes the place of the
//! gateway's before the call is judged, so the rules see what is sent. A URL that is signed with the agent's key is left out.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::{Captures, Regex};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::admission::{Admitted, PARSE_WAIT};
use super::clients::Address;
use super::refusal::Refusal;
use crate::catalog;
use crate::identity::Upload;
use crate::wire::{Call, Params};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Places {
    urls: BTreeMap<String, Vec<String>>,
    presigned: BTreeMap<String, String>,
    templates: BTreeMap<String, Vec<String>>,
    uploaded_templates: BTreeMap<String, String>,
    template_keys: Vec<String>,
}

struct Patterns {
    places: Places,
    /// A key of a template, and the origin of the URL that is its value.
    nested: Regex,
}

/// One origin, and S3's.
struct Origins {
    own: String,
    real: String,
}

/// CloudFormation reads no larger template.
const MAX_TEMPLATE: usize = 1 << 20;

/// A test shows that the file parses.
static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let places: Places = toml::from_str(include_str!("../../../catalog/object-urls.toml")).ok()?;
    let keys = places.template_keys.join("|");
    let nested = Regex::new(&format!(r#"((?-u:\b)(?:{keys})["']?\s*:\s*["']?)(https?://[^/\s]+/)"#)).ok()?;
    Some(Patterns { places, nested })
});

/// The call's parameters as they must be, if they or its upload name the gateway. The upload is replaced here.
pub async fn make_real(admitted: &mut Admitted, address: Address<'_>) -> Result<Option<Params>, Refusal> {
    let Admitted { decoded, upload, memory, received, .. } = admitted;
    let (call, Some(patterns)) = (&decoded.call, &*PATTERNS) else { return Ok(None) };
    let Some(upload) = upload else { return Ok(patterns.in_params(call, address)) };
    let length = upload.length().and_then(|length| usize::try_from(length).ok());
    let Some(length) = length.filter(|length| *length <= MAX_TEMPLATE && patterns.uploads_template(call)) else {
        return Ok(None);
    };
    *received += 2 * length;
    memory.grow_to(memory.bytes() + 2 * length, PARSE_WAIT).await?;
    let content = upload.read_ahead().await?;
    let both = str::from_utf8(&content).ok().zip(Origins::of(call, address));
    let Some(real) = both.and_then(|(template, origins)| patterns.in_template(template, &origins)) else {
        return Ok(None);
    };
    let params = describing(&call.params, real.as_bytes());
    *upload = Upload::of(real.into()).in_place_of(content);
    Ok(Some(params))
}

impl Patterns {
    fn in_params(&self, call: &Call, address: Address<'_>) -> Option<Params> {
        let service = &call.op.service.name;
        if let Some(member) = self.places.presigned.get(service).filter(|member| call.params.contains_key(member)) {
            return Some(call.params.clone().into_iter().filter(|(name, _)| name != member).collect());
        }
        let (urls, templates) = (self.places.urls.get(service), self.places.templates.get(service));
        let origins = urls.or(templates).and_then(|_| Origins::of(call, address))?;
        let given = |member| Some((member, call.params.get(member)?.as_str()?));
        let urls = urls.into_iter().flatten().map(String::as_str).filter_map(given);
        let urls =
            urls.filter_map(|(member, url)| Some((member, origins.real.clone() + url.strip_prefix(&origins.own)?)));
        let templates = templates.into_iter().flatten().map(String::as_str).filter_map(given);
        let templates = templates.filter_map(|(member, text)| Some((member, self.in_template(text, &origins)?)));
        let mut real = urls.chain(templates).map(|(member, text)| (member.to_owned(), text.into())).peekable();
        real.peek()?;
        Some(call.params.clone().into_iter().chain(real).collect())
    }

    /// It is edited as text, so that nothing else in it changes.
    fn in_template(&self, template: &str, Origins { own, real }: &Origins) -> Option<String> {
        let edited = self.nested.replace_all(template, |found: &Captures<'_>| {
            let (_, [key, origin]) = found.extract();
            [key, if origin == own { real } else { origin }].concat()
        });
        Some(edited).filter(|edited| edited != template).map(Cow::into_owned)
    }

    /// Only one that a packaging tool named for its hash. Any other object is the agent's own data.
    fn uploads_template(&self, call: &Call) -> bool {
        let Some(suffix) = self.places.uploaded_templates.get(call.op.id()) else { return false };
        let key = call.params.get("Key").and_then(|key| key.as_str()?.strip_suffix(suffix));
        let name = key.and_then(|key| key.rsplit('/').next());
        name.is_some_and(|name| name.len() >= 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }
}

impl Origins {
    fn of(Call { region, .. }: &Call, address: Address<'_>) -> Option<Self> {
        let suffix = &catalog::partition(region)?.dns_suffix;
        Some(Self { own: address.origin() + "/", real: format!("https://s3.{region}.{suffix}/") })
    }
}

/// An upload's parameters, with nothing that described its earlier content.
fn describing(params: &Params, content: &[u8]) -> Params {
    let mut params = params.clone();
    params.retain(|key, _| !key.starts_with("Checksum") && !["ContentMD5", "ContentLength"].contains(&key.as_str()));
    params.insert("ChecksumAlgorithm".into(), "SHA256".into());
    params.insert("ChecksumSHA256".into(), BASE64_STANDARD.encode(Sha256::digest(content)).into());
    params
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gateways_address_changes_and_only_where_it_names_a_template() {
        let origins = Origins { own: "http://gateway:1/".into(), real: "https://s3/".into() };
        let edit = |template: &str| PATTERNS.as_ref().unwrap().in_template(template, &origins);
        for template in ["TemplateURL: \n  @b/k", r#"{"TemplateURL":"@b/k"}"#, "Location: '@b/k?versionId=1'"] {
            assert_eq!(edit(&template.replace('@', &origins.own)), Some(template.replace('@', &origins.real)));
        }
        for template in [
            "Endpoint: http://gateway:1/b/k",
            "MyLocation: http://gateway:1/b/k",
            "TemplateURL: http://gateway:12/b/k",
            "TemplateURL: https://elsewhere/http://gateway:1/",
        ] {
            assert_eq!(edit(template), None, "{template}");
        }
    }
}
