//! A message as a recording of format 1 encodes it.

use super::{Answer, Attempt, Chunk, Clock, Message, Page, PageRecords, PathNode, Registration, Reply, Request};
use crate::types::{Bound, Outcome, Range, Record, RequestId};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// A [`Message`] of format 1.
#[derive(Serialize, Deserialize)]
pub struct Format1Message(OldMessage);

#[derive(Serialize, Deserialize)]
enum OldMessage {
    Request(Request),
    Reply(RequestId, OldAnswer, Vec<PathNode>),
    Offer(Attempt),
    InUse,
    Pull(Attempt, usize),
    Chunk(Chunk),
    Abort(Attempt),
    Installed(Attempt),
    Register(Registration),
    Registered,
}

#[derive(Serialize, Deserialize)]
enum OldAnswer {
    Read(Outcome),
    Ticket(Clock),
    Written(Outcome, Clock),
    Page(Range, Vec<Record>, Option<Bound>),
}

impl From<OldAnswer> for Answer {
    fn from(old: OldAnswer) -> Self {
        match old {
            OldAnswer::Read(outcome) => Self::Read(outcome),
            OldAnswer::Ticket(clock) => Self::Ticket(clock),
            OldAnswer::Written(outcome, clock) => Self::Written(outcome, clock),
            OldAnswer::Page(covered, records, more_through) => {
                Self::Page(Page { covered, records: PageRecords::from_records(&records), more_through })
            }
        }
    }
}

impl From<Format1Message> for Message {
    fn from(Format1Message(old): Format1Message) -> Self {
        match old {
            OldMessage::Request(request) => Self::Request(request),
            OldMessage::Reply(id, answer, path) => Self::Reply(Reply { id, answer: answer.into(), path }),
            OldMessage::Offer(attempt) => Self::Offer(attempt),
            OldMessage::InUse => Self::InUse,
            OldMessage::Pull(attempt, offset) => Self::Pull(attempt, offset),
            OldMessage::Chunk(chunk) => Self::Chunk(chunk),
            OldMessage::Abort(attempt) => Self::Abort(attempt),
            OldMessage::Installed(attempt) => Self::Installed(attempt),
            OldMessage::Register(registration) => Self::Register(registration),
            OldMessage::Registered => Self::Registered,
        }
    }
}
