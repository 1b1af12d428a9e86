//! `cifar10` against a Hub on loopback. Each read runs in a child process, which has its own environment.

#[path = "arrays/hub_layout.rs"]
mod hub_layout;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use candle_linear::io::{self, ReadOptions};
use candle_linear::{Event, Observer};
use tempfile::TempDir;

const REVISION: &str = "0b2714987fa478483af9968de7c934580d0bb9a2";
const CLASSES: [&str; 10] =
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];

/// How the server answers one request for a file's body.
#[derive(Clone, Copy)]
enum Fault {
    /// Half of what it announces.
    CutOff,
    /// Half, with no length announced, so that the end looks regular.
    CutOffQuietly,
    /// Half, and then silence.
    Stall,
    /// The right number of wrong bytes.
    Garbage,
}

#[derive(Default)]
struct State {
    files: [Vec<u8>; 2],
    faults: Vec<Fault>,
    down: bool,
    requests: Vec<String>,
}

struct Hub {
    endpoint: String,
    state: Arc<Mutex<State>>,
    home: TempDir,
}

impl Hub {
    fn serving(files: [Vec<u8>; 2], faults: &[Fault]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { files, faults: faults.to_vec(), ..State::default() }));
        let shared = state.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| drop(answer(stream, &shared)))
        });
        Self { endpoint, state, home: TempDir::new().unwrap() }
    }

    /// A Hub with a few pictures and no class names, and the digest that reading it should give.
    fn small(faults: &[Fault]) -> (Self, String) {
        let (local, splits) = (TempDir::new().unwrap(), [("train", &[3, 0, 9, 3][..]), ("test", &[9, 0])]);
        for (split, labels) in splits {
            let named = hub_layout::parquet(labels, 32, Some(&CLASSES));
            std::fs::write(local.path().join(format!("{split}.parquet")), named).unwrap();
        }
        let files = splits.map(|(_, labels)| hub_layout::parquet(labels, 32, None));
        (Self::serving(files, faults), digest(local.path(), &|_| {}))
    }

    /// What a new process prints on reading `cifar10`.
    fn read(&self, variables: &[(&str, &str)]) -> String {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "child", "--ignored", "--nocapture"]);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.starts_with("HF_") || upper.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        command
            .env("HF_ENDPOINT", &self.endpoint)
            .env("HF_HOME", self.home.path())
            .env("HUB_TEST_CHILD", "1");
        let output = command.envs(variables.iter().copied()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The requests since the last call, in lower case.
    fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    let asks_for = |split| {
        request.starts_with(&format!(
            "get /datasets/uoft-cs/cifar10/resolve/{REVISION}/plain_text/{split}-00000-of-00001.parquet "
        ))
    };
    let Some(split) = ["train", "test"].into_iter().position(asks_for).filter(|_| !state.down) else {
        return stream
            .write_all(b"HTTP/1.1 503 Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    };
    let range = request.lines().find_map(|line| line.strip_prefix("range: bytes=")).unwrap();
    let (first, last) = range.split_once('-').unwrap();
    let fault = if last.is_empty() { state.faults.pop() } else { None };
    let file = &state.files[split];
    let (first, last) = (first.parse().unwrap(), last.parse().unwrap_or(file.len() - 1));
    let mut body = file[first..=last].to_vec();
    write!(stream, "HTTP/1.1 206 Partial Content\r\nConnection: close\r\nETag: \"blob{split}\"\r\n")?;
    write!(stream, "X-Repo-Commit: {REVISION}\r\nContent-Range: bytes {first}-{last}/{}\r\n", file.len())?;
    if !matches!(fault, Some(Fault::CutOffQuietly)) {
        write!(stream, "Content-Length: {}\r\n", body.len())?;
    }
    drop(state);
    match fault {
        Some(Fault::Garbage) => body.fill(b'?'),
        Some(_) => body.truncate(body.len() / 2),
        None => {}
    }
    stream.write_all(&[b"\r\n", &body[..]].concat())?;
    if let Some(Fault::Stall) = fault {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}

/// A hash of the pixels and classes of both splits, or the error.
fn digest(source: &Path, observer: Observer) -> String {
    let splits = match io::read_training(&[source], &ReadOptions::default(), observer) {
        Ok(splits) => splits,
        Err(error) => return format!("refused: {error}"),
    };
    let (mut hasher, mut values) = (DefaultHasher::new(), vec![0.0; 3072]);
    for data in [splits.train, splits.test.unwrap()] {
        format!("{:?} {:?}", data.targets(), data.schema()).hash(&mut hasher);
        for row in 0..data.rows() {
            data.features().read_row(row, &mut values);
            hasher.write(bytemuck::cast_slice(&values));
        }
    }
    format!("digest {:x}", hasher.finish())
}

#[test]
#[ignore = "the other tests run this in a child process"]
fn child() {
    if std::env::var_os("HUB_TEST_CHILD").is_some() {
        let report = |event: Event| match event {
            Event::Step { job, done, total } if done == total => println!("finished {job}"),
            _ => {}
        };
        println!("{}", digest(Path::new("cifar10"), &report));
    }
}

#[track_caller]
fn assert_says(output: &str, words: &[&str]) {
    assert!(words.iter().all(|word| output.contains(word)), "{output:?} lacks one of {words:?}");
}

#[test]
fn the_second_run_needs_no_network_and_no_decoding() {
    let (hub, expected) = Hub::small(&[]);
    let output = hub.read(&[("HF_TOKEN", "made-up")]);
    assert_says(
        &output,
        &[&expected, "digest", "finished downloading plain_text/train", "finished decoding"],
    );
    assert!(hub.requests().iter().all(|request| request.contains("authorization: bearer made-up")));
    for variables in [&[][..], &[("HF_HUB_OFFLINE", "1")]] {
        let output = hub.read(variables);
        assert!(output.contains(&expected) && !output.contains("finished d"), "{output}");
    }
    let decoded = hub.home.path().join("assets/candle-linear/cifar10").join(REVISION);
    std::fs::write(decoded.join("train_batch.bin"), "damaged").unwrap();
    assert_says(&hub.read(&[("HF_HUB_OFFLINE", "1")]), &[&expected, "finished decoding"]);
    assert_eq!(hub.requests().len(), 0);
}

#[test]
fn without_the_hub_the_error_says_how_to_pass_a_local_copy() {
    let (hub, _) = Hub::small(&[]);
    assert_says(&hub.read(&[("HF_HUB_OFFLINE", "1")]), &["refused", "HF_HUB_OFFLINE", "local copy"]);
    assert_eq!(hub.requests().len(), 0);
    hub.state.lock().unwrap().down = true;
    assert_says(&hub.read(&[]), &["refused", "503", "local copy"]);
}

#[test]
fn a_cut_off_download_is_resumed() {
    let (hub, expected) = Hub::small(&[Fault::CutOff, Fault::CutOffQuietly, Fault::CutOff]);
    assert_says(&hub.read(&[]), &[&expected]);
    let half = hub.state.lock().unwrap().files[0].len() / 2;
    assert!(hub.requests().iter().any(|request| request.contains(&format!("bytes={half}-"))));
}

#[test]
fn a_bad_download_is_refused_and_never_cached_as_whole() {
    let cases = [
        (&[Fault::CutOff; 4][..], "cut off 4 times", "30"),
        (&[Fault::CutOffQuietly; 4], "cut off 4 times", "30"),
        (&[Fault::Garbage], "not Parquet", "30"),
        (&[Fault::Stall], "sent nothing for 1s", "1"),
    ];
    for (faults, cause, patience) in cases {
        let (hub, expected) = Hub::small(faults);
        assert_says(&hub.read(&[("HF_HUB_DOWNLOAD_TIMEOUT", patience)]), &["refused", cause, "local copy"]);
        assert_says(&hub.read(&[("HF_HUB_OFFLINE", "1")]), &["refused"]);
        assert_says(&hub.read(&[]), &[&expected]);
    }
}

#[test]
fn other_pictures_are_not_taken_for_cifar10() {
    let hub = Hub::serving([(); 2].map(|()| hub_layout::parquet(&[0, 1], 28, None)), &[]);
    assert_says(&hub.read(&[]), &["refused", "not CIFAR-10's"]);
}

#[test]
fn processes_that_start_together_download_once() {
    let (hub, expected) = Hub::small(&[]);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_says(&hub.read(&[]), &[&expected]));
        }
    });
    assert_eq!(hub.requests().len(), 4, "one request for the size and one for the body of each split");
}

/// Runs when `CANDLE_LINEAR_DATA` names a folder with CIFAR-10 as `hub/` and as `cifar-10-batches-bin/`.
#[test]
fn the_whole_data_set_equals_the_binary_batches() {
    let Some(data) = std::env::var_os("CANDLE_LINEAR_DATA") else { return };
    let data = Path::new(&data);
    let file =
        |split| std::fs::read(data.join(format!("hub/plain_text/{split}-00000-of-00001.parquet"))).unwrap();
    let hub = Hub::serving(["train", "test"].map(file), &[Fault::CutOff]);
    assert_says(&hub.read(&[]), &["digest", &digest(&data.join("cifar-10-batches-bin"), &|_| {})]);
}
