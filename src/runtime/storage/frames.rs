//! The layout of a store file, format 2.
//!
//! | Offset | Content |
//! |---|---|
//! | 0 | Preamble: magic, version and salt |
//! | 24 | Commit marker: the offset through which the file is known to be durable, and a checksum |
//! | 40 | Frames, each a header and a payload padded to eight bytes; then preallocated zeros |
//!
//! The marker is updated after each sync, before any reply leaves. It lies in the first sector, so damage to the end of
//! the file cannot take it along: an invalid frame before the marker's offset is corruption, and one after it is a torn
//! write that was never acknowledged.

use super::file_system::StoreFile;
use super::page_cache::CacheEvictor;
use crate::common::generate_random_u64;
use crate::error::StoreError;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAGIC: &[u8; 12] = b"rpstar store";
pub const VERSION: u32 = 2;
pub const PREAMBLE_LEN: usize = 24;
pub const FIRST_FRAME_OFFSET: usize = PREAMBLE_LEN + 16;
pub const HEADER_LEN: usize = 24;
const READ_BUFFER_BYTES: usize = 64 << 10;
/// Above the size of a full batch, so that only a hand-over makes a buffer grow and shrink.
const MAX_IDLE_BUFFER_BYTES: usize = 8 << 20;
/// Syncing a file that has grown also writes its size, so small appends go into preallocated zeros.
const PREALLOCATION_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=1 << 20;
/// After a frame of this size, writing zeros would cost more than it saves.
const LARGE_FRAME_BYTES: usize = 256 << 10;

/// Seeds a file's checksums, so that neither a user's value nor a frame of another file is taken for a frame.
#[derive(Clone, Copy)]
pub struct Salt(pub u64);

impl Salt {
    pub fn hash(self, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, self.0)
    }

    fn hash_words<const N: usize>(self, words: [u64; N]) -> u64 {
        self.hash(words.map(u64::to_le_bytes).as_flattened())
    }

    fn encode_marker(self, committed_end: usize) -> [[u8; 8]; 2] {
        [committed_end as u64, self.hash_words([committed_end as u64])].map(u64::to_le_bytes)
    }

    fn encode_header(self, offset: usize, payload: &[u8]) -> [[u8; 8]; 3] {
        let len = payload.len() as u64;
        let checksum = self.hash(payload);
        [len, checksum, self.hash_words([offset as u64, len, checksum])].map(u64::to_le_bytes)
    }

    /// Returns the payload's length and checksum, if `bytes` start with a valid header for `offset`.
    pub fn decode_header(self, offset: usize, bytes: &[u8]) -> Option<(usize, u64)> {
        let words: &[[u8; 8]; 3] = bytes.as_chunks().0.first_chunk()?;
        let [len, checksum, header_checksum] = words.map(u64::from_le_bytes);
        (header_checksum != 0 && header_checksum == self.hash_words([offset as u64, len, checksum]))
            .then_some((len as usize, checksum))
    }

    /// Whether a valid header follows the invalid frame at `offset`, where `tail` starts. A frame is written only after
    /// its predecessor is durable, so the invalid frame was then committed.
    pub fn has_later_header(self, offset: usize, tail: &[u8]) -> bool {
        (8..tail.len()).step_by(8).any(|skip| self.decode_header(offset + skip, &tail[skip..]).is_some())
    }
}

pub fn get_frame_len(payload_len: usize) -> usize {
    HEADER_LEN + payload_len.next_multiple_of(8)
}

/// Reads a file sequentially from an offset.
struct Cursor<'a, F>(&'a F, usize);

impl<F: StoreFile> Read for Cursor<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(self.1, buffer).inspect(|count| self.1 += count)
    }
}

