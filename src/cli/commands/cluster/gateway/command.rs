//! The commands that the gateway supports. Parsing validates every argument, so a refused command changes nothing.

use super::error::ReplyError;
use super::resp::parse_number;
use rpstar_runtime::{Key, MAX_KEY_BYTES, MAX_VALUE_BYTES, Range, RequestError, Write, WriteKind};

const DEFAULT_SCAN_COUNT: usize = 1000;
const MAX_SCAN_COUNT: usize = 10_000;
/// An unknown command's name is truncated to this length in the reply.
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Copy, strum::EnumString)]
#[strum(ascii_case_insensitive)]
enum CommandName {
    Get,
    Set,
    Del,
    Exists,
    Mget,
    Scan,
    Ping,
    Echo,
    Auth,
    Hello,
    Select,
    Client,
    Config,
    Info,
    Quit,
    Multi,
    Exec,
    Discard,
}

/// A command that reads or writes individual keys.
pub enum KeyCommand {
    Get(Key),
    Set(Write),
    Del(Vec<Key>),
    Exists(Vec<Key>),
    Mget(Vec<Key>),
}

pub struct Credentials<'a> {
    pub user: &'a [u8],
    pub password: &'a [u8],
}

pub struct ScanCommand {
    pub cursor: u64,
    /// The keys that `MATCH` selects.
    pub range: Range,
    pub count: usize,
}

pub enum Command<'a> {
    Key(KeyCommand),
    Scan(ScanCommand),
    Ping,
    Echo(&'a [u8]),
    Auth(Credentials<'a>),
    Hello {
        is_resp3: Option<bool>,
        credentials: Option<Credentials<'a>>,
    },
    /// A part of a client's handshake that has no effect here.
    NoOp,
    ConfigGet(&'a [u8]),
    Info,
    Quit,
    Multi,
    Exec,
    Discard,
}

pub const DEFAULT_USER: &[u8] = b"default";

fn is_keyword(argument: &[u8], keyword: &str) -> bool {
    argument.eq_ignore_ascii_case(keyword.as_bytes())
}

fn parse_key(bytes: &[u8]) -> Result<Key, ReplyError> {
    if bytes.len() > MAX_KEY_BYTES { Err(RequestError::KeyTooLong(bytes.len()).into()) } else { Ok(bytes.into()) }
}

fn parse_keys(arguments: &[&[u8]]) -> Result<Vec<Key>, ReplyError> {
    arguments.iter().copied().map(parse_key).collect()
}

pub fn parse_command<'a>(name: &[u8], arguments: &[&'a [u8]]) -> Result<Command<'a>, ReplyError> {
    use CommandName as Name;
    let printable_name = || Key::from(&name[..name.len().min(MAX_NAME_BYTES)].to_ascii_lowercase()[..]);
    let parsed_name = str::from_utf8(name).ok().and_then(|name| name.parse().ok());
    Ok(match (parsed_name.ok_or_else(|| ReplyError::UnknownCommand(printable_name()))?, arguments) {
        (Name::Get, [key]) => Command::Key(KeyCommand::Get(parse_key(key)?)),
        (Name::Set, [key, value, options @ ..]) => Command::Key(KeyCommand::Set(parse_set(key, value, options)?)),
        (Name::Del, [_, ..]) => Command::Key(KeyCommand::Del(parse_keys(arguments)?)),
        (Name::Exists, [_, ..]) => Command::Key(KeyCommand::Exists(parse_keys(arguments)?)),
        (Name::Mget, [_, ..]) => Command::Key(KeyCommand::Mget(parse_keys(arguments)?)),
        (Name::Scan, [cursor, options @ ..]) => Command::Scan(parse_scan(cursor, options)?),
        (Name::Ping, []) => Command::Ping,
        (Name::Ping | Name::Echo, [message]) => Command::Echo(message),
        (Name::Auth, [password]) => Command::Auth(Credentials { user: DEFAULT_USER, password }),
        (Name::Auth, [user, password]) => Command::Auth(Credentials { user, password }),
        (Name::Hello, []) => Command::Hello { is_resp3: None, credentials: None },
        (Name::Hello, [version, options @ ..]) => parse_hello(version, options)?,
        (Name::Select, [b"0"]) => Command::NoOp,
        (Name::Select, [_]) => return Err(ReplyError::Syntax("there is only database 0")),
        (Name::Client, [action, _, _]) if is_keyword(action, "SETINFO") => Command::NoOp,
        (Name::Client, [action, _]) if is_keyword(action, "SETNAME") => Command::NoOp,
        (Name::Client, _) => return Err(ReplyError::Syntax("CLIENT supports only SETINFO and SETNAME")),
        (Name::Config, [action, parameter]) if is_keyword(action, "GET") => Command::ConfigGet(parameter),
        (Name::Config, _) => return Err(ReplyError::Syntax("CONFIG supports only GET, of one parameter")),
        (Name::Info, _) => Command::Info,
        (Name::Quit, _) => Command::Quit,
        (Name::Multi, _) => Command::Multi,
        (Name::Exec, _) => Command::Exec,
        (Name::Discard, _) => Command::Discard,
        _ => return Err(ReplyError::Arity(printable_name())),
    })
}

