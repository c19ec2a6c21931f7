//! The keys that sign the log, as the state folder keeps them.

use ed25519_dalek::{SigningKey, VerifyingKey};

use super::files::{Folder, FolderError, NODE, SIGNING_KEY};
use crate::store::error::StoreError;
use crate::store::log::chain::{LogSigner, Seal};
use crate::store::log::reader::Log;

/// The key that a rotation is about to hand over to. It counts once the log says so.
const NEXT_KEY: &str = "signing.next";

impl Folder {
    pub fn signer(&self) -> Result<LogSigner, FolderError> {
        Ok(LogSigner { node: hex::encode(self.key::<4>(NODE)?), key: self.signing_keys(SIGNING_KEY)?.0 })
    }

    /// The first public key, which verifies the log however often the signing key has been replaced.
    pub fn log_key(&self) -> Result<VerifyingKey, FolderError> {
        Ok(self.signing_keys(SIGNING_KEY)?.1)
    }

    /// Finishes a rotation that reached the log, which erases the retired key.
    pub fn settled_signer(&self, log: &Log) -> Result<LogSigner, StoreError> {
        if self.path().join(NEXT_KEY).exists()
            && let Some(last) = log.last_line_of(&self.signer()?.node)?
            && Seal::parse(&last)?.is_followed_by(&self.signing_keys(NEXT_KEY)?.0.verifying_key())
        {
            self.rename(NEXT_KEY, SIGNING_KEY)?;
        }
        Ok(self.signer()?)
    }

    /// Makes `next` durable, which it must be before the log names it.
    pub fn stage_signing_key(&self, next: &SigningKey) -> Result<(), FolderError> {
        self.write(NEXT_KEY, &hex::encode([next.to_bytes(), self.log_key()?.to_bytes()].as_flattened()))
    }

    /// The file has a private key and, once that is not the first, the first public key.
    fn signing_keys(&self, name: &str) -> Result<(SigningKey, VerifyingKey), FolderError> {
        let bytes = hex::decode(self.read(name)?).unwrap_or_default();
        let keys = match bytes.as_chunks() {
            ([first], []) => Some((SigningKey::from_bytes(first), SigningKey::from_bytes(first).verifying_key())),
            ([own, first], []) => {
                VerifyingKey::from_bytes(first).ok().map(|first| (SigningKey::from_bytes(own), first))
            }
            _ => None,
        };
        keys.ok_or_else(|| self.at_fault(name)(std::io::Error::other("it is not a signing key")))
    }
}

impl From<FolderError> for StoreError {
    fn from(error: FolderError) -> Self {
        Self::Failed(error.to_string())
    }
}
