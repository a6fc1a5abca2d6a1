//! The simulation of a Moulinette table: its copies start misplaced, and the rounds must make it converge.

use crate::workload::{
    Driver, Failure, LIVENESS_TIMEOUT, MAX_KEYS, Measurements, Plan, SettingResolver, Simulation, SimulationError,
    SystemSize, VirtualTime, Workload,
};
use fastrand::Rng;
use rpstar_properties::moulinette::{CopyHistory, Table, TermCount};
use rpstar_properties::{History, Property};
use rpstar_protocol::moulinette::{Change, Config, Content, Counter, Entry, Moulinette, Store, Timer, Version};
use rpstar_protocol::{Key, Protocol, Safeguards};
use serde::Serialize;
use thousands::Separable;

pub const FLAGS: &[&str] = &["redundancy", "sample", "lost-disks"];

/// Every read goes to all CLs.
const MAX_SERVERS: u32 = 4096;
/// The table has converged when it is healthy, and two consecutive leaders have moved nothing.
const REQUIRED_IDLE_ROUNDS: u64 = 7;
/// Several times what any run with all safeguards has needed.
const MAX_ROUNDS: u64 = 600;
/// The number of puts, and then of gets, that are measured.
const MEASURED_REQUESTS: u64 = 200;
/// Clients use few keys, so that the rounds move entries that have open requests.
const REQUESTS_PER_KEY: u32 = 40;
const FAULT_PHASE_REQUESTS: u64 = 200;

#[derive(Debug, thiserror::Error)]
#[error("`--keys` times `--redundancy` must be at most {MAX_KEYS}, but is {keys} × {redundancy}")]
struct TooManyCopies {
    keys: u32,
    redundancy: u32,
}

/// The field names are keys of the JSON report. Both count from the end of the faults.
#[derive(Serialize)]
struct ConvergenceMetrics {
    /// The dedup, balance and redundancy rounds, through the last that moved a copy.
    rounds_to_converge: u64,
    /// The messages among CLs until then.
    messages_to_converge: u64,
}

pub fn get_timeout(timer: &Timer) -> VirtualTime {
    VirtualTime::from_millis(match timer {
        Timer::Election | Timer::Release => 1000,
        Timer::Pause => 250,
        Timer::Census => 125,
        Timer::Retention => 2000,
        Timer::CatchUp | Timer::Retry(_) | Timer::PageRetry(_) | Timer::HandOver | Timer::Scrub => 30,
        Timer::Grace(_) => 10,
        Timer::NextPage => 1,
    })
}

pub fn plan_simulation(
    settings: &Simulation,
    safeguards: Safeguards,
) -> Result<(Plan<Moulinette>, Workload), SimulationError> {
    let mut resolver = SettingResolver::new(settings);
    let keys = resolver.resolve_count("keys", settings.keys, 1..=MAX_KEYS, 10_000, 1..=12)?;
    resolver.skip_setting();
    resolver.skip_setting();
    // Fewer than R disks may be lost.
    let min_redundancy = settings.lost_disks.map(|lost| lost.min(MAX_SERVERS) + 1);
    let min_servers = settings.redundancy.max(min_redundancy).max(settings.sample).unwrap_or(2).clamp(2, MAX_SERVERS);
    let servers = resolver.resolve_count(
        "servers",
        settings.servers,
        1..=MAX_SERVERS,
        min_servers.max(8),
        min_servers..=min_servers + 4,
    )?;
    let min_redundancy = min_redundancy.unwrap_or(1);
    let small_redundancies = min_redundancy..=min_redundancy.max(3);
    let redundancy = resolver.resolve_count(
        "redundancy",
        settings.redundancy,
        1..=servers,
        min_redundancy.max(2),
        small_redundancies,
    )?;
    if keys > MAX_KEYS / redundancy {
        return Err(SimulationError::Family(Box::new(TooManyCopies { keys, redundancy })));
    }
    let clients = resolver.resolve_clients()?;
    let sample = resolver.resolve_count("sample", settings.sample, 1..=servers, servers, 1..=servers)?;
    let faults = resolver.resolve_faults(redundancy - 1)?;

    let mut config = Config { sample: sample as usize, safeguards, ..Config::new(servers, redundancy as usize) };
    resolver.tighten_limit(keys, &mut config.limits.page.items, 1..=4);
    let stores = create_misplaced_stores(&config, keys, &mut resolver.rng);
    let workload = Workload::new(resolver.rng.fork(), false);
    let history = History::of_table([], CopyHistory::new(TermCount::Several));
    let size = SystemSize { keys, clients, requests: FAULT_PHASE_REQUESTS };
    Ok((Plan { config, stores, history, size, faults, rng: resolver.rng }, workload))
}

