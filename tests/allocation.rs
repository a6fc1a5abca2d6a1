//! The command's allocator, which this program does not install.

#![allow(unsafe_code)]

#[path = "../src/cli/allocator.rs"]
mod allocator;

use allocator::Allocator;
use std::alloc::{GlobalAlloc, Layout};

/// The sizes lie on both sides of each size at which the other of its two allocators takes over.
#[test]
fn a_block_keeps_its_bytes_and_alignment_through_every_reallocation() {
    let sizes = [100, 16 << 10, (16 << 10) + 1, 32 << 10, (64 << 10) + 24, (66 << 10) - 1, 66 << 10];
    for (old_size, new_size) in sizes.into_iter().flat_map(|old_size| sizes.map(|new_size| (old_size, new_size))) {
        let [old_layout, new_layout] = [old_size, new_size].map(|size| Layout::from_size_align(size, 64).unwrap());
        let bytes = Vec::from_iter((0..old_size.min(new_size)).map(|index| (index % 251) as u8));
        // SAFETY: each block is checked not to be null, is accessed within its size, and is passed on with its layout.
        unsafe {
            let block = Allocator.alloc_zeroed(old_layout);
            assert!(!block.is_null() && std::slice::from_raw_parts(block, old_size).iter().all(|&byte| byte == 0));
            block.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            let block = Allocator.realloc(block, old_layout, new_size);
            assert!(!block.is_null() && block.addr().is_multiple_of(64));
            assert!(std::slice::from_raw_parts(block, bytes.len()) == bytes, "from {old_size} to {new_size} bytes");
            Allocator.dealloc(block, new_layout);
        }
    }
}
