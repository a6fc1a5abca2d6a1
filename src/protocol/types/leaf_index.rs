//! The index over a map's leaves: a B+ tree of two levels, with copy-on-write nodes.
//!
//! A node stores the prefix that its separators share once, and the next eight bytes of each as an integer. So a lookup
//! is two binary searches over small arrays of integers, and a clone copies only the root.

use super::bytes::Key;
use super::prefetch::prefetch;
use super::range::{Bound, Range};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Ordering;
use prefetch_index::prefetch_index;

/// An inner node splits when it has this many leaves. The root is unbounded.
const MAX_LEAVES_PER_NODE: usize = if cfg!(test) { 4 } else { 128 };

/// A range query prefetches this many leaves before it reads the first.
pub const PREFETCHED_LEAVES: usize = 6;

/// Child `i` holds the keys from separator `i - 1` up to, but excluding, separator `i`.
#[derive(Clone)]
struct TreeNode<T> {
    prefix: Key,
    /// Each separator's eight bytes after `prefix`, big-endian and padded with zeros.
    abbreviations: Vec<u64>,
    separators: Vec<Key>,
    children: Vec<Arc<T>>,
}

#[inline]
fn abbreviate(suffix: &[u8]) -> u64 {
    match suffix.first_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => suffix.iter().enumerate().fold(0, |word, (index, &byte)| word | u64::from(byte) << (56 - 8 * index)),
    }
}

impl<T> TreeNode<T> {
    fn new(separators: Vec<Key>, children: Vec<Arc<T>>) -> Self {
        let mut node = Self { prefix: "".into(), abbreviations: Vec::new(), separators, children };
        node.rebuild_abbreviations();
        node
    }

    /// The fields span more than one cache line.
    fn prefetch_fields(&self) {
        prefetch(&self.prefix);
        prefetch(&self.abbreviations);
        prefetch(&self.children);
    }

    fn rebuild_abbreviations(&mut self) {
        let [first, last] = [self.separators.first(), self.separators.last()].map(|it| it.map_or(&[][..], Key::bytes));
        let prefix_len = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        self.prefix = first[..prefix_len].into();
        self.abbreviations = self.separators.iter().map(|key| abbreviate(&key.bytes()[prefix_len..])).collect();
    }

    /// Returns the index of the child that `key` belongs to.
    #[inline]
    fn find_child(&self, key: &[u8]) -> usize {
        let mut search = ChildSearch::new(self, key);
        while search.halve() {}
        search.finish()
    }

    fn insert_after(&mut self, index: usize, separator: Key, child: T) {
        let abbreviation = separator.bytes().strip_prefix(self.prefix.bytes()).map(abbreviate);
        self.separators.insert(index, separator);
        self.children.insert(index + 1, Arc::new(child));
        match abbreviation {
            Some(abbreviation) if self.separators.len() > 2 => self.abbreviations.insert(index, abbreviation),
            _ => self.rebuild_abbreviations(),
        }
    }

    /// A neighbour takes over the child's keys.
    fn remove(&mut self, index: usize) {
        self.children.remove(index);
        if !self.separators.is_empty() {
            self.separators.remove(index.saturating_sub(1));
            self.abbreviations.remove(index.saturating_sub(1));
        }
    }

    /// Removes the children after `index`.
    fn truncate_after(&mut self, index: usize) {
        self.children.truncate(index + 1);
        self.separators.truncate(index);
        self.rebuild_abbreviations();
    }
}

/// A binary search among a node's separators, in steps, so that the cache misses of several searches can overlap.
struct ChildSearch<'a, 'k, T> {
    node: &'a TreeNode<T>,
    key: &'k [u8],
    abbreviation: u64,
    /// The first separator whose abbreviation is not below the key's is in `start..=start + len`.
    start: usize,
    len: usize,
}

impl<'a, 'k, T> ChildSearch<'a, 'k, T> {
    #[inline]
    fn new(node: &'a TreeNode<T>, key: &'k [u8]) -> Self {
        let prefix = node.prefix.bytes();
        let (head, suffix) = key.split_at(prefix.len().min(key.len()));
        let abbreviation = match head.cmp(prefix) {
            Ordering::Less => 0,
            Ordering::Equal => abbreviate(suffix),
            Ordering::Greater => u64::MAX,
        };
        Self { node, key, abbreviation, start: 0, len: node.abbreviations.len() }
    }

    /// Returns whether another step is needed.
    #[inline]
    fn halve(&mut self) -> bool {
        let step = self.len.div_ceil(2);
        let is_below =
            self.node.abbreviations.get((self.start + step).wrapping_sub(1)).is_some_and(|&it| it < self.abbreviation);
        self.start = core::hint::select_unpredictable(is_below, self.start + step, self.start);
        self.len /= 2;
        self.len > 0
    }

    /// A load that misses blocks the instructions after it, and a prefetch does not.
    #[inline]
    fn prefetch_next_step(&self) {
        prefetch_index(&self.node.abbreviations, (self.start + self.len.div_ceil(2)).wrapping_sub(1));
        if self.len < 4 {
            prefetch_index(&self.node.children, self.start + self.len);
        }
    }

