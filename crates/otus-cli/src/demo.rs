//! `otus demo`.

use std::io::{self, Write};
use std::thread;

use anyhow::Result;
use otus::IoContext;

use crate::arguments::{Demo, Load};
use crate::{echo, load};

pub(crate) fn run(&Demo { seconds, backend }: &Demo) -> Result<()> {
    let ctx = backend.apply(IoContext::builder()).build()?;
    let listener = echo::listen(&ctx, ([127, 0, 0, 1], 0).into())?;
    let server = listener.local_addr()?;
    let mut out = io::stdout();
    writeln!(out, "Echo server on {server} with {}; loading it for {seconds:?}.", ctx.backend())?;
    if let Some(reason) = ctx.fallback_reason() {
        writeln!(out, "({reason})")?;
    }
    let report = thread::scope(|threads| {
        threads.spawn(|| ctx.block_on(echo::serve(listener.clone(), &[ctx.handle()])));
        let report = load::measure(&Load {
            server,
            connections: 64,
            size: 64,
            seconds,
            json: false,
            backend,
        });
        listener.close();
        report
    })?;
    Ok(writeln!(out, "{report}")?)
}
