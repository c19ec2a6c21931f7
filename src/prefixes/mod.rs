//! Names for a gateway on this machine that survive a host prefix.
//!
//! Some operations go to the endpoint's host with a prefix, such as `sync-` or `cp.maps.`, and the Go and JavaScript
//! SDKs have no variable that stops that. `sync-127.0.0.1` is nowhere, so those services are given [`BASE`] instead.
//!
//! A prefix that comes from a parameter cannot be listed ahead. Unless the system resolves every name under
//! `localhost`, Neptune Analytics' data operations need `ID.countersign.localhost` in `/etc/hosts`, and so does S3
//! Control in another account where the agent has assumed no role. For a gateway on another host, a wildcard misses
//! `sync-`, and in a certificate also `cp.maps.`.

mod hosts;
mod names;

pub use hosts::{HostsFolder, RunFile};
pub use names::{BASE, account_name, fixed_names};
