//! Merges several CLs' reports of one span, for clients and for replacements.

use super::entry::{Entry, Page, merge_runs};
use super::entry_page::{ContentRef, EntryPage, EntryRef};
use super::view::Members;
use crate::types::{Bound, KeyRef, ServerId};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// Each CL's latest page.
pub type Reports = BTreeMap<ServerId, EntryPage>;

/// The newest reported entry of one key.
pub struct NewestEntry {
    /// A stub only if no CL reported a copy of that version.
    pub entry: Entry,
    /// The CLs that reported that version, other than those that are leaving.
    pub replicas: SmallVec<[ServerId; 4]>,
    /// The CLs that reported a copy of any version.
    pub holders: SmallVec<[ServerId; 4]>,
}

/// Merges the pages up to their lowest bound.
pub fn merge_newest(reports: &Reports, members: Members) -> Page<NewestEntry> {
    let through = reports.values().map(|page| &page.through).min().cloned().unwrap_or(Bound::Top);
    let is_included = |key: KeyRef| match &through {
        Bound::Key(last) => key.bytes <= last.bytes(),
        bound => *bound == Bound::Top,
    };
    let mut items = Vec::new();
    let runs =
        reports.iter().map(|(&server, page)| (server, page.list_items().map(|(key, entry)| (KeyRef::new(key), entry))));
    merge_runs(runs, is_included, |key, versions| {
        let has_content = |entry: &EntryRef| matches!(entry.content, ContentRef::Value(_) | ContentRef::Tombstone);
        let entries = versions.iter().map(|(_, entry)| entry);
        let Some(entry) = entries.max_by_key(|entry| (&entry.version, has_content(entry), &entry.content)) else {
            return;
        };
        let newest = NewestEntry { entry: entry.to_entry(), replicas: SmallVec::new(), holders: SmallVec::new() };
        let (_, newest) = items.push_mut((key.bytes.into(), newest));
        for (server, reported) in versions {
            if reported.version == entry.version && members.is_active(*server) {
                newest.replicas.push(*server);
            }
            if reported.content != ContentRef::Stub {
                newest.holders.push(*server);
            }
        }
    });
    Page { items, through }
}
