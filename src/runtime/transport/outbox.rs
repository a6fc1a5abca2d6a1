//! Packs outgoing frames into datagrams, contiguously for each recipient, so that one system call sends many.

use super::aead::TAG_LEN;
use super::cipher::HEADER_LEN;
use super::envelope::{EnvelopeId, Frame, Membership, Peer, RoutingHeader};
use super::fragments::RetransmissionBuffer;
use super::path_sizes::PathSizes;
use super::socket::MAX_SEND_BYTES;
use crate::common::encode_into;
use foldhash::HashMap;

/// Upper bounds on encoded sizes. A frame's overhead excludes its payload bytes.
const ROUTING_HEADER_LEN: usize = 2 * 32 + 5;
const WHOLE_FRAME_OVERHEAD: usize = 4;
const FRAGMENT_FRAME_OVERHEAD: usize = 28;
const DATAGRAM_OVERHEAD: usize = HEADER_LEN + TAG_LEN + ROUTING_HEADER_LEN + FRAGMENT_FRAME_OVERHEAD;
/// The buffers that are kept from one flush to the next.
const MAX_IDLE_BUFFERS: usize = 16;
const MAX_IDLE_BUFFER_BYTES: usize = 1 << 20;

/// The datagrams for one recipient, in runs. All but the last of a run have the full size.
struct DatagramBuffer {
    header: RoutingHeader,
    datagram_len: usize,
    bytes: Vec<u8>,
    /// The end of each run but the last.
    run_ends: Vec<usize>,
    last_datagram_offset: usize,
}

impl DatagramBuffer {
    /// `max_frame_len` bounds the encoded size of `frame`.
    #[inline]
    fn push(&mut self, frame: &Frame, max_frame_len: usize) {
        let full_end = self.last_datagram_offset + self.datagram_len;
        if self.bytes.is_empty() {
            self.begin_datagram(0);
        } else if self.bytes.len() + max_frame_len + TAG_LEN <= full_end {
        } else if 2 * self.datagram_len <= MAX_SEND_BYTES {
            self.begin_datagram(full_end);
        } else {
            // A system call has room for only one such datagram, so padding it would gain nothing.
            self.run_ends.push(self.bytes.len() + TAG_LEN);
            self.begin_datagram(self.bytes.len() + TAG_LEN);
        }
        encode_into(&mut self.bytes, frame);
    }

    fn begin_datagram(&mut self, offset: usize) {
        self.last_datagram_offset = offset;
        self.bytes.resize(offset + HEADER_LEN, 0);
        encode_into(&mut self.bytes, &self.header);
    }
}

/// The datagrams that wait for the next flush.
pub struct Outbox {
    pub sender: Peer,
    pub membership: Membership,
    pub path_sizes: PathSizes,
    pub retransmissions: RetransmissionBuffer,
    buffers: Vec<DatagramBuffer>,
    /// The index of each recipient's buffer. The buffers in use come first.
    buffer_indices: HashMap<Peer, usize>,
    last_index: usize,
}

impl Outbox {
    pub fn new(sender: Peer, membership: Membership, datagram_len: usize, first_id: EnvelopeId) -> Self {
        Self {
            sender,
            membership,
            path_sizes: PathSizes::new(datagram_len),
            retransmissions: RetransmissionBuffer::new(first_id),
            buffers: Vec::new(),
            buffer_indices: HashMap::default(),
            last_index: 0,
        }
    }

    #[inline]
    fn find_buffer(&mut self, recipient: Peer) -> usize {
        if self.last_index >= self.buffer_indices.len() || self.buffers[self.last_index].header.recipient != recipient {
            let unused_index = self.buffer_indices.len();
            self.last_index = *self.buffer_indices.entry(recipient).or_insert(unused_index);
            if self.last_index == unused_index {
                self.open_buffer(recipient);
            }
        }
        self.last_index
    }

