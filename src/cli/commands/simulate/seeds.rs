//! Runs many seeds in parallel, and reports their totals.

use crate::error::Error;
use crate::exit::Exit;
use crate::output::progress;
use crate::style::{ERROR_STYLE, SUCCESS_STYLE};
use indicatif::HumanCount;
use rayon::prelude::*;
use rpstar_properties::Property;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::io::Write;

/// Seeds run in batches of this size, so that memory does not grow with their number.
const BATCH_SIZE: usize = 1024;

/// The result of one seed.
pub struct SeedResult {
    pub steps: u64,
    /// The violated property if the seed fails, which is `None` for a failure of the model.
    pub failure: Option<Option<Property>>,
}

/// The seeds that fail in the same way.
pub struct FailedSeeds {
    pub first_seed: u64,
    pub count: u64,
}

impl FailedSeeds {
    pub fn format_heading(&self) -> String {
        let others = if self.count > 1 { format!(" and {} more", HumanCount(self.count - 1)) } else { String::new() };
        format!("Seed {}{others}", self.first_seed)
    }
}

/// Both forms of the output. One is printed at the end.
#[derive(Default)]
pub struct Output {
    pub json: Map<String, Value>,
    pub text: Vec<u8>,
}

impl Output {
    pub fn finish(mut self, failures: Vec<Value>, is_json: bool, out: &mut dyn Write) -> Result<Exit, Error> {
        let (outcome, exit) = if failures.is_empty() { ("passed", Exit::Done) } else { ("violated", Exit::Violated) };
        self.json.extend([("outcome".into(), outcome.into()), ("failures".into(), failures.into())]);
        if is_json { writeln!(out, "{:#}", Value::Object(self.json)) } else { out.write_all(&self.text) }?;
        Ok(exit)
    }
}

/// Runs `seed_count` seeds from `first_seed` on, and writes their totals to `output`.
pub fn run_seeds(
    first_seed: u64,
    seed_count: u64,
    run_seed: &(dyn Fn(u64) -> Result<SeedResult, Error> + Sync),
    output: &mut Output,
) -> Result<Vec<FailedSeeds>, Error> {
    let bar = progress::create_count_bar(seed_count, "seeds");
    let mut steps = 0;
    let mut failures = BTreeMap::new();
    for offset in (0..seed_count).step_by(BATCH_SIZE) {
        let seeds = Vec::from_iter((offset..seed_count).take(BATCH_SIZE).map(|index| first_seed.wrapping_add(index)));
        let results: Vec<_> = seeds.par_iter().map(|&seed| run_seed(seed).inspect(|_| bar.inc(1))).collect();
        for (seed, result) in seeds.into_iter().zip(results) {
            let result = result?;
            steps += result.steps;
            if let Some(property) = result.failure {
                failures.entry(property).or_insert(FailedSeeds { first_seed: seed, count: 0 }).count += 1;
            }
        }
    }
    bar.finish_and_clear();
    let failed: u64 = failures.values().map(|failure| failure.count).sum();
    let totals = [("seeds", seed_count), ("failed", failed), ("steps", steps)];
    output.json.extend(totals.map(|(key, total)| (key.into(), total.into())));
    let verdict = match failed {
        0 => format!("{SUCCESS_STYLE}no property was violated{SUCCESS_STYLE:#}"),
        _ => format!("{ERROR_STYLE}{} failed{ERROR_STYLE:#}", HumanCount(failed)),
    };
    writeln!(output.text, "{} seeds, {} steps: {verdict}", HumanCount(seed_count), HumanCount(steps))?;
    Ok(failures.into_values().collect())
}
