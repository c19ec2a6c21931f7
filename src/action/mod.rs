//! The life of one call, from proposal to outcome.

mod released;

pub use released::Released;
