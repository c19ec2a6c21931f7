//! `evaluate` again, as a formula over any call of one group. A change there needs one here.
//!
//! A call has any number of targets, and a [`scene`] has a few. That is enough: what the old rules demand of a call,
//! they demand because of at most three of its evaluations, and the new ones demand no more once the others are gone.
//! Whatever is not modelled is left free, so the formula allows every real call and some others.

pub mod atoms;
pub mod formula;
pub mod outcome;
pub mod scene;
pub mod truth;
pub mod unknowns;
