//! A byte of the hash of each key in a leaf, so that a lookup compares about one key.

/// A leaf splits when it has this many keys.
pub const LEAF_KEYS: usize = 32;

#[derive(Clone, Copy)]
pub struct Tag(u8);

impl Tag {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(key) as u8)
    }
}

/// The tags of a leaf's keys, in key order.
#[derive(Clone, Default)]
pub struct LeafTags {
    tags: [u8; LEAF_KEYS],
    len: u8,
}

impl LeafTags {
    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// The indices of the keys that have `tag`.
    #[inline(always)]
    pub fn list_matches(&self, tag: Tag) -> impl Iterator<Item = usize> + use<> {
        let all = self.tags.iter().enumerate().fold(0, |bits, (index, &own)| bits | u32::from(own == tag.0) << index);
        let mut matches = all & !u32::MAX.unbounded_shl(self.len.into());
        core::iter::from_fn(move || {
            let index = (matches != 0).then(|| matches.trailing_zeros() as usize)?;
            matches &= matches - 1;
            Some(index)
        })
    }

    pub fn insert(&mut self, index: usize, tag: Tag) {
        self.tags.copy_within(index..self.len.into(), index + 1);
        self.tags[index] = tag.0;
        self.len += 1;
    }

    pub fn remove(&mut self, index: usize) {
        self.tags.copy_within(index + 1.., index);
        self.len -= 1;
    }

    pub fn split_off(&mut self, index: usize) -> Self {
        let mut upper = Self { len: self.len - index as u8, ..*self };
        upper.tags.copy_within(index.., 0);
        self.len = index as u8;
        upper
    }

    /// Where to split the leaf after an insert at `index`. Keys that come in order leave their leaves nearly full.
    pub fn choose_split(&self, index: usize) -> usize {
        if index + 1 == self.len() { self.len() * 7 / 8 } else { self.len() / 2 }
    }
}
