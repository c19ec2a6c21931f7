//! Reading those resources from AWS.

pub mod gather;
pub mod reads;
mod recent;
