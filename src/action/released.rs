//! The proof that a call may be signed.

/// Only the release step makes one, and the function that signs with real credentials takes it by value.
#[must_use]
#[derive(Debug)]
pub struct Released(pub(super) ());

#[cfg(test)]
impl Released {
    pub fn for_test() -> Self {
        Self(())
    }
}
