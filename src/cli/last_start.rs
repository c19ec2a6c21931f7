//! How a state folder's gateway was last started, so that `run` starts it the same way and never with fewer rules.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::routes::variable;
use super::settings::Options;
use crate::store::Folder;

const FILE: &str = "last-start.json";
const CONFIG: &str = "config";
const S3_CONTROL: &str = "AWS_ENDPOINT_URL_S3_CONTROL";
const UPSTREAM: &str = "upstream";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LastStart {
    /// The flags of `serve`, each with its values. A switch has none, and paths are absolute.
    flags: BTreeMap<String, Vec<String>>,
    pub aws_profile: Option<String>,
}

/// The config file that applies when none is given. Agents can neither read nor write it there.
pub fn default_config(folder: &Folder) -> Option<PathBuf> {
    Some(folder.path().join("config.toml")).filter(|path| path.symlink_metadata().is_ok())
}

/// Whoever has pointed their shell at an emulator does not expect real AWS. What `env` printed points at a gateway.
pub fn shells_endpoint() -> Option<String> {
    variable("AWS_ENDPOINT_URL").filter(|_| !variable(S3_CONTROL).is_some_and(|url| url.contains("://s3-control@")))
}

impl LastStart {
    /// A `config` takes the place of all that was given before.
    pub fn for_next(folder: &Folder, config: Option<&Path>) -> Result<Self> {
        let last = if config.is_some() { None } else { Self::read(folder)? };
        let config = config.map(Path::to_owned).or_else(|| default_config(folder));
        ensure!(
            last.is_some() || config.is_some() || !(folder.has_had_store() || folder.database().exists()),
            "no gateway is running for the state folder {}, and it is not known what rules and upstream its last one had.\n\
             Start it with `countersign serve` and its flags, or give `run` a --config file.",
            folder.path().display()
        );
        let mut next = last.unwrap_or_default();
        next.aws_profile = variable("AWS_PROFILE").or(next.aws_profile);
        if let Some(config) = config {
            next.flags.entry(CONFIG.into()).or_insert(vec![std::path::absolute(config)?.display().to_string()]);
        }
        if let Some(url) = shells_endpoint().filter(|_| !next.names_upstream()) {
            next.flags.insert(UPSTREAM.into(), vec![url]);
        }
        Ok(next)
    }

    /// A config file that cannot be read is for `serve` to report.
    fn names_upstream(&self) -> bool {
        let mut configs = self.flags.get(CONFIG).into_iter().flatten();
        self.flags.contains_key(UPSTREAM)
            || configs.any(|path| Options::read(path.as_ref()).is_ok_and(|options| options.upstream.is_some()))
    }

    pub fn arguments(&self) -> Vec<String> {
        let words = |(flag, values): (&String, &Vec<String>)| match values.is_empty() {
            true => vec![format!("--{flag}")],
            false => values.iter().map(|value| format!("--{flag}={value}")).collect(),
        };
        self.flags.iter().flat_map(words).collect()
    }

    fn read(folder: &Folder) -> Result<Option<Self>> {
        let path = folder.path().join(FILE);
        let read = || match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => anyhow::Ok(None),
            bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
        };
        read().with_context(|| format!("cannot tell how the gateway was last started: {}", path.display()))
    }
}

/// As it would be typed.
impl fmt::Display for LastStart {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let profile = self.aws_profile.iter().map(|name| format!("AWS_PROFILE={name}"));
        out.write_str(&Vec::from_iter(profile.chain(["countersign serve".into()]).chain(self.arguments())).join(" "))
    }
}
