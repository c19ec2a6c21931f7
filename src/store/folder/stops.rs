//! A stop that the store does not have yet is an empty file, `stop+OPERATOR+AGENT`, which takes no block of a full disk.

use std::fs::{self, File};

use super::files::{Folder, FolderError};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnrecordedStop {
    pub operator: String,
    /// `None` is everyone.
    pub agent: Option<String>,
}

const PREFIX: &str = "stop+";

impl Folder {
    pub fn unrecorded_stops(&self) -> Result<Vec<UnrecordedStop>, FolderError> {
        let names = fs::read_dir(self.path()).and_then(|files| files.map(|file| Ok(file?.file_name())).collect());
        let names: Vec<_> = names.map_err(self.at_fault(""))?;
        Ok(names.iter().filter_map(|name| UnrecordedStop::named(name.to_str()?)).collect())
    }

    pub fn keep_stop(&self, stop: &UnrecordedStop) -> Result<(), FolderError> {
        let name = stop.name();
        File::create(self.path().join(&name)).and_then(|_| self.sync()).map_err(self.at_fault(&name))
    }

    /// A file that stays stops the agent once more, at the next start.
    pub fn forget_stop(&self, stop: &UnrecordedStop) {
        drop(fs::remove_file(self.path().join(stop.name())).and_then(|()| self.sync()));
    }
}

impl UnrecordedStop {
    fn name(&self) -> String {
        format!("{PREFIX}{}+{}", self.operator, self.agent.as_deref().unwrap_or_default())
    }

    fn named(name: &str) -> Option<Self> {
        let (operator, agent) = name.strip_prefix(PREFIX)?.split_once('+')?;
        Some(Self { operator: operator.into(), agent: Some(agent.to_owned()).filter(|agent| !agent.is_empty()) })
    }
}