/// Each entry has from 1 to R + 1 copies, placed at random on half of the CLs, so that some are doubled. Its key is
/// above any that a client uses.
fn create_misplaced_stores(config: &Config, key_count: u32, rng: &mut Rng) -> Vec<Store> {
    let mut stores = vec![Store::default(); config.servers as usize];
    let entry = Entry { version: Version { number: 1, writer: None }, content: Content::Value("0".into()) };
    for key in (0..key_count).map(|index| Key::from(&format!("old{index}")[..])) {
        for _ in 0..rng.u32(1..=config.redundancy as u32 + 1) {
            let store = &mut stores[rng.u32(..config.servers.div_ceil(2)) as usize];
            let change = match store.copy(&key) {
                Some(copy) => Change::Count(key.clone(), Counter(copy.counter.0 + 1)),
                None => Change::Set(key.clone(), entry.clone()),
            };
            Moulinette::apply(store, &change);
        }
    }
    stores
}

pub fn run_workload<D: Driver<Moulinette>>(driver: &mut D, mut workload: Workload) -> Result<Measurements, Failure> {
    let clients = driver.add_clients(driver.size().clients);
    if driver.faults().has_faults() {
        let think_time = VirtualTime::from_millis(1000 >> driver.rng().u32(..6));
        driver.set_think_time(think_time);
        driver.run_requests(&clients, FAULT_PHASE_REQUESTS, &mut |history| {
            workload.generate_mixed_operation(|key| history.count_open_requests(key), REQUESTS_PER_KEY)
        })?;
    }
    driver.end_faults()?;
    let metrics = wait_until_converged(driver)?;

    let count = if driver.settings().random_faults { MEASURED_REQUESTS / 10 } else { MEASURED_REQUESTS };
    let mut measure_messages = |generate: fn(&mut Workload) -> _| {
        let before = driver.counters().request_messages;
        driver.run_requests(&clients, count, &mut |_| generate(&mut workload))?;
        Ok((driver.counters().request_messages - before) as f64 / count as f64)
    };
    let messages_per_insert = measure_messages(Workload::generate_insert)?;
    let messages_per_search = measure_messages(Workload::generate_get)?;
    driver.check_invariants()?;
    let [rounds, messages] =
        [metrics.rounds_to_converge, metrics.messages_to_converge].map(|it| it.separate_with_commas());
    let summary = vec![format!("the table converges in {rounds} rounds and {messages} messages")];
    Ok(Measurements { messages_per_insert, messages_per_search, details: serde_json::json!(metrics), summary })
}

/// The first liveness property whose goal does not hold.
fn find_unmet_goal(driver: &impl Driver<Moulinette>) -> Option<Property> {
    let table = Table::new(driver.config(), driver.stores());
    match () {
        () if table.is_catching_up() => Some(Property::ReplacementServes),
        () if !table.is_settled() => Some(Property::CopiesConverge),
        () => (!table.is_balanced()).then_some(Property::LoadsEven),
    }
}

fn wait_until_converged(driver: &mut impl Driver<Moulinette>) -> Result<ConvergenceMetrics, Failure> {
    let start = driver.counters();
    let mut last_repair = start;
    loop {
        let before = driver.counters();
        driver.run_until(LIVENESS_TIMEOUT, &|driver| driver.counters().rounds > before.rounds)?;
        let current = driver.counters();
        if current.rounds == before.rounds {
            return Err(driver.create_failure(Property::LeaderElected.into()));
        }
        if current.repair_messages > before.repair_messages {
            last_repair = current;
        }
        if current.rounds - last_repair.rounds >= REQUIRED_IDLE_ROUNDS && find_unmet_goal(driver).is_none() {
            let [initial_messages, final_messages] = [start, last_repair].map(|it| it.messages - it.request_messages);
            return Ok(ConvergenceMetrics {
                rounds_to_converge: (last_repair.rounds - start.rounds).saturating_sub(1),
                messages_to_converge: final_messages - initial_messages,
            });
        }
        if current.rounds - start.rounds > MAX_ROUNDS {
            return Err(driver.create_failure(find_unmet_goal(driver).unwrap_or(Property::TableRests).into()));
        }
    }
}
