//! HTTP downloads that resume, retry with back-off, and send the token only to the Hub itself.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::mpsc;
use std::time::Duration;

use ureq::http::{Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::settings::Settings;
use crate::Result;
use crate::error::refuse;

/// Tries at one download. The wait between them starts at `FIRST_WAIT` and doubles.
const ATTEMPTS: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// The longest wait that a server's `Retry-After` can ask for.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 10;
const CHUNK_BYTES: usize = 64 << 10;

/// Is told the bytes that are there, and the bytes in all.
pub(super) type Progress<'a> = &'a dyn Fn(u64, u64);

/// Why one try failed.
enum Failure {
    /// Another try may work, after at least `wait`.
    Transient {
        cause: String,
        wait: Duration,
    },
    Permanent(String),
}

impl Failure {
    fn transient(cause: impl ToString) -> Self {
        Self::Transient { cause: cause.to_string(), wait: Duration::ZERO }
    }

    fn unwritable(cause: io::Error) -> Self {
        Self::Permanent(format!("it cannot be saved in the cache ({cause})"))
    }
}

pub(super) struct Client {
    pub settings: Settings,
    agent: Agent,
}

impl Client {
    pub fn new(settings: Settings) -> Self {
        let timeout = Some(settings.timeout);
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .https_only(settings.endpoint.starts_with("https:"))
            .user_agent(concat!("candle-linear/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout);
        Self { agent: config.build().into(), settings }
    }

    /// Completes `file`, which may hold the start of what the Hub has at `path`.
    pub fn download(&self, path: &str, file: &File, progress: Progress) -> Result<()> {
        if self.settings.offline {
            refuse!(Hub, "HF_HUB_OFFLINE is set and it is not in {}", self.settings.cache.display());
        }
        let url = format!("{}/{path}", self.settings.endpoint);
        let mut tries = 1;
        loop {
            match self.attempt(&url, file, progress) {
                Ok(()) => return Ok(()),
                Err(Failure::Permanent(cause)) => refuse!(Hub, "{url}: {cause}"),
                Err(Failure::Transient { cause, .. }) if tries == ATTEMPTS => {
                    refuse!(Hub, "{url} failed or was cut off {ATTEMPTS} times ({cause})")
                }
                Err(Failure::Transient { wait, .. }) => {
                    std::thread::sleep(wait.clamp(FIRST_WAIT * (1 << (tries - 1)), LONGEST_WAIT));
                }
            }
            tries += 1;
        }
    }

    fn attempt(&self, url: &str, mut file: &File, progress: Progress) -> Result<(), Failure> {
        let held = file.seek(SeekFrom::End(0)).map_err(Failure::unwritable)?;
        let response = self.get(url, held)?;
        let mut keep = |bytes: u64| {
            file.set_len(bytes).and_then(|()| file.seek(SeekFrom::Start(bytes))).map_err(Failure::unwritable)
        };
        let (mut done, total) = match (response.status(), content_range(&response)) {
            (StatusCode::OK, _) => (keep(0)?, response.body().content_length()),
            (StatusCode::PARTIAL_CONTENT, Some((first, total))) if first <= held => {
                (keep(first)?, Some(total))
            }
            // Only an empty file has no byte 0.
            (StatusCode::RANGE_NOT_SATISFIABLE, _) if held == 0 => return Ok(()),
            (StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE, _) => {
                keep(0)?;
                return Err(Failure::transient("the server cannot resume it"));
            }
            _ => return Err(rejection(&response)),
        };
        let chunks = read_in_background(response.into_body());
        loop {
            let chunk = chunks.recv_timeout(self.settings.timeout).map_err(|_| self.silence())?;
            let chunk = chunk.map_err(Failure::transient)?;
            if chunk.is_empty() {
                break;
            }
            file.write_all(&chunk).map_err(Failure::unwritable)?;
            done += chunk.len() as u64;
            total.iter().for_each(|&total| progress(done.min(total), total));
        }
        match total {
            Some(total) if done != total => {
                Err(Failure::transient(format!("{done} bytes came, not {total}")))
            }
            _ => Ok(()),
        }
    }

    /// Asks for the bytes from `first` on. Redirects are followed here because ureq, in deciding where a
    /// token may go, does not compare ports.
    fn get(&self, url: &str, first: u64) -> Result<Response<Body>, Failure> {
        let parse = |url: &str| url.parse::<Uri>().map_err(|cause| Failure::Permanent(cause.to_string()));
        let (hub, mut place) = (parse(url)?, parse(url)?);
        for _ in 0..MOST_REDIRECTS {
            let mut request = self.agent.get(&place).header("Range", format!("bytes={first}-"));
            if let Some(token) = self.settings.token.as_ref().filter(|_| origin(&place) == origin(&hub)) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let response = request.call().map_err(|cause| self.classify(cause))?;
            place = match header(&response, "Location").filter(|_| response.status().is_redirection()) {
                Some(path) if path.starts_with('/') => parse(&(origin(&place) + path))?,
                Some(url) => parse(url)?,
                None => return Ok(response),
            };
        }
        Err(Failure::Permanent(format!("it redirects {MOST_REDIRECTS} times or more")))
    }

    fn classify(&self, cause: ureq::Error) -> Failure {
        match cause {
            ureq::Error::Timeout(_) => self.silence(),
            // A certificate that is not trusted is invalid data.
            ureq::Error::Io(cause) if cause.kind() != io::ErrorKind::InvalidData => Failure::transient(cause),
            other => Failure::Permanent(other.to_string()),
        }
    }

    fn silence(&self) -> Failure {
        Failure::Permanent(format!(
            "it sent nothing for {:?} (HF_HUB_DOWNLOAD_TIMEOUT)",
            self.settings.timeout
        ))
    }
}

/// The scheme, host and port.
fn origin(uri: &Uri) -> String {
    format!("{}://{}", uri.scheme_str().unwrap_or_default(), uri.authority().map_or("", |host| host.as_str()))
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// `FIRST` and `TOTAL` of `bytes FIRST-LAST/TOTAL`.
fn content_range(response: &Response<Body>) -> Option<(u64, u64)> {
    let (first, rest) = header(response, "Content-Range")?.strip_prefix("bytes ")?.split_once('-')?;
    Some((first.parse().ok()?, rest.split_once('/')?.1.parse().ok()?))
}

fn rejection(response: &Response<Body>) -> Failure {
    let status = response.status();
    match status.as_u16() {
        408 | 429 | 500.. => {
            let seconds = header(response, "Retry-After").and_then(|seconds| seconds.parse().ok());
            Failure::Transient { cause: status.to_string(), wait: Duration::from_secs(seconds.unwrap_or(0)) }
        }
        401 | 403 | 404 => Failure::Permanent(format!(
            "{status}; check the name, and set HF_TOKEN if the repository is private or gated"
        )),
        _ => Failure::Permanent(status.to_string()),
    }
}

/// The chunks of a body, then an empty one. ureq can limit the time for a whole body but not a pause within
/// it, so a thread reads, and is left behind if it stalls.
fn read_in_background(body: Body) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, chunks) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        let (mut reader, mut buffer) = (body.into_reader(), vec![0; CHUNK_BYTES]);
        loop {
            let chunk = reader.read(&mut buffer).map(|count| buffer[..count].to_vec());
            let has_more = chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
            if sender.send(chunk).is_err() || !has_more {
                return;
            }
        }
    });
    chunks
}
