//! `SCAN` cursors. Clients parse a cursor as a 64-bit integer, which cannot hold a key, so the gateway keeps the keys.

use rpstar_runtime::Key;
use std::collections::VecDeque;

/// The oldest cursor expires when this many newer ones have been issued.
const MAX_CURSOR_COUNT: usize = 1 << 16;

/// All connections share one table, since a client's pool may continue a scan on another connection.
pub struct CursorTable {
    /// The last key that was returned with each cursor, from `first_cursor` up.
    keys: VecDeque<Key>,
    first_cursor: u64,
}

impl CursorTable {
    /// Cursors start at a random number, so that one from an earlier run is refused and not misread. They stay below
    /// 2^53, which JavaScript's numbers hold exactly.
    pub fn new() -> Self {
        Self { keys: VecDeque::new(), first_cursor: fastrand::u64(1..1 << 52) }
    }

    pub fn issue_cursor(&mut self, last_key: Key) -> u64 {
        if self.keys.len() == MAX_CURSOR_COUNT {
            self.keys.pop_front();
            self.first_cursor += 1;
        }
        self.keys.push_back(last_key);
        self.first_cursor + self.keys.len() as u64 - 1
    }

    pub fn get_last_key(&self, cursor: u64) -> Option<Key> {
        self.keys.get(usize::try_from(cursor.checked_sub(self.first_cursor)?).ok()?).cloned()
    }
}
