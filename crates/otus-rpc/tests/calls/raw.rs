//! A peer that sends whatever a test likes.

use bytes::Bytes;
use otus::Handle;
use otus::net::TcpStream;
use otus_rpc::__wire::{Control, Decoder, Frame, Header, decode_error_reply, encode_frame};
use otus_rpc::FaultCode;
use serde::Serialize;
use std::net::SocketAddr;

pub(crate) fn frame(header: Header, body: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_frame(&mut bytes, header, body, u32::MAX).unwrap();
    bytes
}

pub(crate) fn control(control: Control) -> Vec<u8> {
    let mut bytes = Vec::new();
    control.encode(&mut bytes);
    bytes
}

/// The call that an error reply answers, and its code.
pub(crate) fn refused(reply: Option<Frame>) -> (u32, FaultCode) {
    let reply = reply.unwrap();
    (reply.header.call_id, decode_error_reply::<()>(&reply).unwrap().fault.code())
}

pub(crate) struct Raw {
    pub(crate) stream: TcpStream,
    decoder: Decoder,
    undecoded: Bytes,
}

impl Raw {
    pub(crate) fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        Self { stream, decoder: Decoder::default(), undecoded: Bytes::new() }
    }

    pub(crate) async fn connect(handle: &Handle, address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(handle, address).await.unwrap())
    }

    pub(crate) async fn send(&self, bytes: impl Into<Vec<u8>>) {
        self.stream.write_all(bytes.into()).await.unwrap();
    }

    /// `None` at a clean end.
    pub(crate) async fn next(&mut self) -> Option<Frame> {
        loop {
            if let Some(frame) = self.decoder.decode(&mut self.undecoded).unwrap() {
                return Some(frame);
            }
            self.undecoded = self.stream.recv().await.unwrap()?.into_bytes();
        }
    }
}
