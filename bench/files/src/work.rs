//! The kinds of work, and the files that they use.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;

pub const LINE: usize = 64;
pub const PAGE: usize = 4096;
pub const LARGE: usize = 128 << 20;
pub const SMALL: usize = 2000;
pub const SMALL_FILES: usize = 1000;
pub const PAGES: usize = 4096;
pub const IN_FLIGHT: usize = 32;
pub const DIRECT_READS: usize = 32 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// Reads the large file with `read_until`.
    Lines,
    /// The same, but Otus uses a `Reader`.
    LinesInPlace,
    /// Copies the large file with `fs::copy`.
    Copy,
    /// The same, but Otus opens both files and uses `io::copy`.
    StreamCopy,
    /// Reads each small file with `fs::read`.
    ReadSmall,
    /// The same, but Otus opens the file, asks for its length and reads that much.
    OpenSmall,
    /// Creates small files with `fs::write`.
    WriteSmall,
    /// Reads pages in order, from the file's position.
    ReadPages,
    /// Overwrites random pages, one at a time.
    ScatterPages,
    /// Reads random pages past the cache, many at a time.
    Direct,
}

impl Work {
    /// How many there are, and of what.
    pub fn units(self) -> (usize, &'static str) {
        match self {
            Self::Lines | Self::LinesInPlace => (LARGE / LINE, "line"),
            Self::Copy | Self::StreamCopy => (LARGE >> 20, "MiB"),
            Self::ReadSmall | Self::OpenSmall | Self::WriteSmall => (SMALL_FILES, "file"),
            Self::ReadPages | Self::ScatterPages => (PAGES, "page"),
            Self::Direct => (DIRECT_READS, "page"),
        }
    }

    pub fn bytes(self) -> u64 {
        let bytes = match self {
            Self::Lines | Self::LinesInPlace | Self::Copy | Self::StreamCopy => LARGE,
            Self::ReadSmall | Self::OpenSmall | Self::WriteSmall => SMALL_FILES * SMALL,
            Self::ReadPages | Self::ScatterPages | Self::Direct => self.units().0 * PAGE,
        };
        bytes as u64
    }
}

/// Random offsets of pages in the large file.
pub fn offsets(seed: usize, count: usize) -> impl Iterator<Item = u64> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    (0..count).map(move |_| (random.usize(..LARGE / PAGE) * PAGE) as u64)
}

/// What the large file has at any page, so that overwriting one changes nothing.
pub fn page() -> Vec<u8> {
    [&[b'x'; LINE - 1][..], b"\n"].concat().repeat(PAGE / LINE)
}

pub struct Files {
    _folder: TempDir,
    pub large: PathBuf,
    pub small: Vec<PathBuf>,
    /// An empty directory at the start of each measurement.
    pub output: PathBuf,
}

impl Files {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let [large, output] = ["large", "output"].map(|name| folder.path().join(name));
        let small = Vec::from_iter((0..SMALL_FILES).map(|it| folder.path().join(it.to_string())));
        fs::write(&large, page().repeat(LARGE / PAGE))?;
        small.iter().try_for_each(|path| fs::write(path, [b'x'; SMALL]))?;
        fs::create_dir(&output)?;
        Ok(Self { _folder: folder, large, small, output })
    }

    /// Leaves the work's files clean, and either wholly in the cache or wholly out of it. Their names
    /// stay cached either way.
    pub fn prepare(&self, work: Work, is_cold: bool) -> io::Result<()> {
        fs::remove_dir_all(&self.output)?;
        fs::create_dir(&self.output)?;
        let prepare = |path: &Path| {
            let mut file = fs::File::open(path)?;
            if is_cold || work == Work::Direct {
                file.sync_data()?;
                Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
            } else {
                io::copy(&mut file, &mut io::sink()).map(drop)
            }
        };
        match work {
            Work::WriteSmall => Ok(()),
            Work::ReadSmall | Work::OpenSmall => self.small.iter().try_for_each(|it| prepare(it)),
            _ => fs::File::open(&self.large)?.sync_data().and_then(|()| prepare(&self.large)),
        }
    }
}
