//! The modes and the outcome of point-to-point messages.

/// When a send counts as done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendMode {
    /// Once the buffer may be used again, which may need the receiver.
    #[default]
    Standard,
    /// After a local copy, with no receiver needed. The message must still be received some time.
    Buffered,
    /// Once the matching receive has begun.
    Synchronous,
    /// The caller promises that the receive is posted. It is sent as a standard message.
    Ready,
}

/// A message that has been received or probed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The rank that sent it.
    pub source: usize,
    /// Its tag.
    pub tag: i32,
    /// Its number of elements.
    pub count: usize,
}
