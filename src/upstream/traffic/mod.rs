//! What lookups remember between them: their pace, those that wait to be sent, and the answers so far.

mod kept;
mod pace;
mod shared;

pub use kept::{Kept, LookupKey, ReadResult};
pub use pace::{Lane, Pace};
pub use shared::{SharedLookup, Traffic};
