//! `countersign doctor`: the ways to AWS, other than the gateway, that a process started here could take.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use http::Request;

use super::client::Client;
use super::routes::{self, variable};
use super::{metadata, profiles, trial};
use crate::store::Folder;

#[derive(Args)]
pub struct Doctor {
    /// Test the gateway's lookups on a few of your own resources of each type. This only reads
    #[arg(long)]
    recipes: bool,
    #[command(flatten)]
    trial: trial::Options,
}

/// What `countersign env` sets, which is no route while the key is an agent's.
const AGENTS_OWN: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const SIZE_LIMIT: usize = 1 << 20;
/// Deep enough for `~/.aws/sso/cache/*.json`.
const FOLDER_DEPTH: u8 = 3;

impl Doctor {
    pub async fn run(self, folder: Option<Folder>) -> Result<ExitCode> {
        match self.recipes {
            true => trial::run(self.trial, folder.and_then(|folder| Client::new(&folder).ok())).await,
            false => find_routes().await,
        }
    }
}

/// Prints each route, and never a credential. Fails if there is one.
async fn find_routes() -> Result<ExitCode> {
    let mut found = variables();
    routes::files().iter().for_each(|path| search(path, FOLDER_DEPTH, &mut found));
    found.extend(container().await);
    let instance_is_off = metadata::is_disabled();
    if !instance_is_off {
        let has_role = |base| format!("the instance metadata service at {base:?} may give a role's credentials");
        found.extend(metadata::instances().await.into_iter().map(has_role));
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
        && !profiles::is_own(path)
    {
        found.push(format!("the file {path:?} holds credentials, or a way to get them"));
    }
}

/// The endpoint of ECS tasks and EKS pods.
async fn container() -> Option<String> {
    let url = metadata::container_url()?;
    let token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").and_then(|path| fs::read_to_string(path).ok());
    let token = token.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    let request = token.iter().fold(Request::get(url), |request, token| request.header("authorization", token.trim()));
    // The URL's path is itself a secret. One that is silent now may answer later, so it counts either way.
    let gives = metadata::fetch(request).await.is_some_and(|(status, body)| status.is_success() && !body.is_empty());
    let state = if gives { "gives credentials" } else { "is named, and gave nothing just now" };
    Some(format!("the container credential endpoint in AWS_CONTAINER_CREDENTIALS_*_URI {state}"))
}
