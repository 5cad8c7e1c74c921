//! Whatever calls, streams, timeouts, cancels and credit a client sends to a real server, each call
//! gets exactly one last reply, a stream's items come in order before that, and the connection ends.

#![no_main]

use bytes::Bytes;
use futures_util::future::join;
use libfuzzer_sys::fuzz_target;
use otus::net::{UnixListener, UnixStream};
use otus::server::Acceptor;
use otus::{Executor, IoContext};
use otus_rpc::__wire::{Control, Decoder, Frame, Header, Kind, encode_frame};
use otus_rpc::{ItemSender, Session};
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;
use tempfile::TempDir;

otus_rpc::service! {
    trait Mixed {
        type Error = String;

        1 => fn now();
        2 => async fn until_closing();
        3 => stream fn items(count: u8, kibibytes: u8) -> (u8, Bytes);
    }
    struct Client;
    struct BlockingClient;
}

struct Service;

impl Mixed for Service {
    type State = ();

    fn now(&self, _: &Session<()>) -> Result<(), String> {
        Ok(())
    }

    async fn until_closing(&self, session: &Session<()>) -> Result<(), String> {
        session.closing().await;
        Ok(())
    }

    async fn items(
        &self,
        _: &Session<()>,
        count: u8,
        kibibytes: u8,
        items: &mut ItemSender<(u8, Bytes)>,
    ) -> Result<(), String> {
        for number in 0..count {
            items.send((number, vec![0; usize::from(kibibytes) << 10].into())).await;
        }
        Ok(())
    }
}

static SERVER: LazyLock<(IoContext, TempDir)> = LazyLock::new(|| {
    let (ctx, folder) = (IoContext::new().unwrap(), tempfile::tempdir().unwrap());
    let listener = UnixListener::bind(&ctx, folder.path().join("socket")).unwrap();
    // The largest items are over the limit.
    let server = Service.into_server(&ctx).max_calls_in_flight(3).reply_limit(250 << 10);
    ctx.spawn(
        Acceptor::new(listener).serve(move |stream, client| server.serve(stream, client, ())),
    );
    (ctx, folder)
});

fuzz_target!(|steps: Vec<(u8, u8, u8)>| {
    let mut frames = Vec::new();
    // For each unanswered call, the number of its next item.
    let mut open = BTreeMap::new();
    for ((kind, a, b), id) in steps.into_iter().take(40).zip(1..) {
        let value = [0, 1, 1 << 20, u64::MAX - 1, u64::MAX][usize::from(b % 5)];
        match u16::from(kind % 7) {
            0 => Control::Timeout(Some(Duration::from_micros(value))).encode(&mut frames),
            4 => Control::Cancel(u32::from(a % 40)).encode(&mut frames),
            5 => Control::Credit(u32::from(a % 40), value).encode(&mut frames),
            message => {
                let header = Header::call(message, id);
                match message {
                    3 => encode_frame(&mut frames, header, &(a % 8, b), 2).unwrap(),
                    _ => encode_frame(&mut frames, header, &(), 0).unwrap(),
                }
                open.insert(id, 0);
            }
        }
    }
    for reply in exchange(frames) {
        let Header { kind, message_id, call_id, .. } = reply.header;
        let next = open.remove(&call_id).expect("a reply to a call that has ended");
        if (kind, message_id) == (Kind::Reply, 3)
            && let Some((number, _)) = reply.decode::<Option<(u8, &[u8])>>().unwrap()
        {
            assert_eq!(number, next);
            open.insert(call_id, next + 1);
        }
    }
    assert!(open.is_empty(), "unanswered: {open:?}");
});

fn exchange(frames: Vec<u8>) -> Vec<Frame> {
    let (ctx, folder) = &*SERVER;
    let talk = async {
        let stream = UnixStream::connect(ctx, folder.path().join("socket")).await.unwrap();
        let send = async {
            stream.write_all(frames).await.unwrap();
            stream.shutdown().await.unwrap();
        };
        let receive = async {
            let (mut decoder, mut replies) = (Decoder::default(), Vec::new());
            while let Some(chunk) = stream.recv().await.unwrap() {
                let mut chunk = chunk.into_bytes();
                replies.extend(std::iter::from_fn(|| decoder.decode(&mut chunk).unwrap()));
            }
            assert!(!decoder.is_mid_frame());
            replies
        };
        join(send, receive).await.1
    };
    ctx.block_on(talk).unwrap()
}
