//! `rpstar restore`: verifies the backup, compares the cluster with it, and only then writes.

use super::shared::{BackupFileError, BackupReader, BulkResult, BulkWriter, ClientArgs, CommandError};
use crate::error::Error;
use crate::exit::Exit;
use crate::output::progress;
use indicatif::{HumanCount, ProgressBar};
use rpstar_runtime::{Client, Range, Termination, Write, WriteKind};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

/// A backup is divided into about this many blocks, which bounds the memory for their offsets.
const BLOCK_COUNT: u64 = 1 << 14;
const BUFFER_BYTES: usize = 1 << 16;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `rpstar backup` wrote
    file: PathBuf,
    #[command(flatten)]
    client: ClientArgs,
}

/// The file offsets of consecutive records.
type Block = std::ops::Range<u64>;

struct Backup<'a> {
    path: &'a Path,
    file: File,
    len: u64,
}

impl<'a> Backup<'a> {
    fn open(path: &'a Path) -> Result<Self, CommandError> {
        let to_error = |source| CommandError::Unreadable { path: path.into(), source };
        // It is read more than once, which a pipe does not allow.
        if path == Path::new("-") || !path.metadata().map_err(to_error)?.is_file() {
            return Err(CommandError::NotARegularFile(path.into()));
        }
        let file = File::open(path).map_err(to_error)?;
        Ok(Self { path, len: file.metadata().map_err(to_error)?.len(), file })
    }

    fn wrap_error(&self, source: BackupFileError) -> CommandError {
        CommandError::InvalidBackup { path: self.path.into(), source }
    }

    fn read_block(&self, block: Block, bar: &ProgressBar) -> io::Result<BufReader<impl Read>> {
        (&self.file).seek(SeekFrom::Start(block.start))?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, bar.wrap_read((&self.file).take(block.end - block.start))))
    }

    fn create_bar(&self) -> ProgressBar {
        progress::create_byte_bar(Some(self.len))
    }

    /// Verifies the whole file, and divides its records into blocks.
    fn verify_contents(&self) -> Result<Vec<Block>, BackupFileError> {
        let bar = self.create_bar();
        let mut reader = BackupReader::open(self.read_block(0..self.len, &bar)?)?;
        let mut blocks: Vec<Block> = Vec::new();
        let mut start = reader.offset();
        while reader.read_record()?.is_some() {
            match blocks.last_mut() {
                Some(block) if block.end - block.start < self.len / BLOCK_COUNT => block.end = reader.offset(),
                _ => blocks.push(start..reader.offset()),
            }
            start = reader.offset();
        }
        Ok(blocks)
    }

    /// Fails unless every record of the cluster is in the backup, as after an interrupted restore.
    fn check_cluster_is_subset(&self, client: &mut Client) -> Result<(), Error> {
        let bar = self.create_bar();
        let input = self.read_block(0..self.len, &bar).map_err(BackupFileError::from);
        let mut reader = input.and_then(BackupReader::open).map_err(|error| self.wrap_error(error))?;
        for record in client.scan(Range::ALL, Termination::Deterministic)? {
            let record = record?;
            loop {
                match reader.read_record().map_err(|error| self.wrap_error(error))? {
                    Some((key, _)) if key < record.0 => {}
                    Some(saved) if saved == record => break,
                    _ => return Err(CommandError::ClusterNotEmpty(record.0).into()),
                }
            }
        }
        Ok(())
    }

    /// Writes the blocks in bit-reversed order. In key order, every split would leave an RP\* bucket half empty, and
    /// a cluster of the size that was backed up could run out of spares.
    fn write_blocks(&self, blocks: &[Block], writer: &mut BulkWriter) -> Result<(), BackupFileError> {
        let bar = self.create_bar();
        let mut order = Vec::from_iter(0..blocks.len());
        order.sort_unstable_by_key(|index| index.reverse_bits());
        let mut positions = 0..;
        for block in order.into_iter().map(|index| &blocks[index]) {
            let mut reader = BackupReader::resume(self.read_block(block.clone(), &bar)?, block.start);
            while reader.offset() < block.end
                && let Some((key, value)) = reader.read_record()?
            {
                writer.submit(positions.next().unwrap_or_default(), Write { key, kind: WriteKind::Put(value) });
                if writer.has_failed() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

pub fn run(args: &Args, out: &mut dyn io::Write) -> Result<Exit, Error> {
    let mut client = args.client.connect()?;
    let backup = Backup::open(&args.file)?;
    let blocks = backup.verify_contents().map_err(|error| backup.wrap_error(error))?;
    backup.check_cluster_is_subset(&mut client)?;
    let mut writer = BulkWriter::new(client);
    backup.write_blocks(&blocks, &mut writer).map_err(|error| backup.wrap_error(error))?;
    let BulkResult { applied_count, failure, .. } = writer.finish();
    if let Some((_, source)) = failure {
        return Err(CommandError::Unfinished { verb: "restored", applied_count, source }.into());
    }
    if args.client.format.json {
        writeln!(out, "{}", serde_json::json!({"records": applied_count}))?;
    } else {
        writeln!(out, "Restored {} records.", HumanCount(applied_count))?;
    }
    Ok(Exit::Done)
}
