//! Reading, writing and copying whole files. These calls block.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use super::{Action, File, Options, Request, cached, paths};
use crate::base::thread::is_simulated;
use crate::buf::Payload;

/// The most that one step of a copy moves, so that a cancel is soon noticed.
pub(crate) const COPY_STEP: u64 = 16 * 1024 * 1024;

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    if !is_simulated() {
        return fs::read(path).inspect(|_| cached::learn_mount(path));
    }
    let stat = paths::stat(path)?;
    // One byte at least, since it is the read that refuses a directory.
    let len = (stat.len as usize).max(stat.is_dir().into());
    let request = Request::transfer(Action::Read, Payload::Vec(Vec::new()), 0, len, true);
    match open_and_transfer(path, &Options { read: true, ..Options::default() }, request)? {
        Payload::Vec(bytes) => Ok(bytes),
        _ => unreachable!("a request keeps its buffer"),
    }
}

/// Whether a read that has added `count` to `bytes`, which are the start of a local file, has reached
/// its end. If so, this frees their spare room.
pub(crate) fn finish_if_ended(bytes: &mut Vec<u8>, count: usize) -> bool {
    const SMALLEST_PAGE: usize = 4096;
    // The cache holds whole pages, so only the file's end stops a read inside one.
    let is_short = bytes.len() < bytes.capacity() && !bytes.len().is_multiple_of(SMALLEST_PAGE);
    let has_ended = count == 0 || is_short;
    if has_ended {
        bytes.shrink_to_fit();
    }
    has_ended
}

/// Adds the rest of `file` to `bytes`, which are its start.
pub(crate) fn read_rest(file: &File, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut file = file.file.real()?;
    if !cached::finish_read(file, &mut bytes) {
        file.seek(SeekFrom::Start(bytes.len() as u64))?;
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if !is_simulated() {
        return fs::write(path, bytes);
    }
    let len = bytes.len();
    let request = Request::transfer(Action::Write, Payload::Vec(bytes.into()), 0, len, true);
    let options = Options { write: true, create: true, truncate: true, ..Options::default() };
    open_and_transfer(path, &options, request).map(drop)
}

/// For a simulated disk, which `std` cannot reach.
fn open_and_transfer(
    path: &Path,
    options: &Options,
    mut request: Box<Request>,
) -> io::Result<Payload> {
    request.file = Some(Arc::new(File::open(path, options)?));
    while !request.is_over() {
        let result = request.perform();
        request.record(result);
    }
    Ok(request.into_result()?.buffer)
}

/// How far a copy has got.
pub(crate) enum Copied {
    All(u64),
    Part(LongCopy),
}

/// A copy that is made in steps, and that leaves the holes of a sparse file as holes.
pub(crate) struct LongCopy {
    from: fs::File,
    to: fs::File,
    offset: u64,
}

/// Does what [`fs::copy`] does, or begins to.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<Copied> {
    let is_asked = cfg!(unix) && !is_simulated();
    let [source, target] =
        [from, to].map(|path| is_asked.then(|| fs::metadata(path).ok()).flatten());
    let is_same = match (&source, &target) {
        (Some(source), Some(target)) => is_same_file(source, target),
        _ => !is_asked && from == to && paths::stat(from).is_ok(),
    };
    if is_same {
        // `std` would empty it.
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "they are the same file"));
    } else if [&source, &target].into_iter().flatten().any(super::describes_fifo) {
        // `std` would wait for its other end, where no cancel could reach it.
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a FIFO needs `io::copy`"));
    } else if is_simulated() {
        if paths::stat(from)?.is_dir() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the source is a directory"));
        }
        let bytes = read(from)?;
        let len = bytes.len() as u64;
        return write(to, &bytes).map(|()| Copied::All(len));
    }
    // Other systems have a call that copies or clones a whole file, and `std` uses it.
    #[cfg(target_os = "linux")]
    if let Some(source) = source.filter(|it| it.is_file() && it.len() > COPY_STEP)
        && target.is_none_or(|target| target.is_file())
    {
        use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

        let from = fs::File::open(from)?;
        let mut options = fs::File::options();
        let to = options.write(true).create(true).truncate(true).mode(source.mode()).open(to)?;
        to.set_permissions(source.permissions())?;
        return Ok(Copied::Part(LongCopy { from, to, offset: 0 }));
    }
    fs::copy(from, to).map(Copied::All)
}

/// Windows refuses such a copy by itself.
#[cfg_attr(not(unix), expect(unused_variables))]
fn is_same_file(one: &fs::Metadata, other: &fs::Metadata) -> bool {
    cfg_select! {
        unix => {
            use std::os::unix::fs::MetadataExt;

            (one.dev(), one.ino()) == (other.dev(), other.ino())
        }
        _ => false,
    }
}

impl LongCopy {
    pub(crate) fn step(mut self) -> io::Result<Copied> {
        let Some((start, end)) = self.next_data() else {
            let len = self.from.metadata()?.len();
            return self.to.set_len(len).map(|()| Copied::All(len));
        };
        self.from.seek(SeekFrom::Start(start))?;
        self.to.seek(SeekFrom::Start(start))?;
        // This is `copy_file_range`, or reads and writes where the file systems refuse that.
        let count = io::copy(&mut (&self.from).take(COPY_STEP.min(end - start)), &mut self.to)?;
        self.offset = start + count;
        Ok(if count == 0 { Copied::All(self.offset) } else { Copied::Part(self) })
    }

    /// The next range that is no hole, or `None` if only a hole is left.
    fn next_data(&self) -> Option<(u64, u64)> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{SeekFrom, seek};

            match seek(&self.from, SeekFrom::Data(self.offset)) {
                Ok(start) => {
                    let end = seek(&self.from, SeekFrom::Hole(start)).ok();
                    return Some((start, end.filter(|&end| end > start).unwrap_or(u64::MAX)));
                }
                Err(rustix::io::Errno::NXIO) => return None,
                Err(_) => {}
            }
        }
        Some((self.offset, u64::MAX))
    }
}
