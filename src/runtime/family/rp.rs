//! RP\* as a runtime family.

use super::{Family, RETRY_POLICY, ReplyOutcome, RequestKind};
use crate::common::TimerPolicy;
use crate::config::Settings;
use rpstar_protocol::rp::{
    Answer, Client, Config, Format1Message, Format1Store, Iam, Limits, Message, Rp, Server, Store, Timer, Variant,
    plan_removal,
};
use rpstar_protocol::{CallerId, ClientId, NodeReport, Outcome, Plan, Range, Refusal, Role, ServerId, Size};
use std::time::Duration;

/// A bucket also splits at this many bytes for each record of its capacity.
const BYTES_PER_RECORD: usize = 256;
/// Larger than a datagram, so that a loss costs the retransmission of one fragment and not a timeout.
const PAGE_SIZE: Size = Size { items: 1024, bytes: 32 << 10 };
const SPARE_SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const TICKET_LIFETIME: Duration = Duration::from_millis(50);

impl Family for Rp {
    type Format1Store = Format1Store;
    type Format1Message = Format1Message;

    fn build_config(settings: &Settings) -> Config {
        let variant = settings.protocol.variant().unwrap_or(Variant::S);
        let mut limits = Limits::new(settings.bucket_capacity(), settings.index_capacity());
        limits.bucket.bytes = limits.bucket.bytes.max(limits.bucket.items * BYTES_PER_RECORD);
        limits.hard_cap.bytes = 4 * limits.bucket.bytes;
        limits.page = PAGE_SIZE;
        limits.chunk = PAGE_SIZE;
        limits.window = 4;
        limits.callers = settings.callers();
        Config { retired: settings.retired.clone(), ..Config::new(variant, settings.nodes.len() as u32, limits) }
    }

    fn new_store(id: ServerId) -> Store {
        Store::initial(id)
    }

    fn plan_removal(config: &Config, id: ServerId, reports: &[Option<NodeReport>]) -> Result<Plan<Message>, Refusal> {
        plan_removal(config, id, reports)
    }

    fn new_client(id: ClientId, config: &Config) -> Client {
        Client::new(id, config)
    }

    fn get_timer_policy(timer: &Timer, _: &Settings, quiet: Duration) -> TimerPolicy {
        match timer {
            Timer::Quiet(_) => TimerPolicy::Fixed(quiet),
            Timer::Ticket => TimerPolicy::Fixed(TICKET_LIFETIME),
            Timer::Search => TimerPolicy::Fixed(SPARE_SEARCH_INTERVAL),
            Timer::Offer | Timer::Pull | Timer::Register | Timer::Retry(_) => RETRY_POLICY,
        }
    }

    fn classify_reply(message: &Message, mut count: impl FnMut(RequestKind, ReplyOutcome)) {
        let Message::Reply(reply) = message else { return };
        match &reply.answer {
            Answer::Read(outcome) => count(RequestKind::Read, classify_outcome(outcome)),
            Answer::Written(outcome, _) => count(RequestKind::Write, classify_outcome(outcome)),
            Answer::Page(_) => count(RequestKind::Scan, ReplyOutcome::Ok),
            Answer::Ticket(_) => {}
            Answer::Batch(batch) => {
                batch.values.iter().for_each(|(_, value)| {
                    count(RequestKind::Read, if value.is_some() { ReplyOutcome::Ok } else { ReplyOutcome::Absent })
                });
                batch.outcomes.iter().for_each(|(_, outcome)| count(RequestKind::Write, classify_outcome(outcome)));
            }
        }
    }

    fn prefetch_messages<'a>(server: &'a Server, messages: impl Iterator<Item = &'a Message>) {
        server.prefetch_messages(messages);
    }

    fn get_first_gap(client: &Client, caller: CallerId) -> Option<Range> {
        client.get_first_gap(caller)
    }

    fn apply_report(client: &mut Client, address: ServerId, report: &NodeReport) {
        if let Role::Bucket(range) = &report.role {
            client.learn(Iam { address, range: range.clone(), version: report.range_version });
        }
    }
}

fn classify_outcome(outcome: &Outcome) -> ReplyOutcome {
    match outcome {
        Outcome::Done | Outcome::Found(_) => ReplyOutcome::Ok,
        Outcome::Absent => ReplyOutcome::Absent,
        Outcome::Present => ReplyOutcome::Present,
        Outcome::Full => ReplyOutcome::Full,
        Outcome::Unknown | Outcome::NeedsConsensus => ReplyOutcome::Unknown,
    }
}