    #[inline(always)]
    fn finish(&self) -> usize {
        let TreeNode { abbreviations, separators, .. } = self.node;
        if abbreviations.get(self.start) != Some(&self.abbreviation) {
            return self.start;
        }
        let tie_count = abbreviations[self.start..].partition_point(|&it| it == self.abbreviation);
        self.start + separators[self.start..][..tie_count].partition_point(|separator| separator.bytes() <= self.key)
    }
}

/// For each node and key, the child that the key belongs to.
fn find_children<'a, 'k, T>(pairs: impl Iterator<Item = (&'a TreeNode<T>, &'k [u8])>) -> Vec<&'a T> {
    let searches = pairs.map(|(node, key)| ChildSearch::new(node, key));
    let mut searches = Vec::from_iter(searches.inspect(ChildSearch::prefetch_next_step));
    let advance = |is_any_open: bool, search: &mut ChildSearch<T>| {
        let is_open = search.halve();
        search.prefetch_next_step();
        is_any_open | is_open
    };
    while searches.iter_mut().fold(false, advance) {}
    searches.iter().map(|search| &*search.node.children[search.finish()]).collect()
}

/// Locates a leaf until the index next changes. The default is the first leaf.
#[derive(Clone, Copy, Default)]
pub struct LeafPosition {
    node: usize,
    leaf: usize,
}

/// Partitions all keys among leaves of type `T`, or has no leaf.
#[derive(Clone)]
pub struct LeafIndex<T>(TreeNode<TreeNode<T>>);

impl<T> Default for LeafIndex<T> {
    fn default() -> Self {
        Self(TreeNode::new(Vec::new(), Vec::new()))
    }
}

impl<T: Clone + Default> LeafIndex<T> {
    /// Returns the position of the leaf that `key` belongs to, or `None` if there is no leaf.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<LeafPosition> {
        let node = self.0.find_child(key);
        Some(LeafPosition { node, leaf: self.0.children.get(node)?.find_child(key) })
    }

    /// Returns the leaf of each of `keys`, or none if there is no leaf.
    pub fn find_many(&self, keys: &[&[u8]]) -> Vec<&T> {
        if self.0.children.is_empty() {
            return Vec::new();
        }
        let nodes = find_children(keys.iter().map(|&key| (&self.0, key)));
        nodes.iter().for_each(|node| node.prefetch_fields());
        find_children(nodes.into_iter().zip(keys.iter().copied()))
    }

    /// Creates the only leaf of an empty index.
    pub fn create_first_leaf(&mut self) -> LeafPosition {
        self.0.children.push(Arc::new(TreeNode::new(Vec::new(), alloc::vec![Arc::default()])));
        LeafPosition::default()
    }

    #[inline]
    pub fn get(&self, position: LeafPosition) -> &T {
        &self.0.children[position.node].children[position.leaf]
    }

    fn get_node_mut(&mut self, position: LeafPosition) -> &mut TreeNode<T> {
        Arc::make_mut(&mut self.0.children[position.node])
    }

    pub fn get_mut(&mut self, position: LeafPosition) -> &mut T {
        Arc::make_mut(&mut self.get_node_mut(position).children[position.leaf])
    }

    /// The leaves, in key order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> + Clone {
        self.0.children.iter().flat_map(|node| &node.children)
    }

    /// The leaves to which the keys of `range` belong, in key order. It reads no leaf.
    pub fn iter_range<'a>(&'a self, range: &Range) -> impl Iterator<Item = &'a Arc<T>> + Clone + use<'a, T> {
        let find = |bound: &Bound| if let Bound::Key(key) = bound { self.find(key.bytes()) } else { None };
        let first = find(&range.low).unwrap_or_default();
        let last = find(&range.high);
        let node_count = if range.is_empty() { 0 } else { last.map_or(usize::MAX, |last| last.node + 1) };
        self.0.children.iter().enumerate().take(node_count).skip(first.node).flat_map(move |(index, node)| {
            let start = if index == first.node { first.leaf } else { 0 };
            let end = last.filter(|last| last.node == index).map_or(node.children.len(), |last| last.leaf + 1);
            &node.children[start..end]
        })
    }

    /// Splits the keys of the leaf at `position`: those from `separator` on belong to `leaf`.
    pub fn insert_after(&mut self, position: LeafPosition, separator: Key, leaf: T) {
        let node = self.get_node_mut(position);
        node.insert_after(position.leaf, separator, leaf);
        if node.children.len() == MAX_LEAVES_PER_NODE {
            let middle = MAX_LEAVES_PER_NODE / 2;
            let upper = TreeNode::new(node.separators.split_off(middle), node.children.split_off(middle));
            let separator = node.separators[middle - 1].clone();
            node.truncate_after(middle - 1);
            self.0.insert_after(position.node, separator, upper);
        }
    }

    pub fn remove(&mut self, position: LeafPosition) {
        let node = self.get_node_mut(position);
        node.remove(position.leaf);
        if node.children.is_empty() {
            self.0.remove(position.node);
        }
    }

    /// Removes the leaves after `position`.
    pub fn truncate_after(&mut self, position: LeafPosition) {
        self.0.truncate_after(position.node);
        self.get_node_mut(position).truncate_after(position.leaf);
    }
}
