//! An active object: its methods return at once, and run in order on a thread of its own.

use std::{io, thread};

use otus::{Guarded, Strand, Task, ThreadPool};

struct Account {
    balance: Guarded<u64>,
    thread: ThreadPool,
}

impl Account {
    fn open() -> io::Result<Self> {
        let thread = ThreadPool::builder().threads(1).thread_name("account").build()?;
        Ok(Self { balance: Strand::new(thread.handle()).guard(0), thread })
    }

    fn deposit(&self, amount: u64) {
        self.balance.post(move |balance| *balance += amount);
    }

    /// What is left, or `None` if there was too little. Await the task, or block on it.
    fn withdraw(&self, amount: u64) -> Task<Option<u64>> {
        self.balance.call(move |balance| {
            *balance = balance.checked_sub(amount)?;
            Some(*balance)
        })
    }

    /// Waits for the calls that are still queued.
    fn close(self) -> io::Result<()> {
        self.thread.join()
    }
}

fn main() -> io::Result<()> {
    let account = Account::open()?;
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| (0..250).for_each(|_| account.deposit(1)));
        }
    });
    assert_eq!(account.withdraw(600).wait()??, Some(400));
    assert_eq!(account.withdraw(600).wait()??, None);
    println!("1,000 deposits from 4 threads left 400 after one withdrawal of 600");
    account.close()
}
