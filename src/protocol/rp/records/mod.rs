//! A bucket's records, and the pages that are read from them.

mod leaf;
mod map;
mod page;

pub use map::Records;
pub use page::PageRecords;
