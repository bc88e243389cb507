//! Where a buffer's address points.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Memory {
    Host,
    /// Into this, which stays where it is for as long as the buffer is valid.
    #[cfg(feature = "cuda")]
    Device(*const crate::cuda::Allocation),
}

impl Memory {
    /// Blocks until no earlier work uses the memory, so that a back end may.
    ///
    /// # Safety
    /// Its buffer is valid.
    #[inline]
    pub unsafe fn settle(self) -> crate::Result<()> {
        match self {
            Self::Host => Ok(()),
            // SAFETY: the caller's promise.
            #[cfg(feature = "cuda")]
            Self::Device(allocation) => unsafe { &*allocation }.settle(),
        }
    }
}
