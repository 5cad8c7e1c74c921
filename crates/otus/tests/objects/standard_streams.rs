use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::process::{Command, Stdio};
use std::{env, fs};

use otus::{FutureExt, pipe};

use crate::pipes::all_of;
use crate::support::*;

/// Lets the child time out on `input`, and only then gives it a byte through `feed`.
fn feed_late(mut command: Command, input: impl Into<Stdio>, mut feed: impl Write) {
    let mut child =
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(said.any(|line| line.unwrap() == "timed out"));
    feed.write_all(b"x\n").unwrap();
    assert_passed(child.wait_with_output().unwrap());
}

#[test]
fn a_timed_out_read_of_standard_input_takes_nothing_and_changes_no_mode() {
    if is_child() {
        let contexts: Vec<_> = backends().iter().map(|&backend| shared(backend)).collect();
        let inputs: Vec<_> = contexts.iter().map(|ctx| pipe::stdin(ctx).unwrap()).collect();
        for (ctx, input) in contexts.iter().zip(&inputs) {
            let read = ctx.block_on(input.recv().cancel_after(10 * MS)).unwrap();
            assert_eq!(read.unwrap_err().kind(), ErrorKind::TimedOut);
            #[cfg(unix)]
            assert!(
                !rustix::fs::fcntl_getfl(io::stdin())
                    .unwrap()
                    .contains(rustix::fs::OFlags::NONBLOCK)
            );
            ctx.block_on(otus::time::sleep(ctx, 50 * MS)).unwrap().unwrap();
        }
        eprintln!("timed out");
        for ctx in &contexts {
            ctx.block_on(otus::time::sleep(ctx, 20 * MS)).unwrap().unwrap();
        }
        return watched("standard input".to_owned(), || {
            let mut byte = [0];
            io::stdin().read_exact(&mut byte).unwrap();
            assert_eq!(&byte, b"x");
        });
    }
    let (input, feed) = io::pipe().unwrap();
    feed_late(child_command(), input, feed);
    #[cfg(unix)]
    {
        let (input, feed) = std::os::unix::net::UnixStream::pair().unwrap();
        feed_late(child_command(), std::os::fd::OwnedFd::from(input), feed);
        let (master, path) = crate::devices::pty();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        feed_late(
            child_command(),
            rustix::fs::open(path, flags, rustix::fs::Mode::empty()).unwrap(),
            &master,
        );
    }
}

const SIZE: usize = 300_000;

fn launch(
    backend: otus::Backend,
    input: impl Into<Stdio>,
    output: impl Into<Stdio>,
) -> std::process::Child {
    let mut command = child_command();
    command.env("OTUS_BACKEND", backend.to_string());
    command.stdin(input).stdout(Stdio::null()).stderr(output).spawn().unwrap()
}

