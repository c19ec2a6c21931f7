//! What to run, and what to keep from it.

use std::ffi::OsString;
use std::path::PathBuf;

/// The hidden subcommand that calls [`enter`].
pub const ENTER: &str = "enter";
pub const HOSTS: &str = "/etc/hosts";

#[derive(Default)]
pub struct Launch {
    pub command: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    /// Files and folders that the command can neither read nor change, besides the usual places of credentials.
    pub hidden: Vec<PathBuf>,
    /// Files and folders that it can read and not change, besides this program.
    pub read_only: Vec<PathBuf>,
    /// Files inside hidden folders that it can read.
    pub readable: Vec<PathBuf>,
    /// What it may change, of what the operator runs later.
    pub writable: Vec<PathBuf>,
    /// The file that it sees as [`HOSTS`], with whatever is added to it later.
    pub hosts: Option<PathBuf>,
    /// Leave macOS's Keychain open to it.
    pub keychain: bool,
    /// Only set the environment.
    pub unconfined: bool,
}
