//! What goes wrong, and when.

use super::cluster::{Cluster, NAMES, Stop, pick};
use otus::sim::Sim;
use std::io;
use std::time::Duration;

pub(super) const CLIENTS: &str = "clients";
pub(super) const WATCHER: &str = "watcher";
pub(super) const DISK_BYTES: u64 = 1 << 30;
/// No call on a disk takes less, so the test can look in while any of them is under way.
pub(super) const DISK_TICK: Duration = Duration::from_micros(40);
const FAULTS: u64 = 6;

#[derive(Clone, Copy, Debug)]
enum Fault {
    PowerCut,
    /// At the moment when the most is written and not durable.
    PowerCutInSync,
    /// Of the primary, before a later commit can sync what an acknowledged one has left out.
    PowerCutAfterAnswer,
    Stop(Stop),
    /// The sync fails, and the process ends before it can do anything about that.
    KillInSync,
    FailedSync,
    /// Reads, writes and syncs all fail now and then.
    FailingDisk,
    FullDisk,
    Partition,
    Stall,
    Promotion,
}

const ALL: [Fault; 16] = [
    Fault::PowerCutAfterAnswer,
    Fault::PowerCutAfterAnswer,
    Fault::PowerCut,
    Fault::PowerCutInSync,
    Fault::PowerCutInSync,
    Fault::Stop(Stop::Shutdown),
    Fault::Stop(Stop::Drop),
    Fault::Stop(Stop::Kill),
    Fault::KillInSync,
    Fault::FailedSync,
    Fault::FailedSync,
    Fault::FailingDisk,
    Fault::FullDisk,
    Fault::Partition,
    Fault::Stall,
    Fault::Promotion,
];

/// Runs the cluster through some faults, and then mends them all.
pub(super) fn inflict(sim: &mut Sim, cluster: &Cluster) -> io::Result<()> {
    // A run that has a few kinds, and so repeats them, gets further than one that has all.
    let kinds = Vec::from_iter((0..sim.random(2..8)).map(|_| pick(sim, &ALL)));
    let servers = Vec::from_iter(0..cluster.hosts.len());
    // Some runs strike the first start.
    let start = pick(sim, &[8, 100, 100, 100]);
    run_for_up_to(sim, start)?;
    for _ in 0..FAULTS {
        let (any, fault) = (pick(sim, &servers), pick(sim, &kinds));
        let server = pick(sim, &[any, any, cluster.chosen.get()]);
        if sim.random(0..2) == 0 {
            let mended = pick(sim, &servers);
            mend(sim, cluster, mended);
        }
        strike(sim, cluster, fault, server)?;
        run_for_up_to(sim, 120)?;
    }
    servers.into_iter().for_each(|server| mend(sim, cluster, server));
    cluster.is_calm.set(true);
    // This shows what was only in a cache. The other servers must recover without a new start.
    for name in &NAMES[..cluster.hosts.len()] {
        if sim.random(0..3) == 0 {
            sim.restart(name);
        }
    }
    Ok(())
}

fn strike(sim: &mut Sim, cluster: &Cluster, fault: Fault, server: usize) -> io::Result<()> {
    let (name, host) = (NAMES[server], &cluster.hosts[server]);
    if let Fault::PowerCutInSync | Fault::KillInSync | Fault::FailedSync = fault {
        run_until(sim, || host.current_sync().is_some())?;
    }
    match fault {
        Fault::PowerCut | Fault::PowerCutInSync => sim.restart(name),
        Fault::PowerCutAfterAnswer => {
            let rounds = cluster.rounds.get();
            run_until(sim, || cluster.rounds.get() > rounds)?;
            sim.restart(NAMES[cluster.primary.get()]);
        }
        Fault::Stop(how) => host.stop(how),
        Fault::KillInSync | Fault::FailedSync => {
            let failing = host.current_sync();
            if let Fault::KillInSync = fault {
                host.stop(Stop::Kill);
            }
            sim.set_disk_error_rate(name, 1.0);
            run_until(sim, || failing.is_none() || host.current_sync() != failing)?;
            sim.set_disk_error_rate(name, 0.0);
        }
        Fault::FailingDisk => {
            let rate = pick(sim, &[0.01, 0.03, 0.1, 1.0]);
            sim.set_disk_error_rate(name, rate);
        }
        Fault::FullDisk => {
            let bytes = sim.random(0..300 << 10);
            sim.set_disk_capacity(name, bytes);
        }
        Fault::Partition => {
            let other = pick(sim, &peers(cluster, server));
            match sim.random(0..3) {
                0 => sim.partition_one_way(name, other),
                1 => sim.partition_one_way(other, name),
                _ => sim.partition(name, other),
            }
        }
        Fault::Stall => sim.pause(name),
        Fault::Promotion => {
            let fit = cluster.mirrors().find(|&mirror| cluster.hosts[mirror].has_served.get());
            if let Some(mirror) = fit.filter(|_| cluster.chosen.get() == 0) {
                cluster.chosen.set(mirror);
                cluster.hosts[1..].iter().for_each(|host| host.stop(Stop::Shutdown));
            }
        }
    }
    Ok(())
}

fn mend(sim: &mut Sim, cluster: &Cluster, server: usize) {
    let name = NAMES[server];
    sim.resume(name);
    sim.set_disk_error_rate(name, 0.0);
    sim.set_disk_capacity(name, DISK_BYTES);
    peers(cluster, server).into_iter().for_each(|other| sim.repair(name, other));
}

fn peers(cluster: &Cluster, server: usize) -> Vec<&'static str> {
    let servers = NAMES[..cluster.hosts.len()].iter().filter(|&&name| name != NAMES[server]);
    servers.copied().chain([CLIENTS, WATCHER]).collect()
}

fn run_for_up_to(sim: &mut Sim, millis: u64) -> io::Result<()> {
    let micros = sim.random(0..millis * 1000);
    sim.run_for(Duration::from_micros(micros))
}

/// Gives up after a while, since the server may be idle or stalled.
pub(super) fn run_until(sim: &mut Sim, is_time: impl Fn() -> bool) -> io::Result<()> {
    let end = sim.elapsed() + Duration::from_millis(30);
    while !is_time() && sim.elapsed() < end {
        sim.run_for(DISK_TICK)?;
    }
    Ok(())
}
