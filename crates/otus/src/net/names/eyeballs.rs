//! Happy Eyeballs (RFC 8305): staggered attempts on addresses that are still coming in.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::Answer;
use super::any::unless_cancelled;
use crate::executor::Handle;
use crate::net::{Connect, TcpStream};
use crate::time::{Sleep, sleep};

const RESOLUTION_DELAY: Duration = Duration::from_millis(50);
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Indices of the families.
const V6: usize = 0;
const V4: usize = 1;

pub(super) struct Race {
    handle: Handle,
    answers: [Option<Answer<Vec<SocketAddr>>>; 2],
    untried: [VecDeque<SocketAddr>; 2],
    /// The family whose turn it is.
    turn: usize,
    attempts: Vec<Connect>,
    has_begun: bool,
    /// No attempt starts until this ends.
    delay: Option<Sleep>,
    error: Option<io::Error>,
}

impl Race {
    /// `answers` are IPv6's, then IPv4's.
    pub(super) fn new(handle: &Handle, answers: [Answer<Vec<SocketAddr>>; 2]) -> Self {
        Self {
            handle: handle.clone(),
            answers: answers.map(Some),
            untried: Default::default(),
            turn: V6,
            attempts: Vec::new(),
            has_begun: false,
            delay: None,
            error: None,
        }
    }

    fn collect_answers(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        for family in [V6, V4] {
            let Some(answer) = &mut self.answers[family] else { continue };
            let Poll::Ready(result) = answer.as_mut().poll(cx) else { continue };
            self.answers[family] = None;
            if !self.has_begun {
                let waits_for_v6 = result.is_ok() && self.answers[V6].is_some();
                self.delay = waits_for_v6.then(|| sleep(&self.handle, RESOLUTION_DELAY));
            }
            match result {
                Ok(addresses) => self.untried[family] = addresses.into(),
                Err(error) => {
                    let error = unless_cancelled(&self.handle, error)?;
                    // That one family has no address says least of all.
                    self.error.take_if(|known| known.kind() == io::ErrorKind::NotFound);
                    self.error.get_or_insert(error);
                }
            }
        }
        Ok(())
    }

    fn find_winner(&mut self, cx: &mut Context<'_>) -> io::Result<Option<TcpStream>> {
        let mut index = 0;
        while let Some(attempt) = self.attempts.get_mut(index) {
            match Pin::new(attempt).poll(cx) {
                Poll::Pending => index += 1,
                Poll::Ready(Ok(stream)) => return Ok(Some(stream)),
                Poll::Ready(Err(error)) => {
                    self.error = Some(unless_cancelled(&self.handle, error)?);
                    drop(self.attempts.remove(index));
                    self.delay = None;
                }
            }
        }
        Ok(None)
    }

    fn next_address(&mut self) -> Option<SocketAddr> {
        let family = if self.untried[self.turn].is_empty() { 1 - self.turn } else { self.turn };
        self.untried[family].pop_front().inspect(|_| self.turn = 1 - family)
    }
}

impl Future for Race {
    type Output = io::Result<TcpStream>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = &mut *self;
        loop {
            if let Some(stream) = this.find_winner(cx)? {
                return Poll::Ready(Ok(stream));
            }
            this.collect_answers(cx)?;
            if let Some(delay) = &mut this.delay {
                std::task::ready!(Pin::new(delay).poll(cx))?;
                this.delay = None;
            }
            let Some(address) = this.next_address() else { break };
            this.attempts.push(TcpStream::connect(&this.handle, address));
            this.has_begun = true;
            this.delay = Some(sleep(&this.handle, ATTEMPT_DELAY));
        }
        let is_lost = this.attempts.is_empty() && this.answers.iter().all(Option::is_none);
        this.error.take_if(|_| is_lost).map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
    }
}
