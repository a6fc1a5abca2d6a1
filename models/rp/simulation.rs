//! The simulation of an RP\* file: clients build it, it becomes idle, and a new client reads it.

use super::properties::create_history;
use crate::workload::{
    Driver, Failure, LIVENESS_TIMEOUT, MAX_KEYS, Measurements, Plan, REQUESTS_PER_KEY, SettingResolver, Simulation,
    SimulationError, SystemSize, VirtualTime, Workload,
};
use rpstar_properties::Property;
use rpstar_properties::rp::File;
use rpstar_protocol::rp::{Config, Content, Level, Limits, Rp, Store, Timer, Variant};
use rpstar_protocol::{Bound, Key, Operation, Range, Safeguards, ServerId, Termination};
use serde::Serialize;
use std::time::Duration;
use thousands::Separable;

/// Every variant takes `index-capacity`, so that one command line compares all three.
pub const FLAGS: &[&str] = &["bucket-capacity", "index-capacity", "ticket-life", "quiet"];

const MAX_SERVERS: u32 = 200_000;
const DEFAULT_TICKET_LIFETIME: Duration = Duration::from_secs(10);
/// The most samples of the load factor while the file grows.
const MAX_LOAD_SAMPLES: u64 = 100;
const GETS_PER_BUCKET: u64 = 10;
const PROBABILISTIC_SCAN_COUNT: u64 = 200;
const PROBABILISTIC_SCAN_KEYS: u32 = 5000;

#[derive(Debug, thiserror::Error)]
#[error("`--keys {0}` needs more than {MAX_SERVERS} servers: raise `--bucket-capacity`")]
struct TooManyServers(u32);

/// The field names are keys of the JSON report.
#[derive(Serialize)]
struct FileMetrics {
    buckets: usize,
    index_nodes: usize,
    /// The records divided by the buckets' total capacity, at the end.
    load_factor: f64,
    /// Its mean over the second half of the file's growth.
    mean_load_factor: f64,
    /// A new client's gets that did not go directly to their bucket. RP\*N has no image, so 0.
    iams_to_converge: u64,
    quiet_scans: Option<ScanMetrics>,
}

/// Measurements of probabilistic range queries.
#[derive(Serialize)]
struct ScanMetrics {
    /// The fraction of the keys in their ranges that they did not return.
    keys_missed: f64,
    /// Their mean duration in virtual time.
    seconds_each: f64,
}

impl FileMetrics {
    fn format_lines(&self) -> Vec<String> {
        let [buckets, index_nodes] = [self.buckets, self.index_nodes].map(|count| count.separate_with_commas());
        let [load, mean] = [self.load_factor, self.mean_load_factor].map(|fraction| fraction * 100.0);
        let mut lines = vec![
            format!("{buckets} buckets and {index_nodes} index nodes; load factor {load:.1}%, {mean:.1}% on average"),
            format!("a new client's image converges after {} IAMs", self.iams_to_converge.separate_with_commas()),
        ];
        lines.extend(self.quiet_scans.as_ref().map(|ScanMetrics { keys_missed, seconds_each }| {
            let percent = keys_missed * 100.0;
            format!("a probabilistic scan misses {percent:.3}% of its keys, and takes {:.2} ms", seconds_each * 1000.0)
        }));
        lines
    }
}

pub fn get_timeout(timer: &Timer, settings: &Simulation) -> VirtualTime {
    match timer {
        Timer::Ticket => settings.ticket_life.unwrap_or(DEFAULT_TICKET_LIFETIME).into(),
        Timer::Search => VirtualTime::from_millis(1000),
        Timer::Quiet(_) => settings.quiet.unwrap_or_default().into(),
        Timer::Offer | Timer::Pull | Timer::Register | Timer::Retry(_) => VirtualTime::from_millis(30),
    }
}

pub fn count_records(store: &Store) -> usize {
    match store.node().map(|node| &node.content) {
        Some(Content::Bucket(bucket)) => bucket.records().len(),
        _ => 0,
    }
}

/// Enough for RP\*S even if every node is only half full. All variants get as many, for a fair comparison.
fn count_required_servers(keys: u32, bucket_capacity: u32, index_capacity: u32) -> u32 {
    let buckets = keys / bucket_capacity.div_ceil(2) + 2;
    let count_parents = |&nodes: &u32| match index_capacity {
        _ if nodes <= 1 => None,
        // An index node of three entries splits into one and two, so such a tree narrows slowly.
        2 => Some((nodes / 4 * 3).max(1)),
        _ => Some(nodes.div_ceil(index_capacity.div_ceil(2))),
    };
    std::iter::successors(Some(buckets), count_parents).sum()
}

