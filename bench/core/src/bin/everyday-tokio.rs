//! Everyday servers on tokio's current-thread runtime, each with the buffering that its users add.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bench_core::everyday::*;
use bench_core::{Echo, READ_SIZE, timed};
use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio::sync::mpsc;
use tokio::time::timeout;

fn main() {
    bench_core::main(serve, micro);
}

fn as_task(future: impl Future<Output = ()> + Send + 'static) {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(future)).unwrap();
}

fn serve(settings: Echo) {
    as_task(async move {
        let listener = settings.listener();
        listener.set_nonblocking(true).unwrap();
        let listener = TcpListener::from_std(listener).unwrap();
        let (room, table) = (Arc::default(), Arc::default());
        loop {
            let Ok((stream, _)) = listener.accept().await else { continue };
            match settings.variant.as_str() {
                "pipeline" => tokio::spawn(pipeline(stream)),
                "fan_out" => tokio::spawn(fan_out(stream, Arc::clone(&room))),
                "deadline" => tokio::spawn(echo_with_deadlines(stream)),
                "proxy" => tokio::spawn(proxy(stream)),
                "redis" => tokio::spawn(get_and_set(stream, Arc::clone(&table))),
                other => panic!("there is no variant {other}"),
            };
        }
    })
}

async fn pipeline(mut stream: TcpStream) -> io::Result<()> {
    let (reader, writer) = stream.split();
    let (mut reader, mut writer) = (BufReader::new(reader), BufWriter::new(writer));
    let mut frame = [0; FRAME];
    loop {
        reader.read_exact(&mut frame[..HEADER]).await?;
        reader.read_exact(&mut frame[HEADER..]).await?;
        writer.write_all(&frame).await?;
        if reader.buffer().is_empty() {
            writer.flush().await?;
        }
    }
}

async fn fan_out(stream: TcpStream, room: Arc<Mutex<Vec<mpsc::Sender<Bytes>>>>) -> io::Result<()> {
    let ((reader, writer), (sender, mut messages)) = (stream.into_split(), mpsc::channel(4096));
    room.lock().unwrap().push(sender);
    tokio::spawn(async move {
        let mut writer = BufWriter::new(writer);
        while let Some(message) = messages.recv().await {
            writer.write_all(&message).await?;
            if messages.is_empty() {
                writer.flush().await?;
            }
        }
        io::Result::Ok(())
    });
    let mut reader = BufReader::new(reader);
    loop {
        let mut message = vec![0; FRAME];
        reader.read_exact(&mut message).await?;
        let message = Bytes::from(message);
        room.lock().unwrap().retain(|listener| listener.try_send(message.clone()).is_ok());
    }
}

async fn echo_with_deadlines(mut stream: TcpStream) -> io::Result<()> {
    const PATIENCE: Duration = Duration::from_secs(30);
    let mut message = Vec::with_capacity(READ_SIZE);
    while timeout(PATIENCE, stream.read_buf(&mut message)).await?? != 0 {
        timeout(PATIENCE, stream.write_all(&message)).await??;
        message.clear();
    }
    Ok(())
}

async fn proxy(mut near: TcpStream) -> io::Result<()> {
    let mut far = TcpStream::connect(upstream()).await?;
    far.set_nodelay(true)?;
    tokio::io::copy_bidirectional_with_sizes(&mut near, &mut far, READ_SIZE, READ_SIZE)
        .await
        .map(drop)
}

async fn get_and_set(mut stream: TcpStream, table: Arc<Table>) -> io::Result<()> {
    let (reader, writer) = stream.split();
    let (mut reader, mut writer) = (BufReader::new(reader), BufWriter::new(writer));
    let (mut line, mut words, mut reply) = (Vec::new(), Vec::<Vec<u8>>::new(), Vec::new());
    loop {
        line.clear();
        if reader.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        words.resize(count_in(&line), Vec::new());
        for word in &mut words {
            line.clear();
            reader.read_until(b'\n', &mut line).await?;
            word.resize(count_in(&line) + 2, 0);
            reader.read_exact(word).await?;
        }
        table.answer(&words, &mut reply);
        writer.write_all(&reply).await?;
        if reader.buffer().is_empty() {
            writer.flush().await?;
        }
    }
}

fn micro(name: &str, count: usize) -> Option<f64> {
    match name {
        // This one needs no runtime.
        "append" => bench_core::cpu_timed(count, || {
            let mut file = tempfile::tempfile().unwrap();
            (0..count).for_each(|_| file.write_all(&RECORD).unwrap());
        }),
        "awaited" => timed(count, || {
            as_task(async move {
                for number in 0..count {
                    assert_eq!(tokio::spawn(async move { number }).await.unwrap(), number);
                }
            })
        }),
        _ => None,
    }
}
