//! Copies that write past the cache.
//!
//! An ordinary store first reads its line, which adds half to a large copy's traffic. The C library
//! avoids that for one long run, but cannot know that many short ones make a large copy.

const LINE: usize = 64;

/// Whether a copy of so many bytes, in runs of so many, is too large for the cache anyway.
pub(super) fn pays(bytes: usize, run_bytes: usize) -> bool {
    cfg!(target_arch = "x86_64") && bytes >= 8 << 20 && run_bytes >= 8 * LINE
}

/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`], and [`finish`] comes before any other use of the target.
#[inline]
pub(super) unsafe fn copy(source: *const u8, target: *mut u8, len: usize) {
    let start = target.align_offset(LINE).min(len);
    let end = len - (len - start) % LINE;
    // SAFETY: the caller's promise. The whole lines are aligned, and every x86-64 processor has SSE2.
    unsafe {
        source.copy_to_nonoverlapping(target, start);
        #[cfg(target_arch = "x86_64")]
        for line in (start..end).step_by(LINE) {
            use std::arch::x86_64::{__m128i, _mm_stream_si128};
            let parts = source.add(line).cast::<[__m128i; 4]>().read_unaligned();
            for (at, part) in parts.into_iter().enumerate() {
                _mm_stream_si128(target.add(line).cast::<__m128i>().add(at), part);
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        source
            .add(start)
            .copy_to_nonoverlapping(target.add(start), end - start);
        source
            .add(end)
            .copy_to_nonoverlapping(target.add(end), len - end);
    }
}

/// Makes the copies visible to what follows.
pub(super) fn finish() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

#[test]
fn any_alignment_and_length_is_copied_exactly() {
    let source = Vec::from_iter((1..=250).cycle().take(400));
    for (start, len) in
        (0..LINE).flat_map(|start| [0, 1, 63, 64, 65, 200, 320].map(|len| (start, len)))
    {
        let (mut target, mut expected) = (vec![0_u8; 400], vec![0; 400]);
        expected[start..][..len].copy_from_slice(&source[3..][..len]);
        // SAFETY: both ranges are in their arrays.
        unsafe { copy(source[3..].as_ptr(), target[start..].as_mut_ptr(), len) };
        finish();
        assert_eq!(target, expected);
    }
}