pub fn plan_simulation(settings: &Simulation, safeguards: Safeguards) -> Result<(Plan<Rp>, Workload), SimulationError> {
    let mut resolver = SettingResolver::new(settings);
    let keys = resolver.resolve_count("keys", settings.keys, 1..=MAX_KEYS, 100_000, 8..=60)?;
    let default_capacity = (keys / 1000).max(100);
    let small_capacities = keys / 100 + 1..=keys / 100 + 5;
    let bucket_capacity = resolver.resolve_count(
        "bucket-capacity",
        settings.bucket_capacity,
        1..=MAX_KEYS,
        default_capacity,
        small_capacities,
    )?;
    let index_capacity =
        resolver.resolve_count("index-capacity", settings.index_capacity, 2..=MAX_SERVERS, 100, 2..=5)?;
    let required = count_required_servers(keys, bucket_capacity, index_capacity);
    if required > MAX_SERVERS && settings.servers.is_none() {
        return Err(SimulationError::Family(Box::new(TooManyServers(keys))));
    }
    // The default has slack, because finding a spare takes more messages as spares run out.
    let servers = resolver.resolve_count(
        "servers",
        settings.servers,
        1..=MAX_SERVERS,
        2 * required,
        required.div_ceil(5)..=required,
    )?;
    resolver.skip_setting();
    let clients = resolver.resolve_clients()?;
    resolver.skip_setting();
    let faults = resolver.resolve_faults(0)?;

    let mut limits = Limits::new(bucket_capacity as usize, index_capacity as usize);
    // Only the number of records splits a bucket.
    limits.bucket.bytes = usize::MAX;
    limits.hard_cap.bytes = usize::MAX;
    resolver.tighten_limit(keys, &mut limits.callers, 1..=3);
    resolver.tighten_limit(keys, &mut limits.page.items, 1..=3);
    resolver.tighten_limit(keys, &mut limits.chunk.items, 1..=3);
    resolver.tighten_limit(keys, &mut limits.window, 1..=3);
    resolver.tighten_limit(keys, &mut limits.iams, 2..=8);
    let variant = settings.protocol.variant().expect("only RP* variants are registered");
    let config = Config { safeguards, ..Config::new(variant, servers, limits) };

    let workload = Workload::new(resolver.rng.fork(), true);
    let stores = Vec::from_iter((0..servers).map(|id| Store::initial(ServerId(id))));
    let history = create_history(&Vec::from_iter(&stores));
    let requests = u64::from(keys) * u64::from(if faults.has_faults() { REQUESTS_PER_KEY } else { 1 });
    let size = SystemSize { keys, clients, requests };
    Ok((Plan { config, stores, history, size, faults, rng: resolver.rng }, workload))
}

fn list_bucket_ranges(driver: &impl Driver<Rp>) -> impl Iterator<Item = &Range> {
    let nodes = driver.stores().filter_map(Store::node);
    nodes.filter(|node| node.header.level == Level::BUCKET).map(|node| &node.header.range)
}

fn compute_load_factor(driver: &impl Driver<Rp>) -> f64 {
    let records: usize = driver.stores().map(count_records).sum();
    records as f64 / (list_bucket_ranges(driver).count() * driver.config().limits.bucket.items) as f64
}

pub fn run_workload(driver: &mut impl Driver<Rp>, mut workload: Workload) -> Result<Measurements, Failure> {
    let mean_load_factor = build_file(driver, &mut workload)?;
    wait_until_idle(driver)?;
    let messages_per_insert = driver.counters().messages as f64 / driver.size().requests as f64;
    let (iams_to_converge, messages_per_search) = measure_gets(driver, &mut workload)?;
    let quiet_scans = driver.settings().quiet.map(|_| measure_probabilistic_scans(driver, &workload)).transpose()?;
    driver.check_invariants()?;
    let buckets = list_bucket_ranges(driver).count();
    let metrics = FileMetrics {
        buckets,
        index_nodes: driver.stores().filter_map(Store::node).count() - buckets,
        load_factor: compute_load_factor(driver),
        mean_load_factor,
        iams_to_converge,
        quiet_scans,
    };
    let details = serde_json::json!(metrics);
    Ok(Measurements { messages_per_insert, messages_per_search, details, summary: metrics.format_lines() })
}

