//! One seed gives one run, and a program that spoils that is caught.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::time::Duration;

use otus::fs::{self, File};
use otus::net::UdpSocket;
use otus::sim::{Builder, Sim};
use otus::{Executor, FutureExt, Handle, ThreadPool, time};

use crate::rig::*;
use crate::support::{assert_passed, child_command, is_child};

async fn worker(io: Handle, neighbour: std::net::SocketAddr) -> io::Result<()> {
    let (pool, socket) = (ThreadPool::new(2)?, UdpSocket::bind(&io, any(9))?);
    fs::create_dir_all(&io, "a/b").await?;
    let file = File::options().append(true).create(true).open(&io, "a/b/log").await?;
    for _ in 0..20 {
        let number = pool.call(|| 6 * 7).await? + io.random() % 1000;
        socket.send_to(number.to_string(), neighbour).await?;
        if let Ok((datagram, _)) = socket.recv_from().cancel_after(3 * MS).await {
            _ = file.write_all(datagram).await;
            _ = file.sync_data().await;
        }
        let copy = async {
            let stream = connect(&io).await?;
            stream.queue(pattern(70_000)).await?;
            Ok::<_, io::Error>(stream.read_exact(Vec::new(), 70_000).await?)
        };
        _ = copy.cancel_after(20 * MS).await;
    }
    Ok(())
}

/// Uses every part of the simulator, and every fault.
fn busy(sim: &mut Sim) -> io::Result<()> {
    sim.host("server", echo_server);
    let neighbour = |host: u8| ([10, 0, 0, host], 9).into();
    sim.host("one", move |io| worker(io, neighbour(3)));
    sim.client("two", move |io| worker(io, neighbour(2)));
    for fault in 0..6 {
        let calm = Duration::from_micros(sim.random(0..30_000));
        sim.run_for(calm)?;
        match fault {
            0 => sim.restart("one"),
            1 => sim.partition("two", "server"),
            2 => sim.pause("one"),
            3 => sim.repair("two", "server"),
            4 => sim.resume("one"),
            _ => sim.restart("server"),
        }
    }
    sim.run()
}

fn faulty() -> Builder {
    let network = Sim::builder().bandwidth(50_000_000).datagram_loss(0.1).datagram_duplication(0.1);
    network.disk_error_rate(0.05).threads(2)
}

fn fingerprint(settings: &Builder, seed: u64) -> u64 {
    let mut sim = settings.build(seed);
    busy(&mut sim).unwrap();
    sim.fingerprint()
}

#[test]
fn each_seed_has_a_fingerprint_of_its_own_whether_or_not_the_run_is_recorded() {
    let all = |settings| Vec::from_iter((0..5).map(|seed| fingerprint(&settings, seed)));
    let fingerprints = all(faulty());
    assert_eq!(fingerprints, all(faulty().record()));
    assert_eq!(BTreeSet::from_iter(fingerprints).len(), 5);
}

/// With `--nocapture`, this also shows a figure to compare between builds and platforms.
#[test]
fn another_process_gets_the_same_fingerprint() {
    let all = (0..3).fold(0, |all, seed| all ^ fingerprint(&faulty(), seed));
    let line = format!("fingerprint {all:016x}");
    println!("{line}");
    if !is_child() {
        let output = child_command().output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(&line));
        assert_passed(output);
    }
}

#[test]
fn the_variable_replays_one_seed() {
    if !is_child() {
        return assert_passed(child_command().env("OTUS_SIM_SEED", " 5000 ").output().unwrap());
    }
    let mut seeds = Vec::new();
    on_seeds(100, |sim| {
        seeds.push(sim.seed());
        Ok(())
    });
    assert_eq!(seeds, [5000]);
}

#[test]
fn the_check_passes_a_program_that_replays_and_points_at_the_randomness_of_one_that_does_not() {
    faulty().check_replay(1, busy).unwrap();
    let wayward = |sim: &mut Sim| {
        sim.client("owl", |io| async move {
            time::sleep(&io, SECOND).await?;
            let salt = RandomState::new().hash_one(()).to_le_bytes().to_vec();
            Ok(File::create(&io, "salt").await?.write_all(salt).await.map(drop)?)
        });
        sim.run()
    };
    let report = Sim::builder().check_replay(1, wayward).unwrap_err().to_string();
    assert!(report.starts_with("seed 1 does not replay"), "{report}");
    assert_eq!(report.matches(r#"s on "owl": write salt at 0: 8 bytes"#).count(), 2, "{report}");
    Sim::builder().ignore_contents().check_replay(1, wayward).unwrap();
}

#[cfg(all(feature = "hyper", feature = "_tls"))]
#[test]
fn https_replays_though_its_keys_and_its_dates_are_real() {
    use otus::compat::hyper::Server;
    use otus::net::TcpListener;
    use otus::tls::{ClientConfig, Identity, Roots, ServerConfig, TlsStream};

    // The signatures of other kinds of key vary in length.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let params = rcgen::CertificateParams::new(["server".to_owned()]).unwrap();
    let certificate = params.self_signed(&key).unwrap().pem();
    let test = |sim: &mut Sim| {
        let identity = Identity::from_pem(&certificate, key.serialize_pem())?;
        let server = ServerConfig::builder(identity).build()?;
        let client = ClientConfig::builder().roots(Roots::from_pem(&certificate)?).build()?;
        sim.client("server", |io| async move {
            let stream = TcpListener::bind(&io, any(80))?.accept().await?.0;
            let app = axum::Router::new().route("/", axum::routing::get(async || "hoot"));
            Server::new(&io)
                .serve_connection(TlsStream::accept(&io, &server, stream).await?, app)
                .await
        });
        sim.client("client", |io| async move {
            let stream = TlsStream::connect(&io, &client, "server", connect(&io).await?).await?;
            stream.write_all("GET / HTTP/1.0\r\n\r\n").await?;
            let (_, reply) =
                otus::io::ReadStreamExt::read_to_end(&stream, Vec::new(), 1000).await?;
            let reply = String::from_utf8(reply).unwrap();
            assert!(reply.ends_with("hoot") && !reply.contains("date:"), "{reply}");
            Ok(())
        });
        sim.run()
    };
    (0..10).for_each(|seed| Sim::builder().check_replay(seed, test).unwrap());
}

#[test]
fn a_timeline_has_a_track_for_each_host_and_keeps_text_as_text() -> io::Result<()> {
    let mut sim = Sim::builder().record().build(1);
    sim.host("server", echo_server);
    sim.client("a \"client\"\n", |io| async move { ping(&connect(&io).await?, "hoot\"").await });
    sim.run()?;
    let mut json = Vec::new();
    sim.write_timeline(&mut json)?;
    let events: Vec<serde_json::Value> = serde_json::from_slice(&json)?;
    let details = |name: &str, field: &str| {
        let named = events.iter().filter(|event| event["name"] == name);
        Vec::from_iter(
            named.map(|it| (it["pid"].as_u64().unwrap(), it["args"][field].as_str().unwrap())),
        )
    };
    assert_eq!(details("process_name", "name"), [(1, "server"), (2, "a \"client\"\n")]);
    assert_eq!(
        details("send", "detail")[0],
        (2, r#"10.0.0.2:32768 to 10.0.0.1:80: 5 bytes "hoot\"""#)
    );
    assert_eq!(Sim::new(1).write_timeline(io::sink()).unwrap_err().kind(), ErrorKind::InvalidInput);
    Ok(())
}
