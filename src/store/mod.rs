//! The durable state and the signed log.
