//! The calls that a call has the effect of: a batch's items, a copy's read and write, what a stack has AWS do.
//!
//! [`route`] reads the data on which operation does which. [`items`] follows a route for one call, and [`resources`]
//! does the same for a stack's changes. Both find the call's own [`targets`] again for each [`ImpliedCall`].

mod call;
mod items;
mod resources;
mod route;
mod targets;
#[cfg(test)]
mod tests;

pub use call::{ImpliedCall, UnseenTarget};
pub use items::along;
pub use resources::{behind, resources_of};
pub use route::{Route, routes, routes_of};
pub use targets::KnownTargets;
