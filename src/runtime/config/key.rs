//! `cluster.key`. Format 1 is the secret in hexadecimal, from which the cluster id is derived. Format 2, which a
//! rotation writes, is TOML and states the id, so that the stores stay valid under a new secret.

use crate::common::generate_random_bytes;
use ring::hmac;
use serde::{Deserialize, Serialize};
use std::io;

const VERSION: u32 = 2;

/// The secret from which the encryption keys are derived.
pub type Secret = [u8; 32];

/// Binds a store to its cluster. It is not secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub Vec<u8>);

#[derive(Clone)]
pub struct ClusterKey {
    pub cluster_id: ClusterId,
    pub secret: Secret,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    version: u32,
    cluster_id: String,
    secret: String,
}

fn parse_secret(digits: &str) -> Option<Secret> {
    hex::decode(digits).ok()?.try_into().ok()
}

impl ClusterKey {
    fn from_secret(secret: Secret) -> Self {
        let digest = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), b"rpstar store");
        Self { cluster_id: ClusterId(digest.as_ref().to_vec()), secret }
    }

    /// Generates the key of a new cluster.
    pub fn generate() -> io::Result<Self> {
        generate_random_bytes().map(Self::from_secret)
    }

    /// Generates a new secret for the same cluster.
    pub fn rotate(&self) -> io::Result<Self> {
        Ok(Self { cluster_id: self.cluster_id.clone(), secret: generate_random_bytes()? })
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        parse_secret(text).map(Self::from_secret).or_else(|| {
            let file = toml::from_str::<KeyFile>(text).ok().filter(|file| file.version == VERSION)?;
            Some(Self {
                cluster_id: ClusterId(hex::decode(file.cluster_id).ok()?),
                secret: parse_secret(&file.secret)?,
            })
        })
    }

    pub fn to_text(&self) -> String {
        let secret = hex::encode(self.secret);
        if Self::from_secret(self.secret).cluster_id == self.cluster_id {
            return secret + "\n";
        }
        let file = KeyFile { version: VERSION, cluster_id: hex::encode(&self.cluster_id.0), secret };
        toml::to_string(&file).expect("a table of an integer and strings is valid TOML")
    }
}
