//! Lending an object's descriptor.

use std::io::{self, Write};

use otus::fs::File;
use otus::net::{TcpListener, TcpSocket, UdpSocket};
use otus::{is_cancelled, pipe};
use socket2::SockRef;

use crate::support::*;

/// Sets an option through the loan, and reads it back through the object.
macro_rules! assert_lends {
    ($($socket:expr),*) => {$(
        let socket = $socket;
        socket.with_descriptor(|lent| SockRef::from(&lent).set_ttl_v4(42)).unwrap();
        assert_eq!(socket.ttl().unwrap(), 42);
    )*};
}

#[test]
fn an_option_that_is_set_through_a_loan_is_the_sockets_own() {
    on_every_context(|ctx| {
        assert_lends!(
            with_peer(&ctx).0,
            TcpListener::bind(&ctx, loopback()).unwrap(),
            TcpSocket::for_address(loopback()).unwrap(),
            UdpSocket::bind(&ctx, loopback()).unwrap()
        );
    });
}

#[test]
fn a_loan_disturbs_no_read_and_passes_its_error_on() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        let reads = [started(stream.recv()), started(reader.recv())];
        ctx.poll();
        let error = stream.with_descriptor(|_| Err::<(), _>(io::Error::other("mine"))).unwrap_err();
        assert_eq!(error.to_string(), "mine");
        reader.with_descriptor(|_| Ok(())).unwrap();
        peer.write_all(b"x").unwrap();
        ctx.block_on(writer.write_all("x")).unwrap();
        for read in reads {
            assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), b"x");
        }
    });
}

#[test]
fn a_loan_stays_valid_through_a_close_and_none_is_made_after_it() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let address = stream.with_descriptor(|lent| {
            stream.close();
            ctx.block_on(stream.closed())?;
            let _takes_a_free_number = std_pair();
            SockRef::from(&lent).peer_addr()
        });
        assert_eq!(address.unwrap().as_socket(), peer.local_addr().ok());
        assert_eq!(read_to_end(peer).unwrap(), b"");
        assert!(is_cancelled(&stream.with_descriptor(|_| Ok(())).unwrap_err()));

        let file = File::from_std(&ctx, tempfile::tempfile().unwrap()).unwrap();
        ctx.block_on(file.write_all("abc")).unwrap();
        let metadata = file.with_descriptor(|lent| {
            file.close();
            std::fs::File::from(lent.try_clone_to_owned()?).metadata()
        });
        assert_eq!(metadata.unwrap().len(), 3);
        assert!(is_cancelled(&file.with_descriptor(|_| Ok(())).unwrap_err()));
    });
}

#[cfg(unix)]
#[test]
fn a_port_takes_an_ioctl() {
    use otus::serial::{SerialPort, Settings};
    use rustix::termios::{Winsize, tcgetwinsize, tcsetwinsize};

    on_every_context(|ctx| {
        let (master, path) = crate::devices::pty();
        let port = SerialPort::open(&ctx, path, Settings::new(9600)).unwrap();
        let size = Winsize { ws_row: 24, ws_col: 132, ws_xpixel: 0, ws_ypixel: 0 };
        port.with_descriptor(|lent| Ok(tcsetwinsize(lent, size)?)).unwrap();
        let master = pipe::Device::adopt(&ctx, master).unwrap();
        assert_eq!(master.with_descriptor(|lent| Ok(tcgetwinsize(lent)?)).unwrap().ws_col, 132);
    });
}

/// On Windows a lock is an overlapped call, and so sends a packet to the context's port.
#[test]
fn a_lock_that_is_taken_through_a_loan_disturbs_nothing() {
    on_every_context(|ctx| {
        let folder = tempfile::tempdir().unwrap();
        let file = ctx.block_on(File::create(&ctx, folder.path().join("locked"))).unwrap();
        file.with_descriptor(|lent| std::fs::File::from(lent.try_clone_to_owned()?).lock())
            .unwrap();
        ctx.poll();
        assert_eq!(ctx.block_on(file.write_all("abc")).unwrap().0, 3);
    });
}

/// Wine sends no packet for a lock, and does for this.
#[test]
#[cfg(windows)]
#[allow(unsafe_code)]
fn the_packet_of_a_write_through_a_loan_is_ignored() {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Storage::FileSystem::WriteFile;
    use windows_sys::Win32::System::IO::{GetOverlappedResult, OVERLAPPED};

    on_every_context(|ctx| {
        let folder = tempfile::tempdir().unwrap();
        let file = ctx.block_on(File::create(&ctx, folder.path().join("written"))).unwrap();
        let (mut overlapped, mut count) = (OVERLAPPED::default(), 0);
        // SAFETY: the handle is open, and the request has ended when the second call returns.
        let mut write = |handle| unsafe {
            WriteFile(handle, b"abc".as_ptr(), 3, std::ptr::null_mut(), &raw mut overlapped);
            GetOverlappedResult(handle, &raw const overlapped, &raw mut count, 1)
        };
        file.with_descriptor(|lent| Ok(write(lent.as_raw_handle()))).unwrap();
        ctx.poll();
        assert_eq!((count, ctx.block_on(file.write_all("de")).unwrap().0), (3, 2));
    });
}
