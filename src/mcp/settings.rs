//! An agent's key, region and gateway, from its variables or its profile, in the AWS CLI's order.

use anyhow::{Context, Result, ensure};

use crate::identity::AGENT_KEY_PREFIX;

pub struct Settings {
    pub key_id: String,
    pub secret: String,
    pub token: Option<String>,
    pub region: String,
    pub gateway: String,
    pub ca_bundle: Option<String>,
}

impl Settings {
    /// `chosen` is a `--profile`. Unlike `AWS_PROFILE`, it sets aside a key that is in the variables.
    pub async fn load(chosen: Option<&str>) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let named = chosen.map(str::to_owned).or_else(|| variable("AWS_PROFILE").or(variable("AWS_DEFAULT_PROFILE")));
        let has_own_key = chosen.is_none() && variable("AWS_ACCESS_KEY_ID").is_some();
        let profiles = match aws_config::profile::load(
            &Default::default(),
            &Default::default(),
            &Default::default(),
            None,
        )
        .await
        {
            Err(_) if has_own_key && named.is_none() => None,
            loaded => Some(loaded.context("AWS's config files cannot be read")?),
        };
        let name = named.as_deref().unwrap_or("default");
        let profile = profiles.as_ref().and_then(|profiles| profiles.get_profile(name));
        ensure!(profile.is_some() || named.is_none(), "there is no profile called {name}");
        let setting = |key: &str| profile?.get(key).filter(|value| !value.is_empty()).map(str::to_owned);
        ensure!(
            has_own_key || setting("role_arn").is_none(),
            "the profile {name} assumes a role: use its source profile, and for a token give --role-arn"
        );

        // The parts of a key come from one place.
        let part = |name: &str| if has_own_key { variable(name) } else { setting(&name.to_lowercase()) };
        let missing = |part: &str| match named {
            Some(_) if !has_own_key => format!("the profile {name} has no {}", part.to_lowercase()),
            _ => format!("{part} is not set: `countersign env` prints it"),
        };
        let required = |name| part(name).with_context(|| missing(name));
        let key_id = required("AWS_ACCESS_KEY_ID")?;
        ensure!(
            key_id.starts_with(AGENT_KEY_PREFIX),
            "AWS_ACCESS_KEY_ID is not an agent key: `countersign env` prints one"
        );
        let gateway = variable("AWS_ENDPOINT_URL").or_else(|| setting("endpoint_url"));
        let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).or_else(|| setting("region"));
        Ok(Self {
            key_id,
            gateway: gateway.context("AWS_ENDPOINT_URL is not set: `countersign env` prints it")?,
            secret: required("AWS_SECRET_ACCESS_KEY")?,
            token: part("AWS_SESSION_TOKEN"),
            region: region.unwrap_or("us-east-1".into()),
            ca_bundle: variable("AWS_CA_BUNDLE").or_else(|| setting("ca_bundle")),
        })
    }
}
