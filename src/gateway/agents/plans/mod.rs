//! An agent's plans: proposing one, its card, and finding the step that a call is.

mod card;
mod masks;
mod propose;
mod steps;

pub use card::{Outline, Outlined, plan_case};
pub use masks::Sensitive;
pub use propose::answer;
pub use steps::{claim, is_expected, learn};
