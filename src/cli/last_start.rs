//! How a state folder's gateway was last started, so that `run` starts it the same way and never with fewer rules.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use serde::{Deserialize, Serialize};

use super::routes::variable;
use super::settings::{AGENTS, Options};
use crate::store::Folder;
use crate::upstream::variables_leading_back;

/// A hidden flag of `serve`.
pub const FOR_RUN: &str = "for-run";
const CONFIG: &str = "config";
const PROFILE: &str = "profile";
const ROLE: &str = "role";
const RULES: &str = "rules";
const STORE: &str = "store";
const UPSTREAM: &str = "upstream";

#[derive(Clone, Default, Serialize, Deserialize)]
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
    let name = "AWS_ENDPOINT_URL";
    variable(name).filter(|url| variables_leading_back([(name.into(), url.into())].into_iter(), AGENTS).is_empty())
}

impl LastStart {
    /// `serve` describes the flags that this process was given. `config` is the file that it reads.
    pub fn of_this_process(serve: Command, config: Option<&Path>) -> Result<Self> {
        let state = Arg::new("state").long("state").global(true);
        let matches = Command::new("countersign").arg(state).subcommand(serve.clone()).try_get_matches()?;
        let (_, given) = matches.subcommand().context("this is not `serve`")?;
        let mut start = Self { flags: BTreeMap::new(), aws_profile: variable("AWS_PROFILE") };
        for flag in serve.get_arguments().filter(|flag| !flag.is_hide_set()) {
            if let Some(name) = flag.get_long()
                && given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
            {
                // The database's URL may hold its password.
                start.flags.insert(name.into(), if name == STORE { Vec::new() } else { values(flag, given)? });
            }
        }
        if let Some(config) = config {
            start.flags.insert(CONFIG.into(), vec![absolute(config)?]);
        }
        Ok(start)
    }

    /// Only for a gateway that did start, so that a mistyped `serve` changes nothing.
    pub fn record(&self, folder: &Folder) -> Result<()> {
        Ok(folder.note_start(&serde_json::to_string(self)?)?)
    }

    /// What `run` starts from, and keeps for next time. A `config` takes the place of all that was given before.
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
        ensure!(
            !next.flags.contains_key(STORE),
            "no gateway is running for the state folder {}, and its last one had a --store, which is not kept.\n\
             Start it with `countersign serve` and its flags, or give `run` a --config file.",
            folder.path().display()
        );
        if let Some(config) = config {
            next.flags.entry(CONFIG.into()).or_insert(vec![absolute(&config)?]);
        }
        Ok(next)
    }

    /// With what this `run` and its shell choose. That is not kept, or a later `run` would reach an account unasked.
    pub fn with_choices(mut self, profiles: &[String]) -> Result<Self> {
        let options = self.options();
        let served = options.accounts().map(|(first, others)| [vec![first], others].concat()).unwrap_or_default();
        let is_served = |name: &String| served.iter().any(|it| it.is_served() && it.names().any(|own| own == name));
        if !profiles.iter().all(is_served) {
            ensure!(
                options.role.is_none(),
                "the gateway's settings have a `role`, which would decide the account in place of --profile.\n\
                 Give the role to one account, under [accounts.NAME] in a --config file."
            );
            self.flags.insert(PROFILE.into(), profiles.to_vec());
            self.aws_profile = None;
        }
        self.aws_profile = variable("AWS_PROFILE").or(self.aws_profile);
        if let Some(url) = shells_endpoint().filter(|_| options.upstream.is_none()) {
            self.flags.insert(UPSTREAM.into(), vec![url]);
        }
        Ok(self)
    }

    /// Where the last gateway's rules are. `None` where it had the built-in ones, or nothing is known of it.
    pub fn rules(folder: &Folder) -> Result<Option<PathBuf>> {
        let flags = Self::read(folder)?.unwrap_or_default().flags;
        let path = |flag| flags.get(flag)?.first().map(PathBuf::from);
        match (path(RULES), path(CONFIG)) {
            (None, Some(config)) => Ok(Options::read(&config).with_context(|| config.display().to_string())?.rules),
            (rules, _) => Ok(rules),
        }
    }

    /// Those that choose the accounts. A config file that cannot be read is for `serve` to report.
    fn options(&self) -> Options {
        let all = |flag| self.flags.get(flag).cloned().unwrap_or_default();
        let mut given = Options::default();
        (given.profile, given.role, given.upstream) = (all(PROFILE), all(ROLE).pop(), all(UPSTREAM).pop());
        given.or(all(CONFIG).pop().and_then(|path| Options::read(path.as_ref()).ok()).unwrap_or_default())
    }

    pub fn arguments(&self) -> Vec<String> {
        let words = |(flag, values): (&String, &Vec<String>)| match values.is_empty() {
            true => vec![format!("--{flag}")],
            false => values.iter().map(|value| format!("--{flag}={value}")).collect(),
        };
        self.flags.iter().flat_map(words).collect()
    }

    pub fn read(folder: &Folder) -> Result<Option<Self>> {
        let read = || anyhow::Ok(folder.last_start()?.map(|text| serde_json::from_str(&text)).transpose()?);
        read().context("cannot tell how the gateway was last started: use `countersign serve`, or give --config")
    }
}

fn values(flag: &Arg, given: &ArgMatches) -> Result<Vec<String>> {
    let id = flag.get_id().as_str();
    let is_path = given.try_get_many::<PathBuf>(id).is_ok();
    let texts = given.get_raw(id).filter(|_| flag.get_action().takes_values()).into_iter().flatten();
    let value = |text: Cow<str>| match is_path && !text.contains("://") {
        true => absolute(Path::new(&*text)),
        false => Ok(text.into_owned()),
    };
    texts.map(|text| value(text.to_string_lossy())).collect()
}

fn absolute(path: &Path) -> Result<String> {
    Ok(std::path::absolute(path)?.display().to_string())
}

/// As it would be typed.
impl fmt::Display for LastStart {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let profile = self.aws_profile.iter().map(|name| format!("AWS_PROFILE={name}"));
        out.write_str(&Vec::from_iter(profile.chain(["countersign serve".into()]).chain(self.arguments())).join(" "))
    }
}
