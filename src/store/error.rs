//! How the store fails.

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store is in use by another process")]
    InUse,
    #[error("the store has format {found}, and this version reads up to format {known}: upgrade countersign")]
    Format { found: u32, known: u32 },
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// It costs only the transaction or the view that needed the row. `key` is the table, a slash and the row's key.
    #[error("the stored row {key} is damaged")]
    BadRow { key: String },
    #[error("the store failed: {0}")]
    Failed(String),
    /// Unlike any other failure, this one may pass. A commit that ended so may have landed.
    #[error("the database cannot be used: {0}")]
    Unreachable(String),
    #[error("the store is closed")]
    Closed,
}

impl StoreError {
    pub(in crate::store) fn failed(cause: impl std::fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<crate::vault::VaultError> for StoreError {
    fn from(error: crate::vault::VaultError) -> Self {
        Self::Failed(error.to_string())
    }
}
