//! The records of one reply to a range query. They keep the layout of a leaf, so a bucket copies many at once.

use super::leaf::{Leaf, PREFIX, Pair, append_record, split_record};
use crate::types::Record;
use alloc::vec::Vec;
use core::cmp::Ordering;
use core::fmt;
use serde::{Deserialize, Serialize};

/// Records in order of key.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "UncheckedRecords")]
pub struct PageRecords {
    record_lens: Vec<u32>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

#[derive(Deserialize)]
struct UncheckedRecords(Vec<u32>, #[serde(with = "serde_bytes")] Vec<u8>);

#[derive(Debug, thiserror::Error)]
#[error("the records of a page do not match their lengths")]
struct MalformedPage;

impl TryFrom<UncheckedRecords> for PageRecords {
    type Error = MalformedPage;

    fn try_from(UncheckedRecords(record_lens, bytes): UncheckedRecords) -> Result<Self, MalformedPage> {
        let mut rest = &bytes[..];
        let is_valid = |&len: &u32| {
            let parts = rest.split_off(..len as usize).and_then(<[u8]>::split_first_chunk::<PREFIX>);
            parts.is_some_and(|(key_len, pair)| usize::from(u16::from_le_bytes(*key_len)) <= pair.len())
        };
        if record_lens.iter().all(is_valid) && rest.is_empty() {
            Ok(Self { record_lens, bytes })
        } else {
            Err(MalformedPage)
        }
    }
}

impl PageRecords {
    /// Copies the records at the given indices of each leaf.
    pub(super) fn from_slices(slices: &[(&Leaf, core::ops::Range<usize>)]) -> Self {
        let mut page = Self {
            record_lens: Vec::with_capacity(slices.iter().map(|(_, indices)| indices.len()).sum()),
            bytes: Vec::with_capacity(slices.iter().map(|(leaf, indices)| leaf.get_bytes(indices).len()).sum()),
        };
        for (leaf, indices) in slices {
            page.record_lens.extend(leaf.starts[indices.start..=indices.end].windows(2).map(|it| it[1] - it[0]));
            page.bytes.extend_from_slice(leaf.get_bytes(indices));
        }
        page
    }

    pub(in crate::rp) fn from_records(records: &[Record]) -> Self {
        let mut page = Self::default();
        for (key, value) in records {
            page.record_lens.push((PREFIX + key.bytes().len() + value.bytes().len()) as u32);
            append_record(&mut page.bytes, (key.bytes(), value.bytes()));
        }
        page
    }

    /// The keys and values.
    #[inline]
    pub fn pairs(&self) -> impl Iterator<Item = Pair<'_>> {
        let mut rest = &self.bytes[..];
        self.record_lens.iter().map(move |&len| {
            let record;
            (record, rest) = rest.split_at(len as usize);
            split_record(record)
        })
    }

    pub(in crate::rp) fn is_empty(&self) -> bool {
        self.record_lens.is_empty()
    }

    /// A copy of each record.
    pub fn to_vec(&self) -> Vec<Record> {
        self.pairs().map(|(key, value)| (key.into(), value.into())).collect()
    }
}

impl Ord for PageRecords {
    fn cmp(&self, other: &Self) -> Ordering {
        self.pairs().cmp(other.pairs())
    }
}

impl PartialOrd for PageRecords {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for PageRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_vec().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_accepted_only_if_its_lengths_match_its_bytes() {
        let records = [("".into(), "".into()), ("key".into(), "value".into())];
        let PageRecords { record_lens, bytes } = PageRecords::from_records(&records);
        let decode = |lens: &[u32]| PageRecords::try_from(UncheckedRecords(lens.to_vec(), bytes.clone())).ok();
        assert_eq!(decode(&record_lens).map(|page| page.to_vec()), Some(records.to_vec()));
        for lens in [&[2][..], &[2, 11], &[1, 11], &[2, 4, 6]] {
            assert_eq!(decode(lens), None, "{lens:?}");
        }
    }
}
