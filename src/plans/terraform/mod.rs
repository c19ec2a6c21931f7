//! From the JSON of a Terraform or OpenTofu plan to the calls that the AWS provider will make for it.
//!
//! `references` finds what each unknown value is made of, `attributes` builds a resource's values, `steps` picks the
//! operations, and `members` and `values` say what each one's request will hold. Start at `reader.rs`.

mod attributes;
mod expressions;
mod file;
mod members;
mod policy;
mod provider;
mod reader;
mod references;
mod settling;
mod steps;
mod surroundings;
mod templates;
mod types;
mod values;
mod work;

pub use file::{File, local_files};
pub use provider::profiles;
pub use reader::read;
pub use surroundings::{Backend, LocalFile, Surroundings};
#[cfg(test)]
pub use types::TYPES;