/// Returns the mean load factor over the second half of the requests.
fn build_file(driver: &mut impl Driver<Rp>, workload: &mut Workload) -> Result<f64, Failure> {
    let SystemSize { requests, clients: client_count, .. } = driver.size();
    let has_faults = driver.faults().has_faults();
    let clients = driver.add_clients(client_count);
    // Clients synchronize at the end of each stage, so a stage must be long.
    let stage_count = (requests / (100 * u64::from(client_count))).clamp(1, MAX_LOAD_SAMPLES);
    let mut load_factors = Vec::new();
    for stage in 0..stage_count {
        let count = requests * (stage + 1) / stage_count - requests * stage / stage_count;
        driver.run_requests(&clients, count, &mut |history| workload.generate_load_operation(history, has_faults))?;
        load_factors.extend((stage >= stage_count / 2).then(|| compute_load_factor(driver)));
    }
    Ok(load_factors.iter().sum::<f64>() / load_factors.len() as f64)
}

fn wait_until_idle(driver: &mut impl Driver<Rp>) -> Result<(), Failure> {
    driver.end_faults()?;
    driver.run_until(LIVENESS_TIMEOUT, &|driver| {
        // An overfull node finds a server that has become a spare only when it searches again.
        driver.is_idle(|timer| matches!(timer, Timer::Ticket | Timer::Search))
            && !File::new(driver.stores()).is_splitting(&driver.config().limits)
    })?;
    let file = File::new(driver.stores());
    match () {
        () if file.is_splitting(&driver.config().limits) => Err(driver.create_failure(Property::SplitsEnd.into())),
        () if file.find_unreclaimed_server().is_some() => Err(driver.create_failure(Property::ServersReclaimed.into())),
        () if file.is_registering() => Err(driver.create_failure(Property::NodesRegistered.into())),
        () => Ok(()),
    }
}

/// A new client gets random keys, and then one key of each bucket, after which its image must be complete.
/// Returns its addressing errors, and the messages for each random get.
fn measure_gets<D: Driver<Rp>>(driver: &mut D, workload: &mut Workload) -> Result<(u64, f64), Failure> {
    let pick_key = |range: &Range| if let Bound::Key(key) = &range.high { key.clone() } else { Key::from("~") };
    let client = driver.add_clients(1);
    let mut bucket_keys = Vec::from_iter(list_bucket_ranges(driver).map(pick_key));
    driver.rng().shuffle(&mut bucket_keys);
    let has_image = driver.config().variant != Variant::N;
    let count_errors = |driver: &mut D, gets: &mut dyn Iterator<Item = Operation>| {
        let mut errors = 0;
        for get in gets {
            let before = driver.counters().repair_messages;
            driver.run_requests(&client, 1, &mut |_| get.clone())?;
            errors += u64::from(has_image && driver.counters().repair_messages > before);
        }
        Ok::<_, Failure>(errors)
    };
    let get_count = bucket_keys.len() as u64 * GETS_PER_BUCKET;
    let messages_before = driver.counters().messages;
    let mut errors = count_errors(driver, &mut (0..get_count).map(|_| workload.generate_get()))?;
    let messages_per_search = (driver.counters().messages - messages_before) as f64 / get_count as f64;
    let mut sweep_buckets = || count_errors(driver, &mut bucket_keys.iter().cloned().map(Operation::Get));
    errors += sweep_buckets()?;
    match sweep_buckets()? {
        0 => Ok((errors, messages_per_search)),
        _ => Err(driver.create_failure(Property::ImageConverges.into())),
    }
}

fn measure_probabilistic_scans(driver: &mut impl Driver<Rp>, workload: &Workload) -> Result<ScanMetrics, Failure> {
    let mut keys = Vec::from_iter(File::new(driver.stores()).records().map(|(key, _)| key));
    keys.sort();
    let count_keys_through = |bound: &Bound| keys.partition_point(|key| !bound.is_below(key));
    let client = driver.add_clients(1);
    let scanned_before = driver.counters().scanned_records;
    let start = driver.now();
    let mut expected = 0;
    for _ in 0..PROBABILISTIC_SCAN_COUNT {
        let range = workload.create_range(driver.rng().u32(..), PROBABILISTIC_SCAN_KEYS);
        expected += count_keys_through(&range.high) - count_keys_through(&range.low);
        driver.run_requests(&client, 1, &mut |_| Operation::Scan(range.clone(), Termination::Probabilistic))?;
    }
    let missed = (expected as u64).saturating_sub(driver.counters().scanned_records - scanned_before);
    let seconds_each = VirtualTime((driver.now().0 - start.0) / PROBABILISTIC_SCAN_COUNT).as_seconds();
    Ok(ScanMetrics { keys_missed: missed as f64 / expected.max(1) as f64, seconds_each })
}
