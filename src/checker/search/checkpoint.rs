//! Checkpoint files, format 1.
//!
//! A file consists of a header, the definitions of the codes, a summary, a body and a checksum. It is written under a temporary
//! name and then renamed, so a crash leaves either the old or the new checkpoint intact.

use super::identity::SearchIdentity;
use crate::failure::{Cause, CheckpointProblem as Problem};
use crate::space::translation::{CodeTranslator, ExportOffset, Translation};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{File, TryLockError};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::Xxh3;

const MAGIC: &[u8; 12] = b"rpstar saved";
const VERSION: u32 = 1;
const BUFFER: usize = 1 << 20;
/// The minimum ratio of search time to checkpoint writing time.
const WORK_PER_SAVE: u32 = 5;

struct Hashing<W>(W, Xxh3);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| self.1.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn read_bytes<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        if error.kind() == ErrorKind::UnexpectedEof { Self::Corrupt } else { Self::System(error.to_string()) }
    }
}

/// A checkpoint whose summary has been read, but not its body.
pub struct SavedSearch<Summary> {
    pub body: BufReader<File>,
    pub summary: Summary,
    pub translation: Translation,
}

/// Writes the body of a checkpoint.
pub type WriteBody<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

pub struct Checkpointer {
    directory: PathBuf,
    file: PathBuf,
    identity: SearchIdentity,
    pub translator: Arc<dyn CodeTranslator>,
    interval: Duration,
    pub due: Instant,
    /// Closing it releases the lock.
    directory_handle: File,
}

impl Checkpointer {
    pub fn open(
        directory: &Path,
        name: &str,
        identity: SearchIdentity,
        translator: Arc<dyn CodeTranslator>,
        interval: Duration,
    ) -> Result<Self, Cause> {
        let lock = || {
            std::fs::create_dir_all(directory)?;
            let directory_handle = File::open(directory)?;
            match directory_handle.try_lock() {
                Ok(()) => Ok(directory_handle),
                Err(TryLockError::WouldBlock) => Err(Problem::InUse),
                Err(TryLockError::Error(error)) => Err(error.into()),
            }
        };
        let directory_handle =
            lock().map_err(|problem| Cause::Checkpoint { directory: directory.to_owned(), problem })?;
        let (directory, file) = (directory.to_owned(), directory.join(name));
        Ok(Self { directory, file, identity, translator, interval, due: Instant::now(), directory_handle })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn wrap_error(&self, problem: impl Into<Problem>) -> Cause {
        Cause::Checkpoint { directory: self.directory.clone(), problem: problem.into() }
    }

    pub fn save(&mut self, summary: &impl Serialize, write_body: WriteBody) -> Result<(), Cause> {
        let start_time = Instant::now();
        let new = self.file.with_extension("new");
        if let Err(error) = self.write(&new, summary, write_body) {
            // A partial file would keep a full disk full.
            let _ = std::fs::remove_file(&new);
            return Err(self.wrap_error(error));
        }
        self.due = Instant::now() + self.interval.max(start_time.elapsed() * WORK_PER_SAVE);
        Ok(())
    }

    fn write(&self, new: &Path, summary: &impl Serialize, write_body: WriteBody) -> io::Result<()> {
        let definitions = self.translator.export(&mut ExportOffset::default());
        let summary = postcard::to_stdvec(&(definitions, summary)).map_err(io::Error::other)?;
        let mut out = BufWriter::with_capacity(BUFFER, Hashing(File::create(new)?, Xxh3::new()));
        let numbers = [self.identity.build, self.identity.search, summary.len() as u64].map(u64::to_le_bytes);
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes(), numbers.as_flattened(), &summary].concat())?;
        write_body(&mut out)?;
        let Hashing(mut file, hash) = out.into_inner()?;
        file.write_all(&hash.digest().to_le_bytes())?;
        file.sync_all()?;
        std::fs::rename(new, &self.file)?;
        self.directory_handle.sync_all()
    }

    /// Validates the checkpoint, if one exists, and interns the values that its states refer to.
    pub fn find<Summary: DeserializeOwned>(&mut self) -> Result<Option<SavedSearch<Summary>>, Cause> {
        match File::open(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => {
                self.due = Instant::now() + self.interval;
                file.map_err(Problem::from).and_then(|file| self.read(file)).map(Some).map_err(|it| self.wrap_error(it))
            }
        }
    }

    fn read<Summary: DeserializeOwned>(&self, file: File) -> Result<SavedSearch<Summary>, Problem> {
        let len = file.metadata()?.len();
        let mut reader = BufReader::with_capacity(BUFFER, file);
        let magic = read_bytes(&mut reader)?;
        let version = u32::from_le_bytes(read_bytes(&mut reader)?);
        let mut number = || read_bytes(&mut reader).map(u64::from_le_bytes);
        let build = number()?;
        let search = number()?;
        let summary_len = number()?;
        match () {
            () if magic != *MAGIC => return Err(Problem::Corrupt),
            () if version != VERSION || build != self.identity.build => return Err(Problem::OtherBuild),
            () if search != self.identity.search => return Err(Problem::OtherSearch),
            () => {}
        }
        let header_len = reader.stream_position()?;
        let mut hashing = Hashing(io::sink(), Xxh3::new());
        reader.rewind()?;
        io::copy(&mut (&mut reader).take(len - 8), &mut hashing)?;
        if read_bytes(&mut reader)? != hashing.1.digest().to_le_bytes() {
            return Err(Problem::Corrupt);
        }
        reader.seek(io::SeekFrom::Start(header_len))?;
        let mut bytes = Vec::new();
        let mut translation = Translation::default();
        (&mut reader).take(summary_len).read_to_end(&mut bytes)?;
        let (definitions, summary): (&[u8], Summary) = postcard::from_bytes(&bytes).map_err(|_| Problem::Corrupt)?;
        self.translator.import(definitions, &mut translation).ok_or(Problem::OtherSearch)?;
        Ok(SavedSearch { body: reader, summary, translation })
    }
}