/// Reads the bytes in `range`, or fewer if the file ends.
pub fn read_range(file: &impl StoreFile, range: std::ops::Range<usize>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(range.len());
    Cursor(file, range.start).take(range.len() as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns a file's format version and salt.
pub fn read_preamble(file: &impl StoreFile) -> Result<(u32, Salt), StoreError> {
    let bytes = read_range(file, 0..PREAMBLE_LEN)?;
    let decode = || {
        let (version, salt) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        Some((u32::from_le_bytes(*version), Salt(u64::from_le_bytes(*salt.first_chunk()?))))
    };
    decode().ok_or(StoreError::Corrupt(0))
}

/// Returns the offset in a file's commit marker.
pub fn read_marker(file: &impl StoreFile, salt: Salt) -> Result<usize, StoreError> {
    let bytes = read_range(file, PREAMBLE_LEN..FIRST_FRAME_OFFSET)?;
    let committed_end = bytes.first_chunk().map(|word| u64::from_le_bytes(*word) as usize);
    committed_end
        .filter(|&end| salt.encode_marker(end).as_flattened() == bytes)
        .ok_or(StoreError::Corrupt(PREAMBLE_LEN))
}

/// Reads the frames in a byte range of a file.
pub struct FrameReader<'a, F> {
    reader: BufReader<Cursor<'a, F>>,
    salt: Salt,
    limit: usize,
    /// The end of the last valid frame.
    pub offset: usize,
    pub payload: Vec<u8>,
}

impl<'a, F: StoreFile> FrameReader<'a, F> {
    pub fn new(file: &'a F, salt: Salt, range: std::ops::Range<usize>) -> Self {
        let reader = BufReader::with_capacity(READ_BUFFER_BYTES.min(range.len()), Cursor(file, range.start));
        Self { reader, salt, limit: range.end, offset: range.start, payload: Vec::new() }
    }

    /// Reads the next frame into `payload`, and returns whether it is valid. The reader is unusable after `false`.
    pub fn read_frame(&mut self) -> io::Result<bool> {
        let Some(available) = self.limit.checked_sub(self.offset + HEADER_LEN) else { return Ok(false) };
        let mut header = [0; HEADER_LEN];
        self.reader.read_exact(&mut header)?;
        let header = self.salt.decode_header(self.offset, &header);
        let Some((len, checksum)) = header.filter(|&(len, _)| len <= available / 8 * 8) else { return Ok(false) };
        self.payload.resize(len.next_multiple_of(8), 0);
        self.reader.read_exact(&mut self.payload)?;
        self.payload.truncate(len);
        let is_valid = self.salt.hash(&self.payload) == checksum;
        if is_valid {
            self.offset += get_frame_len(len);
        }
        Ok(is_valid)
    }
}

/// Appends frames to a file.
pub struct FrameWriter<F> {
    pub file: Arc<F>,
    pub salt: Salt,
    /// The offset of the next frame.
    pub end: usize,
    /// The end of the preallocated zeros.
    allocated_end: usize,
    evictor: CacheEvictor,
    buffer: Vec<u8>,
}

impl<F: StoreFile> FrameWriter<F> {
    /// Continues a file whose frames end at `end`.
    pub fn new(file: F, salt: Salt, end: usize) -> Self {
        Self {
            file: Arc::new(file),
            salt,
            end,
            allocated_end: end,
            evictor: CacheEvictor::starting_at(0),
            buffer: Vec::new(),
        }
    }

    /// Starts an empty file, which is invalid until [`Self::write_marker`] is called.
    pub fn create(file: F) -> io::Result<Self> {
        let salt = Salt(generate_random_u64()?);
        file.write(0, &[&MAGIC[..], &VERSION.to_le_bytes(), &salt.0.to_le_bytes()].concat())?;
        Ok(Self::new(file, salt, FIRST_FRAME_OFFSET))
    }

    /// Writes a frame whose payload is the concatenation of `parts`. After an error it can be called again.
    pub fn write_frame(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.buffer.clear();
        self.buffer.resize(HEADER_LEN, 0);
        parts.iter().for_each(|part| self.buffer.extend_from_slice(part));
        let (header, payload) = self.buffer.split_at_mut(HEADER_LEN);
        header.copy_from_slice(self.salt.encode_header(self.end, payload).as_flattened());
        self.buffer.resize(self.buffer.len().next_multiple_of(8), 0);
        self.file.write(self.end, &self.buffer)?;
        self.end += self.buffer.len();
        self.buffer.shrink_to(MAX_IDLE_BUFFER_BYTES);
        Ok(())
    }

    /// Extends the file with zeros if the last frame has used them up.
    pub fn preallocate(&mut self) {
        if self.end >= self.allocated_end && self.buffer.len() < LARGE_FRAME_BYTES {
            let len = (self.end / 2).clamp(*PREALLOCATION_BYTES.start(), *PREALLOCATION_BYTES.end());
            // It is only an optimization, so a nearly full disk is no error here.
            let _ = self.file.write(self.end, &vec![0; len]);
            self.allocated_end = self.end + len;
        }
    }

    /// Makes every frame so far durable.
    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync()?;
        self.evictor.evict_through(&*self.file, self.end);
        Ok(())
    }

    /// Records that every frame so far is committed. In the live store file they must be durable already.
    pub fn write_marker(&self) -> io::Result<()> {
        self.file.write(PREAMBLE_LEN, self.salt.encode_marker(self.end).as_flattened())
    }
}
