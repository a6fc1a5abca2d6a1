//! The secret that the processes of one search share, and its file.

use ring::rand::{SecureRandom, SystemRandom};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Bounds the read of a file that is not a key file.
const MAX_FILE_BYTES: u64 = 1024;

/// A 256-bit pre-shared key.
#[derive(Clone)]
pub struct SharedKey(pub(crate) [u8; 32]);

/// Why a key file was rejected.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The file cannot be opened or read.
    #[error("cannot read the key file {0:?}: {1}")]
    Unreadable(PathBuf, #[source] io::Error),
    /// The content is not a key.
    #[error("the key file {0:?} must hold 64 hexadecimal digits, as `openssl rand -hex 32` prints them")]
    Malformed(PathBuf),
    /// The file's mode gives access to its group or to other users.
    #[error("other users have access to the key file: run `chmod 600` on {0:?}")]
    Exposed(PathBuf),
}

impl SharedKey {
    /// Draws a key from the operating system's random source.
    pub fn generate() -> io::Result<Self> {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).map_err(|_| io::Error::other("the system's random source failed"))?;
        Ok(Self(bytes))
    }

    /// Parses 64 hexadecimal digits. Surrounding white space and a byte order mark are ignored.
    pub fn from_hex(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text.trim_start_matches('\u{feff}').trim()).ok().map(Self)
    }

    /// The inverse of [`Self::from_hex`].
    pub fn to_hex(&self) -> String {
        hex::encode(self.0)
    }

    /// Reads a key in the format of [`Self::from_hex`] from a file that only its owner can access.
    pub fn read_file(path: &Path) -> Result<Self, KeyError> {
        let unreadable = |error| KeyError::Unreadable(path.to_owned(), error);
        let file = File::open(path).map_err(unreadable)?;
        let mut content = Vec::new();
        (&file).take(MAX_FILE_BYTES).read_to_end(&mut content).map_err(unreadable)?;
        let key = Self::from_hex(&String::from_utf8_lossy(&content)).ok_or(KeyError::Malformed(path.to_owned()))?;
        if file.metadata().map_err(unreadable)?.permissions().mode() & 0o077 != 0 {
            return Err(KeyError::Exposed(path.to_owned()));
        }
        Ok(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_key(content: &str, mode: u32) -> Result<String, KeyError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
        SharedKey::read_file(file.path()).map(|key| key.to_hex())
    }

    #[test]
    fn line_ends_upper_case_and_a_byte_order_mark_do_not_change_the_key() {
        let key = SharedKey::generate().unwrap().to_hex();
        for content in [format!("{key}\n"), format!("\u{feff}{key}\r\n\r\n"), key.to_uppercase()] {
            assert_eq!(read_key(&content, 0o600).unwrap(), key);
        }
    }

    #[test]
    fn a_short_exposed_or_missing_key_is_rejected() {
        assert!(matches!(read_key("", 0o600), Err(KeyError::Malformed(_))));
        assert!(matches!(read_key(&"a".repeat(62), 0o600), Err(KeyError::Malformed(_))));
        assert!(matches!(read_key(&"a".repeat(64), 0o640), Err(KeyError::Exposed(_))));
        assert!(matches!(SharedKey::read_file("missing.key".as_ref()), Err(KeyError::Unreadable(..))));
    }
}
