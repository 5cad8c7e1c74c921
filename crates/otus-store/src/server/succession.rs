//! A promoted mirror tells its former primary to take no more writes, however late that comes back.

use crate::storage::{MirrorSecret, Storage};
use crate::{CallError, Endpoint, Error};
use otus::tls::ClientConfig;
use otus::{Handle, time};
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// Both are well within the time for which a primary that starts waits for its mirrors.
const PAUSE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(1);

/// Time for the former primary to find out whether the mirror is still following.
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);

/// Tries until it has an answer, and may block its thread on the disk. If the former primary has
/// TLS, its certificate is checked with `authorities`, or else with the system's.
pub(super) async fn announce(
    context: Handle,
    storage: Arc<Storage>,
    authorities: Option<ClientConfig>,
) -> io::Result<()> {
    let notes = storage.notes();
    let (Some(former), Some(secret)) = (&notes.followed, notes.secret) else { return Ok(()) };
    let address = &former.address;
    let mut has_warned = false;
    loop {
        match tell(&context, address, former.has_tls, authorities.as_ref(), secret).await {
            Ok(Ok(())) => break tracing::info!("the former primary at {address} has stepped down"),
            Ok(Err(refusal)) => {
                break tracing::warn!("the server at {address} has not stepped down: {refusal}");
            }
            Err(error) if !has_warned => {
                tracing::warn!("cannot tell {address} yet that it was replaced: {error}");
                has_warned = true;
            }
            Err(_) => {}
        }
        time::sleep(&context, PAUSE).await?;
    }
    // If this fails, the next start asks again.
    _ = storage.change_notes(|notes| notes.followed = None);
    Ok(())
}

/// The inner result is the server's last word.
async fn tell(
    context: &Handle,
    address: &str,
    has_tls: bool,
    authorities: Option<&ClientConfig>,
    secret: MirrorSecret,
) -> io::Result<Result<(), Error>> {
    // Without TLS, this is how the mirror was allowed to reach it.
    let mut endpoint = Endpoint::new(address, "", "").allow_plain_text(true).timeout(PATIENCE);
    if has_tls {
        endpoint = endpoint.tls(&authorities.cloned().map_or_else(ClientConfig::new, Ok)?);
    }
    match endpoint.connect(context).await?.with_timeout(ANSWER_PATIENCE).replace(secret).await {
        Err(CallError::Service(refusal @ (Error::NotLoggedIn | Error::Interrupted(_)))) => {
            Ok(Err(refusal))
        }
        answer => Ok(Ok(answer?)),
    }
}
