//! Datagrams between hosts.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use otus::net::UdpSocket;
use otus::sim::{Builder, Sim};

use crate::rig::*;

/// The numbers that arrive, of a thousand that are sent in order.
fn arrivals(settings: Builder, prepare: impl FnOnce(&mut Sim)) -> Vec<u32> {
    let (mut sim, (log, seen)) = (settings.build(1), Log::new());
    sim.host("server", move |io| {
        let log = log.clone();
        async move {
            let socket = UdpSocket::bind(&io, any(53))?;
            loop {
                log.push(u32::from_le_bytes(socket.recv_from().await?.0[..].try_into().unwrap()));
            }
        }
    });
    let server = (sim.address("server"), 53).into();
    sim.client("client", move |io| async move {
        let socket = UdpSocket::bind(&io, any(0))?;
        for number in 0..1000_u32 {
            socket.send_to(number.to_le_bytes().to_vec(), server).await?;
        }
        Ok(())
    });
    prepare(&mut sim);
    sim.run_for(SECOND).unwrap();
    seen.take()
}

#[test]
fn by_default_every_datagram_arrives_once_in_some_order() {
    let mut numbers = arrivals(Sim::builder(), |_| {});
    assert!(!numbers.is_sorted());
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..1000));
}

#[test]
fn datagrams_are_lost_and_doubled_as_often_as_was_asked() {
    let numbers = arrivals(Sim::builder().datagram_loss(0.3).datagram_duplication(0.2), |_| {});
    let distinct = BTreeSet::from_iter(&numbers).len();
    assert!((650..750).contains(&distinct), "{distinct}");
    assert!((100..180).contains(&(numbers.len() - distinct)), "{}", numbers.len());
}

#[test]
fn a_partition_loses_datagrams_only_in_its_own_direction() {
    assert_eq!(arrivals(Sim::builder(), |sim| sim.partition_one_way("client", "server")).len(), 0);
    assert_eq!(
        arrivals(Sim::builder(), |sim| sim.partition_one_way("server", "client")).len(),
        1000
    );
}

#[test]
fn a_broadcast_reaches_every_host_and_a_closed_port_refuses() -> io::Result<()> {
    let mut sim = Sim::new(1);
    for name in ["one", "two"] {
        sim.client(name, |io| async move {
            assert_eq!(&*UdpSocket::bind(&io, any(67))?.recv_from().await?.0, b"all");
            Ok(())
        });
    }
    let closed = (sim.address("one"), 68).into();
    sim.client("sender", move |io| async move {
        let socket = UdpSocket::bind(&io, any(0))?;
        socket.set_broadcast(true)?;
        socket.send_to("all", ([255; 4], 67).into()).await?;
        socket.connect(closed)?;
        socket.send("anyone").await?;
        assert_eq!(socket.recv_from().await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        Ok(())
    });
    sim.run()
}
