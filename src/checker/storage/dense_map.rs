//! Vectors that map small indices to values, and grow on demand.

/// The value at `index`. If `values` is too short, `create` first fills it.
#[inline]
pub fn get_or_grow<T>(values: &mut Vec<T>, index: usize, create: impl FnMut() -> T) -> &mut T {
    if values.len() <= index {
        values.resize_with(index + 1, create);
    }
    &mut values[index]
}
