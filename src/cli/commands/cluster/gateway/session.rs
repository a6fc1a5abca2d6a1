//! The commands of one connection. Consecutive key commands form a batch; any other command first completes it.

use super::backend::{Backend, OperationResult};
use super::command::{Command, Credentials, KeyCommand, parse_command};
use super::error::ReplyError;
use super::resp::ReplyBuffer;
use rpstar_runtime::{Operation, Outcome, Write, WriteKind};
use std::time::Duration;

/// Bounds the memory for one batch's values.
const MAX_BATCH_OPERATIONS: usize = 1024;
/// Limits the rate at which a connection can try passwords.
const WRONG_PASSWORD_DELAY: Duration = Duration::from_millis(250);
/// Clients choose the commands that they use by this version. It is the first with `HELLO`.
const REDIS_VERSION: &str = "6.0.0";

/// How the results of a command's operations become its reply.
#[derive(Clone, Copy)]
enum ReplyKind {
    Value,
    ValueArray,
    /// `OK`, or null if the condition failed.
    WriteStatus,
    FoundCount,
    DoneCount,
}

pub struct Session<'a> {
    pub replies: ReplyBuffer,
    pub is_authenticated: bool,
    pub is_closing: bool,
    backend: &'a Backend,
    /// A client sends a transaction's commands without waiting for the reply to `MULTI`, so they are refused too.
    is_in_transaction: bool,
    operations: Vec<Operation>,
    /// Each batched command's kind of reply and number of operations.
    batched_commands: Vec<(ReplyKind, usize)>,
}

impl<'a> Session<'a> {
    pub fn new(backend: &'a Backend) -> Self {
        Self {
            replies: ReplyBuffer::default(),
            is_authenticated: !backend.requires_password(),
            is_closing: false,
            backend,
            is_in_transaction: false,
            operations: Vec::new(),
            batched_commands: Vec::new(),
        }
    }

    pub fn handle_request(&mut self, request: &[&[u8]]) {
        let [name, arguments @ ..] = request else { return };
        let command = parse_command(name, arguments);
        let result = match command {
            Ok(command @ (Command::Auth(_) | Command::Hello { .. } | Command::Quit)) => self.run_command(command),
            _ if !self.is_authenticated => Err(ReplyError::NotAuthenticated),
            Ok(command @ (Command::Exec | Command::Discard)) => self.run_command(command),
            _ if self.is_in_transaction => Err(ReplyError::InTransaction),
            command => command.and_then(|command| self.run_command(command)),
        };
        if let Err(error) = result {
            self.reply_with_error(&error);
        }
    }

    pub fn reply_with_error(&mut self, error: &ReplyError) {
        self.complete_batch();
        self.replies.write_error(error);
    }

    fn run_command(&mut self, command: Command) -> Result<(), ReplyError> {
        if !matches!(command, Command::Key(_)) || self.operations.len() >= MAX_BATCH_OPERATIONS {
            self.complete_batch();
        }
        match command {
            Command::Key(command) => self.add_to_batch(command),
            Command::Scan(scan) => {
                let (cursor, keys) = self.backend.scan_keys(scan)?;
                self.replies.begin_array(2);
                self.replies.write_string(cursor.to_string());
                self.replies.begin_array(keys.len());
                keys.iter().for_each(|key| self.replies.write_string(key.bytes()));
            }
            Command::Ping => self.replies.write_status("PONG"),
            Command::Echo(message) => self.replies.write_string(message),
            Command::Auth(credentials) => {
                self.authenticate(&credentials)?;
                self.replies.write_status("OK");
            }
            Command::Hello { is_resp3, credentials } => {
                credentials.map_or(Ok(()), |credentials| self.authenticate(&credentials))?;
                if !self.is_authenticated {
                    return Err(ReplyError::NotAuthenticated);
                }
                self.replies.is_resp3 = is_resp3.unwrap_or(self.replies.is_resp3);
                write_hello(&mut self.replies);
            }
            Command::NoOp => self.replies.write_status("OK"),
            Command::ConfigGet(parameter) => write_config(&mut self.replies, parameter),
            Command::Info => self.replies.write_string(format!(
                "# Server\r\nredis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\nrpstar_version:{}\r\n\r\n\
                 # Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n",
                env!("CARGO_PKG_VERSION")
            )),
            Command::Quit => {
                self.is_closing = true;
                self.replies.write_status("OK");
            }
            Command::Multi => {
                self.is_in_transaction = true;
                return Err(ReplyError::InTransaction);
            }
            Command::Exec => {
                self.is_in_transaction = false;
                return Err(ReplyError::TransactionAborted);
            }
            Command::Discard => {
                self.is_in_transaction = false;
                self.replies.write_status("OK");
            }
        }
        Ok(())
    }

