//! A group's changes as one value: a sequence of CBOR arrays, each `[is in the log, key, value or null]`.

use minicbor::Decoder;
use minicbor::bytes::ByteSlice;

use crate::store::backend::rows::{Changes, RowBytes, RowKey, Space};
use crate::store::error::StoreError;

type EncodedChange<'a> = (bool, &'a ByteSlice, Option<&'a ByteSlice>);

pub fn encode(changes: &Changes) -> Result<Vec<u8>, StoreError> {
    let mut bytes = Vec::with_capacity(changes.iter().map(|(_, key, value)| 16 + key.len() + length(value)).sum());
    for (space, key, value) in changes.iter() {
        let change: EncodedChange<'_> = (space == Space::Log, key.as_slice().into(), value.as_deref().map(Into::into));
        minicbor::encode(change, &mut bytes).map_err(StoreError::failed)?;
    }
    Ok(bytes)
}

pub fn decode(bytes: &[u8]) -> Result<Changes, StoreError> {
    let (mut decoder, mut changes) = (Decoder::new(bytes), Changes::default());
    while decoder.position() < bytes.len() {
        let (is_log, key, value) =
            decoder.decode::<EncodedChange<'_>>().map_err(|_| StoreError::Damaged("a commit cannot be read".into()))?;
        let space = if is_log { Space::Log } else { Space::State };
        changes.of_mut(space).insert(RowKey::from_slice(key), value.map(|value| RowBytes::from(&**value)));
    }
    Ok(changes)
}

pub fn length(value: &Option<RowBytes>) -> usize {
    value.as_deref().map_or(0, <[u8]>::len)
}
