//! Named risks, and how a value is read for them, whether it is a call's parameter or a template's property.

mod document;
mod finding;
mod policy;
mod reading;
#[cfg(test)]
mod tests;

pub use finding::{Finding, Risk, quoted};
pub use reading::Reading;
