//! Streams a snapshot to and from frames, so that its encoding is never in memory as a whole.

use super::file_system::StoreFile;
use super::frames::FrameReader;
use crate::error::StoreError;
use postcard::{de_flavors, ser_flavors};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;

/// Tests use small chunks, so that their values span frames.
const CHUNK_BYTES: usize = if cfg!(test) { 1500 } else { 128 << 10 };

type WriteChunk<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// A point-in-time copy of a node's metadata and store, with its type erased.
pub trait Snapshot: Send {
    fn get_encoded_size(&self) -> usize;
    /// Passes the encoding to `write_chunk`, in order.
    fn write_chunks(&self, write_chunk: WriteChunk) -> io::Result<()>;
}

impl<T: Serialize + Send> Snapshot for T {
    fn get_encoded_size(&self) -> usize {
        postcard::serialize_with_flavor(self, ser_flavors::Size::default()).unwrap_or(0)
    }

    fn write_chunks(&self, write_chunk: WriteChunk) -> io::Result<()> {
        let mut io_error = None;
        let encoder = ChunkEncoder { chunk: Vec::new(), write_chunk, io_error: &mut io_error };
        postcard::serialize_with_flavor(self, encoder)
            .map_err(|error| io_error.unwrap_or_else(|| io::Error::other(error)))
    }
}

struct ChunkEncoder<'a, 'b> {
    chunk: Vec<u8>,
    write_chunk: WriteChunk<'a>,
    /// postcard's errors cannot carry a cause.
    io_error: &'b mut Option<io::Error>,
}

impl ChunkEncoder<'_, '_> {
    fn flush(&mut self) -> postcard::Result<()> {
        *self.io_error = (self.write_chunk)(&self.chunk).err();
        self.chunk.clear();
        if self.io_error.is_some() { Err(postcard::Error::SerializeBufferFull) } else { Ok(()) }
    }
}

impl ser_flavors::Flavor for ChunkEncoder<'_, '_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    /// A chunk ends only between two calls, so no byte string spans frames.
    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        if self.chunk.len() >= CHUNK_BYTES && !bytes.is_empty() {
            self.flush()?;
        }
        self.chunk.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(mut self) -> postcard::Result<()> {
        self.flush()
    }
}

/// Decodes consecutive values from the frames of a snapshot.
pub struct SnapshotDecoder<'a, F> {
    pub frames: FrameReader<'a, F>,
    /// The number of bytes consumed of the current frame.
    consumed: usize,
    io_error: Option<io::Error>,
}

impl<'a, F: StoreFile> SnapshotDecoder<'a, F> {
    pub fn new(frames: FrameReader<'a, F>) -> Self {
        Self { frames, consumed: 0, io_error: None }
    }

    pub fn decode<T: DeserializeOwned>(&mut self) -> Result<T, StoreError> {
        let result = T::deserialize(&mut postcard::Deserializer::from_flavor(&mut *self));
        result.map_err(|_| self.io_error.take().map_or(StoreError::Corrupt(self.frames.offset), StoreError::Io))
    }

    #[cold]
    fn read_next_chunk(&mut self) -> postcard::Result<()> {
        self.consumed = 0;
        let is_valid = self.frames.read_frame().map_err(|error| self.io_error = Some(error));
        if is_valid == Ok(true) { Ok(()) } else { Err(postcard::Error::DeserializeUnexpectedEnd) }
    }
}

impl<'de, F: StoreFile> de_flavors::Flavor<'de> for &'de mut SnapshotDecoder<'_, F> {
    type Remainder = ();
    type Source = ();

    #[inline]
    fn pop(&mut self) -> postcard::Result<u8> {
        self.try_take_n_temp(1).map(|bytes| bytes[0])
    }

    /// Borrowed data would not outlive its frame.
    fn try_take_n(&mut self, _: usize) -> postcard::Result<&'de [u8]> {
        Err(postcard::Error::WontImplement)
    }

    #[inline]
    fn try_take_n_temp<'b>(&'b mut self, count: usize) -> postcard::Result<&'b [u8]>
    where
        'de: 'b,
    {
        if count > 0 && self.consumed == self.frames.payload.len() {
            self.read_next_chunk()?;
        }
        let bytes =
            self.frames.payload[self.consumed..].get(..count).ok_or(postcard::Error::DeserializeUnexpectedEnd)?;
        self.consumed += count;
        Ok(bytes)
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
