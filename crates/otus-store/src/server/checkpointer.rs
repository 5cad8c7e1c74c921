//! The thread on which the tree takes the logged writes, so that no write has to wait for that.

use crate::storage::Storage;
use otus::sync::Event;
use otus::{Executor, Handle, time};
use std::io;
use std::sync::Arc;
use std::time::Duration;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Checkpointer {
    storage: Arc<Storage>,
    due: Event,
}

impl Checkpointer {
    /// Works on `context`, whose thread it blocks.
    pub(super) fn start(context: &Handle, storage: Arc<Storage>) -> Self {
        let this = Self { storage, due: Event::new() };
        this.nudge();
        context.spawn(this.clone().run(context.clone()));
        this
    }

    /// Starts a checkpoint if one is due. Whoever logs writes calls this afterwards.
    pub(super) fn nudge(&self) {
        if self.storage.is_checkpoint_due() {
            self.due.set();
        }
    }

    async fn run(self, context: Handle) -> io::Result<()> {
        loop {
            self.due.wait().await?;
            if let Err(error) = self.storage.checkpoint() {
                tracing::error!("a checkpoint failed: {error}");
                time::sleep(&context, PAUSE_AFTER_FAILURE).await?;
            }
            self.due.reset();
            self.nudge();
        }
    }
}
