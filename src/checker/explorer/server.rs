//! The Explorer's HTTP server.

use super::site::Site;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use tiny_http::{Header, Method, Request, Response, Server};

/// Several, so that requests are answered while one of them runs a search.
const THREAD_COUNT: usize = 4;

const PAGE: &str = include_str!(concat!(env!("OUT_DIR"), "/index.htm"));
const KNOCKOUT: &str = include_str!(concat!(env!("OUT_DIR"), "/knockout.js"));
const STYLES: &str = concat!(include_str!(concat!(env!("OUT_DIR"), "/app.css")), include_str!("page.css"));
const SCRIPT: &str = include_str!("page.js");

/// The Explorer's server, bound to a port.
pub struct Explorer {
    server: Server,
    address: SocketAddr,
}

/// A content type and a body, or the reason for status 404.
type Content = Result<(&'static str, String), String>;

impl Explorer {
    /// Listens on loopback. Port 0 selects a free one.
    pub fn bind(port: u16) -> io::Result<Self> {
        Self::bind_address((Ipv4Addr::LOCALHOST, port))
    }

    pub(crate) fn bind_address(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        let listener = TcpListener::bind(addresses)?;
        let address = listener.local_addr()?;
        Ok(Self { server: Server::from_listener(listener, None).map_err(io::Error::other)?, address })
    }

    /// The page's address. It opens on the site's first counterexample.
    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// Serves until the process ends, or until accepting a connection fails.
    pub fn serve(self, site: Site) -> io::Error {
        let (error_sender, errors) = std::sync::mpsc::channel();
        let shared = Arc::new((self, site));
        for (shared, error_sender) in std::iter::repeat_n((shared, error_sender), THREAD_COUNT) {
            std::thread::spawn(move || {
                let (explorer, site) = &*shared;
                let error = loop {
                    match explorer.server.recv() {
                        Ok(request) => explorer.handle_request(site, request),
                        Err(error) => break error,
                    }
                };
                error_sender.send(error)
            });
        }
        errors.recv().unwrap_or_else(io::Error::other)
    }

    fn handle_request(&self, site: &Site, request: Request) {
        let content = is_same_origin(&request).then(|| route_request(site, request.method(), request.url()));
        let (status, (content_type, body)) = match content {
            Some(Ok(content)) => (200, content),
            Some(Err(reason)) => (404, ("text/plain", reason)),
            None => (403, ("text/plain", format!("Open {} instead.", self.url()))),
        };
        let headers = [("Content-Type", &format!("{content_type}; charset=utf-8")[..]), ("Cache-Control", "no-store")];
        let headers = headers.map(|(name, value)| Header::from_bytes(name, value)).into_iter().flatten();
        // The browser may have closed the connection.
        let _ =
            request.respond(headers.fold(Response::from_data(body).with_status_code(status), Response::with_header));
    }
}

/// Another site that the user has open must not read the model or start a search. It would send its own `Origin`,
/// or, by DNS rebinding, its own name as `Host`.
fn is_same_origin(request: &Request) -> bool {
    let get_header =
        |name| request.headers().iter().find(|header| header.field.equiv(name)).map(|it| it.value.as_str());
    let host = get_header("Host").unwrap_or("localhost");
    let name = host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(name, _)| name);
    (name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok())
        && get_header("Origin").is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}

fn route_request(site: &Site, method: &Method, url: &str) -> Content {
    let to_json = |value: serde_json::Value| ("application/json", value.to_string());
    match (method, url) {
        (Method::Get, "/") => Ok(("text/html", PAGE.to_owned())),
        (Method::Get, "/app.css") => Ok(("text/css", STYLES.to_owned())),
        (Method::Get, "/knockout-3.5.0.js") => Ok(("text/javascript", KNOCKOUT.to_owned())),
        (Method::Get, "/app.js") => {
            Ok(("text/javascript", format!("const OPENING_PATH = '{}';\n{SCRIPT}", site.get_opening_path())))
        }
        (Method::Get, "/.status") => Ok(to_json(site.get_status())),
        (Method::Post, "/.runtocompletion") => {
            site.search();
            Ok(to_json(site.get_status()))
        }
        (Method::Get, _) if url.starts_with("/.states") => {
            let location = &url["/.states".len()..];
            let (path, offset) = location.split_once("?offset=").unwrap_or((location, "0"));
            let parse = |text: &str| {
                text.parse().map_err(|_| format!("The URL has `{text}` as an index; expected a non-negative integer."))
            };
            let indices = path.split('/').filter(|text| !text.is_empty()).map(parse).collect::<Result<Vec<_>, _>>()?;
            site.get_view(&indices, parse(offset)?).map(to_json)
        }
        _ => Err("There is no such page.".to_owned()),
    }
}
