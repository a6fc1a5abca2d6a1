//! Makes the creation of nodes atomic. The new `cluster.toml` is first written under a pending name, then the files
//! that it needs are created, and a rename commits. After an error or a crash, the pending file says what to remove.

use crate::config::{KEY_FILE, SETTINGS_FILE, Settings, get_node_directory, read_text_file};
use crate::error::Error;
use rpstar_protocol::ServerId;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const PENDING_SETTINGS_FILE: &str = ".cluster.toml.pending";
const PENDING_KEY_FILE: &str = ".cluster.key.pending";

/// An exclusive lock on a cluster's directory. Dropping it rolls back what is not committed.
pub struct Transaction {
    path: PathBuf,
    directory: File,
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Transaction {
    /// Waits for the lock, and rolls back what an interrupted transaction has left.
    pub fn begin(path: &Path) -> Result<Self, Error> {
        let directory = File::open(path).and_then(|it| it.lock().map(|()| it)).map_err(Error::from_file(path))?;
        let transaction = Self { path: path.to_owned(), directory };
        transaction.roll_back().map_err(Error::from_file(path))?;
        Ok(transaction)
    }

    /// Starts a change of the settings. The caller has checked that no file of a node that it adds exists yet.
    pub fn stage_settings(&self, text: &str) -> Result<(), Error> {
        self.write_file(PENDING_SETTINGS_FILE, 0o644, text)
    }

    /// Running nodes may read the new file at once, so the rename is never undone.
    pub fn commit_settings(&self) -> Result<(), Error> {
        let file = self.install_file(PENDING_SETTINGS_FILE, SETTINGS_FILE)?;
        self.directory.sync_all().map_err(|source| Error::NotDurable { file, source })
    }

    /// Replaces the key file atomically.
    pub fn write_key(&self, text: &str) -> Result<(), Error> {
        self.write_file(PENDING_KEY_FILE, 0o600, text)?;
        let file = self.install_file(PENDING_KEY_FILE, KEY_FILE)?;
        self.directory.sync_all().map_err(Error::from_file(&file))
    }

    fn write_file(&self, name: &str, mode: u32, text: &str) -> Result<(), Error> {
        let path = self.path.join(name);
        let write = || {
            let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&path)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            self.directory.sync_all()
        };
        write().map_err(Error::from_file(&path))
    }

    /// Returns the new path. The caller must sync the directory.
    fn install_file(&self, pending_name: &str, name: &str) -> Result<PathBuf, Error> {
        let path = self.path.join(name);
        let result = self.directory.sync_all().and_then(|()| std::fs::rename(self.path.join(pending_name), &path));
        result.map_err(Error::from_file(&path)).map(|()| path)
    }

    /// Returns `None` if the file is invalid.
    fn count_nodes(&self, name: &str) -> io::Result<Option<u32>> {
        match read_text_file(&self.path.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Some(0)),
            text => Ok(Settings::parse(&text?).ok().map(|settings| settings.nodes.len() as u32)),
        }
    }

    fn roll_back(&self) -> io::Result<()> {
        ignore_not_found(std::fs::remove_file(self.path.join(PENDING_KEY_FILE)))?;
        // A pending file that is invalid was not fully written, so nothing was created after it.
        if let Some(pending_count @ 1..) = self.count_nodes(PENDING_SETTINGS_FILE)? {
            let Some(committed_count) = self.count_nodes(SETTINGS_FILE)? else { return Ok(()) };
            for id in (committed_count..pending_count).map(ServerId) {
                ignore_not_found(std::fs::remove_dir_all(get_node_directory(&self.path, id)))?;
            }
            if committed_count == 0 {
                ignore_not_found(std::fs::remove_file(self.path.join(KEY_FILE)))?;
            }
            self.directory.sync_all()?;
        }
        ignore_not_found(std::fs::remove_file(self.path.join(PENDING_SETTINGS_FILE)))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // The next transaction repeats a rollback that fails.
        let _ = self.roll_back();
    }
}
