//! Why a request got no answer.

use std::error::Error;
use std::io::{self, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    /// Nothing was sent.
    #[error("cannot connect to {origin}: {}", explain(&**cause))]
    Unconnected { origin: String, cause: Box<dyn Error + Send + Sync> },
    #[error(transparent)]
    Unanswered(#[from] hyper::Error),
}

impl RequestError {
    pub fn found_no_server(&self) -> bool {
        let Self::Unconnected { cause, .. } = self else { return false };
        causes(&**cause).filter_map(|cause| cause.downcast_ref()).map(io::Error::kind).any(|kind| {
            matches!(kind, ErrorKind::ConnectionRefused | ErrorKind::HostUnreachable | ErrorKind::ConnectionReset)
        })
    }
}

/// An error and its causes, on one line.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}
