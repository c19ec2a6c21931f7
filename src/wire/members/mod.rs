//! Between a syntax's tree and the members of an operation's model, for requests and answers alike.

pub mod bind;
pub mod body;
pub mod lower;
pub mod names;
pub mod path;
pub mod quirks;
pub mod scalar;
pub mod storable;