    fn authenticate(&mut self, credentials: &Credentials) -> Result<(), ReplyError> {
        self.backend.verify_credentials(credentials).inspect_err(|_| std::thread::sleep(WRONG_PASSWORD_DELAY))?;
        self.is_authenticated = true;
        Ok(())
    }

    fn add_to_batch(&mut self, command: KeyCommand) {
        let start = self.operations.len();
        let build_delete = |key| Operation::Write(Write { key, kind: WriteKind::Delete });
        let kind = match command {
            KeyCommand::Get(key) => {
                self.operations.push(Operation::Get(key));
                ReplyKind::Value
            }
            KeyCommand::Set(write) => {
                self.operations.push(Operation::Write(write));
                ReplyKind::WriteStatus
            }
            KeyCommand::Mget(keys) => {
                self.operations.extend(keys.into_iter().map(Operation::Get));
                ReplyKind::ValueArray
            }
            KeyCommand::Exists(keys) => {
                self.operations.extend(keys.into_iter().map(Operation::Get));
                ReplyKind::FoundCount
            }
            KeyCommand::Del(keys) if self.backend.reports_absent_deletes() => {
                self.operations.extend(keys.into_iter().map(build_delete));
                ReplyKind::DoneCount
            }
            KeyCommand::Del(keys) => {
                let build_pair = |key| [Operation::Get(Clone::clone(&key)), build_delete(key)];
                self.operations.extend(keys.into_iter().flat_map(build_pair));
                ReplyKind::FoundCount
            }
        };
        self.batched_commands.push((kind, self.operations.len() - start));
    }

    /// Executes the batched commands, and writes their replies.
    pub fn complete_batch(&mut self) {
        if self.operations.is_empty() {
            return;
        }
        let results = self.backend.execute_batch(&self.operations);
        self.operations.clear();
        let mut remaining = &results[..];
        for (kind, operation_count) in self.batched_commands.drain(..) {
            let (own, rest) = remaining.split_at(operation_count);
            write_reply(&mut self.replies, kind, own);
            remaining = rest;
        }
    }
}

/// If any of a command's operations failed, the whole reply is that error, never a null or a lower count.
fn write_reply(replies: &mut ReplyBuffer, kind: ReplyKind, results: &[OperationResult]) {
    if let Some(error) = results.iter().find_map(|result| result.as_ref().err()) {
        return replies.write_error(error);
    }
    let outcomes = results.iter().flatten();
    match kind {
        ReplyKind::Value | ReplyKind::ValueArray => {
            if matches!(kind, ReplyKind::ValueArray) {
                replies.begin_array(results.len());
            }
            for outcome in outcomes {
                if let Outcome::Found(value) = outcome {
                    replies.write_string(value.bytes())
                } else {
                    replies.write_null()
                }
            }
        }
        ReplyKind::WriteStatus if matches!(results, [Ok(Outcome::Done)]) => replies.write_status("OK"),
        ReplyKind::WriteStatus => replies.write_null(),
        ReplyKind::FoundCount => replies.write_integer(outcomes.filter(|it| matches!(it, Outcome::Found(_))).count()),
        ReplyKind::DoneCount => replies.write_integer(outcomes.filter(|it| matches!(it, Outcome::Done)).count()),
    }
}

fn write_hello(replies: &mut ReplyBuffer) {
    let properties = [("server", "rpstar"), ("version", REDIS_VERSION), ("mode", "standalone"), ("role", "master")];
    replies.begin_map(properties.len() + 3);
    for (name, value) in properties {
        replies.write_string(name);
        replies.write_string(value);
    }
    replies.write_string("proto");
    replies.write_integer(if replies.is_resp3 { 3 } else { 2 });
    replies.write_string("id");
    replies.write_integer(0);
    replies.write_string("modules");
    replies.begin_array(0);
}

/// Answers for the parameters that benchmarks ask about. Any other does not exist.
fn write_config(replies: &mut ReplyBuffer, parameter: &[u8]) {
    let parameters = [("save", ""), ("appendonly", "yes"), ("appendfsync", "always")];
    let found = parameters.into_iter().find(|(name, _)| parameter.eq_ignore_ascii_case(name.as_bytes()));
    replies.begin_map(usize::from(found.is_some()));
    found.into_iter().flat_map(<[&str; 2]>::from).for_each(|text| replies.write_string(text));
}
