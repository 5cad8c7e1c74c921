//! What a test does to its hosts between two runs.

use super::builder::probability;
use super::kernel::world::World;
use super::sim::Sim;
use crate::signal::Signal;

impl Sim {
    /// Cuts a host's power, unless it is down already. Its tasks are dropped, and nothing that their
    /// destructors do reaches the network or the disk. Its peers hear nothing. Its disk keeps what was
    /// synced, and loses or tears the rest. A client that crashes has ended.
    #[track_caller]
    pub fn crash(&mut self, name: impl AsRef<str>) {
        self.end_process(self.find(name), World::crash);
    }

    /// Ends a host's process as `SIGKILL` would, and leaves its system running. Its tasks are dropped,
    /// and their destructors have no effect. The system closes its sockets, so peers hear at once, and
    /// its files keep all that was written, though a later [`crash`](Self::crash) can still lose that.
    #[track_caller]
    pub fn kill(&mut self, name: impl AsRef<str>) {
        self.end_process(self.find(name), World::kill);
    }

    /// Sends a signal to a host's process, if it has one. Each [`SignalSet`](crate::signal::SignalSet)
    /// there that has the signal gets it. If there is none, the signal does what it does by default on
    /// Linux, which for most is to [`kill`](Self::kill) the process.
    #[track_caller]
    pub fn signal(&mut self, name: impl AsRef<str>, signal: Signal) {
        let host = self.find(&name);
        let Some(process) = &self.hosts[host].process else { return };
        self.world.note(host, "signal", &signal);
        let is_caught = process.deliver_signal(signal.as_raw() as usize);
        match signal.as_raw() {
            #[cfg(unix)]
            libc::SIGCONT => self.resume(name),
            _ if is_caught => {}
            // A Rust program ignores SIGPIPE from its start.
            #[cfg(unix)]
            libc::SIGCHLD | libc::SIGPIPE | libc::SIGURG | libc::SIGWINCH => {}
            #[cfg(unix)]
            libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => self.pause(name),
            _ => self.kill(name),
        }
    }

    /// Starts a host's program again. A host that still has its process is [crashed](Self::crash)
    /// first, so to keep its power on, [`kill`](Self::kill) that. After a crash, the seed chooses whether
    /// the peers of old connections get a reset at once or only when they next send.
    ///
    /// # Panics
    /// If the host is a client.
    #[track_caller]
    pub fn restart(&mut self, name: impl AsRef<str>) {
        let host = self.find(&name);
        let Some(program) = self.hosts[host].program.clone() else {
            panic!("{:?} is a client, and only a host can be restarted", self.hosts[host].name)
        };
        if self.hosts[host].process.is_some() {
            self.crash(name);
        }
        self.start(host, move |io| program(io));
    }

    /// Stops a host's threads, as `SIGSTOP` or a suspended virtual machine would. Its clock goes on,
    /// and its system still takes connections and fills the sockets' buffers.
    #[track_caller]
    pub fn pause(&mut self, name: impl AsRef<str>) {
        self.world.set_paused(self.find(name), true);
    }

    /// Undoes [`pause`](Self::pause). A crash does so too.
    #[track_caller]
    pub fn resume(&mut self, name: impl AsRef<str>) {
        self.world.set_paused(self.find(name), false);
    }

    /// Cuts the link between two hosts. Datagrams are lost. TCP keeps trying, and so loses nothing if
    /// the link is repaired within 15 minutes, or 2 for a new connection.
    #[track_caller]
    pub fn partition(&mut self, one: impl AsRef<str>, other: impl AsRef<str>) {
        self.partition_one_way(&one, &other);
        self.partition_one_way(other, one);
    }

    /// Cuts the link in one direction: nothing from `from` reaches `to`.
    #[track_caller]
    pub fn partition_one_way(&mut self, from: impl AsRef<str>, to: impl AsRef<str>) {
        self.world.set_link(self.find(from), self.find(to), true);
    }

    /// Restores the link between two hosts, in both directions.
    #[track_caller]
    pub fn repair(&mut self, one: impl AsRef<str>, other: impl AsRef<str>) {
        let (one, other) = (self.find(one), self.find(other));
        self.world.set_link(one, other, false);
        self.world.set_link(other, one, false);
    }

    /// Changes the [size](super::Builder::disk_capacity) of one host's disk. Its files stay, even if they no
    /// longer fit.
    #[track_caller]
    pub fn set_disk_capacity(&mut self, name: impl AsRef<str>, bytes: u64) {
        let host = self.find(name);
        self.world.state.lock().hosts[host].disk.capacity = bytes;
    }

    /// Changes the [rate of errors](super::Builder::disk_error_rate) of one host's disk.
    #[track_caller]
    pub fn set_disk_error_rate(&mut self, name: impl AsRef<str>, rate: f64) {
        let host = self.find(name);
        self.world.state.lock().hosts[host].disk.error_rate = probability(rate);
    }
}
