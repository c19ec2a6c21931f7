//! The one HTTP client: for AWS, chat and the assessor, and for the commands that call a gateway.

mod connect;
mod error;
mod post;

pub use connect::{Connector, Route};
pub use error::{RequestError, explain};
pub use post::{PostUrl, Poster};
