//! A small ledger with three bugs that can be switched on. The simulator must find each of them, and
//! must find nothing when all are off.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use otus::fs::{self, File};
use otus::net::{TcpListener, TcpStream};
use otus::sim::Sim;
use otus::sync::Event;
use otus::{Executor, FutureExt, Handle, time};

use crate::rig::*;

const DEPOSITS: u8 = 8;

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    None,
    /// A deposit is acknowledged before it is durable.
    MissingSync,
    /// A deposit that is sent again is booked again.
    RepeatedDeposit,
    /// The writer clears its signal after it has emptied the queue, and not before.
    LostWakeUp,
}

/// Deposits that wait for the writer, each with its number and the connection to answer on.
#[derive(Default)]
struct Inbox {
    deposits: Mutex<Vec<(u8, TcpStream)>>,
    arrival: Event,
}

/// The log has one byte for each deposit: its number. A reply is the balance.
async fn write_deposits(
    log: File,
    mut booked: Vec<u8>,
    inbox: Arc<Inbox>,
    bug: Bug,
) -> io::Result<()> {
    loop {
        inbox.arrival.wait().await?;
        if bug != Bug::LostWakeUp {
            inbox.arrival.reset();
        }
        let deposits = std::mem::take(&mut *inbox.deposits.lock().unwrap());
        for (number, stream) in deposits {
            if bug == Bug::RepeatedDeposit || !booked.contains(&number) {
                log.write_all(vec![number]).await?;
                booked.push(number);
            }
            if bug != Bug::MissingSync {
                log.sync_data().await?;
            }
            _ = stream.write_all(vec![booked.len() as u8]).await;
        }
        if bug == Bug::LostWakeUp {
            inbox.arrival.reset();
        }
    }
}

async fn server(io: Handle, bug: Bug) -> io::Result<()> {
    let log = File::options().read(true).append(true).create(true).open(&io, "log").await?;
    fs::sync_dir(&io, ".").await?;
    let (_, booked) = log.read_exact_at(Vec::new(), log.stat().await?.len() as usize, 0).await?;
    let (listener, inbox) = (TcpListener::bind(&io, any(80))?, Arc::<Inbox>::default());
    io.spawn(write_deposits(log, booked, inbox.clone(), bug));
    loop {
        let ((stream, _), inbox) = (listener.accept().await?, inbox.clone());
        io.spawn(async move {
            let number = stream.read_exact(Vec::new(), 1).await?.1[0];
            inbox.deposits.lock().unwrap().push((number, stream));
            inbox.arrival.set();
            io::Result::Ok(())
        });
    }
}

/// Tries until the deposit is acknowledged, and gives the balance.
async fn deposit(io: &Handle, number: u8) -> io::Result<u8> {
    loop {
        let attempt = async {
            let stream = connect(io).cancel_after(SECOND).await?;
            stream.write_all(vec![number]).await?;
            io::Result::Ok(stream.read_exact(Vec::new(), 1).await?.1[0])
        };
        match attempt.await {
            Ok(balance) => return Ok(balance),
            Err(_) => time::sleep(io, MS).await?,
        }
    }
}

fn scenario(sim: &mut Sim, bug: Bug) -> io::Result<()> {
    sim.host("server", move |io| server(io, bug));
    let highest = Rc::new(Cell::new(0));
    for (name, first) in [("one", 0), ("two", DEPOSITS)] {
        let highest = highest.clone();
        sim.client(name, move |io| async move {
            for number in first..first + DEPOSITS {
                highest.set(deposit(&io, number).await?.max(highest.get()));
            }
            Ok(())
        });
    }
    let uptime = Duration::from_micros(sim.random(0..40_000));
    sim.run_for(uptime)?;
    sim.restart("server");
    sim.run()?;
    match highest.get() {
        balance if balance == 2 * DEPOSITS => Ok(()),
        balance if balance < 2 * DEPOSITS => Err(io::Error::other("money was lost")),
        _ => Err(io::Error::other("money was made")),
    }
}

/// The first failure among a thousand seeds, after a check that its seed gives it again.
fn find(bug: Bug) -> String {
    let settings = Sim::builder().announced_restarts();
    let error = settings.run_seeds(0..1000, |sim| scenario(sim, bug)).unwrap_err().to_string();
    let (cause, seed) = error.split_once("\nreplay it with OTUS_SIM_SEED=").unwrap();
    let replay = |_| {
        let mut sim = settings.build(seed.parse().unwrap());
        assert_eq!(scenario(&mut sim, bug).unwrap_err().to_string(), cause);
        sim.fingerprint()
    };
    assert_eq!(BTreeSet::from_iter((0..3).map(replay)).len(), 1);
    println!("{error}");
    cause.to_owned()
}

#[test]
fn the_ledger_without_its_bugs_passes() {
    Sim::builder().announced_restarts().run_seeds(0..200, |sim| scenario(sim, Bug::None)).unwrap();
}

#[test]
fn a_missing_sync_is_found_and_replays() {
    assert_eq!(find(Bug::MissingSync), "money was lost");
}

#[test]
fn a_retry_that_is_not_idempotent_is_found_and_replays() {
    assert_eq!(find(Bug::RepeatedDeposit), "money was made");
}

#[test]
fn a_lost_wake_up_is_found_and_replays() {
    let report = find(Bug::LostWakeUp);
    assert!(report.starts_with("deadlock at "), "{report}");
    let writer = r#"on "server", the task sim::planted::write_deposits waits for sync::EventWait"#;
    assert!(report.contains(writer), "{report}");
}
