//! Memory for large working arrays, which are made often enough for page faults to matter.
#![allow(unsafe_code)]

/// An empty vector with room for `length` values.
pub(crate) fn room<T>(length: usize) -> Vec<T> {
    on_large_pages(Vec::with_capacity(length))
}

/// Zeros that are to be written over. Each page is left to the thread that first writes to it.
pub(crate) fn blank<T: Clone + From<f32>>(length: usize) -> Vec<T> {
    on_large_pages(vec![T::from(0.0); length])
}

/// Zeros that are to be added to. A blank page that is read first faults twice, and the second fault
/// interrupts every other thread.
pub(crate) fn zeros<T: Clone + Default>(length: usize) -> Vec<T> {
    // Otherwise the compiler would make them blank.
    let mut zeros = std::hint::black_box(room(length));
    zeros.resize(length, T::default());
    zeros
}

fn on_large_pages<T>(values: Vec<T>) -> Vec<T> {
    #[cfg(target_os = "linux")]
    {
        const PAGE: usize = 2 << 20;
        let (start, bytes) = (values.as_ptr().cast::<u8>().cast_mut(), values.capacity() * size_of::<T>());
        let skipped = start.align_offset(PAGE);
        let spanned = bytes.saturating_sub(skipped) / PAGE * PAGE;
        if spanned > 0 {
            // SAFETY: the range lies within the allocation, and the advice leaves its contents alone.
            unsafe { libc::madvise(start.add(skipped).cast(), spanned, libc::MADV_HUGEPAGE) };
        }
    }
    values
}
