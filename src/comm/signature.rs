//! What a rank says of its collective call, so that disagreements can be found.

use serde::{Deserialize, Serialize};

use super::region::Region;
use crate::error::CommError;
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Signature {
    /// Everything that must be the same on all ranks, in words.
    pub call: String,
    /// What was wrong with this rank's own arguments.
    pub fault: Option<Error>,
    /// The shape of the piece for each peer, and of that from each, by ascending peer.
    pub sends: Vec<(usize, Vec<usize>)>,
    pub receives: Vec<(usize, Vec<usize>)>,
}

impl Signature {
    pub fn new(call: String) -> Self {
        Self {
            call,
            ..Self::default()
        }
    }

    pub fn with_pieces<'a>(
        mut self,
        sends: impl IntoIterator<Item = (usize, &'a Region)>,
        receives: impl IntoIterator<Item = (usize, &'a Region)>,
    ) -> Self {
        let shape = |(peer, piece): (usize, &Region)| (peer, piece.shape.to_vec());
        (self.sends, self.receives) = (
            sends.into_iter().map(shape).collect(),
            receives.into_iter().map(shape).collect(),
        );
        self
    }

    /// The lowest rank's fault, or else the first disagreement. There is a signature for each rank.
    pub fn judge(all: &[Self]) -> Result<()> {
        let mut faults = all.iter().map(|signature| signature.fault.as_ref());
        if let Some((rank, Some(fault))) = faults
            .clone()
            .enumerate()
            .find(|(_, fault)| fault.is_some())
        {
            let is_common = faults.all(|other| other == Some(fault));
            return Err(if is_common {
                fault.clone()
            } else {
                CommError::OnRank {
                    rank,
                    cause: fault.clone().into(),
                }
                .into()
            });
        }
        let mismatch = |ranks, calls| Err(CommError::Mismatch { ranks, calls }.into());
        if let Some(rank) = all
            .iter()
            .position(|signature| signature.call != all[0].call)
        {
            return mismatch([0, rank], [all[0].call.clone(), all[rank].call.clone()]);
        }
        for (from, Self { call, sends, .. }) in all.iter().enumerate() {
            for (to, sent) in sends {
                let receives = &all[*to].receives;
                let expected = receives
                    .binary_search_by_key(&from, |(peer, _)| *peer)
                    .map_or(&[][..], |at| &receives[at].1);
                if expected != sent {
                    let calls = [
                        format!("{call}, sending {sent:?} to rank {to}"),
                        format!("{call}, expecting {expected:?} from rank {from}"),
                    ];
                    return mismatch([from, *to], calls);
                }
            }
        }
        Ok(())
    }

    /// Three numbers whose wrapping sums over the ranks show whether [`Self::judge`] would pass.
    #[cfg(feature = "mpi")]
    pub fn digest(&self, rank: usize) -> [u64; 3] {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let sent = self
            .sends
            .iter()
            .map(|(to, shape)| hasher.hash_one((rank, *to, shape)));
        let received = self
            .receives
            .iter()
            .map(|(from, shape)| hasher.hash_one((*from, rank, shape)).wrapping_neg());
        [
            hasher.hash_one(&self.call),
            sent.chain(received).fold(0, u64::wrapping_add),
            u64::from(self.fault.is_some()),
        ]
    }

    #[cfg(feature = "mpi")]
    pub fn digests_match(own: [u64; 3], sums: [u64; 3], size: usize) -> bool {
        sums == [own[0].wrapping_mul(size as u64), 0, 0]
    }
}
