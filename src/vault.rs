//! The gateway's master secret, and every key derived from it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// Derives a separate key for each purpose, so that no keyed hash can stand in for another.
#[derive(Clone)]
pub struct Vault {
    master: Hasher,
    sealing: Hasher,
}

/// HMAC-SHA-256 under the key of one purpose.
#[derive(Clone)]
pub struct Hasher(Hmac<Sha256>);

/// A value encrypted for the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sealed(String);

#[derive(Debug, thiserror::Error)]
pub enum VaultError {
    #[error("the system's random number generator failed")]
    Random,
    #[error("a stored value does not open with this state folder's master key")]
    Sealed,
}

impl Sealed {
    /// As it is stored.
    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl Vault {
    pub fn new(master: &[u8; 32]) -> Self {
        let master = Hasher::new(master);
        Self { sealing: Hasher::new(&master.hash(&[b"seal"])), master }
    }

    pub fn key(&self, purpose: &str) -> [u8; 32] {
        self.master.hash(&[purpose.as_bytes()])
    }

    pub fn hasher(&self, purpose: &str) -> Hasher {
        Hasher::new(&self.key(purpose))
    }

    /// Encrypts `value` so that it opens only for the same `owner`.
    pub fn seal(&self, owner: &str, value: &impl Serialize) -> Result<Sealed, VaultError> {
        let nonce: [u8; NONCE_LEN] = random()?;
        let mut bytes = serde_json::to_vec(value).map_err(|_| VaultError::Sealed)?;
        self.cipher(owner)?
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .map_err(|_| VaultError::Sealed)?;
        bytes.extend(nonce);
        Ok(Sealed(STANDARD_NO_PAD.encode(bytes)))
    }

    pub fn open<T: DeserializeOwned>(&self, owner: &str, sealed: &Sealed) -> Result<T, VaultError> {
        let mut bytes = STANDARD_NO_PAD.decode(&sealed.0).map_err(|_| VaultError::Sealed)?;
        let (bytes, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>().ok_or(VaultError::Sealed)?;
        let plain = self
            .cipher(owner)?
            .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), bytes)
            .map_err(|_| VaultError::Sealed)?;
        serde_json::from_slice(plain).map_err(|_| VaultError::Sealed)
    }

    /// A key for each owner keeps random nonces far from their collision bound.
    fn cipher(&self, owner: &str) -> Result<LessSafeKey, VaultError> {
        let key = self.sealing.hash(&[owner.as_bytes()]);
        UnboundKey::new(&CHACHA20_POLY1305, &key).map(LessSafeKey::new).map_err(|_| VaultError::Sealed)
    }
}

impl Hasher {
    fn new(key: &[u8; 32]) -> Self {
        // HMAC pads a short key with zeros to the block size.
        let mut block = [0; 64];
        block.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
        Self(Hmac::new(&block.into()))
    }

    /// Hashes each part after its length, so that `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn hash(&self, parts: &[&[u8]]) -> [u8; 32] {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }
}

/// In the form that SDKs give a request's token.
pub fn uuid() -> Result<String, VaultError> {
    let digits = hex::encode(random::<16>()?);
    Ok([0..8, 8..12, 12..16, 16..20, 20..32].map(|range| digits.get(range).unwrap_or_default()).join("-"))
}

pub fn random<const N: usize>() -> Result<[u8; N], VaultError> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| VaultError::Random)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_value_opens_only_for_its_owner_and_vault() {
        let vault = Vault::new(&[1; 32]);
        let sealed = vault.seal("a", &"hunter2").unwrap();
        assert_eq!(vault.open::<String>("a", &sealed).unwrap(), "hunter2");
        assert!(vault.open::<String>("b", &sealed).is_err());
        assert!(Vault::new(&[2; 32]).open::<String>("a", &sealed).is_err());
    }

    #[test]
    fn hashes_differ_by_purpose_and_by_where_parts_split() {
        let vault = Vault::new(&[1; 32]);
        assert_ne!(vault.hasher("a").hash(&[b"x"]), vault.hasher("b").hash(&[b"x"]));
        assert_ne!(vault.hasher("a").hash(&[b"ab", b"c"]), vault.hasher("a").hash(&[b"a", b"bc"]));
    }
}
