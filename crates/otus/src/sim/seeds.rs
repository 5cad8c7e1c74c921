//! Running a test over many seeds, and checking that it replays.

use std::ops::Range;
use std::{env, io};

use super::kernel::history::Record;
use super::stacks::attempt;
use super::{Builder, Sim};

const SEED_VARIABLE: &str = "OTUS_SIM_SEED";

/// The one seed that the environment asks for, if it does.
fn chosen_seed() -> io::Result<Option<u64>> {
    let text = env::var_os(SEED_VARIABLE).unwrap_or_default();
    let text = text.to_string_lossy();
    let seed = Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
    seed.map_err(|error| {
        let cause = format!("{SEED_VARIABLE} is {text:?}, which is not a seed: {error}");
        io::Error::new(io::ErrorKind::InvalidInput, cause)
    })
}

impl Builder {
    /// Calls `test` with a new simulation for each of `seeds`, and stops at the first that fails or
    /// panics. The error names that seed. If the variable `OTUS_SIM_SEED` is set, only its seed is run.
    ///
    /// ```
    /// use otus::{sim::Sim, time};
    /// use std::time::Duration;
    ///
    /// Sim::builder().run_seeds(0..100, |sim| {
    ///     sim.client("sleeper", |io| async move { time::sleep(&io, Duration::from_secs(60)).await });
    ///     sim.run()
    /// })?;
    /// # std::io::Result::Ok(())
    /// ```
    pub fn run_seeds(
        &self,
        seeds: Range<u64>,
        mut test: impl FnMut(&mut Sim) -> io::Result<()>,
    ) -> io::Result<()> {
        let chosen = chosen_seed()?;
        for seed in chosen.into_iter().chain(seeds.take_while(|_| chosen.is_none())) {
            let mut sim = self.build(seed);
            attempt(|| test(&mut sim)).flatten().map_err(|error| {
                let cause = format!("{error}\nreplay it with {SEED_VARIABLE}={seed}");
                super::failure::error(error.kind(), cause)
            })?;
        }
        Ok(())
    }

    /// Runs `test` twice with one seed, and fails if the two runs differ. The error shows the first
    /// event that does, which is where the program used something that the seed does not decide.
    /// If they agree, it gives the test's own result.
    pub fn check_replay(
        &self,
        seed: u64,
        mut test: impl FnMut(&mut Sim) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut run = || {
            let mut sim = self.clone().record().build(seed);
            let result = attempt(|| test(&mut sim)).flatten();
            let describe = |record: Record| (record.fingerprint, sim.describe(&record));
            let records = sim.world.state.lock().history.records.clone();
            (records.into_iter().map(describe).collect::<Vec<_>>(), result)
        };
        let ((first, first_result), (second, second_result)) = (run(), run());
        let fingerprint =
            |events: &[(u64, String)], index| events.get(index).map(|it: &(_, _)| it.0);
        let differs = |&index: &usize| fingerprint(&first, index) != fingerprint(&second, index);
        let Some(index) = (0..first.len().max(second.len())).find(differs) else {
            return first_result.and(second_result);
        };
        let [first, second] = [&first, &second]
            .map(|events| events.get(index).map_or("nothing more happened", |event| &event.1));
        let cause = format!(
            "seed {seed} does not replay: two runs part at event {index}\n  first:  {first}\n  second: {second}"
        );
        Err(super::failure::error(io::ErrorKind::Other, cause))
    }
}
