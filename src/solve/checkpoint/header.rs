//! The first bytes of a checkpoint, which every version of the format shares.

use crate::error::Refusal;

const MAGIC: [u8; 8] = *b"\x89HALOFEM";
const VERSION: u32 = 1;

pub(super) const HEADER_BYTES: usize = 24;

/// The header of a file of this many bytes.
pub(super) fn header(file_length: u64) -> Vec<u8> {
    let mut bytes = MAGIC.to_vec();
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend(file_length.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Judges a file by its length and its first bytes, which may be fewer than a header.
pub(super) fn check(start: &[u8], length: u64) -> Result<(), Refusal> {
    if start
        .iter()
        .zip(&MAGIC)
        .any(|(found, magic)| found != magic)
    {
        return Err(Refusal::NotACheckpoint);
    }
    let fields = || {
        let (version, rest) = start.get(MAGIC.len()..)?.split_first_chunk()?;
        let (expected, rest) = rest.split_first_chunk()?;
        Some((
            u32::from_le_bytes(*version),
            u64::from_le_bytes(*expected),
            u32::from_le_bytes(*rest.first_chunk()?),
        ))
    };
    let (version, expected, checksum) = fields().ok_or(Refusal::Truncated { length })?;
    if checksum != crc32fast::hash(&start[..HEADER_BYTES - size_of::<u32>()]) || version == 0 {
        Err(Refusal::Damaged("its header fails its check".into()))
    } else if version > VERSION {
        Err(Refusal::NewerFormat(version))
    } else if length < expected {
        Err(Refusal::Truncated { length })
    } else if length > expected {
        let reason = format!("it has {length} bytes, but should end after {expected}");
        Err(Refusal::Damaged(reason))
    } else {
        Ok(())
    }
}
