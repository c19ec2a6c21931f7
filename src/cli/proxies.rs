//! The proxy variables that an agent gets.
//!
//! Go dials a prefixed host such as `<account>.localhost` itself, unless it has a proxy. So where such names do not
//! resolve, the gateway is named as the proxy for plain http. It forwards nothing, so other hosts are exempted.
//! With TLS that serves only S3 Control. It does not help JavaScript, which needs `disableHostPrefix: true`.

use http::Uri;

const PROXIES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// `NO_PROXY` cannot say "all but these". Go reads `localhost` as every name under it, and only Node reads `*localhost`.
const OTHER_HOSTS: &str = "*localhost,127.0.0.1,::1,0.0.0.0/0,::/0,169.254.169.254,169.254.170.2,\
    .com,.org,.net,.io,.dev,.app,.cloud,.ai,.co,.sh,.edu,.gov,.aws,.internal,.local,.svc,.test";

type Variables = Vec<(String, String)>;

/// Go goes past a proxy to 127.0.0.1 by itself, but not to a name under `localhost`.
pub fn past_the_users() -> Variables {
    let extended = |name: &str| match set(name).or_else(|| NO_PROXY.into_iter().find_map(set)) {
        Some(hosts) if hosts.split(',').any(|host| matches!(host.trim(), "*" | "localhost")) => hosts,
        Some(hosts) => format!("{hosts},localhost"),
        None => "localhost".into(),
    };
    NO_PROXY.into_iter().filter(|_| user_has_one()).map(|name| (name.into(), extended(name))).collect()
}

/// Names the gateway as the proxy. `None` where that would displace the user's own, or weaken TLS.
pub fn gateway_as_proxy(endpoint: &str) -> Option<Variables> {
    let url: Uri = endpoint.parse().ok()?;
    let (host, is_tls) = (url.host()?, url.scheme_str() == Some("https"));
    // botocore does not check the certificate of an https proxy for an http endpoint.
    if user_has_one() || (is_tls && !matches!(host, "127.0.0.1" | "localhost")) {
        return None;
    }
    let others = OTHER_HOSTS.split(',').filter(|suffix| !(suffix.starts_with('.') && host.ends_with(suffix)));
    let others = others.chain(is_tls.then_some("localhost")).collect::<Vec<_>>().join(",");
    // curl, wget, Git and apt read only the lower-case name. An empty one makes Python drop the other, and over plain
    // http Python needs no proxy.
    let for_python = (!is_tls).then_some(("http_proxy", ""));
    let variables = [("HTTP_PROXY", endpoint)].into_iter().chain(for_python).chain(NO_PROXY.map(|it| (it, &*others)));
    Some(variables.map(|(name, value)| (name.into(), value.into())).collect())
}

/// The variables that an earlier `env` set for a gateway as the proxy.
pub fn left_over() -> impl Iterator<Item = &'static str> {
    ["HTTP_PROXY"].into_iter().chain(NO_PROXY).filter(|name| is_left_over(name))
}

fn user_has_one() -> bool {
    PROXIES.into_iter().any(|name| set(name).is_some())
}

/// What the user set.
fn set(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty() && !is_left_over(name))
}

fn is_left_over(name: &str) -> bool {
    let is_ours = |value: String| value.starts_with("*localhost,") || std::env::var("AWS_ENDPOINT_URL") == Ok(value);
    std::env::var(name).is_ok_and(is_ours)
}
