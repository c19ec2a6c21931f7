//! Where the gateway's own keys come from.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::environment::{EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider};
use aws_config::meta::region::ProvideRegion;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};

use super::{Account, Keys, SetupError, Unavailable, profile};
use crate::http_client::explain;
use crate::identity::AGENT_KEY_PREFIX;
use crate::tls::{self, TlsError, Trust};

pub(super) struct Chain {
    /// Where the gateway's own STS calls go, which also settles the partition.
    pub region: String,
    given: Option<Keys>,
    /// Then nothing else is a source, since the variables' keys may be another account's.
    profile: Option<String>,
    /// Where that profile assumes its roles, if not at AWS.
    sts: Option<String>,
    tls: TlsContext,
    proxy: ProxyConfig,
}

/// Long enough for a `credential_process` that asks a person for a second factor.
const TIME_LIMIT: Duration = Duration::from_mins(1);

/// The variables that would send the credential chain's own calls to the gateway at `listen`.
///
/// The SDK, and any `credential_process`, read them from the environment, so the gateway has to start without them.
pub fn variables_leading_back(
    variables: impl Iterator<Item = (OsString, OsString)>,
    listen: SocketAddr,
) -> Vec<OsString> {
    let leads_back = |name: &OsString, value: &OsString| {
        let (name, url) = (name.to_str()?.to_ascii_uppercase(), value.to_str()?.parse::<http::Uri>().ok()?);
        let host = url.host()?.trim_matches(['[', ']']);
        let is_here = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip == listen.ip());
        let is_route = name.starts_with("AWS_ENDPOINT_URL") || name.ends_with("_PROXY");
        Some(is_route && is_here && url.port_u16()? == listen.port())
    };
    variables.filter(|(name, value)| leads_back(name, value) == Some(true)).map(|(name, _)| name).collect()
}

impl Chain {
    /// A `Connector` must have accepted `trust`: the SDK's client panics on a certificate that does not parse.
    pub async fn new(
        given: Option<Keys>,
        (account, profiles): (&Account, Option<&ProfileSet>),
        trust: &Trust,
        proxy: Option<&str>,
    ) -> Result<Self, SetupError> {
        let from_variables = EnvironmentVariableCredentialsProvider::new().provide_credentials().await;
        let given = given.or(from_variables.ok().map(keys_of)).filter(|_| account.profile.is_none());
        let setting = |name| profiles?.get(name);

        let key_id = given.as_ref().map(|keys| keys.id.as_str()).or_else(|| setting("aws_access_key_id"));
        if key_id.is_some_and(|id| id.starts_with(AGENT_KEY_PREFIX)) {
            return Err(SetupError::AgentKey);
        }
        let region = EnvironmentVariableRegionProvider::new().region().await;
        let region = region.as_ref().map(Region::as_ref).filter(|region| !region.is_empty());
        let mut roots = if trust.instead.is_some() { TrustStore::empty() } else { TrustStore::default() };
        for path in trust.files() {
            roots = roots.with_pem_certificate(tls::read_pem(path)?);
        }
        Ok(Self {
            region: account
                .region
                .as_deref()
                .or(region)
                .or_else(|| setting("region").filter(|region| !region.is_empty()))
                .unwrap_or("us-east-1")
                .to_owned(),
            given,
            profile: account.profile.clone(),
            sts: account.upstream.clone().filter(|_| setting("services").is_none()),
            tls: TlsContext::builder().with_trust_store(roots).build().map_err(TlsError::unusable)?,
            proxy: proxy.map_or(Ok(ProxyConfig::from_env()), ProxyConfig::https).map_err(|_| SetupError::Proxy)?,
        })
    }

    pub async fn keys(&self) -> Result<Keys, Unavailable> {
        if let Some(keys) = &self.given {
            return Ok(keys.clone());
        }
        // A chain reads the profile files only once, and they may have been refreshed since.
        let standard = self.build().await;
        // As a task: a renewal that is dropped half way may have used up its refresh token, and not saved the next.
        let providing =
            tokio::spawn(async move { tokio::time::timeout(TIME_LIMIT, standard.provide_credentials()).await });
        let error = match providing.await {
            Ok(Ok(Ok(credentials))) => return Ok(keys_of(credentials)),
            Ok(Ok(Err(error))) => error,
            Ok(Err(_)) => CredentialsError::provider_timed_out(TIME_LIMIT),
            Err(panicked) => CredentialsError::unhandled(panicked),
        };
        let name = self.profile.as_deref();
        let sign_in = profile::load(name).await.ok().as_ref().and_then(profile::sign_in_command);
        tracing::error!(profile = name, cause = explain(&error), sign_in, "the gateway has no AWS credentials");
        Err(match (sign_in, error) {
            (Some(command), _) => Unavailable::SignIn(command),
            (None, CredentialsError::CredentialsNotLoaded(_)) => Unavailable::Credentials("none were found"),
            (None, _) => Unavailable::Credentials("their source failed, and the gateway's output says why"),
        })
    }

    async fn build(&self) -> SharedCredentialsProvider {
        let (tls, proxy) = (self.tls.clone(), self.proxy.clone());
        let client = Builder::new().build_with_connector_fn(move |settings, components| {
            let mut connector = Connector::builder().proxy_config(proxy.clone());
            connector.set_connector_settings(settings.cloned());
            connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
            connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).tls_context(tls.clone()).build()
        });
        let config = ProviderConfig::default().with_http_client(client);
        let config = config.with_behavior_version(Some(BehaviorVersion::latest()));
        let region = Region::new(self.region.clone());
        match &self.profile {
            Some(name) => SharedCredentialsProvider::new(self.of_profile(name, &config.with_region(Some(region)))),
            None => SharedCredentialsProvider::new(
                DefaultCredentialsChain::builder().region(region).configure(config).build().await,
            ),
        }
    }

    #[expect(deprecated, reason = "their new names are in a crate that is not otherwise needed")]
    fn of_profile(&self, name: &str, config: &ProviderConfig) -> ProfileFileCredentialsProvider {
        use aws_config::profile::profile_file::{ProfileFileKind, ProfileFiles};
        let mut files =
            ProfileFiles::builder().include_default_config_file(true).include_default_credentials_file(true);
        if let Some(url) = &self.sts {
            let added =
                format!("[profile {name}]\nservices = upstream\n[services upstream]\nsts =\n  endpoint_url = {url}\n");
            files = files.with_contents(ProfileFileKind::Config, added);
        }
        ProfileFileCredentialsProvider::builder()
            .configure(config)
            .profile_files(files.build())
            .profile_name(name)
            .build()
    }
}

fn keys_of(credentials: Credentials) -> Keys {
    Keys {
        id: credentials.access_key_id().to_owned(),
        secret: credentials.secret_access_key().to_owned(),
        token: credentials.session_token().map(str::to_owned),
        expires: credentials.expiry().and_then(|time| time.try_into().ok()),
    }
}
