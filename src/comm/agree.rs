//! Making one rank's failure, or value, everybody's.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backend::Collective;
use super::signature::Signature;
use super::{Comm, Op};
use crate::error::CommError;
use crate::{Error, Result};

impl Comm {
    /// Passes `result` on if it is `Ok` on every rank. Otherwise every rank gets the error of the
    /// lowest rank that has one. Collective.
    ///
    /// Use it after anything that can fail on one rank alone, so that no rank is left waiting.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        let own = if result.is_err() {
            self.rank()
        } else {
            self.size()
        };
        let first = self.all_reduce_value(own, Op::Min)?;
        self.share_failure(result, first)
    }

    /// Like [`Self::agree`], and a mismatch if the ranks differ on `what`, checking or not. Collective.
    pub(crate) fn confirm(&self, what: &str, local: Result<()>) -> Result<()> {
        let signature = Signature {
            fault: local.err(),
            ..Signature::new(what.into())
        };
        // SAFETY: there are no buffers.
        unsafe {
            self.backend
                .collective(Collective::Barrier, Some(signature))
        }
    }

    pub(super) fn confirm_if_checking(&self, what: &str) -> Result<()> {
        if self.is_checking() {
            self.confirm(what, Ok(()))
        } else {
            Ok(())
        }
    }

    /// The second half of [`Self::agree`], once all know the first rank that failed, if any did.
    pub(super) fn share_failure<T>(&self, result: Result<T>, first: usize) -> Result<T> {
        if first == self.size() {
            return result;
        }
        Err(self.broadcast_serialized::<Error>(result.as_ref().err(), first)?)
    }

    /// Gives every rank the root's value. The other ranks' values are ignored. Collective.
    pub(crate) fn broadcast_serialized<T>(&self, value: Option<&T>, root: usize) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        // What the root cannot pack travels as no bytes, which no rank can unpack.
        let mut bytes = match value {
            Some(value) if self.rank() == root => postcard::to_stdvec(value).unwrap_or_default(),
            _ => Vec::new(),
        };
        let mut length = [bytes.len()];
        self.broadcast(&mut length).root(root).run()?;
        bytes.resize(length[0], 0);
        self.broadcast(&mut bytes).root(root).run()?;
        postcard::from_bytes(&bytes).map_err(|cause| CommError::Encoding(cause.to_string()).into())
    }
}
