//! Proposing a plan, from the agent's side.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sha2::{Digest, Sha256};

use super::client::{Client, IfHeld};
use super::settings::Settings;
use crate::action::{ActionId, PLAN};
use crate::catalog;
use crate::plans::{self, Backend, LocalFile, MAX_FILE_MIB, Surroundings};
use crate::value::Value;
use crate::wire::Params;

pub enum Standing {
    Held(ActionId),
    Approved(ActionId),
    /// The rules permit all that it does.
    Unneeded,
}

/// The gateway may be restarting, and has still got the plan.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Away(String);

/// Terraform's JSON has each resource three times over, and only a part of it is sent.
const MAX_READ_MIB: usize = 4 * MAX_FILE_MIB;

pub fn read(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take((MAX_READ_MIB as u64) << 20 | 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_READ_MIB << 20, "the plan is larger than the limit of {MAX_READ_MIB} MiB");
    ensure!(
        !bytes.starts_with(b"PK"),
        "this is a saved plan. Give its JSON: `tofu show -json PLAN | countersign propose -`"
    );
    let text = String::from_utf8(bytes).map_err(|_| anyhow!("the plan is not UTF-8 text: save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Proposes one plan for each key that the plan's providers and backend use, since no approval is for two accounts.
/// `folder` is Terraform's working folder.
pub async fn propose(
    default: &Arc<Client>,
    text: &str,
    folder: &Path,
    why: Option<String>,
) -> Result<Vec<(Arc<Client>, Standing)>> {
    let file = plans::slim(text).context("the plan cannot be read")?;
    // Its quotes are escaped on the way.
    let size = file.len() + file.matches(['"', '\\']).count();
    ensure!(size < MAX_FILE_MIB << 20, "what the plan changes takes more than the limit of {MAX_FILE_MIB} MiB");
    let files =
        plans::local_files(&file).into_iter().filter_map(|path| Some((path.clone(), hash(&folder.join(path))?)));
    let (mut surroundings, backend) =
        (Surroundings { files: files.collect(), ..Surroundings::default() }, backend(folder));
    let mut profiles = plans::profiles(&file);
    profiles.extend(backend.iter().filter(|_| !profiles.is_empty()).map(|it| it.profile.clone()).collect::<Vec<_>>());
    let mut standings = Vec::new();
    for (client, own) in by_key(default, &profiles).await? {
        surroundings.elsewhere = &profiles - &own;
        surroundings.backend = backend.clone().filter(|it| !surroundings.elsewhere.contains(&it.profile));
        let params = [
            ("File", Some(file.clone())),
            ("Surroundings", Some(serde_json::to_string(&surroundings)?)),
            ("Why", why.clone()),
        ];
        let params = params.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into())));
        standings.push((client.clone(), ask(&client, PLAN, params.collect()).await?));
    }
    Ok(standings)
}

/// A client for each key, with the profiles that have it. One that has no agent's key goes with the default.
async fn by_key(default: &Arc<Client>, profiles: &BTreeSet<String>) -> Result<Vec<(Arc<Client>, BTreeSet<String>)>> {
    let mut groups = vec![(default.clone(), BTreeSet::new())];
    for profile in profiles {
        let settings = Settings::load(Some(profile)).await.ok().filter(|_| !profile.is_empty());
        let client = settings.map_or(Ok(default.clone()), |it| Client::new(it).map(Arc::new))?;
        match groups.iter_mut().find(|(known, _)| known.key_id() == client.key_id()) {
            Some((_, own)) => drop(own.insert(profile.clone())),
            None => groups.push((client, [profile.clone()].into())),
        }
    }
    groups.retain(|(_, own)| !own.is_empty() || profiles.is_empty());
    Ok(groups)
}

/// Returns once the plan is decided, or after some 20 s.
pub async fn wait(client: &Client, id: ActionId) -> Result<Standing> {
    ask(client, "countersign:GetPlan", [("Id".to_owned(), id.as_str().into())].into_iter().collect()).await
}

async fn ask(client: &Client, operation: &str, params: Params) -> Result<Standing> {
    let request =
        client.prepare(catalog::operation(operation).context("the catalog is damaged")?, params, None, None)?;
    let reply = client.send(&request, IfHeld::Wait).await.map_err(|error| Away(format!("{error:#}")))?;
    let results = match reply.results {
        Err(error) if error.status >= 500 => bail!(Away(error.message)),
        results => results.map_err(|error| anyhow!(error.message))?,
    };
    let text = |name| results.get(name).and_then(Value::as_str);
    Ok(match (text("State"), text("Id").and_then(|id| id.parse().ok())) {
        (Some("held"), Some(id)) => Standing::Held(id),
        (Some("approved"), Some(id)) => Standing::Approved(id),
        (Some("unneeded"), _) => Standing::Unneeded,
        _ => bail!("AWS_ENDPOINT_URL is not a gateway that takes plans"),
    })
}

/// A file that is not there yet has none, and its card says that it may hold anything.
fn hash(path: &Path) -> Option<LocalFile> {
    let mut file = std::fs::File::open(path.is_file().then_some(path)?).ok()?;
    let (mut hash, mut block) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut block).ok()? {
            0 => return Some(LocalFile { sha256: hex::encode(hash.finalize()), bytes: file.metadata().ok()?.len() }),
            length => hash.update(block.get(..length)?),
        }
    }
}

fn backend(folder: &Path) -> Option<Backend> {
    let data = folder.join(std::env::var_os("TF_DATA_DIR").map_or(".terraform".into(), PathBuf::from));
    let settings = serde_json::from_slice(&std::fs::read(data.join("terraform.tfstate")).ok()?).ok()?;
    let workspace = std::env::var("TF_WORKSPACE").or_else(|_| std::fs::read_to_string(data.join("environment")));
    Backend::of(&settings, workspace.unwrap_or_default().trim())
}
