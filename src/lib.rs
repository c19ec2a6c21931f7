//! Countersign pretends to be AWS, and signs with real credentials only the calls that a rule or a person authorized.
//!
//! Folders are named for the steps of one call and depend one way: [`cli`] and [`console`] on [`gateway`], the
//! gateway on the steps, and the steps on [`wire`] and [`catalog`]. Start reading at `gateway/pipeline.rs`.

pub mod action;
pub mod assessor;
pub mod catalog;
pub mod cli;
pub mod clock;
pub mod console;
pub mod cost;
pub mod dossier;
pub mod evidence;
pub mod facts;
pub mod findings;
pub mod gateway;
pub mod identity;
pub mod mcp;
pub mod prefixes;
pub mod roster;
pub mod rules;
pub mod screen;
pub mod stacks;
pub mod store;
pub mod text;
pub mod tls;
pub mod upstream;
pub mod vault;
pub mod wire;
