//! A new folder's first start, with each of its syncs failing in turn.

use super::disk::{Cache, Process};
use super::faults::{DISK_TICK, run_until};
use crate::storage::{Options, Storage, Write};
use otus::sim::Sim;
use std::cell::{Cell, RefCell};
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// More than it takes to make the folder and its files.
const SYNCS: u64 = 36;
const SEEDS_FOR_EACH: u64 = 4;

#[derive(Default)]
struct Progress {
    process: RefCell<Option<Process>>,
    has_written: Cell<bool>,
    has_read: Cell<bool>,
}

fn put_or_get(progress: &Progress) -> io::Result<()> {
    let process = Process::new(&Cache::default())?;
    progress.process.replace(Some(process.clone()));
    let (files, random) = (Arc::new(process.clone()), Arc::new(process));
    let options = Options { files, random, reserve_bytes: 0, ..Options::default() };
    let open = || Storage::open(Path::new("/new/too/data"), &options);
    if progress.has_written.get() {
        assert_eq!(open().and_then(|storage| storage.get("k")), Ok(b"v".into()));
        progress.has_read.set(true);
    } else {
        let put =
            || open()?.commit(vec![Write::Put { key: "k".into(), value: "v".into() }]).remove(0);
        put().or_else(|_| put()).map_err(io::Error::other)?;
        progress.has_written.set(true);
    }
    Ok(())
}

#[test]
fn a_write_outlasts_a_power_cut_whichever_sync_of_the_first_start_failed() -> io::Result<()> {
    Sim::builder().disk_latency(DISK_TICK..=DISK_TICK).run_seeds(0..SYNCS * SEEDS_FOR_EACH, |sim| {
        let progress = Rc::<Progress>::default();
        let shared = progress.clone();
        sim.host("host", move |_| std::future::ready(put_or_get(&shared)));
        let current_sync = || progress.process.borrow().as_ref().and_then(Process::current_sync);
        let failing = Some(sim.seed() % SYNCS + 1);
        run_until(sim, || current_sync() == failing)?;
        assert_eq!(current_sync(), failing);
        sim.set_disk_error_rate("host", 1.0);
        run_until(sim, || current_sync() != failing)?;
        sim.set_disk_error_rate("host", 0.0);
        sim.run_for(Duration::from_secs(1))?;
        sim.restart("host");
        sim.run_for(Duration::from_secs(1))?;
        assert!(progress.has_read.get());
        Ok(())
    })
}
