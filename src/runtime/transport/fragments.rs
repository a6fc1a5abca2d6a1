//! Fragmentation of envelopes that exceed a datagram. The recipient requests the fragments that it misses.

use super::envelope::{EnvelopeId, Fragment, Peer};
use foldhash::HashMap;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

/// Enough for a page from each of a thousand CLs.
pub const MAX_ENVELOPE_BYTES: usize = 128 << 20;
const MAX_RETRANSMISSION_BYTES: usize = 8 << 20;
const MAX_REASSEMBLY_BYTES: usize = 16 << 20;
const INITIAL_NACK_TIMEOUT: Duration = Duration::from_millis(2);
const MAX_NACKS: u32 = 7;
/// This many indices fit the smallest datagram.
const MAX_NACK_INDICES: usize = 100;

fn get_fragment_range(envelope_len: usize, fragment_len: usize, index: usize) -> Range<usize> {
    envelope_len.min(index.saturating_mul(fragment_len))..envelope_len.min((index + 1).saturating_mul(fragment_len))
}

/// The fragmented envelopes that were sent last, each with its recipient and the length of its fragments.
pub struct RetransmissionBuffer {
    envelopes: VecDeque<(Peer, u16, Vec<u8>)>,
    first_id: EnvelopeId,
    byte_count: usize,
}

impl RetransmissionBuffer {
    /// `first_id` is random, so that the ids of a node's runs do not collide.
    pub fn new(first_id: EnvelopeId) -> Self {
        Self { envelopes: VecDeque::new(), first_id, byte_count: 0 }
    }

    pub fn insert(&mut self, recipient: Peer, fragment_len: u16, envelope: &[u8]) -> EnvelopeId {
        self.byte_count += envelope.len();
        let mut buffer = Vec::new();
        while self.byte_count > MAX_RETRANSMISSION_BYTES
            && let Some((.., oldest)) = self.envelopes.pop_front()
        {
            self.first_id.0 = self.first_id.0.wrapping_add(1);
            self.byte_count -= oldest.len();
            buffer = oldest;
        }
        buffer.clear();
        buffer.extend(envelope);
        buffer.shrink_to(envelope.len() / 4 * 5);
        self.envelopes.push_back((recipient, fragment_len, buffer));
        EnvelopeId(self.first_id.0.wrapping_add(self.envelopes.len() as u64 - 1))
    }

    /// Returns a fragment, if its envelope is still buffered and was addressed to `requester`.
    pub fn get_fragment(&self, requester: Peer, id: EnvelopeId, index: u32) -> Option<Fragment<'_>> {
        let position = usize::try_from(id.0.wrapping_sub(self.first_id.0)).ok()?;
        let &(_, fragment_len, ref envelope) =
            self.envelopes.get(position).filter(|(recipient, ..)| recipient.includes(requester))?;
        let bytes = &envelope[get_fragment_range(envelope.len(), fragment_len.into(), index as usize)];
        (!bytes.is_empty()).then_some(Fragment {
            envelope: id,
            envelope_len: envelope.len() as u32,
            fragment_len,
            index,
            bytes,
        })
    }
}

struct PartialEnvelope {
    bytes: Vec<u8>,
    is_received: Vec<bool>,
    missing_count: usize,
    nack_count: u32,
    nack_deadline: Instant,
}

/// The envelopes of which only some fragments have arrived.
#[derive(Default)]
pub struct Reassembler {
    envelopes: HashMap<(Peer, EnvelopeId), PartialEnvelope>,
    byte_count: usize,
}

impl Reassembler {
    /// Returns the envelope, if `fragment` completes it.
    pub fn insert(&mut self, sender: Peer, fragment: &Fragment, now: Instant) -> Option<Vec<u8>> {
        let key = (sender, fragment.envelope);
        let envelope_len = fragment.envelope_len as usize;
        let fragment_len = usize::from(fragment.fragment_len).max(1);
        if !self.envelopes.contains_key(&key) {
            if envelope_len > MAX_ENVELOPE_BYTES || self.byte_count > MAX_REASSEMBLY_BYTES {
                return None;
            }
            let missing_count = envelope_len.div_ceil(fragment_len);
            let envelope = PartialEnvelope {
                bytes: vec![0; envelope_len],
                is_received: vec![false; missing_count],
                missing_count,
                nack_count: 0,
                nack_deadline: now,
            };
            self.envelopes.insert(key, envelope);
            self.byte_count += envelope_len;
        }
        let envelope = self.envelopes.get_mut(&key)?;
        let range = get_fragment_range(envelope_len, fragment_len, fragment.index as usize);
        let destination = envelope.bytes.get_mut(range).filter(|it| it.len() == fragment.bytes.len())?;
        if !std::mem::replace(envelope.is_received.get_mut(fragment.index as usize)?, true) {
            destination.copy_from_slice(fragment.bytes);
            envelope.missing_count -= 1;
            envelope.nack_count = 0;
            envelope.nack_deadline = now + INITIAL_NACK_TIMEOUT;
        }
        if envelope.missing_count > 0 {
            return None;
        }
        self.byte_count -= envelope.bytes.len();
        self.envelopes.remove(&key).map(|envelope| envelope.bytes)
    }

    pub fn get_next_deadline(&self) -> Option<Instant> {
        self.envelopes.values().map(|envelope| envelope.nack_deadline).min()
    }

    /// Returns the sender, id and missing indices of each overdue envelope. One that stays incomplete is dropped.
    pub fn collect_nacks(&mut self, now: Instant) -> Vec<(Peer, EnvelopeId, Vec<u32>)> {
        let mut nacks = Vec::new();
        self.envelopes.retain(|&(sender, id), envelope| {
            if envelope.nack_deadline <= now {
                envelope.nack_count += 1;
                envelope.nack_deadline = now + INITIAL_NACK_TIMEOUT * (1 << envelope.nack_count);
                let missing = (0..).zip(&envelope.is_received).filter(|(_, it)| !**it).map(|(index, _)| index);
                nacks.push((sender, id, missing.take(MAX_NACK_INDICES).collect()));
            }
            self.byte_count -= if envelope.nack_count > MAX_NACKS { envelope.bytes.len() } else { 0 };
            envelope.nack_count <= MAX_NACKS
        });
        nacks
    }
}
