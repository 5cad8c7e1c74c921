//! A game's 60 Hz loop that owns its thread, and calls `poll` once a frame for I/O and timers.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{net, thread};

use otus::net::TcpListener;
use otus::{LocalContext, time};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);

#[derive(Default)]
struct World {
    moves: Vec<u8>,
    player_left: bool,
    bell_rang: bool,
}

async fn take_moves(listener: TcpListener, world: Rc<RefCell<World>>) -> io::Result<()> {
    let (player, _peer) = listener.accept().await?;
    while let Some(moves) = player.recv().await? {
        world.borrow_mut().moves.extend_from_slice(&moves);
    }
    world.borrow_mut().player_left = true;
    Ok(())
}

fn main() -> io::Result<()> {
    let ctx = LocalContext::new()?;
    // Without a guard, the first frame with nothing to wait for would stop the context.
    let _work = ctx.work_guard();
    let world = Rc::new(RefCell::new(World::default()));

    let listener = TcpListener::bind(&ctx, ([127, 0, 0, 1], 0).into())?;
    net::TcpStream::connect(listener.local_addr()?)?.write_all(b"up up down")?;
    ctx.spawn_local(take_moves(listener, world.clone()));
    let belfry = world.clone();
    ctx.submit_local(time::sleep(&ctx, 5 * FRAME), move |_| belfry.borrow_mut().bell_rang = true);

    let start = Instant::now();
    for frame in 1..=3600 {
        ctx.poll()?;
        let world = world.borrow();
        if world.player_left && world.bell_rang {
            assert_eq!(world.moves, b"up up down");
            println!("the moves arrived and the bell rang by frame {frame}");
            return Ok(());
        }
        thread::sleep((start + frame * FRAME).saturating_duration_since(Instant::now()));
    }
    Err(io::Error::other("nothing happened in a minute"))
}
