//! Ctrl-C and SIGTERM: the first asks the command to stop, and the second ends it at once.

use std::sync::OnceLock;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::domain::error::Error;
use crate::job::Stop;

/// What a shell reports of a process that Ctrl-C has killed.
const KILLED: i32 = 130;

/// Signals belong to the process, so it has one listener.
static LISTENER: OnceLock<Interrupt> = OnceLock::new();

#[derive(Clone)]
pub struct Interrupt {
    /// Due once a signal has come.
    pub stop: Stop,
    came: watch::Receiver<bool>,
}

impl Interrupt {
    /// From here on the first signal no longer ends the process.
    pub fn listen() -> Result<Self, Error> {
        if let Some(listener) = LISTENER.get() {
            return Ok(listener.clone());
        }
        let listen = |kind| signal(kind).map_err(|error| Error::Failed(format!("cannot listen for Ctrl-C: {error}")));
        let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let (stop, (tell, came)) = (Stop::default(), watch::channel(false));
        let shared = stop.clone();
        tokio::spawn(async move {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            shared.request();
            tracing::info!("stopping after the requests under way; press Ctrl-C again to end at once");
            tell.send_replace(true);
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            std::process::exit(KILLED);
        });
        Ok(LISTENER.get_or_init(|| Self { stop, came }).clone())
    }

    pub fn has_come(&self) -> bool {
        *self.came.borrow()
    }

    /// Returns once a signal has come.
    pub async fn wait(&self) {
        drop(self.came.clone().wait_for(|&came| came).await);
    }
}
