//! What a gateway is started with.

use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;

use crate::assessor::Assessor;
use crate::prefixes::HostsFolder;
use crate::shares::Limits;
use crate::stacks::Guard;
use crate::store::Folder;

pub struct Settings {
    /// What `rules reload` reads. `None` is the built-in set.
    pub rules_path: Option<PathBuf>,
    /// The most that a held request waits, however patient its client.
    pub hold_wait: Option<Duration>,
    pub hold_expiry: SignedDuration,
    pub keep_changes: SignedDuration,
    /// The names that agents reach the gateway by. A label in front of one is a bucket or a host prefix.
    pub host_names: Vec<String>,
    /// Where a confined agent learns the names of the accounts whose roles it assumes.
    pub hosts_files: Option<HostsFolder>,
    pub is_tls: bool,
    /// The token of the operator to create, if there is none yet.
    pub first_token: String,
    pub guard: Option<Guard>,
    pub assessor: Option<Assessor>,
    pub limits: Limits,
    /// Where a stop that the store cannot take is kept until it can.
    pub folder: Folder,
}
