//! `rules suggest`: permits drafted from what people approved again and again.
//!
//! `past` is the input. `learn` finds each `habit` in it, by way of `names` and `params`, unless `rejections` bar it. A
//! `draft` is a permit and a budget for some habits, `evidence` replays the past under the drafts, and `suggestions`
//! writes it all out.
//!
//! A draft leaves a payload free, so it cannot tell what a function will do with that. Nor can it tell that what a call
//! only reads, such as a copy's original, has since become production.

mod cedar;
mod draft;
mod evidence;
mod examples;
mod forms;
mod habit;
mod learn;
mod names;
mod params;
mod past;
mod rejections;
mod sample;
mod suggestions;
#[cfg(test)]
mod tests;

pub use past::{Fate, Past, PastCall};
pub use sample::Sample;
pub use suggestions::Suggestions;
