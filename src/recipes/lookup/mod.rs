//! Reading those resources from AWS.

mod bursts;
pub mod existence;
pub mod failure;
pub mod gather;
pub mod lag;
mod obstacle;
mod own_tags;
pub mod reads;
mod recent;
mod unchecked;
