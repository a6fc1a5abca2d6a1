//! An HTTP listener that gives every request the same document. It bounds the size of a request's head, the lifetime of
//! a connection and the number of connections, none of which tiny_http does.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
/// A further connection evicts the oldest, so idle connections cannot lock a scraper out.
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);
const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn spawn_listener(listener: TcpListener, render: impl Fn() -> String + Send + Sync + 'static) -> io::Result<()> {
    let render = Arc::new(render);
    let accept_connections = move || {
        let mut connections = VecDeque::<Weak<TcpStream>>::new();
        for stream in listener.incoming() {
            let Ok(stream) = stream.map(Arc::new) else {
                std::thread::sleep(ACCEPT_RETRY_INTERVAL);
                continue;
            };
            connections.retain(|connection| connection.strong_count() > 0);
            if connections.len() == MAX_CONNECTIONS
                && let Some(oldest) = connections.pop_front().and_then(|oldest| oldest.upgrade())
            {
                let _ = oldest.shutdown(Shutdown::Both);
            }
            connections.push_back(Arc::downgrade(&stream));
            let render = render.clone();
            // Any failure closes this connection only.
            let _ = std::thread::Builder::new().spawn(move || handle_connection(&stream, &*render));
        }
    };
    std::thread::Builder::new().name("metrics".to_owned()).spawn(accept_connections).map(drop)
}

fn handle_connection(mut stream: &TcpStream, render: &dyn Fn() -> String) -> io::Result<()> {
    let deadline = Instant::now() + CONNECTION_TIMEOUT;
    let get_remaining_time = || deadline.checked_duration_since(Instant::now()).map(Some).ok_or(ErrorKind::TimedOut);
    let mut head = vec![0; MAX_HEAD_BYTES];
    let mut len = 0;
    let (status, body) = loop {
        stream.set_read_timeout(get_remaining_time()?)?;
        match stream.read(&mut head[len..])? {
            0 => return Ok(()),
            count => len += count,
        }
        match httparse::Request::new(&mut [httparse::EMPTY_HEADER; MAX_HEADERS]).parse(&head[..len]) {
            Ok(httparse::Status::Complete(_)) => break ("200 OK", render()),
            Ok(httparse::Status::Partial) if len < MAX_HEAD_BYTES => {}
            Ok(_) | Err(httparse::Error::TooManyHeaders) => {
                break ("431 Request Header Fields Too Large", String::new());
            }
            Err(_) => break ("400 Bad Request", String::new()),
        }
    };
    let headers = format!("Content-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\nConnection: close", body.len());
    let response =
        format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{}", if head.starts_with(b"HEAD ") { "" } else { &body });
    let mut unsent = response.as_bytes();
    while !unsent.is_empty() {
        stream.set_write_timeout(get_remaining_time()?)?;
        unsent = &unsent[stream.write(unsent)?..];
    }
    Ok(())
}
