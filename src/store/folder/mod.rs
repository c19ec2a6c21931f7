//! The state folder: keys, the embedded store, and where to find the running gateway.

pub mod files;
mod keys;
pub mod stops;
