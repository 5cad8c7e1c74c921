//! What the server has used, by Linux's accounts.

use std::fs;

pub struct Process(pub String);

impl Process {
    /// Of all its threads, in microseconds.
    pub fn cpu_time(&self) -> f64 {
        self.sum_over_threads("schedstat", "") / 1e3
    }

    /// How often its threads have gone to sleep.
    pub fn sleeps(&self) -> f64 {
        self.sum_over_threads("status", "\nvoluntary_ctxt_switches:")
    }

    pub fn resident_bytes(&self) -> f64 {
        let totals = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.0)).unwrap();
        number_after(&totals, "Rss:") * 1024.0
    }

    fn sum_over_threads(&self, file: &str, label: &str) -> f64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0)).unwrap().flatten();
        let texts = threads.flat_map(|thread| fs::read_to_string(thread.path().join(file)));
        texts.map(|text| number_after(&text, label)).sum()
    }
}

fn number_after(text: &str, label: &str) -> f64 {
    text.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
