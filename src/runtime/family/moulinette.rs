//! The Moulinette as a runtime family.

use super::{Family, RETRY_POLICY, ReplyOutcome, RequestKind};
use crate::common::TimerPolicy;
use crate::config::Settings;
use rpstar_protocol::moulinette::{
    self, CensusQuery, Client, Config, Message, Moulinette, ReplacementToken, Server, Span, Store, Timer, format_1,
};
use rpstar_protocol::{CallerId, ClientId, NodeReport, Plan, Range, Refusal, ServerId};
use std::time::Duration;

const MIN_TIMEOUT: Duration = Duration::from_millis(10);
/// Long enough for the pages of hundreds of concurrent scans.
const PAGE_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_CENSUS_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_LISTING_DELAY: Duration = Duration::from_millis(10);
/// A write that takes longer than the retention of tombstones may end with an unknown outcome.
const MIN_RETENTION: Duration = Duration::from_secs(2);
const MAX_RETENTION: Duration = Duration::from_secs(10);

impl Family for Moulinette {
    type Format1Store = format_1::Store;
    type Format1Message = format_1::Message;

    fn build_config(settings: &Settings) -> Config {
        Config {
            retired: settings.retired.clone(),
            narrow_reads: true,
            ..Config::new(settings.nodes.len() as u32, settings.redundancy())
        }
    }

    fn new_store(_: ServerId) -> Store {
        Store::default()
    }

    fn new_added_store(_: ServerId) -> Store {
        Store::joining()
    }

    fn new_replacement_store(_: &Settings, token: u64) -> Option<Store> {
        Some(Store::replacement(ReplacementToken(token)))
    }

    fn plan_removal(config: &Config, id: ServerId, reports: &[Option<NodeReport>]) -> Result<Plan<Message>, Refusal> {
        moulinette::plan_removal(config, id, reports)
    }

    fn plan_recovery(config: &Config, reports: &[Option<NodeReport>]) -> Result<Plan<Message>, Refusal> {
        moulinette::plan_recovery(config, reports)
    }

    fn new_client(_: ClientId, _: &Config) -> Client {
        Client::default()
    }

    fn get_timer_policy(timer: &Timer, settings: &Settings, _: Duration) -> TimerPolicy {
        let divide_interval =
            |divisor: u32, max| TimerPolicy::Fixed((settings.interval() / divisor).clamp(MIN_TIMEOUT, max));
        match timer {
            Timer::Election => TimerPolicy::Fixed(settings.interval()),
            Timer::Census => divide_interval(8, MAX_CENSUS_TIMEOUT),
            Timer::Pause => divide_interval(4, Duration::from_secs(2)),
            Timer::NextPage => TimerPolicy::Fixed(Duration::from_millis(1)),
            Timer::Release => TimerPolicy::Fixed(Duration::from_secs(1)),
            Timer::Grace(_) => TimerPolicy::Fixed(MIN_TIMEOUT),
            Timer::PageRetry(_) => TimerPolicy::Backoff(PAGE_TIMEOUT),
            Timer::Retention => TimerPolicy::Fixed((settings.interval() * 10).clamp(MIN_RETENTION, MAX_RETENTION)),
            Timer::CatchUp | Timer::Retry(_) | Timer::HandOver | Timer::Scrub => RETRY_POLICY,
        }
    }

    fn is_leader(server: &Server) -> bool {
        server.is_leader()
    }

    /// A redundancy round doubles an entry that lacks a copy, until a dedup round has made that copy.
    fn count_under_replicated(server: &Server) -> usize {
        server.store().doubled().len()
    }

    /// One CL's reply is only a part of a quorum, so it does not decide whether a key is absent.
    fn classify_reply(message: &Message, mut count: impl FnMut(RequestKind, ReplyOutcome)) {
        let (kind, request_count) = match message {
            Message::Report(_, report) => match &report.span {
                Span::Key(_) => (RequestKind::Read, 1),
                Span::Keys(keys) => (RequestKind::Read, keys.len()),
                Span::Range(_) => (RequestKind::Scan, 1),
            },
            Message::Written(_, keys, _) => (RequestKind::Write, keys.len()),
            _ => return,
        };
        (0..request_count).for_each(|_| count(kind, ReplyOutcome::Ok));
    }

    /// Every write begins with a read.
    fn is_deferred_during_sync(message: &Message) -> bool {
        matches!(message, Message::Write(..))
    }

    /// Under writes every shard keeps changing, so each round lists the whole table. The leader slows such a
    /// round further, unless a CL has stopped answering and its entries need repair.
    fn get_background_delay(server: &Server, message: &Message, settings: &Settings) -> Option<Duration> {
        let max_delay = match message {
            Message::Ask(_, CensusQuery::List(..), _) => MAX_LISTING_DELAY,
            Message::Answer(..) if server.is_listing_changes() => MAX_CENSUS_TIMEOUT / 4,
            _ => return None,
        };
        // At most a quarter of a census's timeout.
        Some(max_delay.min(settings.interval() / 32))
    }

    fn get_first_gap(client: &Client, caller: CallerId) -> Option<Range> {
        client.get_first_gap(caller)
    }
}
