//! Reads a store file of format 1, so that it can be migrated.
//!
//! Its frames follow the preamble directly: the identity, the snapshot, and batches of changes. Its commit marker is an
//! empty frame after the last batch.

use super::frames::{HEADER_LEN, PREAMBLE_LEN, Salt, get_frame_len};
use super::metadata::{Identity, Metadata};
use crate::error::StoreError;
use crate::family::Family;

pub const VERSION: u32 = 1;

/// Returns each frame's offset and payload.
fn split_frames(file: &[u8], salt: Salt) -> Result<Vec<(usize, &[u8])>, StoreError> {
    let mut frames = Vec::new();
    let mut end = PREAMBLE_LEN;
    while let Some((len @ 1.., checksum)) = file.get(end..).and_then(|rest| salt.decode_header(end, rest)) {
        let payload = file[end + HEADER_LEN..].get(..len).ok_or(StoreError::Corrupt(file.len()))?;
        if salt.hash(payload) != checksum {
            break;
        }
        frames.push((end, payload));
        end += get_frame_len(len);
    }
    let is_truncated = file.len() < end + HEADER_LEN;
    if is_truncated || salt.has_later_header(end, &file[end..]) { Err(StoreError::Corrupt(end)) } else { Ok(frames) }
}

/// Applies the concatenated changes in `bytes`, which both formats encode alike. Returns `None` if they are malformed.
pub fn apply_changes<F: Family>(store: &mut F::Store, mut bytes: &[u8]) -> Option<()> {
    while !bytes.is_empty() {
        let change;
        (change, bytes) = postcard::take_from_bytes(bytes).ok()?;
        F::apply(store, &change);
    }
    Some(())
}

pub fn read_store<F: Family>(file: &[u8], salt: Salt, expected: &Identity) -> Result<(Metadata, F::Store), StoreError> {
    let frames = split_frames(file, salt)?;
    let [(_, identity), (snapshot_offset, snapshot), batches @ ..] = &frames[..] else {
        return Err(StoreError::Corrupt(PREAMBLE_LEN));
    };
    let identity: Identity = postcard::from_bytes(identity).map_err(|_| StoreError::Corrupt(PREAMBLE_LEN))?;
    identity.check(expected)?;
    let snapshot = postcard::from_bytes::<F::Format1Store>(snapshot);
    let mut store = snapshot.map_err(|_| StoreError::Corrupt(*snapshot_offset))?.into();
    for &(offset, batch) in batches {
        apply_changes::<F>(&mut store, batch).ok_or(StoreError::Corrupt(offset))?;
    }
    Ok((Metadata::new(identity), store))
}
