//! Requests: finding the operation, reading the call, and writing it for the upstream.

pub mod decode;
pub mod encode;
pub mod head;
pub mod headers;
pub mod index;
pub mod post_form;
pub mod route;
pub mod signed_params;
pub mod unsupported;
pub mod uri;
