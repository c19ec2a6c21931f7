//! A stop that the store does not have yet is an empty file, which takes no block of a full disk.
//! Its name is `stop+OPERATOR+AGENT`, or `stop+OPERATOR+=ID=NAME` for an account.

use std::fs::{self, File};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::files::{Folder, FolderError};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnrecordedStop {
    pub operator: String,
    pub scope: StopScope,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopScope {
    Everyone,
    Agent(String),
    /// `id` is empty if it is not known.
    Account {
        name: String,
        id: String,
    },
}

const PREFIX: &str = "stop+";
const NOT_IN_NAMES: &AsciiSet = &CONTROLS.add(b'/').add(b'%');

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
        let scope = match &self.scope {
            StopScope::Everyone => String::new(),
            StopScope::Agent(agent) => agent.clone(),
            StopScope::Account { name, id } => format!("={id}={}", utf8_percent_encode(name, NOT_IN_NAMES)),
        };
        format!("{PREFIX}{}+{scope}", self.operator)
    }

    fn named(name: &str) -> Option<Self> {
        let (operator, scope) = name.strip_prefix(PREFIX)?.split_once('+')?;
        let scope = match scope.strip_prefix('=').and_then(|account| account.split_once('=')) {
            Some((id, name)) => {
                StopScope::Account { name: percent_decode_str(name).decode_utf8_lossy().into(), id: id.into() }
            }
            None if scope.is_empty() => StopScope::Everyone,
            None => StopScope::Agent(scope.into()),
        };
        Some(Self { operator: operator.into(), scope })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_stop_is_read_back_from_its_file() {
        let place = tempfile::tempdir().unwrap();
        let folder = Folder::at(place.path().into());
        let account = |name: &str, id: &str| StopScope::Account { name: name.into(), id: id.into() };
        for scope in [StopScope::Everyone, StopScope::Agent("a".into()), account("team/a+b%2F", "1"), account("x", "")]
        {
            let stop = UnrecordedStop { operator: "ann".into(), scope };
            folder.keep_stop(&stop).unwrap();
            assert!(folder.unrecorded_stops().unwrap() == [stop.clone()]);
            folder.forget_stop(&stop);
        }
    }
}
