//! What the gateway has only so much of, and each agent's share of it. `docs/reference/limits.md` gives the numbers.

mod aside;
mod limits;
mod memory;
mod pool;
mod share;

pub use aside::may_step_aside;
pub use limits::{DEFAULT_MEMORY, LEAST_MEMORY, Limits};
pub use memory::{Memory, SMALL, STREAM_BUFFERS};
pub use pool::{OverShare, Reservation};
pub use share::{BRIEFLY, Share, Shares};
