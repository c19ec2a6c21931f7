//! What a call is aimed at, and what became of it, from the gateway's own Describe calls.

mod dossier;

pub use dossier::{Dossier, Fact, Resource, Role, TagChange, Target};
