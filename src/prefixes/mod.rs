//! Names for a gateway on this machine that survive a host prefix.
//!
//! Some operations go to the endpoint's host with a prefix, such as `sync-` or `cp.maps.`, and the Go and JavaScript
//! SDKs have no variable that stops that. `sync-127.0.0.1` is nowhere, so those services are given [`BASE`] instead.

mod hosts;
mod names;

pub use hosts::{HostsFolder, RunFile};
pub use names::{BASE, account_name, fixed_names};
