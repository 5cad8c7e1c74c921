//! The service registry: one instance of a type for each context.

use std::any::{self, Any, TypeId};
use std::sync::{Arc, Condvar};
use std::thread::{self, ThreadId};
use std::{io, iter, mem};

use crate::base::error::Abort;
use crate::base::mutex::{Mutex, unpoisoned};
use crate::base::unwind::{catch, for_all};
use crate::executor::Handle;

/// State of which a context has one instance, such as a cache or a connection pool.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
///
/// #[derive(Default)]
/// struct Requests(AtomicU64);
/// impl otus::Service for Requests {}
///
/// let ctx = otus::IoContext::new()?;
/// ctx.service(|_| Ok(Requests::default()))?.0.fetch_add(1, Relaxed);
/// assert_eq!(ctx.service(|_| Ok(Requests::default()))?.0.load(Relaxed), 1);
/// # std::io::Result::Ok(())
/// ```
pub trait Service: Any + Send + Sync {
    /// Called once as the context is dropped, latest service first: after its objects are closed,
    /// and before its tasks and handlers are dropped. Every service can still be looked up.
    fn shut_down(&self) {}
}

#[derive(Default)]
pub(super) struct Registry {
    state: Mutex<State>,
    creation_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// In the order in which their creation ended.
    services: Vec<Arc<dyn Service>>,
    being_created: Vec<(TypeId, ThreadId)>,
    /// The threads that wait for another's creation.
    awaited: Vec<(TypeId, ThreadId)>,
    closed: bool,
}

impl State {
    fn find<S: Service>(&self) -> Option<Arc<S>> {
        let found = self.services.iter().find(|service| (&***service as &dyn Any).is::<S>())?;
        (found.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    fn creator_of(&self, service: TypeId) -> Option<ThreadId> {
        self.being_created.iter().find(|(id, _)| *id == service).map(|&(_, creator)| creator)
    }

    /// Whether `thread` is creating `service`, or something that its creator is waiting for.
    fn is_held_up_by(&self, service: TypeId, thread: ThreadId) -> bool {
        let next = |creator: &ThreadId| {
            self.creator_of(self.awaited.iter().find(|(_, waiter)| waiter == creator)?.0)
        };
        iter::successors(self.creator_of(service), next).any(|creator| creator == thread)
    }
}

impl Handle {
    /// The context's `S`, which `create` makes if there is none yet. It may use other services.
    /// Other callers wait for it, and if it fails, the next of them tries.
    ///
    /// Fails with [`Deadlock`](io::ErrorKind::Deadlock) if creating `S` needs `S`.
    pub fn service<S: Service>(
        &self,
        create: impl FnOnce(&Handle) -> io::Result<S>,
    ) -> io::Result<Arc<S>> {
        let registry = Registry::of(self);
        let (id, thread) = (TypeId::of::<S>(), thread::current().id());
        let mut state = registry.state.lock();
        loop {
            if let Some(service) = state.find() {
                return Ok(service);
            } else if state.closed {
                return Err(Abort::ContextDropped.into());
            } else if state.creator_of(id).is_none() {
                break;
            } else if state.is_held_up_by(id, thread) {
                let cause = format!("the service {} needs itself", any::type_name::<S>());
                return Err(io::Error::new(io::ErrorKind::Deadlock, cause));
            }
            state.awaited.push((id, thread));
            state = unpoisoned(registry.creation_ended.wait(state));
            state.awaited.retain(|&(_, waiter)| waiter != thread);
        }
        state.being_created.push((id, thread));
        drop(state);
        // Lets the other callers go on, however the creation ends.
        scopeguard::defer! {
            registry.state.lock().being_created.retain(|&(other, _)| other != id);
            registry.creation_ended.notify_all();
        }
        registry.insert(Arc::new(create(self)?))
    }

    /// Makes `service` the context's `S`. Fails with
    /// [`AlreadyExists`](io::ErrorKind::AlreadyExists) if it has one.
    pub fn add_service<S: Service>(&self, service: S) -> io::Result<Arc<S>> {
        let mut offered = Some(service);
        let kept = self.service(|_| Ok(offered.take().expect("a service is created once")))?;
        if offered.is_some() {
            let cause = format!("the context already has the service {}", any::type_name::<S>());
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, cause));
        }
        Ok(kept)
    }

    /// Whether the context has an `S`.
    pub fn has_service<S: Service>(&self) -> bool {
        self.find_service::<S>().is_some()
    }

    pub(super) fn find_service<S: Service>(&self) -> Option<Arc<S>> {
        Registry::of(self).state.lock().find()
    }
}

impl Registry {
    pub(super) fn of(handle: &Handle) -> &Self {
        let slot = handle.core.services.get_or_init(|| Box::new(Self::default()));
        slot.downcast_ref().expect("only the registry uses this slot")
    }

    fn insert<S: Service>(&self, service: Arc<S>) -> io::Result<Arc<S>> {
        let mut state = self.state.lock();
        if state.closed {
            drop(state);
            service.shut_down();
            return Err(Abort::ContextDropped.into());
        }
        state.services.push(service.clone());
        Ok(service)
    }

    /// Shuts the services down, calls `drop_handlers`, and lets go of the services. A panic
    /// skips none of that.
    pub(super) fn close(&self, drop_handlers: impl FnOnce()) {
        let mut state = self.state.lock();
        state.closed = true;
        let services = state.services.clone();
        drop(state);
        let shut_down =
            catch(|| for_all(services.into_iter().rev(), |service| service.shut_down()));
        let outcome = shut_down.and(catch(drop_handlers));
        let services = mem::take(&mut self.state.lock().services);
        if let Err(panic) = outcome.and(catch(|| for_all(services.into_iter().rev(), drop)))
            && !thread::panicking()
        {
            panic.resume();
        }
    }
}
