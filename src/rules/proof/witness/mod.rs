//! From values that the solver found to a real call, which is kept only if the real rules decide it differently.

mod case;
mod description;
pub mod params;
mod verified;

pub use verified::{Loosening, Witness};
