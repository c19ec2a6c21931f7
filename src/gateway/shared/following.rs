//! How this process is following each awaited row.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::time::Instant;

use crate::action::ActionId;

/// By action and name.
pub type Following = parking_lot::Mutex<HashMap<(ActionId, String), Arc<Pace>>>;

#[derive(Default)]
pub struct Pace {
    /// When the last look began. It is locked for the length of one.
    pub began: tokio::sync::Mutex<Option<Instant>>,
    /// No call waits for it, until a look in the background has been quick.
    pub is_slow: AtomicBool,
}