fn parse_set(key: &[u8], value: &[u8], options: &[&[u8]]) -> Result<Write, ReplyError> {
    if value.len() > MAX_VALUE_BYTES {
        return Err(RequestError::ValueTooLong(value.len()).into());
    }
    let kind = match options {
        [] => WriteKind::Put(value.into()),
        [option] if is_keyword(option, "NX") => WriteKind::Insert(value.into()),
        [option] if is_keyword(option, "XX") => WriteKind::Update(value.into()),
        _ => return Err(ReplyError::Syntax("SET supports one option, NX or XX; keys never expire")),
    };
    Ok(Write { key: parse_key(key)?, kind })
}

fn parse_hello<'a>(version: &[u8], mut options: &[&'a [u8]]) -> Result<Command<'a>, ReplyError> {
    let is_resp3 = match version {
        b"2" | b"3" => Some(version == b"3"),
        _ => return Err(ReplyError::ProtocolVersion),
    };
    let mut credentials = None;
    loop {
        options = match options {
            [] => return Ok(Command::Hello { is_resp3, credentials }),
            [option, user, password, rest @ ..] if is_keyword(option, "AUTH") => {
                credentials = Some(Credentials { user, password });
                rest
            }
            [option, _, rest @ ..] if is_keyword(option, "SETNAME") => rest,
            _ => return Err(ReplyError::Syntax("HELLO supports the options AUTH and SETNAME")),
        };
    }
}

fn parse_scan(cursor: &[u8], options: &[&[u8]]) -> Result<ScanCommand, ReplyError> {
    let cursor = parse_number(cursor).ok_or(ReplyError::InvalidCursor)?;
    let mut scan = ScanCommand { cursor, range: Range::ALL, count: DEFAULT_SCAN_COUNT };
    for option in options.chunks(2) {
        match option {
            [name, pattern] if is_keyword(name, "MATCH") => scan.range = parse_pattern(pattern)?,
            [name, count] if is_keyword(name, "COUNT") => match parse_number::<usize>(count) {
                Some(count @ 1..) => scan.count = count.min(MAX_SCAN_COUNT),
                _ => return Err(ReplyError::Syntax("COUNT must be a positive integer")),
            },
            _ => return Err(ReplyError::Syntax("SCAN supports the options MATCH and COUNT")),
        }
    }
    Ok(scan)
}

/// Converts a glob pattern that is a literal, optionally followed by `*`, to the range of the keys that it matches.
fn parse_pattern(mut pattern: &[u8]) -> Result<Range, ReplyError> {
    let mut literal = Vec::new();
    while let Some((&first, rest)) = pattern.split_first() {
        pattern = match (first, rest) {
            (b'*', _) if rest.iter().all(|&byte| byte == b'*') => {
                return Ok(Range::with_prefix(parse_key(&literal)?.bytes()));
            }
            (b'*' | b'?' | b'[', _) => return Err(ReplyError::Syntax("MATCH supports only a prefix followed by *")),
            (b'\\', [byte, rest @ ..]) => {
                literal.push(*byte);
                rest
            }
            _ => {
                literal.push(first);
                rest
            }
        };
    }
    let key = parse_key(&literal)?;
    Ok(Range { low: Range::with_prefix(key.bytes()).low, high: rpstar_runtime::Bound::Key(key) })
}
