//! Before and after, for a card.
//!
//! While a call is judged for its card, `settings` has `sources` read the current values, `fitting` puts them in the
//! shape of the request, and `values` compares the two once both are masked. `listing` adds the tags.

mod conventions;
mod fitting;
mod listing;
mod settings;
mod sources;
mod values;

pub use conventions::{is_dependent, is_merged, is_ordered, secret_properties};
pub use listing::{compares, differences};
pub use settings::{Current, Masks, compare_settings, setting_members, unreadable};
pub use sources::{getter, getters, undone_by, what_is_set};
pub use values::{choice, compare_values, is_empty};
