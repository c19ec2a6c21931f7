//! Smithy's endpoint rules engine. It knows nothing of operations.

pub mod evaluate;
pub mod functions;