/// Writes to the child on one thread while reading from it on another.
fn assert_echoed(mut child: std::process::Child, mut feed: impl Write + Send, echo: impl Read) {
    std::thread::scope(|threads| {
        threads.spawn(move || feed.write_all(&pattern(SIZE)).unwrap());
        assert!(read_to_end(echo).unwrap() == pattern(SIZE));
    });
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_standard_streams_work_however_they_are_redirected() {
    if is_child() {
        return watched("the standard streams".to_owned(), || {
            let ctx = otus::IoContext::new().unwrap();
            let (input, output) = (pipe::stdin(&ctx).unwrap(), pipe::stderr(&ctx).unwrap());
            let bytes = ctx.block_on(all_of(&input)).unwrap();
            ctx.block_on(output.write_all(bytes)).unwrap().unwrap();
            ctx.block_on(output.shutdown()).unwrap().unwrap();
        });
    }
    for &backend in backends() {
        let ((input, feed), (echo, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
        assert_echoed(launch(backend, input, output), feed, echo);
        #[cfg(unix)]
        {
            use std::os::{fd::OwnedFd, unix::net::UnixStream};
            let ((input, feed), (echo, output)) =
                (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
            assert_echoed(launch(backend, OwnedFd::from(input), OwnedFd::from(output)), feed, echo);
        }

        let [from, to] =
            [(); 2].map(|()| env::temp_dir().join(format!("otus-std-{:x}", fastrand::u64(..))));
        fs::write(&from, pattern(SIZE)).unwrap();
        let mut child =
            launch(backend, fs::File::open(&from).unwrap(), fs::File::create(&to).unwrap());
        assert!(child.wait().unwrap().success());
        assert!(fs::read(&to).unwrap() == pattern(SIZE));
        fs::remove_file(from).and(fs::remove_file(to)).unwrap();

        assert!(launch(backend, Stdio::null(), Stdio::null()).wait().unwrap().success());
    }
}

#[test]
fn a_process_ends_although_its_standard_input_stays_idle() {
    if is_child() {
        return on_every_context(|ctx| {
            let read = pipe::stdin(&ctx).unwrap();
            let error = ctx.block_on(read.recv().cancel_after(MS)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
        });
    }
    let (input, _silent) = io::pipe().unwrap();
    let mut command = child_command();
    watched("an idle pipe".to_owned(), move || {
        assert_passed(command.stdin(input).output().unwrap())
    });
    #[cfg(unix)]
    {
        let ((_master, input, _), mut command) = (crate::devices::impatient_pty(), child_command());
        watched("an idle terminal".to_owned(), move || {
            assert_passed(command.stdin(input).output().unwrap())
        });
    }
}

#[cfg(target_os = "linux")]
#[test]
fn standard_input_ends_if_it_is_a_fifo_whose_writer_has_already_gone() {
    use rustix::fs::{CWD, Mode, mkfifoat};

    if is_child() {
        return on_every_context(|ctx| {
            let rest = ctx.block_on(all_of(&pipe::stdin(&ctx).unwrap()));
            print!("{}", String::from_utf8(rest).unwrap());
        });
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fifo");
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    let input = std::thread::scope(|threads| {
        threads.spawn(|| fs::write(&path, "all of it").unwrap());
        fs::File::open(&path).unwrap()
    });
    let output = child_command().stdin(input).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("all of it"));
    assert_passed(output);
}

#[test]
fn every_handle_of_standard_input_goes_on_where_the_last_stopped() {
    if is_child() {
        let number = std::sync::atomic::AtomicUsize::new(0);
        return on_every_context(move |ctx| {
            let expect_next_line = |input: &pipe::PipeReader| {
                let (_, line) = ctx.block_on(input.read_until(Vec::new(), b'\n', 9)).unwrap();
                let expected = number.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                assert_eq!(line, format!("{expected}\n").as_bytes());
            };
            expect_next_line(&pipe::stdin(&ctx).unwrap());
            let [first, second] = [(); 2].map(|()| pipe::stdin(&ctx).unwrap());
            expect_next_line(&second);
            expect_next_line(&first);
            first.close();
            let last = pipe::stdin(&ctx).unwrap();
            expect_next_line(&last);
            drop(ctx);
        });
    }
    let (input, mut feed) = io::pipe().unwrap();
    let lines = String::from_iter((0..100).map(|number| format!("{number}\n")));
    feed.write_all(lines.as_bytes()).unwrap();
    drop(feed);
    assert_passed(child_command().stdin(input).output().unwrap());
}

#[test]
fn writes_through_several_handles_of_a_standard_stream_keep_their_order() {
    if is_child() {
        return watched("the standard streams".to_owned(), || {
            let ctx = otus::IoContext::new().unwrap();
            let bytes = ctx.block_on(all_of(&pipe::stdin(&ctx).unwrap())).unwrap();
            let write_parts = async {
                // Each is more than a pipe holds, so it is still going out when the next is queued.
                for part in bytes.chunks(SIZE / 3) {
                    pipe::stderr(&ctx).unwrap().queue(part.to_vec()).await.unwrap();
                }
                pipe::stderr(&ctx).unwrap().flush().await.unwrap();
            };
            ctx.block_on(write_parts).unwrap();
        });
    }
    for &backend in backends() {
        let ((input, feed), (echo, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
        assert_echoed(launch(backend, input, output), feed, echo);
    }
}
