//! Seeing what is stuck: dumps, and reports of handlers that have not returned.

use std::future::pending;
use std::sync::mpsc;
use std::thread;

use otus::fs::File;
use otus::net::TcpStream;
use otus::sync::Event;
use otus::{Executor, Handle, IoContext, LocalContext, time};

use crate::support::*;

fn dump(io: &Handle) -> String {
    io.wait_for(io.dump()).unwrap().to_string()
}

/// The one line that has `text`.
#[track_caller]
fn line_with<'a>(dump: &'a str, text: &str) -> &'a str {
    let lines: Vec<_> = dump.lines().filter(|line| line.contains(text)).collect();
    assert_eq!(lines.len(), 1, "no single line has {text:?} in:\n{dump}");
    lines[0]
}

fn place(line: u32) -> String {
    format!("spawned at {}:{line}:", file!())
}

async fn listen(stream: TcpStream) {
    _ = stream.recv().await;
}

#[test]
fn a_task_is_shown_with_its_place_its_operation_and_its_peer() {
    on_every_context(|ctx| {
        let (stream, peer) = tcp_pair(&ctx);
        let (task, line) = (ctx.spawn(listen(stream)), line!());
        ctx.poll();
        let text = dump(&ctx);
        let shown = line_with(&text, "dumping::listen waits for io::Recv, for ");
        assert!(shown.contains(&place(line)), "{shown}");
        assert!(shown.contains(&format!(" to {};", peer.local_addr().unwrap())), "{shown}");
        drop(peer);
        ctx.block_on(task).unwrap();
        assert_eq!(dump(&ctx), "nothing is waiting");
    });
}

#[test]
fn tasks_that_are_alike_share_a_line() {
    on_every_context(|ctx| {
        let (event, io) = (Event::new(), ctx.handle());
        for index in 0..1000 {
            let (wait, sleep) = (event.wait(), time::sleep(&io, FOREVER));
            ctx.spawn(async move {
                match index % 10 {
                    0 => pending().await,
                    1 => futures_util::future::join(wait, sleep).await.0,
                    _ => wait.await,
                }
            });
        }
        while ctx.poll() > 0 {}
        let text = dump(&ctx);
        assert_eq!(text.lines().count(), 3, "{text}");
        line_with(&text, "(100 of them) waits for a wake from something that is not");
        line_with(&text, "(100 of them) waits for sync::EventWait or time::Sleep,");
        line_with(&text, "(800 of them) waits for sync::EventWait,");
    });
}

#[test]
fn a_stream_is_shown_with_its_queued_bytes() {
    on_every_context(|ctx| {
        let (stream, peer) = tcp_pair(&ctx);
        stream.set_send_buffer_size(4096).unwrap();
        ctx.block_on(stream.queue(vec![0; 32 << 20])).unwrap();
        let text = dump(&ctx);
        let shown = line_with(&text, &peer.local_addr().unwrap().to_string());
        let (bytes, _) = shown.split_once(" bytes are queued on ").unwrap();
        assert!((1 << 20..=32 << 20).contains(&bytes.parse().unwrap()), "{shown}");
    });
}

#[test]
fn a_write_that_waits_is_shown_with_its_peer() {
    on_every_context(|ctx| {
        let (stream, peer) = tcp_pair(&ctx);
        ctx.spawn(stream.write_all(vec![0; 64 << 20]));
        ctx.poll();
        let text = dump(&ctx);
        let shown = line_with(&text, "waits for io::Write,");
        assert!(shown.contains(&format!(" to {};", peer.local_addr().unwrap())), "{shown}");
    });
}

#[test]
fn a_file_is_shown_by_its_path() {
    let (ctx, folder) = (IoContext::new().unwrap(), tempfile::tempdir().unwrap());
    let io = ctx.handle();
    let work = async {
        let file = File::create(&io, folder.path().join("ledger")).await.unwrap();
        file.queue("hoot").await.unwrap();
        io.dump().await.to_string()
    };
    let text = ctx.block_on(work).unwrap();
    assert!(line_with(&text, "4 bytes are queued on the file ").ends_with("ledger\""), "{text}");
}

#[test]
fn a_task_that_waits_for_a_file_is_shown_with_its_path() {
    let (ctx, folder) = (IoContext::new().unwrap(), tempfile::tempdir().unwrap());
    let file = ctx.block_on(File::create(&ctx, folder.path().join("ledger"))).unwrap().unwrap();
    // The two tasks run in one batch, so the write cannot end between them.
    let (_writer, io) = (ctx.spawn(file.write_all_at("hoot", 0)), ctx.handle());
    let dumper = ctx.spawn(async move { io.dump().await.to_string() });
    let text = ctx.block_on(dumper).unwrap().unwrap();
    assert!(line_with(&text, "waits for fs::").contains("ledger\""), "{text}");
}

#[test]
fn a_dump_needs_no_help_from_a_thread_that_is_stuck() {
    let (ctx, (release, released)) = (LocalContext::new().unwrap(), mpsc::channel::<()>());
    let io = Handle::clone(&ctx);
    ctx.spawn(time::sleep(&ctx, FOREVER));
    let (stuck, line) = (ctx.spawn_local(async move { _ = released.recv() }), line!());
    let observer = thread::spawn(move || {
        let _release = release;
        let mut dumps = (0..6000).map(|_| (thread::sleep(10 * MS), dump(&io)).1);
        dumps.find(|text| text.contains("stuck") && text.contains(&place(line)))
    });
    ctx.block_on(stuck).unwrap().unwrap();
    let text = observer.join().unwrap().expect("no dump showed the stuck task");
    line_with(&text, "waits for time::Sleep");
}

#[test]
fn a_slow_task_is_reported_with_its_place_while_it_is_stuck_and_at_its_end() {
    let ((sender, reports), (release, released)) = (mpsc::channel(), mpsc::channel());
    let hook = move |slow: otus::SlowHandler| {
        if slow.spawned_at.is_some() {
            sender.send(slow).unwrap();
            _ = release.send(());
        }
    };
    let ctx = IoContext::builder().on_slow_handler(10 * MS, hook).build().unwrap();
    let (_task, line) = (ctx.spawn(async move { released.recv_timeout(PATIENCE) }), line!());
    ctx.run().unwrap();
    let reports: Vec<_> = reports.try_iter().collect();
    assert_eq!(Vec::from_iter(reports.iter().map(|slow| slow.is_stuck)), [true, false]);
    assert!(reports.iter().all(|slow| slow.to_string().contains(&place(line))), "{reports:?}");
}
