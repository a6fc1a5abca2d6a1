//! Zeroed memory on huge pages, and prefetching.

use super::sync::{AtomicU32, AtomicU64};

pub const HUGE_PAGE_BYTES: usize = 2 << 20;

/// One cache line of the visited table.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Line {
    pub tags: [AtomicU64; 2],
    pub entries: [AtomicU32; 12],
}

/// One cache line of a depth table.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Bucket {
    pub keys: [AtomicU64; 4],
    pub values: [AtomicU64; 4],
}

/// A type for which zeroed pages hold a valid value.
///
/// # Safety
///
/// All-zero bytes must be a valid value, the type must need no drop, and its alignment must not exceed a page's.
pub unsafe trait Zeroable: Default {}
// SAFETY: an atomic integer has the representation of the integer. (Under loom it does not, and
// `Pages` then relies on `Default` alone.)
unsafe impl Zeroable for AtomicU32 {}
// SAFETY: only atomic integers, aligned to 64 bytes.
unsafe impl Zeroable for Line {}
// SAFETY: likewise.
unsafe impl Zeroable for Bucket {}

/// A slice that occupies physical memory only where it has been written.
#[cfg(not(rpstar_loom))]
pub struct Pages<T> {
    map: memmap2::MmapRaw,
    /// In bytes. A multiple of the page size.
    offset: usize,
    len: usize,
    element: std::marker::PhantomData<T>,
}

#[cfg(not(rpstar_loom))]
impl<T: Zeroable> Pages<T> {
    pub fn new(len: usize) -> std::io::Result<Self> {
        let bytes = len.checked_mul(size_of::<T>());
        let bytes = bytes.ok_or(std::io::ErrorKind::OutOfMemory)?;
        let (map, offset) = map_huge_pages(bytes)?;
        Ok(Self { map: map.into(), offset, len, element: std::marker::PhantomData })
    }

    /// Pages backed by a file in `directory`, which the kernel can evict.
    pub fn on_disk(len: usize, directory: &std::path::Path) -> std::io::Result<Self> {
        use std::io::Read;
        // The file is unnamed, so nothing else can modify it. Its blocks are allocated now, since a full disk
        // would otherwise raise SIGBUS.
        let mut file = tempfile::tempfile_in(directory)?;
        let zeros = std::io::repeat(0).take((len * size_of::<T>()) as u64);
        std::io::copy(&mut std::io::BufReader::with_capacity(1 << 20, zeros), &mut file)?;
        Ok(Self { map: memmap2::MmapRaw::map_raw(&file)?, offset: 0, len, element: std::marker::PhantomData })
    }
}

#[cfg(not(rpstar_loom))]
impl<T: Zeroable> std::ops::Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is ours alone, writable, page-aligned, has `len` elements after `offset` and
        // lives as long as `self`. It starts zeroed, which is a valid `T`, and is reached only through
        // this shared slice.
        unsafe { std::slice::from_raw_parts(self.map.as_mut_ptr().add(self.offset).cast(), self.len) }
    }
}

#[cfg(rpstar_loom)]
pub struct Pages<T>(Box<[T]>);

#[cfg(rpstar_loom)]
impl<T: Zeroable> Pages<T> {
    pub fn new(len: usize) -> std::io::Result<Self> {
        Ok(Self((0..len).map(|_| T::default()).collect()))
    }

    pub fn on_disk(len: usize, _: &std::path::Path) -> std::io::Result<Self> {
        Self::new(len)
    }
}

#[cfg(rpstar_loom)]
impl<T> std::ops::Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// Zeroed memory, and the offset from which it has `bytes` bytes. Whole huge pages are aligned, so that they can be huge.
fn map_huge_pages(bytes: usize) -> std::io::Result<(memmap2::MmapMut, usize)> {
    let slack = if bytes > 0 && bytes.is_multiple_of(HUGE_PAGE_BYTES) { HUGE_PAGE_BYTES } else { 0 };
    let map = memmap2::MmapMut::map_anon(bytes.saturating_add(slack))?;
    // Random probes miss the TLB on small pages. This is only advice, so it may fail.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    let offset = map.as_ptr().addr().wrapping_neg() % slack.max(1);
    Ok((map, offset))
}

/// An owned slice of words, on huge pages if it fills one.
pub struct Words {
    start: *mut u64,
    len: usize,
    /// One of these owns the words, and is not accessed otherwise.
    _owners: (Vec<u64>, Option<memmap2::MmapMut>),
}

// SAFETY: it owns its words, as a `Vec` does.
unsafe impl Send for Words {}

impl Words {
    pub fn filled(value: u64, len: usize) -> Self {
        let bytes = len.saturating_mul(size_of::<u64>());
        if let Some(Ok((mut map, offset))) = (bytes >= HUGE_PAGE_BYTES).then(|| map_huge_pages(bytes)) {
            let words: &mut [u64] = bytemuck::cast_slice_mut(&mut map[offset..offset + bytes]);
            words.fill(value);
            return Self { start: words.as_mut_ptr(), len, _owners: (Vec::new(), Some(map)) };
        }
        let mut words = vec![value; len];
        Self { start: words.as_mut_ptr(), len, _owners: (words, None) }
    }
}

impl std::ops::Deref for Words {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        // SAFETY: `start` points to `len` initialized words, which stay at their address while `self` owns them.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl std::ops::DerefMut for Words {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u64] {
        // SAFETY: as in `deref`, and the borrow of `self` is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

/// Starts loading `value` into the cache.
#[inline(always)]
pub fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch, of any address, has no effect that a
    // program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(value.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
