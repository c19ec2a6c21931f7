//! What the gateway has only so much of, and each agent's share of it. `docs/limits.md` gives the numbers.

mod aside;
mod limits;
mod pool;
mod share;

pub use aside::may_step_aside;
pub use limits::{DEFAULT_MEMORY, LEAST_MEMORY, Limits};
pub use pool::{OverShare, Reservation};
pub use share::{BRIEFLY, Memory, STREAM_BUFFERS, Share, Shares};
