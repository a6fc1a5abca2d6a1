//! Detects whether a function reads a value outside one range of its fields, by page protection.
//!
//! The function runs on two copies of the value. In one, the bytes before the range lie on protected pages, and in the
//! other those after it. A deterministic function that faults on neither has read only the range, and what it points to.

use super::page_guard::PageGuard;
use memmap2::{MmapOptions, MmapRaw};
use std::hint::black_box;
use std::io;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

/// A multiple of every supported system's page size.
const PAGE_BYTES: usize = 1 << 16;

/// A value that straddles a page boundary, on one side of which the pages are protected.
struct GuardedCopy<T> {
    value: *mut T,
    guard: &'static PageGuard,
    _map: MmapRaw,
}

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: Send> Send for GuardedCopy<T> {}

impl<T> GuardedCopy<T> {
    fn new(value: T, boundary: usize, guards_prefix: bool) -> io::Result<Self> {
        let side_len = size_of::<T>().max(1).next_multiple_of(PAGE_BYTES);
        let map = MmapRaw::from(MmapOptions::new().len(2 * side_len + PAGE_BYTES).map_anon()?);
        let base = map.as_mut_ptr();
        let middle = base.wrapping_add(base.addr().next_multiple_of(PAGE_BYTES) - base.addr() + side_len);
        let pointer = middle.wrapping_sub(boundary).cast::<T>();
        assert!(pointer.is_aligned() && boundary <= size_of::<T>());
        // SAFETY: the pointer is aligned, and the mapping extends for the size of `T` on both sides of `middle`.
        unsafe { pointer.write(value) };
        // SAFETY: each side is whole pages of `map`, which is dropped after the guard is released.
        let guard = unsafe { PageGuard::acquire(middle.addr() - if guards_prefix { side_len } else { 0 }, side_len) };
        let copy = Self { value: pointer, guard, _map: map };
        if guard.set_protected(true) { Ok(copy) } else { Err(io::Error::last_os_error()) }
    }
}

impl<T> Drop for GuardedCopy<T> {
    fn drop(&mut self) {
        self.guard.set_protected(false);
        // SAFETY: the value is valid, and is not used again.
        unsafe { self.value.drop_in_place() };
        self.guard.release();
    }
}

/// The bytes of every field of `T`, each with a tag. Only [`list_fields`] builds it, which cannot omit a field.
pub struct Fields<T, Tag>(pub Vec<(Range<usize>, Tag)>, pub PhantomData<fn(&T)>);

pub fn get_field_size<T, Field>(_: fn(&T) -> &Field) -> usize {
    size_of::<Field>()
}

/// `list_fields!(Type as Name { field => tag, .. })`, where `Name` is the name of the struct.
macro_rules! list_fields {
    ($value:ty as $name:ident { $($field:ident => $tag:expr),* $(,)? }) => {{
        use $crate::storage::read_barrier::{Fields, get_field_size};
        let _is_exhaustive = |$name { $($field: _),* }: &$value| ();
        let fields = vec![$({
            let offset = std::mem::offset_of!($value, $field);
            (offset..offset + get_field_size(|value: &$value| &value.$field), $tag)
        }),*];
        Fields::<$value, _>(fields, std::marker::PhantomData)
    }};
}
pub(crate) use list_fields;

/// A range of bytes of `T` that splits no field, and whose ends can be placed on a page boundary.
pub struct FieldRange<T> {
    bytes: Range<usize>,
    value: PhantomData<fn(&T)>,
}

impl<T, Tag> Fields<T, Tag> {
    /// The smallest range that contains the fields whose tag `is_selected`, and the tags of all fields in that range.
    pub fn enclose(&self, is_selected: impl Fn(&Tag) -> bool) -> (FieldRange<T>, Vec<&Tag>) {
        let fields = || self.0.iter().filter(|(bytes, _)| !bytes.is_empty());
        let selected = fields().filter(|(_, tag)| is_selected(tag)).map(|(bytes, _)| bytes.clone());
        let Range { start, end } = selected.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        let is_boundary = |&offset: &usize| {
            offset.is_multiple_of(align_of::<T>()) && !fields().any(|(it, _)| it.start < offset && offset < it.end)
        };
        let bytes = (0..=start).rfind(is_boundary).unwrap_or(0)
            ..(end..size_of::<T>()).find(is_boundary).unwrap_or(size_of::<T>());
        let tags = fields().filter(|(field, _)| bytes.contains(&field.start)).map(|(_, tag)| tag).collect();
        (FieldRange { bytes, value: PhantomData }, tags)
    }
}

pub struct ReadBarrier<T> {
    visible: FieldRange<T>,
    copies: [GuardedCopy<T>; 2],
}

impl<T: Clone> ReadBarrier<T> {
    /// The fields of `template` outside `visible` stand in for those of every value that is observed.
    pub fn new(template: &T, visible: FieldRange<T>) -> io::Result<Self> {
        let Range { start, end } = visible.bytes;
        let copies =
            [GuardedCopy::new(template.clone(), start, true)?, GuardedCopy::new(template.clone(), end, false)?];
        Ok(Self { visible, copies })
    }

    /// The result of `function` on the visible fields of `value`, or `None` if it has read another field.
    pub fn observe<R>(&mut self, value: &mut T, function: impl Fn(&T) -> R) -> Option<R> {
        let bytes = self.visible.bytes.clone();
        let value = std::ptr::from_mut(value);
        let [_, result] = self.copies.each_ref().map(|copy| {
            // SAFETY: both values are valid and exclusively borrowed, and remain valid when whole fields are swapped.
            let swap_fields = || unsafe {
                let [a, b] = [value, copy.value].map(|it| it.cast::<MaybeUninit<u8>>().add(bytes.start));
                std::ptr::swap_nonoverlapping(a, b, bytes.len());
            };
            swap_fields();
            // SAFETY: the copy is valid, and is not modified during the call.
            let result = function(black_box(unsafe { &*copy.value }));
            swap_fields();
            black_box(result)
        });
        (self.copies.each_ref().map(|copy| copy.guard.take_access()) == [false; 2]).then_some(result)
    }
}

#[cfg(all(test, unix, not(rpstar_loom)))]
mod tests {
    use super::*;

    #[derive(Clone)]
    struct Record {
        flag: u8,
        count: u32,
        name: String,
        wide: u128,
        table: [u64; 10_000],
    }

    #[test]
    fn a_read_is_detected_exactly_if_it_is_outside_the_range() {
        let fields = list_fields!(Record as Record { flag => 0, count => 1, name => 2, wide => 3, table => 4 });
        let readers: [fn(&Record) -> u64; 5] = [
            |it| it.flag.into(),
            |it| it.count.into(),
            |it| it.name.len() as u64,
            |it| it.wide as u64,
            |it| it.table[9_999],
        ];
        let build = |n: u8| Record {
            flag: n,
            count: n.into(),
            name: "x".repeat(n.into()),
            wide: n.into(),
            table: [n.into(); _],
        };
        for selected in 0..readers.len() {
            for (index, reader) in readers.iter().enumerate() {
                let (range, visible) = fields.enclose(|&tag| tag == selected);
                assert!(visible.contains(&&selected) && visible.len() < readers.len());
                let mut record = build(7);
                let result = ReadBarrier::new(&build(1), range).unwrap().observe(&mut record, reader);
                assert_eq!(result, visible.contains(&&index).then_some(7), "field {index}, with {selected} selected");
                assert_eq!(readers.map(|reader| reader(&record)), [7; 5]);
            }
        }
    }
}
