//! `otus-store serve`.

use crate::arguments::{Reach, Settings};
use crate::input::{PASSWORD_VARIABLE, check_new_password, variable};
use anyhow::{Result, ensure};
use otus::LocalContext;
use otus::signal::{Signal, SignalSet};
use otus::tls::{Identity, ServerConfig};
use otus_store::{Server, ServerBuilder, generate_password};
use std::io::{self, Write};
use std::time::Duration;

const GRACE: Duration = Duration::from_secs(10);

pub(crate) fn run(settings: Settings, reach: &Reach) -> Result<()> {
    let ctx = LocalContext::new()?;
    let signals = SignalSet::termination(&ctx)?;
    // On Windows it means that the console is closing.
    if cfg!(unix) {
        signals.add(Signal::HANGUP)?;
    }
    // Captured, it makes a write past the limit on file size fail, instead of ending the process.
    #[cfg(unix)]
    let _file_size = SignalSet::new(&ctx, [Signal::from_raw(libc::SIGXFSZ)])?;

    let server = configure(&settings, reach)?.start(first_password)?;
    writeln!(io::stdout(), "listening on {}", server.local_addr())?;

    while ctx.block_on(signals.wait())?? == Signal::HANGUP && cfg!(unix) {
        reload(&server, &settings, reach);
    }
    // Now a second signal ends the process at once, unless it only asks for a reload.
    #[cfg(unix)]
    let _hangup = SignalSet::new(&ctx, [Signal::HANGUP])?;
    drop(signals);
    tracing::info!("answering the last calls");
    Ok(server.shutdown(GRACE)?)
}

/// Reads the certificate files again. Where that fails, what was read before stays in use.
fn reload(server: &Server, settings: &Settings, reach: &Reach) {
    match tls_config(settings) {
        Ok(Some(config)) => {
            server.set_tls(&config);
            tracing::info!("reloaded the certificate and its key");
        }
        Ok(None) => tracing::info!("there is no certificate to reload"),
        Err(error) => tracing::error!("keeping the old certificate: {error:#}"),
    }
    match settings.mirror_of.as_ref().map(|primary| reach.endpoint(primary)) {
        Some(Ok(primary)) => server.set_primary(primary),
        Some(Err(error)) => tracing::error!("keeping the old authorities: {error:#}"),
        None => {}
    }
}

fn tls_config(settings: &Settings) -> Result<Option<ServerConfig>> {
    let Some((cert, key)) = settings.cert.as_ref().zip(settings.key.as_ref()) else {
        return Ok(None);
    };
    Ok(Some(ServerConfig::new(Identity::from_pem_files(cert, key)?)?))
}

fn configure(settings: &Settings, reach: &Reach) -> Result<ServerBuilder> {
    ensure!(reach.server.is_none(), "--server is for clients: use --listen or --mirror-of");
    let mut builder = Server::builder(&settings.data)
        .listen(settings.listen)
        .distant(settings.distant)
        .allow_plain_text(reach.allow_plain_text);
    if let Some(primary) = &settings.mirror_of {
        builder = builder.mirror_of(reach.endpoint(primary)?);
    } else if reach.tls || reach.ca.is_some() {
        ensure!(
            settings.cert.is_some(),
            "--tls and --ca are for reaching a primary: to serve over TLS, use --cert and --key"
        );
        if let Some(config) = reach.tls_config()? {
            builder = builder.former_primary_tls(&config);
        }
    }
    if let Some(timeout) = settings.mirror_timeout {
        builder = builder.mirror_timeout(timeout);
    }
    if let Some(config) = tls_config(settings)? {
        builder = builder.tls(&config);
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
        return check_new_password(password).map_err(io::Error::other);
    }
    let password = generate_password().map_err(io::Error::other)?;
    writeln!(io::stderr(), "the password of admin, shown only this once: {password}")?;
    Ok(password)
}
