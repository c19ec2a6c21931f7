//! What the gateway does by itself: taking over at the start, housekeeping, probing, following replicas, shutting down.

mod chores;
mod lifetime;
mod reconcile;
mod recovery;
mod replicas;

pub use lifetime::Upkeep;
pub use reconcile::Reconciler;
pub use replicas::FOLLOW;
