//! The ways around the gateway that `routes.toml` lists, as this process's environment has them.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::identity::AGENT_KEY_PREFIX;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Routes {
    credential_variables: Vec<String>,
    removed_variables: Vec<String>,
    kept_variables: Vec<String>,
    files: Vec<String>,
    markers: Vec<String>,
    browsers: Vec<String>,
    sockets: Vec<String>,
    run_later: RunLater,
    macos: Macos,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Macos {
    pub services: Vec<String>,
    pub keychain_services: Vec<String>,
    pub keychain_files: Vec<String>,
}

/// Templates of paths, for [`expand`].
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunLater {
    pub files: Vec<String>,
    pub folders: Vec<String>,
    pub programs: Vec<String>,
    pub watched: Vec<String>,
    pub if_present: Vec<String>,
    pub files_with: BTreeMap<String, String>,
}

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
static ROUTES: LazyLock<Routes> = LazyLock::new(|| toml::from_str(include_str!("routes.toml")).expect("it is valid"));

pub fn has_agent_key() -> bool {
    env::var("AWS_ACCESS_KEY_ID").is_ok_and(|id| id.starts_with(AGENT_KEY_PREFIX))
}

pub fn holds_credentials(variable: &str) -> bool {
    is_listed(&ROUTES.credential_variables, variable)
}

/// Whether an agent must not inherit a variable.
pub fn is_withheld(variable: &str) -> bool {
    holds_credentials(variable)
        || is_listed(&ROUTES.removed_variables, variable) && !is_listed(&ROUTES.kept_variables, variable)
}

/// Files and folders that may hold credentials. They need not exist.
pub fn files() -> Vec<PathBuf> {
    let named = variable_names().filter(|name| names_a_file(name)).map(|name| format!("${name}"));
    ROUTES.files.iter().cloned().chain(named).filter_map(|template| expand(&template)).collect()
}

/// AWS's variables that name a file, with paths that hold in any working folder.
pub fn file_variables() -> impl Iterator<Item = (String, PathBuf)> {
    let names = variable_names().filter(|name| names_a_file(name) || name == "AWS_CA_BUNDLE");
    names.filter_map(|name| expand(&format!("${name}")).map(|path| (name, path)))
}

fn names_a_file(variable: &str) -> bool {
    variable.starts_with("AWS_") && (variable.ends_with("_FILE") || variable.ends_with("_DIRECTORY"))
}

pub fn suggests_credentials(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    ROUTES.markers.iter().any(|marker| text.contains(marker))
}

pub fn sockets() -> Vec<PathBuf> {
    ROUTES.sockets.iter().filter_map(|template| expand(template)).collect()
}

pub fn browsers() -> Vec<PathBuf> {
    ROUTES.browsers.iter().filter_map(|template| expand(template)).collect()
}

pub fn macos() -> &'static Macos {
    &ROUTES.macos
}

pub fn run_later() -> &'static RunLater {
    &ROUTES.run_later
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn variable_names() -> impl Iterator<Item = String> {
    env::vars_os().filter_map(|(name, _)| name.into_string().ok())
}

fn is_listed(list: &[String], name: &str) -> bool {
    list.iter().any(|entry| entry.strip_suffix('*').map_or(entry == name, |prefix| name.starts_with(prefix)))
}

/// `None` where the template starts with a variable that is not set.
pub fn expand(template: &str) -> Option<PathBuf> {
    let template = template.replace("$UID", &rustix::process::getuid().as_raw().to_string());
    let Some(template) = template.strip_prefix('$') else { return Some(template.into()) };
    let mut parts = template.split('/');
    let value = match parts.next()? {
        "HOME" => dirs::home_dir()?,
        name => env::var_os(name).filter(|value| !value.is_empty())?.into(),
    };
    // SDKs expand `~` themselves, and Docker names its socket by a URL.
    let mut path = match (value.strip_prefix("~"), value.strip_prefix("unix:")) {
        (Ok(rest), _) => dirs::home_dir()?.join(rest),
        (_, Ok(rest)) => PathBuf::from("/").join(rest),
        _ => value,
    };
    path.extend(parts);
    std::path::absolute(path).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_are_withheld_and_preferences_kept() {
        for name in ["AWS_PROFILE", "AWS_ENDPOINT_URL_S3", "AWS_NEW_ROUTE", "EC2_SECRET_KEY", "COUNTERSIGN_TOKEN"] {
            assert!(is_withheld(name), "{name}");
        }
        for name in ["AWS_PAGER", "AWS_CLI_AUTO_PROMPT", "AWS_CA_BUNDLE", "PATH"] {
            assert!(!is_withheld(name), "{name}");
        }
    }
}
