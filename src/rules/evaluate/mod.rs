//! From a question to a decision.
//!
//! [`slice`] picks the rules that can matter. A call becomes [`evaluations`], one for each class and target, and
//! [`combine`] takes the strictest. Rules that [`reach`] it through its effects add [`indirect`] evaluations.
//!
//! `proof::model` says all this again as a formula, so a change to what is decided needs one there.

pub mod cedar_request;
pub mod combine;
pub mod evaluations;
pub mod history_keys;
mod indirect;
mod memo;
mod on_release;
mod own_roles;
pub mod param_checks;
pub mod reach;
pub mod resource_types;
pub mod risks;
pub mod slice;
pub mod target_view;
mod unchecked_protection;
