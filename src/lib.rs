//! Countersign pretends to be AWS, and signs with real credentials only the calls that a rule or a person authorized.
//!
//! Folders are named for the steps of one call and depend one way: `cli` and `console` on `gateway`, the
//! gateway on the steps, and the steps on `wire` and `catalog`. Start reading at `gateway/agents/pipeline.rs`.
//!
//! Only what the binary and the fuzz targets use is public, so that the compiler finds dead code.
//!
//! The types enforce these:
//!
//! - Decoding takes an `Authenticated`, which only the signature check makes.
//! - The functions that sign an agent's call or token with real credentials take only a `Released`, which owns the
//!   request, its preconditions and the identity that signs it. Only `action/release.rs` makes one. For anything but a
//!   plain read it comes out of a transaction, and is dropped unless that commits. The gateway's own lookups use a
//!   function that refuses every change, and its anchors another, which can only add a seal to a bucket.
//! - An `Identity` holds the `Upstream` of the account that made it, and lookups and sends take that from it. So
//!   nothing is signed with another account's keys.
//! - Verdicts are ordered, and combine only by taking the strictest.
//! - Only `action/ledger` can write a line about an action. It checks each move against `action/state.rs`, and gives a
//!   refusal an id of its own, so that it cannot be logged under another action's.
//! - Wall-clock time comes from an injected `Clock`. Clippy bans the other sources.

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
