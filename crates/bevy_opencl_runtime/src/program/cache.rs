use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::binary;
use crate::Device;

const EXTENSION: &str = "clcache";
const UNFINISHED: &str = "clcache-part";
const DEFAULT_LIMIT: u64 = 256 << 20;

/// A folder of built programs, which any number of processes can share.
///
/// A damaged entry is built again, and a folder that cannot be written only makes builds slower.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramCache {
    folder: PathBuf,
    limit: u64,
}

impl ProgramCache {
    /// A cache in `folder`, which is made when it is first needed. Other files in it are left alone.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), limit: DEFAULT_LIMIT }
    }

    /// The folder that `BEVY_OPENCL_CACHE` names, none if that is `off`, and otherwise
    /// `bevy_opencl/programs` in the user's cache folder.
    pub fn for_user() -> Option<Self> {
        match std::env::var_os("BEVY_OPENCL_CACHE").filter(|folder| !folder.is_empty()) {
            Some(folder) => (!folder.eq_ignore_ascii_case("off")).then(|| Self::new(folder)),
            None => {
                let folders = directories::BaseDirs::new()?;
                Some(Self::new(folders.cache_dir().join("bevy_opencl").join("programs")))
            }
        }
    }

    /// Past `bytes`, 256 MiB by default, the entries that were used longest ago are removed.
    #[must_use]
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The file for a build. There is none if the driver would read headers, which could change.
    pub(super) fn entry(&self, device: &Device, source: &str, options: &[u8]) -> Option<PathBuf> {
        let includes = |line: &str| {
            let directive = line.trim_start().strip_prefix('#');
            directive.is_some_and(|directive| directive.trim_start().starts_with("include"))
        };
        if source.lines().any(includes) {
            return None;
        }
        let (device, version) = (binary::device_identity(device), env!("CARGO_PKG_VERSION"));
        let mut key = blake3::Hasher::new();
        for part in
            [binary::MAGIC, version.as_bytes(), device.as_bytes(), options, source.as_bytes()]
        {
            key.update(&part.len().to_le_bytes()).update(part);
        }
        Some(self.folder.join(format!("{}.{EXTENSION}", key.finalize())))
    }

    pub(super) fn load(&self, entry: &Path) -> io::Result<Vec<u8>> {
        let _ = File::options()
            .write(true)
            .open(entry)
            .map(|file| file.set_modified(SystemTime::now()));
        fs::read(entry)
    }

    /// Readers see the whole of the old entry or of the new one.
    pub(super) fn store(&self, entry: &Path, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut file =
            tempfile::NamedTempFile::with_suffix_in(format!(".{UNFINISHED}"), &self.folder)?;
        file.write_all(bytes)?;
        file.persist(entry)?;
        self.trim()
    }

    fn trim(&self) -> io::Result<()> {
        let describe = |file: fs::DirEntry| {
            let (path, metadata) = (file.path(), file.metadata().ok()?);
            let is_ours = [EXTENSION, UNFINISHED].contains(&path.extension()?.to_str()?);
            is_ours.then_some((metadata.modified().ok()?, metadata.len(), path))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.folder)?.flatten().filter_map(describe).collect();
        entries.sort_unstable();
        let mut kept = 0;
        for (_, size, path) in entries.into_iter().rev() {
            kept += size;
            if kept > self.limit {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
