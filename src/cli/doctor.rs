//! `countersign doctor`: the ways to AWS, other than the gateway, that a process started here could take.

use std::io::{Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::Result;
use bytes::Bytes;
use http::Request;
use http::request::Builder;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use super::routes;

/// What `countersign env` sets, which is no route while the key is an agent's.
const AGENTS_OWN: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const TIME_LIMIT: Duration = Duration::from_secs(2);
const SIZE_LIMIT: usize = 1 << 20;
/// Deep enough for `~/.aws/sso/cache/*.json`.
const FOLDER_DEPTH: u8 = 3;

/// Prints each route, and never a credential. Fails if there is one.
pub async fn run() -> Result<ExitCode> {
    let mut found = variables();
    routes::files().iter().for_each(|path| search(path, FOLDER_DEPTH, &mut found));
    found.extend(container().await);
    let instance_is_off = variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if !instance_is_off {
        found.extend(instance().await);
    }
    found.sort();
    found.dedup();

    let mut out = std::io::stdout().lock();
    match found.is_empty() {
        true => writeln!(out, "No other route to AWS was found.")?,
        false => writeln!(out, "An agent here could reach AWS without the gateway:\n  {}", found.join("\n  "))?,
    }
    if instance_is_off {
        writeln!(out, "Not checked: instance metadata, as AWS_EC2_METADATA_DISABLED is set. An agent can unset that.")?;
    }
    Ok(if found.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn variables() -> Vec<String> {
    let is_agent = routes::has_agent_key();
    routes::variable_names()
        .filter(|name| routes::holds_credentials(name) && variable(name).is_some())
        .filter(|name| !(is_agent && AGENTS_OWN.contains(&name.as_str())))
        .map(|name| format!("the variable {} is set", name.escape_debug()))
        .collect()
}

fn search(path: &Path, depth: u8, found: &mut Vec<String>) {
    if let (Ok(entries), Some(depth)) = (fs::read_dir(path), depth.checked_sub(1)) {
        entries.flatten().for_each(|entry| search(&entry.path(), depth, found));
    }
    let mut bytes = Vec::new();
    if path.is_file()
        && fs::File::open(path).and_then(|file| file.take(SIZE_LIMIT as u64).read_to_end(&mut bytes)).is_ok()
        && routes::suggests_credentials(&String::from_utf8_lossy(&bytes))
    {
        found.push(format!("the file {path:?} holds credentials, or a way to get them"));
    }
}

/// The endpoint of ECS tasks and EKS pods.
async fn container() -> Option<String> {
    let relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("http://169.254.170.2{path}"));
    let url = relative.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"))?;
    let token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").and_then(|path| fs::read_to_string(path).ok());
    let token = token.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    let request = token.iter().fold(Request::get(url), |request, token| request.header("authorization", token.trim()));
    // The URL's path is itself a secret. One that is silent now may answer later, so it counts either way.
    let state =
        if fetch(request).await.is_some() { "gives credentials" } else { "is named, and gave nothing just now" };
    Some(format!("the container credential endpoint in AWS_CONTAINER_CREDENTIALS_*_URI {state}"))
}

/// Asks only whether the instance has a role, and not for its credentials.
async fn instance() -> Option<String> {
    let is_ipv6 =
        variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE").is_some_and(|mode| mode.eq_ignore_ascii_case("ipv6"));
    let usual = if is_ipv6 { "http://[fd00:ec2::254]" } else { "http://169.254.169.254" };
    let endpoint = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| usual.to_owned());
    let base = endpoint.trim_end_matches('/');

    let token = Request::put(format!("{base}/latest/api/token")).header("x-aws-ec2-metadata-token-ttl-seconds", 10);
    // Without a token, the first version of the service may still answer.
    let token = fetch(token.header("content-length", 0)).await;
    let roles = Request::get(format!("{base}/latest/meta-data/iam/security-credentials/"));
    let roles = token.iter().fold(roles, |request, token| request.header("x-aws-ec2-metadata-token", &token[..]));
    fetch(roles).await.map(|_| format!("the instance metadata service at {base:?} has a role's credentials"))
}

/// The body of a successful answer, unless it is empty.
async fn fetch(request: Builder) -> Option<Bytes> {
    let client: Client<HttpConnector, Empty<Bytes>> = Client::builder(TokioExecutor::new()).build_http();
    let exchange = async {
        let response = client.request(request.body(Empty::new()).ok()?).await.ok()?;
        let body = response.status().is_success().then(|| Limited::new(response.into_body(), SIZE_LIMIT))?;
        Some(body.collect().await.ok()?.to_bytes()).filter(|body| !body.is_empty())
    };
    tokio::time::timeout(TIME_LIMIT, exchange).await.ok()?
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
