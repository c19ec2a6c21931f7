//! The instance and container endpoints, which give a real role's credentials to any process that can reach them.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::routes::variable;
use crate::http_client::{Connector, Route};
use crate::tls::Trust;

const USUAL: [&str; 2] = ["http://169.254.169.254", "http://[fd00:ec2::254]"];
const CONTAINER_HOST: &str = "http://169.254.170.2";
/// They are on this host. Where there is none, every `run` waits this long to learn that.
const CONNECT_LIMIT: Duration = Duration::from_millis(500);
const TIME_LIMIT: Duration = Duration::from_secs(2);
const SIZE_LIMIT: usize = 1 << 20;

/// Whether this process was told to leave the metadata addresses alone. That binds no other process.
pub fn is_disabled() -> bool {
    variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// By the firmware's word, and whether there is a network at all. It sends nothing.
pub fn seems_to_be_ec2() -> bool {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    read("/sys/class/dmi/id/sys_vendor").trim() == "Amazon EC2" && read("/proc/net/route").lines().count() > 1
}

/// The endpoints that a command started here could get a role from, in words. No credential is asked for.
pub async fn within_reach() -> Vec<String> {
    let container = async {
        let url = container_url()?;
        let is_open = is_off_limits(&url) || accepts(&url).await;
        is_open.then(|| "the container credential endpoint in AWS_CONTAINER_CREDENTIALS_*_URI".to_owned())
    };
    let (container, instances) = tokio::join!(container, instances());
    let instances = instances.into_iter().map(|base| format!("the instance metadata service at {base:?}"));
    container.into_iter().chain(instances).collect()
}

/// The endpoint of ECS tasks and EKS pods. Its path is a secret.
pub fn container_url() -> Option<String> {
    let relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("{CONTAINER_HOST}{path}"));
    relative.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
}

/// The addresses of the instance metadata services that have a role, or may have one.
pub async fn instances() -> Vec<String> {
    let bases = instance_addresses(variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"), is_disabled());
    let ask = |base: String| async move { (is_off_limits(&base) || may_have_role(&base).await).then_some(base) };
    futures_util::future::join_all(bases.into_iter().map(ask)).await.into_iter().flatten().collect()
}

/// The status and body of an answer.
pub async fn fetch(request: Builder) -> Option<(StatusCode, Bytes)> {
    let client = Connector::new(&Trust::default(), Route::Direct).ok()?;
    let exchange = async {
        let (head, body) = client.send(request.body(Bytes::new()).ok()?).await.ok()?.into_parts();
        Some((head.status, Limited::new(body, SIZE_LIMIT).collect().await.ok()?.to_bytes()))
    };
    timeout(TIME_LIMIT, exchange).await.ok()?
}

/// An endpoint that is named counts even when disabled, since a command can unset that variable.
fn instance_addresses(named: Option<String>, is_disabled: bool) -> Vec<String> {
    match named {
        Some(endpoint) => vec![endpoint.trim_end_matches('/').to_owned()],
        None if is_disabled => Vec::new(),
        None => USUAL.map(str::to_owned).into(),
    }
}

async fn may_have_role(base: &str) -> bool {
    if !accepts(base).await {
        return false;
    }
    let is_busy = |status: StatusCode| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    let token = Request::put(format!("{base}/latest/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", 10);
    let mut roles = Request::get(format!("{base}/latest/meta-data/iam/security-credentials/"));
    match fetch(token.header("content-length", 0)).await {
        Some((status, _)) if is_busy(status) => return true,
        Some((StatusCode::OK, token)) => roles = roles.header("x-aws-ec2-metadata-token", &token[..]),
        // Past the hop limit no token arrives. Without one, the first version of the service may still answer.
        _ => {}
    }
    fetch(roles).await.is_none_or(|(status, names)| is_busy(status) || status.is_success() && !names.is_empty())
}

async fn accepts(url: &str) -> bool {
    let Some(address) = address(url) else { return false };
    timeout(CONNECT_LIMIT, TcpStream::connect(address)).await.is_ok_and(|stream| stream.is_ok())
}

/// While disabled, nothing is sent beyond loopback. What is named there is taken to be open.
fn is_off_limits(url: &str) -> bool {
    is_disabled() && address(url).is_some_and(|(host, _)| !is_loopback(&host))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn address(url: &str) -> Option<(String, u16)> {
    let url: Uri = url.parse().ok()?;
    let usual_port = if url.scheme_str()? == "https" { 443 } else { 80 };
    Some((url.host()?.trim_matches(['[', ']']).to_owned(), url.port_u16().unwrap_or(usual_port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_addresses_are_asked_only_when_none_is_named_and_they_are_not_disabled() {
        assert_eq!(instance_addresses(None, false), USUAL);
        assert_eq!(instance_addresses(None, true), [""; 0]);
        for is_disabled in [false, true] {
            assert_eq!(instance_addresses(Some("http://[::1]:9/".into()), is_disabled), ["http://[::1]:9"]);
        }
        let is_local = |url: &str| is_loopback(&address(url).unwrap().0);
        assert!(is_local("http://[::1]:9/x") && is_local("http://localhost"));
        assert!(!USUAL.into_iter().chain([CONTAINER_HOST]).any(is_local));
    }
}
