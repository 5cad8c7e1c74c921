//! tokio's best ordinary forms. It has no positioned calls, so those go through `spawn_blocking`.

use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;

use otus::buf::AlignedBuf;
use tokio::fs::{self, File};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::task::{JoinSet, spawn_blocking};

use crate::work::*;

pub async fn run(work: Work, files: &Files) -> io::Result<u64> {
    let mut moved = 0;
    match work {
        Work::Lines | Work::LinesInPlace => {
            let mut input = BufReader::with_capacity(64 * 1024, File::open(&files.large).await?);
            let mut line = Vec::new();
            while input.read_until(b'\n', &mut line).await? > 0 {
                moved += line.len();
                line.clear();
            }
        }
        Work::Copy | Work::StreamCopy => {
            return fs::copy(&files.large, files.output.join("copy")).await;
        }
        Work::ReadSmall | Work::OpenSmall => {
            for path in &files.small {
                moved += fs::read(path).await?.len();
            }
        }
        Work::WriteSmall => {
            for number in 0..SMALL_FILES {
                fs::write(files.output.join(number.to_string()), vec![b'x'; SMALL]).await?;
                moved += SMALL;
            }
        }
        Work::ReadPages => {
            let (mut file, mut page) = (File::open(&files.large).await?, page());
            for _ in 0..PAGES {
                moved += file.read_exact(&mut page).await?;
            }
        }
        Work::ScatterPages => {
            let file = Arc::new((std::fs::File::options().write(true).open(&files.large)?, page()));
            for offset in offsets(0, PAGES) {
                let file = file.clone();
                moved += spawn_blocking(move || file.0.write_at(&file.1, offset)).await??;
            }
        }
        Work::Direct => {
            let direct = rustix::fs::OFlags::DIRECT.bits() as i32;
            let file =
                std::fs::File::options().read(true).custom_flags(direct).open(&files.large)?;
            let file = Arc::new(file);
            let readers =
                JoinSet::from_iter((0..IN_FLIGHT).map(|seed| read_pages(file.clone(), seed)));
            moved = readers.join_all().await.into_iter().sum::<io::Result<_>>()?;
        }
    }
    Ok(moved as u64)
}

async fn read_pages(file: Arc<std::fs::File>, seed: usize) -> io::Result<usize> {
    let (mut page, mut moved) = (AlignedBuf::zeroed(PAGE), 0);
    for offset in offsets(seed, DIRECT_READS / IN_FLIGHT) {
        let file = file.clone();
        let read = move || file.read_exact_at(&mut page, offset).map(|()| page);
        page = spawn_blocking(read).await??;
        moved += PAGE;
    }
    Ok(moved)
}
