//! `rpstar bench`.

use super::shared::ClientArgs;
use crate::error::Error;
use crate::exit::Exit;
use clap::value_parser;
use foldhash::HashMap;
use hdrhistogram::Histogram;
use indicatif::HumanCount;
use rpstar_runtime::{
    Bound, Event, Key, MAX_IN_FLIGHT, MAX_VALUE_BYTES, Operation, Outcome, Range, RequestError, Termination, Value,
    Write, WriteKind,
};
use std::io::{self, Write as _};
use std::time::Instant;

const KEYS_PER_SCAN: u32 = 100;
/// In a long run only one request in this many is timed, since reading the clock for each would lower the rate.
const SAMPLING_PERIOD: u64 = 16;

#[derive(clap::Args)]
pub struct Args {
    /// `get` and `scan` read what `put` wrote; a scan is of 100 keys
    #[arg(value_enum, ignore_case = true)]
    workload: Workload,
    /// The number of distinct keys
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    keys: u32,
    /// The number of requests [default: one for each key]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    requests: Option<u64>,
    /// The size of each value that is put
    #[arg(long, value_name = "BYTES", default_value_t = 100, value_parser = value_parser!(u32).range(..=MAX_VALUE_BYTES as i64))]
    value_size: u32,
    /// The number of requests in flight
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = value_parser!(u16).range(1..=MAX_IN_FLIGHT as i64))]
    in_flight: u16,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Workload {
    Put,
    Get,
    Scan,
}

fn format_key(mut number: u32) -> Key {
    let mut bytes = *b"~bench:000000000";
    for digit in bytes[7..].iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    bytes[..].into()
}

/// Puts follow a random permutation of the keys, so that `--keys` puts write every key.
fn create_generator(args: &Args) -> impl FnMut(u64) -> Operation {
    let Args { workload, keys: key_count, .. } = *args;
    let mut rng = fastrand::Rng::new();
    let mut permutation = Vec::from_iter((0..key_count).filter(|_| workload == Workload::Put));
    rng.shuffle(&mut permutation);
    let value = Value::from(&Vec::from_iter((0..args.value_size).map(|_| rng.alphanumeric() as u8))[..]);
    move |index| match workload {
        Workload::Put => Operation::Write(Write {
            key: format_key(permutation[index as usize % permutation.len()] + 1),
            kind: WriteKind::Put(value.clone()),
        }),
        Workload::Get => Operation::Get(format_key(rng.u32(1..=key_count))),
        Workload::Scan => {
            let after = rng.u32(..=key_count.saturating_sub(KEYS_PER_SCAN));
            let [low, high] = [after, after + KEYS_PER_SCAN].map(|number| Bound::Key(format_key(number)));
            Operation::Scan(Range { low, high }, Termination::Deterministic)
        }
    }
}

pub fn run(args: &Args, out: &mut dyn io::Write) -> Result<Exit, Error> {
    let mut client = args.client.connect()?;
    let mut generate_operation = create_generator(args);
    let request_count = args.requests.unwrap_or(args.keys.into());
    let sampling_period = if request_count < 1000 * SAMPLING_PERIOD { 1 } else { SAMPLING_PERIOD };
    let mut latency_nanos = Histogram::<u64>::new(3).expect("three significant digits are allowed");
    let mut submit_times = HashMap::default();
    let mut submitted_count = 0;
    let mut record_count = 0;
    let start_time = Instant::now();
    loop {
        while submitted_count < request_count && client.in_flight() < usize::from(args.in_flight) {
            let submit_time = submitted_count.is_multiple_of(sampling_period).then(Instant::now);
            let token = client.submit(generate_operation(submitted_count))?;
            submit_times.extend(submit_time.map(|time| (token, time)));
            submitted_count += 1;
        }
        match client.next_event().map_err(RequestError::from)? {
            Some(Event::Records(_, records)) => record_count += records.len() as u64,
            Some(Event::Done(token, result)) => {
                record_count += u64::from(matches!(result?, Outcome::Found(_)) || args.workload == Workload::Put);
                if token.0.is_multiple_of(sampling_period)
                    && let Some(submit_time) = submit_times.remove(&token)
                {
                    latency_nanos += submit_time.elapsed().as_nanos() as u64;
                }
            }
            None => break,
        }
    }
    let seconds = start_time.elapsed().as_secs_f64();
    let rate = request_count as f64 / seconds;
    let [p50_micros, p99_micros, max_micros] =
        [0.5, 0.99, 1.0].map(|quantile| latency_nanos.value_at_quantile(quantile) as f64 / 1000.0);
    if args.client.format.json {
        let report = serde_json::json!({
            "requests": request_count,
            "records": record_count,
            "seconds": seconds,
            "per_second": rate,
            "p50_us": p50_micros,
            "p99_us": p99_micros,
            "max_us": max_micros,
        });
        writeln!(out, "{report:#}")?;
    } else {
        let [requests, rate, records] = [request_count, rate as u64, record_count].map(HumanCount);
        writeln!(out, "{requests} requests in {seconds:.2} s: {rate} a second, of {records} records in all")?;
        writeln!(out, "latency: median {p50_micros:.1} µs, 99th percentile {p99_micros:.1} µs")?;
    }
    if record_count == 0 {
        let _ = writeln!(io::stderr(), "No key was found: `rpstar bench put` writes them.");
    }
    Ok(Exit::Done)
}
