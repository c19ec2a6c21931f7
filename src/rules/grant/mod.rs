//! A person's "allow calls like this one": Cedar text that is shown in full, and is then the very text evaluated.
//!
//! Its count, its expiry and its revocation are the store's business.

mod compiled;
mod limits;
mod offer;
mod own;
#[cfg(test)]
mod own_tests;
#[cfg(test)]
mod tests;
pub(super) mod text;

pub use compiled::Grant;
pub use offer::{Offer, offers};
pub use own::{confined, is_confined};
