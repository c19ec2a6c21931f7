//! What is known about one call, as rules, cards and the log see it. Plain data: `recipes`, `stacks` and `cost` fill
//! it in.

mod backup_offer;
mod call;
mod compare;
mod creation;
mod difference;
mod estimate;
mod inspection;
mod mark;
mod reversal;
mod shared_tags;
mod step;
mod target;
#[cfg(test)]
mod tests;

pub use backup_offer::BackupOffer;
pub use call::{Facts, Preparation, TagChange};
pub use compare::Comparison;
pub use creation::{Creation, Whole};
pub use difference::{Difference, Differences};
pub use estimate::{Estimate, money};
pub use inspection::{Change, Effect, Inspection, Particulars, PropertyEdit, PropertyValues, STACK, Unlisted};
pub use mark::Mark;
pub use reversal::{Extent, Reversal};
pub use shared_tags::{FEW_TARGETS, tags_of};
pub use step::{NEW, ShownCall, ShownStep, titles, undone};
pub use target::{EXISTS, Fact, OwnTags, Resource, Role, Target, Tier, UNREAD, UNTRACED};
