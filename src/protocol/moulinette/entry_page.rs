//! The page of a report. It stays encoded from the CL's store until the merge, which copies only the newest entries.
//!
//! An item is a byte with the kind of its content and whether its version has a writer; as LEB128 integers, the lengths
//! of its key and value and its version's number; the writer's caller in eight bytes and sequence in LEB128, if it has
//! one; and then the key and the value.

use super::entry::{Content, Entry, Page, Version};
use crate::types::{Bound, CallerId, RequestId, Sequence, prefetch_slice};
use alloc::vec::Vec;
use core::fmt;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

/// What an item usually needs at most, besides its key and value.
const USUAL_ITEM_OVERHEAD: usize = 20;

/// A [`Content`] that borrows its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ContentRef<'a> {
    Stub,
    Tombstone,
    Value(&'a [u8]),
    Omitted,
}

/// An [`Entry`] that borrows its value.
#[derive(Clone, Copy)]
pub(super) struct EntryRef<'a> {
    pub version: Version,
    pub content: ContentRef<'a>,
}

impl<'a> From<&'a Entry> for EntryRef<'a> {
    #[inline]
    fn from(entry: &'a Entry) -> Self {
        let content = match &entry.content {
            Content::Stub => ContentRef::Stub,
            Content::Tombstone => ContentRef::Tombstone,
            Content::Value(value) => ContentRef::Value(value.bytes()),
            Content::Omitted => ContentRef::Omitted,
        };
        Self { version: entry.version, content }
    }
}

impl<'a> EntryRef<'a> {
    /// Empty unless the content is a value.
    #[inline]
    pub fn get_value_bytes(&self) -> &'a [u8] {
        if let ContentRef::Value(bytes) = self.content { bytes } else { &[] }
    }

    #[inline]
    pub fn to_entry(self) -> Entry {
        let content = match self.content {
            ContentRef::Stub => Content::Stub,
            ContentRef::Tombstone => Content::Tombstone,
            ContentRef::Value(bytes) => Content::Value(bytes.into()),
            ContentRef::Omitted => Content::Omitted,
        };
        Entry { version: self.version, content }
    }
}

#[inline(always)]
fn encode_integer(bytes: &mut Vec<u8>, mut integer: u64) {
    while integer >= 0x80 {
        bytes.push(integer as u8 | 0x80);
        integer >>= 7;
    }
    bytes.push(integer as u8);
}

fn encode_item(bytes: &mut Vec<u8>, key: &[u8], entry: EntryRef) {
    let kind = match entry.content {
        ContentRef::Stub => 0,
        ContentRef::Tombstone => 1,
        ContentRef::Value(_) => 2,
        ContentRef::Omitted => 3,
    };
    let Version { number, writer } = entry.version;
    let value = entry.get_value_bytes();
    bytes.push(kind << 1 | u8::from(writer.is_some()));
    [key.len() as u64, value.len() as u64, number].into_iter().for_each(|integer| encode_integer(bytes, integer));
    if let Some(RequestId { caller, sequence }) = writer {
        bytes.extend_from_slice(&caller.0.to_le_bytes());
        encode_integer(bytes, sequence.0);
    }
    bytes.extend_from_slice(key);
    bytes.extend_from_slice(value);
}

#[inline(always)]
fn decode_integer(bytes: &mut &[u8]) -> Option<u64> {
    let mut integer = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        integer |= u64::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(integer);
        }
        shift += 7;
    }
}

/// Iterates over encoded items, up to the first that is malformed.
pub(super) struct ItemDecoder<'a>(&'a [u8]);

impl<'a> Iterator for ItemDecoder<'a> {
    type Item = (&'a [u8], EntryRef<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&flags, mut rest) = self.0.split_first()?;
        let key_len = usize::try_from(decode_integer(&mut rest)?).ok()?;
        let value_len = usize::try_from(decode_integer(&mut rest)?).ok()?;
        let mut version = Version { number: decode_integer(&mut rest)?, writer: None };
        if flags & 1 != 0 {
            let caller = CallerId(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?));
            version.writer = Some(RequestId { caller, sequence: Sequence(decode_integer(&mut rest)?) });
        }
        let key = rest.split_off(..key_len)?;
        let value = rest.split_off(..value_len)?;
        let content = match flags >> 1 {
            0 => ContentRef::Stub,
            1 => ContentRef::Tombstone,
            2 => ContentRef::Value(value),
            3 => ContentRef::Omitted,
            _ => return None,
        };
        self.0 = rest;
        Some((key, EntryRef { version, content }))
    }
}

/// An encoded [`Page`] of entries.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EntryPage {
    #[serde(serialize_with = "serde_bytes::serialize", deserialize_with = "deserialize_items")]
    bytes: Vec<u8>,
    pub(super) through: Bound,
}

fn deserialize_items<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    let bytes: Vec<u8> = serde_bytes::deserialize(from)?;
    let mut decoder = ItemDecoder(&bytes);
    decoder.by_ref().for_each(drop);
    if decoder.0.is_empty() { Ok(bytes) } else { Err(D::Error::custom("a page has a malformed item")) }
}

impl EntryPage {
    pub(super) fn encode(Page { items, through }: Page<EntryRef>) -> Self {
        let sizes =
            items.iter().map(|(key, entry)| USUAL_ITEM_OVERHEAD + key.bytes().len() + entry.get_value_bytes().len());
        let mut bytes = Vec::with_capacity(sizes.sum());
        items.iter().for_each(|(key, entry)| encode_item(&mut bytes, key.bytes(), *entry));
        Self { bytes, through }
    }

    /// A copy of its items.
    pub fn decode(&self) -> Page<Entry> {
        let items = self.list_items().map(|(key, entry)| (key.into(), entry.to_entry())).collect();
        Page { items, through: self.through.clone() }
    }

    pub(super) fn list_items(&self) -> ItemDecoder<'_> {
        // A report may have left the CPU cache while the others were awaited.
        prefetch_slice(&self.bytes);
        ItemDecoder(&self.bytes)
    }
}

impl From<&Page<Entry>> for EntryPage {
    fn from(page: &Page<Entry>) -> Self {
        let items = page.items.iter().map(|(key, entry)| (key.clone(), entry.into())).collect();
        Self::encode(Page { items, through: page.through.clone() })
    }
}

impl fmt::Debug for EntryPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.decode().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::de::value::{self, BytesDeserializer};

    #[test]
    fn a_page_decodes_to_its_items_and_a_truncated_item_is_refused() {
        let writer = Some(RequestId { caller: CallerId(u64::MAX), sequence: Sequence(0) });
        let long_value = Content::Value([7; 1 << 16][..].into());
        let contents = [Content::Stub, Content::Tombstone, long_value, Content::Value("".into()), Content::Omitted];
        let items = contents.into_iter().enumerate().map(|(index, content)| {
            let version = Version { number: u64::MAX - index as u64, writer: writer.filter(|_| index > 0) };
            ([1; 256][..64 * index].into(), Entry { version, content })
        });
        let page = Page { items: items.collect(), through: Bound::Top };
        let encoded = EntryPage::from(&page);
        assert_eq!(encoded.decode(), page);
        let is_accepted = |bytes| deserialize_items(BytesDeserializer::<value::Error>::new(bytes)).is_ok();
        assert!(is_accepted(&encoded.bytes));
        assert!(!is_accepted(&encoded.bytes[..encoded.bytes.len() - 1]));
    }
}
