//! Copies the page of stateright's Explorer into `OUT_DIR`.
//!
//! stateright exposes the files only through a server that cannot be stopped, and that prefers files in the working
//! directory. So the server runs here, on loopback, and never in a user's process.

use stateright::Model;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(60);

struct EmptyModel;

impl Model for EmptyModel {
    type State = ();
    type Action = ();

    fn init_states(&self) -> Vec<()> {
        Vec::new()
    }

    fn actions(&self, (): &(), _: &mut Vec<()>) {}

    fn next_state(&self, (): &(), (): ()) -> Option<()> {
        None
    }
}

fn download_file(server: SocketAddr, name: &str) -> io::Result<String> {
    let start = Instant::now();
    let mut stream = loop {
        match TcpStream::connect(server) {
            Err(_) if start.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(5)),
            result => break result?,
        }
    };
    stream.set_read_timeout(Some(TIMEOUT))?;
    // An HTTP/1.0 response is not chunked, and ends with the connection.
    stream.write_all(format!("GET /{name} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let parts = response.split_once("\r\n\r\n").filter(|(head, _)| head.split(' ').nth(1) == Some("200"));
    parts.map(|(_, body)| body.to_owned()).ok_or_else(|| io::Error::other(format!("stateright did not serve /{name}")))
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    std::env::set_current_dir(std::env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?)?;
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    std::thread::spawn(move || drop(EmptyModel.checker().serve(server)));
    for (name, file) in [("", "index.htm"), ("app.css", "app.css"), ("knockout-3.5.0.js", "knockout.js")] {
        std::fs::write(file, download_file(server, name)?)?;
    }
    Ok(())
}
