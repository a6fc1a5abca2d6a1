//! `rpstar backup`.

use super::shared::{BackupWriter, ClientArgs, CommandError, create_record_counter};
use crate::error::Error;
use crate::exit::Exit;
use crate::signals;
use indicatif::HumanCount;
use rpstar_models::escape_text;
use rpstar_runtime::{Range, Termination};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

const PARTIAL_PREFIX: &str = ".rpstar-backup-";
const PARTIAL_SUFFIX: &str = ".partial";

#[derive(clap::Args)]
pub struct Args {
    /// The file to write. An existing file is replaced once the backup is complete
    file: PathBuf,
    #[command(flatten)]
    client: ClientArgs,
}

/// Removes the partial files of backups that were killed. A running backup holds a lock on its own.
fn remove_abandoned_files(directory: &Path) -> io::Result<()> {
    for entry in directory.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(PARTIAL_PREFIX)
            && name.ends_with(PARTIAL_SUFFIX)
            && entry.file_type()?.is_file()
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            // Another backup may have removed it first.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

/// Creates a locked file with mode 600, which is removed on drop.
fn create_partial_file(directory: &Path) -> io::Result<NamedTempFile> {
    remove_abandoned_files(directory)?;
    let file = tempfile::Builder::new().prefix(PARTIAL_PREFIX).suffix(PARTIAL_SUFFIX).tempfile_in(directory)?;
    file.as_file().lock()?;
    Ok(file)
}

fn commit_file(file: NamedTempFile, directory: &Path, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(directory)?.sync_all()
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let to_error = |source| CommandError::Unwritable { path: args.file.clone(), source };
    // A rename would replace a symbolic link or a device, not write to it.
    if args.file == Path::new("-") || args.file.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(CommandError::NotARegularFile(args.file.clone()).into());
    }
    let path = args.file.canonicalize().or_else(|_| std::path::absolute(&args.file)).map_err(to_error)?;
    let directory = path.parent().unwrap_or(&path);
    let mut client = args.client.connect()?;
    signals::handle_file_size_signal()?;
    let file = create_partial_file(directory).map_err(to_error)?;
    let mut writer = BackupWriter::new(BufWriter::with_capacity(1 << 18, file.as_file())).map_err(to_error)?;
    for record in create_record_counter().wrap_iter(client.scan(Range::ALL, Termination::Deterministic)?) {
        writer.write_record(&record?).map_err(to_error)?;
    }
    let record_count = writer.finish().map_err(to_error)?;
    commit_file(file, directory, &path).map_err(to_error)?;
    let name = args.file.to_string_lossy();
    if args.client.format.json {
        writeln!(out, "{}", serde_json::json!({"file": name, "records": record_count}))?;
    } else {
        writeln!(out, "Backed up {} records to {}.", HumanCount(record_count), escape_text(&name))?;
    }
    Ok(Exit::Done)
}