    fn open_buffer(&mut self, recipient: Peer) {
        let header = self.build_header(recipient);
        let datagram_len = self.path_sizes.get_datagram_len(recipient);
        if let Some(buffer) = self.buffers.get_mut(self.last_index) {
            buffer.header = header;
            buffer.datagram_len = datagram_len;
        } else {
            let (bytes, run_ends) = Default::default();
            self.buffers.push(DatagramBuffer { header, datagram_len, bytes, run_ends, last_datagram_offset: 0 });
        }
    }

    fn build_header(&self, recipient: Peer) -> RoutingHeader {
        RoutingHeader { sender: self.sender, recipient, membership: self.membership }
    }

    /// Returns a datagram of `len` bytes, with room for its cleartext header and tag.
    pub fn build_probe(&self, recipient: Peer, len: u16) -> Vec<u8> {
        let mut datagram = vec![0; HEADER_LEN];
        encode_into(&mut datagram, &(self.build_header(recipient), Frame::Probe(len)));
        datagram.resize(len.into(), 0);
        datagram
    }

    /// `max_frame_len` bounds the encoded size of `frame`.
    #[inline]
    pub fn push_frame(&mut self, recipient: Peer, frame: &Frame, max_frame_len: usize) {
        let index = self.find_buffer(recipient);
        self.buffers[index].push(frame, max_frame_len);
    }

    /// Queues `envelope` for each of `recipients`, which `addressee` includes.
    #[inline]
    pub fn push_envelope(&mut self, addressee: Peer, recipients: impl Iterator<Item = Peer>, envelope: &[u8]) {
        let datagram_len = if addressee == Peer::AllNodes {
            self.path_sizes.default_len
        } else {
            let index = self.find_buffer(addressee);
            self.buffers[index].datagram_len
        };
        let fragment_len = datagram_len - DATAGRAM_OVERHEAD;
        if envelope.len() <= fragment_len {
            let max_frame_len = envelope.len() + WHOLE_FRAME_OVERHEAD;
            recipients.for_each(|recipient| self.push_frame(recipient, &Frame::Whole(envelope), max_frame_len));
        } else {
            let id = self.retransmissions.insert(addressee, fragment_len as u16, envelope);
            recipients.for_each(|recipient| self.push_fragments(recipient, id, 0..));
        }
    }

    /// Queues the fragments at `indices`, up to the first that does not exist or no longer fits the path.
    pub fn push_fragments(&mut self, recipient: Peer, id: EnvelopeId, indices: impl IntoIterator<Item = u32>) {
        let buffer_index = self.find_buffer(recipient);
        let buffer = &mut self.buffers[buffer_index];
        for fragment in indices.into_iter().map_while(|index| self.retransmissions.get_fragment(recipient, id, index)) {
            let fragment_len = usize::from(fragment.fragment_len);
            if fragment_len + DATAGRAM_OVERHEAD > buffer.datagram_len {
                return;
            }
            buffer.push(&Frame::Fragment(fragment), fragment_len + FRAGMENT_FRAME_OVERHEAD);
        }
    }

    /// Passes each run of datagrams to `send`, with their full size and with room for their cleartext headers and tags.
    /// Returns the recipients whose paths are due to be probed.
    pub fn drain(&mut self, mut send: impl FnMut(Peer, &mut [u8], usize)) -> Vec<Peer> {
        let mut probed = Vec::new();
        // A negative acknowledgement for an evicted envelope leaves a buffer empty.
        for buffer in self.buffers[..self.buffer_indices.len()].iter_mut().filter(|it| !it.bytes.is_empty()) {
            let DatagramBuffer { header: RoutingHeader { recipient, .. }, datagram_len, bytes, run_ends, .. } = buffer;
            bytes.extend([0; TAG_LEN]);
            let mut start = 0;
            for end in run_ends.drain(..).chain([bytes.len()]) {
                send(*recipient, &mut bytes[start..end], *datagram_len);
                start = end;
            }
            probed.extend(self.path_sizes.record_traffic(*recipient, bytes.len()).then_some(*recipient));
            bytes.clear();
            bytes.shrink_to(MAX_IDLE_BUFFER_BYTES);
        }
        self.buffer_indices.clear();
        self.buffers.truncate(MAX_IDLE_BUFFERS);
        probed
    }
}
