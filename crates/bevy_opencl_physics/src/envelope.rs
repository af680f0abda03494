//! The stored form that all snapshots share: a mark, a version, a header in RON, words and a hash.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

/// Why bytes are not a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum SnapshotError {
    #[error("this is not a snapshot of this simulation")]
    Foreign,
    #[error("the snapshot has format {0}, which this release does not read")]
    Version(u32),
    #[error("the snapshot is damaged: {0}")]
    Damaged(String),
}

pub(crate) trait SnapshotHeader: Serialize + DeserializeOwned {
    const MARK: &[u8; 16];
    const VERSION: u32;

    /// Says why kernels must not be given it and these words.
    fn validate(&self, words: &[u32]) -> Result<(), String>;
}

pub(crate) fn to_bytes<H: SnapshotHeader>(header: &H, words: &[u32]) -> Vec<u8> {
    let header = ron::to_string(header).unwrap_or_default();
    let mut bytes = H::MARK.to_vec();
    bytes.extend([H::VERSION, header.len() as u32].into_iter().flat_map(u32::to_le_bytes));
    bytes.extend(header.as_bytes());
    bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    bytes.extend(*blake3::hash(&bytes).as_bytes());
    bytes
}

pub(crate) fn from_bytes<H: SnapshotHeader>(
    bytes: &[u8],
) -> Result<(Arc<H>, Arc<[u32]>), SnapshotError> {
    let damaged = |why: &str| SnapshotError::Damaged(why.to_owned());
    let cut = || damaged("it is cut short");
    let rest = bytes.strip_prefix(H::MARK).ok_or(SnapshotError::Foreign)?;
    let (version, rest) = rest.split_first_chunk().ok_or_else(cut)?;
    if u32::from_le_bytes(*version) != H::VERSION {
        return Err(SnapshotError::Version(u32::from_le_bytes(*version)));
    }
    let (rest, checksum) = rest.split_last_chunk::<32>().ok_or_else(cut)?;
    if blake3::hash(&bytes[..bytes.len() - checksum.len()]) != *checksum {
        return Err(damaged("its checksum does not match"));
    }
    let (length, rest) = rest.split_first_chunk().ok_or_else(cut)?;
    let length = u32::from_le_bytes(*length) as usize;
    let (header, arrays) = rest.split_at_checked(length).ok_or_else(cut)?;
    let header: H = ron::de::from_bytes(header).map_err(|it| damaged(&it.to_string()))?;
    let words = Arc::from_iter(arrays.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    header.validate(&words).map_err(SnapshotError::Damaged)?;
    Ok((Arc::new(header), words))
}
