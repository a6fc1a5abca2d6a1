//! The backup file, format 1. Integers are little-endian.
//!
//! | Part | Bytes |
//! |---|---|
//! | Header | `rpstar backup`, and the format as a `u32` |
//! | Each record, in key order | The key's length as a `u16`, the value's as a `u32`, the key, the value |
//! | Trailer | `0xffff`, the record count as a `u64`, and the XXH3-128 of every byte before it |

use rpstar_runtime::{MAX_KEY_BYTES, MAX_VALUE_BYTES, Record};
use std::io::{self, BufRead, ErrorKind, Write};
use xxhash_rust::xxh3::Xxh3Default;

pub const BACKUP_MAGIC: &[u8; 13] = b"rpstar backup";
const VERSION: u32 = 1;
const TRAILER_TAG: u16 = u16::MAX;

#[derive(Debug, thiserror::Error)]
pub enum BackupFileError {
    #[error("it is not a backup that `rpstar backup` wrote; `rpstar load` reads JSON Lines, TSV and CSV")]
    NotABackup,
    #[error("it has format {0}, but this rpstar reads only format {VERSION}")]
    Version(u32),
    #[error("it is truncated or damaged: it ends within the item at byte {0}")]
    Truncated(u64),
    #[error("it is damaged at or before byte {0}")]
    Damaged(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct BackupWriter<W> {
    out: W,
    hasher: Xxh3Default,
    record_count: u64,
}

impl<W: Write> BackupWriter<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let mut writer = Self { out, hasher: Xxh3Default::new(), record_count: 0 };
        writer.write_parts([BACKUP_MAGIC, &VERSION.to_le_bytes()])?;
        Ok(writer)
    }

    fn write_parts<const N: usize>(&mut self, parts: [&[u8]; N]) -> io::Result<()> {
        parts.into_iter().try_for_each(|part| {
            self.hasher.update(part);
            self.out.write_all(part)
        })
    }

    pub fn write_record(&mut self, (key, value): &Record) -> io::Result<()> {
        let [key, value] = [key.bytes(), value.bytes()];
        self.record_count += 1;
        self.write_parts([&(key.len() as u16).to_le_bytes(), &(value.len() as u32).to_le_bytes(), key, value])
    }

    /// Writes the trailer, flushes, and returns the record count.
    pub fn finish(mut self) -> io::Result<u64> {
        self.write_parts([&TRAILER_TAG.to_le_bytes(), &self.record_count.to_le_bytes()])?;
        self.out.write_all(&self.hasher.digest128().to_le_bytes())?;
        self.out.flush()?;
        Ok(self.record_count)
    }
}

pub struct BackupReader<R> {
    input: R,
    hasher: Xxh3Default,
    buffer: Vec<u8>,
    record_count: u64,
    offset: u64,
}

impl<R: BufRead> BackupReader<R> {
    /// Reads the header of a whole file.
    pub fn open(input: R) -> Result<Self, BackupFileError> {
        let mut reader = Self::resume(input, 0);
        match reader.read_array() {
            Ok(magic) if magic == *BACKUP_MAGIC => {}
            Err(BackupFileError::Io(error)) => return Err(error.into()),
            _ => return Err(BackupFileError::NotABackup),
        }
        match u32::from_le_bytes(reader.read_array()?) {
            VERSION => Ok(reader),
            version => Err(BackupFileError::Version(version)),
        }
    }

    /// Reads from a record boundary at `offset`. The caller must stop before the trailer, which cannot be verified.
    pub fn resume(input: R, offset: u64) -> Self {
        Self { input, hasher: Xxh3Default::new(), buffer: Vec::new(), record_count: 0, offset }
    }

    /// The file offset of the next record.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    fn read_bytes(&mut self, len: usize) -> Result<&[u8], BackupFileError> {
        self.buffer.resize(self.buffer.len().max(len), 0);
        let bytes = &mut self.buffer[..len];
        match self.input.read_exact(bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(BackupFileError::Truncated(self.offset)),
            result => Ok(result?),
        }?;
        self.hasher.update(bytes);
        self.offset += len as u64;
        Ok(bytes)
    }

    fn read_array<const N: usize>(&mut self) -> Result<[u8; N], BackupFileError> {
        Ok(self.read_bytes(N)?.try_into().expect("`read_bytes` returns `len` bytes"))
    }

    /// Returns `None` once the trailer has been read and matches everything before it.
    pub fn read_record(&mut self) -> Result<Option<Record>, BackupFileError> {
        let key_len = match u16::from_le_bytes(self.read_array()?) {
            TRAILER_TAG => return self.verify_trailer().map(|()| None),
            key_len => usize::from(key_len),
        };
        let value_len = u32::from_le_bytes(self.read_array()?) as usize;
        if key_len > MAX_KEY_BYTES || value_len > MAX_VALUE_BYTES {
            return Err(BackupFileError::Damaged(self.offset));
        }
        self.record_count += 1;
        let (key, value) = self.read_bytes(key_len + value_len)?.split_at(key_len);
        Ok(Some((key.into(), value.into())))
    }

    fn verify_trailer(&mut self) -> Result<(), BackupFileError> {
        let record_count = u64::from_le_bytes(self.read_array()?);
        let expected_checksum = self.hasher.digest128();
        let checksum = u128::from_le_bytes(self.read_array()?);
        let is_intact =
            record_count == self.record_count && checksum == expected_checksum && self.input.fill_buf()?.is_empty();
        if is_intact { Ok(()) } else { Err(BackupFileError::Damaged(self.offset)) }
    }
}
