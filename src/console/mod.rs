//! The listener that operators talk to, and the messages that call them to it. Agents' keys mean nothing here.

pub mod accounts;
pub mod api;
pub mod caption;
pub mod changes;
mod chart;
pub mod chat;
mod guard;
pub mod markdown;
mod open;
pub mod records;
pub mod report;
mod router;
mod rows;
mod search;
pub mod sections;
pub mod service;
mod state;
mod steps;
mod streamed;
pub mod suggestions;
mod web;

#[cfg(test)]
mod tests;

pub use state::Console;
