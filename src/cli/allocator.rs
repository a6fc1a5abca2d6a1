//! The command's allocator. A node allocates for every message, and mimalloc is faster at that than the system's
//! allocator. But it rounds a block of 64 KiB and a few bytes up by a third, so large records get the system's exact fit.

#![allow(unsafe_code)]

use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::Range;

/// Up to a key and a value of the largest sizes.
const LARGE_RECORD_BYTES: Range<usize> = 16 << 10..66 << 10;

pub struct Allocator;

/// A power of two is usually a buffer that has doubled, and mimalloc wastes little on it.
#[inline(always)]
fn is_large_record(size: usize) -> bool {
    LARGE_RECORD_BYTES.contains(&size) && !size.is_power_of_two()
}

// SAFETY: a block's size selects its allocator, and callers pass the size that the block was last given. So each block
// returns to the allocator that made it, and each call meets that allocator's contract because it meets this one's.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { if is_large_record(layout.size()) { System.alloc(layout) } else { MiMalloc.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let is_large = is_large_record(layout.size());
        // SAFETY: see above.
        unsafe { if is_large { System.alloc_zeroed(layout) } else { MiMalloc.alloc_zeroed(layout) } }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let is_large = is_large_record(layout.size());
        // SAFETY: see above.
        unsafe { if is_large { System.dealloc(block, layout) } else { MiMalloc.dealloc(block, layout) } }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: see above. The caller guarantees that `new_size` is valid with this alignment. The two blocks are
        // distinct, and each has at least the copied bytes.
        unsafe {
            if !is_large_record(layout.size()) && !is_large_record(new_size) {
                return MiMalloc.realloc(block, layout, new_size);
            }
            let new_block = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
            if !new_block.is_null() {
                new_block.copy_from_nonoverlapping(block, layout.size().min(new_size));
                self.dealloc(block, layout);
            }
            new_block
        }
    }
}
