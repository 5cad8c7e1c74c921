//! The mirror's half of mirroring: ask for an update, commit it, and ask again.

use super::checkpointer::Checkpointer;
use crate::storage::{Followed, Storage};
use crate::{CallError, Client, Endpoint, Error, PrimaryLink};
use otus::server::Connector;
use otus::{Executor, Handle, time};
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Time for the largest update on a slow link.
const PULL_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Receiver {
    context: Handle,
    storage: Arc<Storage>,
    checkpointer: Checkpointer,
    primary: Mutex<Endpoint>,
    introduction: Introduction,
    news: Mutex<News>,
}

/// What a mirror tells its primary about itself.
pub(super) struct Introduction {
    pub(super) port: u16,
    pub(super) is_distant: bool,
}

#[derive(Default)]
struct News {
    primary_sequence: u64,
    heard: Option<Instant>,
    full_copies: u64,
    error: Option<String>,
}

impl Receiver {
    /// Follows `primary` on `context`, whose thread it blocks, until that is dropped. No error
    /// stops it: the copy is still worth serving, and the right primary may come back.
    pub(super) fn start(
        context: &Handle,
        storage: Arc<Storage>,
        checkpointer: Checkpointer,
        primary: Endpoint,
        introduction: Introduction,
    ) -> Arc<Self> {
        let this = Arc::new(Self {
            context: context.clone(),
            storage,
            checkpointer,
            primary: Mutex::new(primary),
            introduction,
            news: Mutex::default(),
        });
        let (caller, reporter, follower) = (this.clone(), this.clone(), this.clone());
        let connector = Connector::new(context, move || caller.clone().join())
            .backoff(FIRST_PAUSE, LONGEST_PAUSE)
            .on_error(move |error| reporter.report(error));
        context.spawn(connector.serve(move |client| follower.clone().follow(client)));
        this
    }

    pub(super) fn set_primary(&self, primary: Endpoint) {
        *self.primary.lock().unwrap() = primary;
    }

    fn address(&self) -> String {
        self.primary.lock().unwrap().address().into()
    }

    pub(super) fn link(&self) -> PrimaryLink {
        let (position, news) = (self.storage.position(), self.news.lock().unwrap());
        PrimaryLink {
            address: self.address(),
            lag: news.primary_sequence.saturating_sub(position.sequence()),
            copying: position.is_copying(),
            silence: news
                .heard
                .map(|heard| time::now(&self.context).saturating_duration_since(heard)),
            error: news.error.clone(),
        }
    }

    pub(super) fn full_copies(&self) -> u64 {
        self.news.lock().unwrap().full_copies
    }

    /// The password is needed only the first time, so a later change to it locks no mirror out.
    async fn join(self: Arc<Self>) -> io::Result<Client> {
        let primary = self.primary.lock().unwrap().clone();
        let secret = self.storage.mirror_secret().map_err(io::Error::other)?;
        let client = primary.connect(&self.context).await?;
        let join = || client.join(secret, self.introduction.port, self.introduction.is_distant);
        match join().await {
            Err(CallError::Service(Error::NotLoggedIn)) => {
                primary.log_in(&client).await?;
                join().await?;
            }
            joined => joined?,
        }
        Ok(client)
    }

    /// Notes whom to tell if this mirror is promoted.
    fn remember_primary(&self) -> Result<(), Error> {
        let primary = self.primary.lock().unwrap().clone();
        let followed = Followed { address: primary.address().into(), has_tls: primary.has_tls() };
        self.storage.change_notes(|notes| notes.followed = Some(followed.clone()))
    }

    async fn follow(self: Arc<Self>, client: Client) -> io::Result<Infallible> {
        let client = client.with_timeout(PULL_TIMEOUT);
        let (mut is_announced, mut known_run) = (false, None);
        loop {
            let update = client.pull(self.storage.position()).await?;
            if !is_announced {
                self.remember_primary().map_err(io::Error::other)?;
            }
            if update.starts_copy() {
                tracing::info!("taking a full copy of {}", self.address());
            }
            {
                let mut news = self.news.lock().unwrap();
                news.primary_sequence = update.primary_sequence();
                news.heard = Some(time::now(&self.context));
                news.full_copies += u64::from(update.starts_copy());
            }
            let has_new_run =
                !update.is_empty() && known_run.replace(update.run()) != Some(update.run());
            let runs = if has_new_run { Some(client.runs().await?) } else { None };
            self.storage.apply_with(&update, runs.as_ref()).map_err(io::Error::other)?;
            self.checkpointer.nudge();
            self.news.lock().unwrap().error = None;
            if !is_announced && !self.storage.position().is_copying() {
                tracing::info!("following {}", self.address());
                is_announced = true;
            }
        }
    }

    /// Logs an error once, however often it repeats.
    fn report(&self, error: &io::Error) {
        let error = error.to_string();
        let before = self.news.lock().unwrap().error.replace(error.clone());
        if before.as_ref() != Some(&error) {
            tracing::error!("cannot follow {}: {error}", self.address());
        }
    }
}
