//! The names of protocols.

use crate::rp::Variant;
use alloc::string::String;
use core::fmt;
use core::str::FromStr;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MAX_CUSTOM_NAME_BYTES: usize = 20;

/// One of the protocols.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub enum ProtocolName {
    /// RP\*N.
    RpN,
    /// RP\*C.
    RpC,
    /// RP\*S.
    RpS,
    /// The Moulinette.
    Moulinette,
    /// A protocol that a user's program registers.
    Custom(CustomName),
}

/// The name of a user's protocol, padded with zero bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CustomName([u8; MAX_CUSTOM_NAME_BYTES]);

impl ProtocolName {
    /// Every built-in protocol.
    pub const ALL: [Self; 4] = [Self::RpN, Self::RpC, Self::RpS, Self::Moulinette];

    /// A user's protocol called `name`.
    pub fn create_custom(name: &str) -> Result<Self, InvalidProtocolName> {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        if name.is_empty() || !name.bytes().all(is_allowed) || name.parse::<Self>().is_ok() {
            return Err(InvalidProtocolName);
        }
        let mut bytes = [0; MAX_CUSTOM_NAME_BYTES];
        bytes.get_mut(..name.len()).ok_or(InvalidProtocolName)?.copy_from_slice(name.as_bytes());
        Ok(Self::Custom(CustomName(bytes)))
    }

    /// The name used in commands and files.
    pub fn name(&self) -> &str {
        match self {
            Self::RpN => "rp-n",
            Self::RpC => "rp-c",
            Self::RpS => "rp-s",
            Self::Moulinette => "moulinette",
            Self::Custom(CustomName(bytes)) => str::from_utf8(bytes).unwrap_or_default().trim_end_matches('\0'),
        }
    }

    /// Which RP\* it is, if any.
    pub fn variant(self) -> Option<Variant> {
        match self {
            Self::RpN => Some(Variant::N),
            Self::RpC => Some(Variant::C),
            Self::RpS => Some(Variant::S),
            Self::Moulinette | Self::Custom(_) => None,
        }
    }
}

impl fmt::Display for ProtocolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Text formats have the name, and binary formats the variant's index.
impl Serialize for ProtocolName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(self.name())
        } else {
            Self::serialize(self, serializer)
        }
    }
}

impl<'de> Deserialize<'de> for ProtocolName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Self::deserialize(deserializer);
        }
        let name = String::deserialize(deserializer)?;
        name.parse().or_else(|_| Self::create_custom(&name)).map_err(serde::de::Error::custom)
    }
}

/// A name that a user's protocol cannot have.
#[derive(Debug, thiserror::Error)]
#[error(
    "a protocol's name has 1 to {MAX_CUSTOM_NAME_BYTES} lowercase ASCII letters, digits and `-`, and is not a built-in name"
)]
pub struct InvalidProtocolName;

/// A name that matches no built-in protocol.
#[derive(Debug, thiserror::Error)]
#[error("the protocols are rp-n, rp-c, rp-s and moulinette")]
pub struct UnknownProtocol;

impl FromStr for ProtocolName {
    type Err = UnknownProtocol;

    fn from_str(text: &str) -> Result<Self, UnknownProtocol> {
        Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(text.trim())).ok_or(UnknownProtocol)
    }
}
