//! Countersign pretends to be AWS, and signs with real credentials only the calls that a rule or a person authorized.
//!
//! Folders are named for the steps of one call and depend one way: `cli` and `console` on `gateway`, the
//! gateway on the steps, and the steps on `wire` and `catalog`. Start reading at `gateway/agents/pipeline.rs`.
//!
//! Only what the binary and the fuzz targets use is public, so that the compiler finds dead code.

mod action;
mod assessor;
pub mod catalog;
pub mod cli;
mod clock;
mod console;
mod cost;
mod evidence;
mod facts;
mod findings;
mod gateway;
mod http_client;
pub mod identity;
mod listener;
mod mcp;
pub mod plans;
mod prefixes;
mod recipes;
mod rules;
mod screen;
mod shares;
mod stacks;
mod store;
mod text;
mod tls;
mod undo;
mod upstream;
mod users;
pub mod value;
mod vault;
pub mod wire;
