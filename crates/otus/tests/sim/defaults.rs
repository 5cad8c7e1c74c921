//! What a test finds when it sets nothing, and so leaves the choice to the seed.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;

use otus::fs::{self, File};
use otus::net::TcpListener;
use otus::{FutureExt, Handle};

use crate::rig::*;

/// Books each byte that it gets, and acknowledges it too early.
async fn hasty_server(io: Handle, booked_at_start: Rc<Cell<u64>>) -> io::Result<()> {
    let listener = TcpListener::bind(&io, any(80))?;
    let log = File::options().append(true).create(true).open(&io, "log").await?;
    fs::sync_dir(&io, ".").await?;
    booked_at_start.set(log.stat().await?.len());
    let (stream, _) = listener.accept().await?;
    while let Some(byte) = stream.recv().await? {
        log.write_all(byte).await?;
        stream.write_all("+").await?;
        log.sync_data().await?;
    }
    Ok(())
}

#[test]
fn most_seeds_find_an_acknowledgement_before_the_sync() {
    let mut found = 0;
    on_seeds(300, |sim| {
        let [booked, acknowledged] = [(); 2].map(|()| Rc::new(Cell::new(0)));
        let (for_server, for_client) = (booked.clone(), acknowledged.clone());
        sim.host("server", move |io| hasty_server(io, for_server.clone()));
        sim.client("client", async move |io| {
            let stream = connect(&io).await?;
            while ping(&stream, "+").await.is_ok() {
                for_client.update(|count| count + 1);
            }
            Ok(())
        });
        let uptime = MS / 100 * sim.random(1000..10_000) as u32;
        sim.run_for(uptime)?;
        sim.restart("server");
        sim.run_for(SECOND).map(|()| found += u32::from(booked.get() < acknowledged.get()))
    });
    println!("found in {found} of 300 seeds");
    assert!(found > 150, "{found}");
}

#[test]
fn seeds_differ_in_their_buffers_and_in_whether_a_restart_is_silent() {
    let (log, seen) = Log::new();
    on_seeds(60, |sim| {
        let log = log.clone();
        sim.host("server", echo_server);
        sim.client("client", async move |io| {
            let stream = connect(&io).await?;
            let ending = stream.recv().cancel_after(HOUR).await.unwrap_err().kind();
            log.push((stream.send_buffer_size()?, ending));
            Ok(())
        });
        sim.run_for(SECOND)?;
        sim.restart("server");
        sim.run()
    });
    let (sizes, endings): (BTreeSet<_>, BTreeSet<_>) = seen.take().into_iter().unzip();
    assert_eq!(sizes.len(), 7);
    assert_eq!(endings, [io::ErrorKind::ConnectionReset, io::ErrorKind::TimedOut].into());
}
