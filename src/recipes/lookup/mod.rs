//! Reading those resources from AWS.

mod bursts;
pub mod gather;
mod own_tags;
pub mod reads;
mod recent;
mod unchecked;
