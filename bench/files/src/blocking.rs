//! The floor: blocking calls, which hand nothing over.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use crate::work::*;

pub fn run(work: Work, files: &Files) -> io::Result<u64> {
    let mut moved = 0;
    match work {
        Work::Lines | Work::LinesInPlace => {
            let mut input = BufReader::with_capacity(64 * 1024, File::open(&files.large)?);
            let mut line = Vec::new();
            while input.read_until(b'\n', &mut line)? > 0 {
                moved += line.len();
                line.clear();
            }
        }
        Work::Copy | Work::StreamCopy => return fs::copy(&files.large, files.output.join("copy")),
        Work::ReadSmall | Work::OpenSmall => {
            for path in &files.small {
                moved += fs::read(path)?.len();
            }
        }
        Work::WriteSmall => {
            for number in 0..SMALL_FILES {
                fs::write(files.output.join(number.to_string()), vec![b'x'; SMALL])?;
                moved += SMALL;
            }
        }
        Work::ReadPages => {
            let (mut file, mut page) = (File::open(&files.large)?, page());
            for _ in 0..PAGES {
                file.read_exact(&mut page)?;
                moved += PAGE;
            }
        }
        Work::ScatterPages => {
            let (file, page) = (File::options().write(true).open(&files.large)?, page());
            for offset in offsets(0, PAGES) {
                moved += file.write_at(&page, offset)?;
            }
        }
        Work::Direct => {
            return Err(io::Error::other("one thread can have only one read in flight"));
        }
    }
    Ok(moved as u64)
}
