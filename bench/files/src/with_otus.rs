//! The same work on Otus, as the body of `main`.

use std::io;

use otus::buf::AlignedBuf;
use otus::fs::{self, File};
use otus::{Handle, group};

use crate::work::*;

pub async fn run(io: &Handle, work: Work, files: &Files) -> io::Result<u64> {
    let mut moved = 0;
    match work {
        Work::LinesInPlace => {
            let mut input = File::open(io, &files.large).await?.reader();
            while let Some(line) = input.until(b'\n', 1024).await? {
                moved += line.len();
            }
        }
        Work::Lines => {
            let (file, mut line) = (File::open(io, &files.large).await?, Vec::new());
            for _ in 0..LARGE / LINE {
                line.clear();
                line = file.read_until(line, b'\n', 1024).await?.1;
                moved += line.len();
            }
        }
        Work::Copy => return fs::copy(io, &files.large, files.output.join("copy")).await,
        Work::StreamCopy => {
            let from = File::open(io, &files.large).await?;
            let to = File::create(io, files.output.join("copy")).await?;
            return Ok(otus::io::copy(&from, &to).await?);
        }
        Work::ReadSmall => {
            for path in &files.small {
                moved += fs::read(io, path).await?.len();
            }
        }
        Work::OpenSmall => {
            for path in &files.small {
                let file = File::open(io, path).await?;
                let len = file.stat().await?.len() as usize;
                moved += file.read_exact(Vec::new(), len).await?.0;
            }
        }
        Work::WriteSmall => {
            for number in 0..SMALL_FILES {
                fs::write(io, files.output.join(number.to_string()), vec![b'x'; SMALL]).await?;
                moved += SMALL;
            }
        }
        Work::ReadPages => {
            let (file, mut page) = (File::open(io, &files.large).await?, page());
            for _ in 0..PAGES {
                page.clear();
                page = file.read_exact(page, PAGE).await?.1;
                moved += page.len();
            }
        }
        Work::ScatterPages => {
            let (file, mut page) =
                (File::options().write(true).open(io, &files.large).await?, page());
            for offset in offsets(0, PAGES) {
                page = file.write_all_at(page, offset).await?.1;
                moved += page.len();
            }
        }
        Work::Direct => {
            let file = File::options().read(true).direct(true).open(io, &files.large).await?;
            let readers = Vec::from_iter((0..IN_FLIGHT).map(|seed| read_pages(&file, seed)));
            moved = group::all(readers).await.into_results().into_iter().sum::<io::Result<_>>()?;
        }
    }
    Ok(moved as u64)
}

async fn read_pages(file: &File, seed: usize) -> io::Result<usize> {
    let (mut page, mut moved) = (AlignedBuf::with_capacity(PAGE), 0);
    for offset in offsets(seed, DIRECT_READS / IN_FLIGHT) {
        page.clear();
        page = file.read_exact_at(page, PAGE, offset).await?.1;
        moved += page.len();
    }
    Ok(moved)
}
