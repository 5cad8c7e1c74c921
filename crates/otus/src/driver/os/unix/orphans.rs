//! Reaps the children that were dropped while they ran, so that they leave no zombies.
//!
//! One thread looks at them all now and then, for as long as there are any. To be told of each exit
//! would take a thread or a descriptor for each child, or else the program's `SIGCHLD`.

use std::sync::MutexGuard;
use std::time::Duration;
use std::{process, thread};

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::base::mutex::Mutex;
use crate::driver::os::threads;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
/// The longest that a child stays a zombie.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

struct Orphans {
    children: Vec<Pid>,
    /// The process whose thread is looking after them. A forked child has no such thread.
    reaper: Option<u32>,
}

fn orphans() -> MutexGuard<'static, Orphans> {
    static ORPHANS: Mutex<Orphans> = Mutex::new(Orphans { children: Vec::new(), reaper: None });
    ORPHANS.lock()
}

pub(in crate::driver::os) fn adopt(child: Pid) {
    let mut orphans = orphans();
    orphans.children.push(child);
    // With no thread to be had, it is left for the thread that the next orphan starts.
    if orphans.reaper != Some(process::id()) && threads::detach(reap_all).is_ok() {
        orphans.reaper = Some(process::id());
    }
}

fn reap_all() {
    let mut pause = FIRST_PAUSE;
    loop {
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
        // Taken out, so that no thread which drops a child waits for all these calls.
        let mut running = std::mem::take(&mut orphans().children);
        running.retain(|&child| matches!(waitpid(Some(child), WaitOptions::NOHANG), Ok(None)));
        let mut orphans = orphans();
        orphans.children.append(&mut running);
        if orphans.children.is_empty() {
            *orphans = Orphans { children: Vec::new(), reaper: None };
            return;
        }
    }
}
