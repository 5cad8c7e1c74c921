//! `otus-store serve`.

use crate::arguments::{PASSWORD_VARIABLE, Reach, Settings, variable};
use anyhow::{Result, ensure};
use otus::LocalContext;
use otus::signal::SignalSet;
use otus::tls::{Identity, ServerConfig};
use otus_store::{Server, ServerBuilder, generate_password};
use std::io::{self, Write};
use std::time::Duration;

const GRACE: Duration = Duration::from_secs(10);

pub(crate) fn run(settings: Settings, reach: &Reach) -> Result<()> {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let ctx = LocalContext::new()?;
    let termination = SignalSet::termination(&ctx)?;
    // Captured, it makes a write past the limit on file size fail, instead of ending the process.
    #[cfg(unix)]
    let _file_size = SignalSet::new(&ctx, [otus::signal::Signal::from_raw(libc::SIGXFSZ)])?;

    let is_exposed = settings.cert.is_none() && !settings.listen.ip().is_loopback();
    let server = configure(settings, reach)?.start(first_password)?;
    writeln!(io::stdout(), "listening on {}", server.local_addr())?;
    if is_exposed {
        tracing::warn!(
            "without --cert and --key, passwords and data cross the network unprotected"
        );
    }

    ctx.block_on(termination.wait())??;
    // Now a second signal ends the process at once.
    drop(termination);
    tracing::info!("answering the last calls");
    Ok(server.shutdown(GRACE)?)
}

fn configure(settings: Settings, reach: &Reach) -> Result<ServerBuilder> {
    ensure!(reach.server.is_none(), "--server is for clients: use --listen or --mirror-of");
    let mut builder = Server::builder(settings.data).listen(settings.listen);
    match settings.mirror_of {
        Some(primary) => builder = builder.mirror_of(reach.endpoint(&primary)?),
        None => ensure!(
            !reach.tls && reach.ca.is_none(),
            "--tls and --ca are for reaching a primary: to serve over TLS, use --cert and --key"
        ),
    }
    if let Some((cert, key)) = settings.cert.zip(settings.key) {
        builder = builder.tls(&ServerConfig::new(Identity::from_pem_files(cert, key)?)?);
    }
    if let Some(count) = settings.threads {
        builder = builder.threads(count.into());
    }
    if let Some(bytes) = settings.log_bytes {
        builder = builder.log_bytes(bytes);
    }
    Ok(builder)
}

/// A new password is shown before it is stored, so that no crash can leave an admin whose password
/// nobody has seen.
fn first_password() -> io::Result<String> {
    if let Some(password) = variable(PASSWORD_VARIABLE).map_err(io::Error::other)? {
        return Ok(password);
    }
    let password = generate_password().map_err(io::Error::other)?;
    writeln!(io::stderr(), "the password of admin, shown only this once: {password}")?;
    Ok(password)
}
