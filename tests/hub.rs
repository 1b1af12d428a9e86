//! Downloads from a Hub on loopback. Each read runs in a child process, which has its own environment.

#[path = "arrays/hub_layout.rs"]
mod hub_layout;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use candle_linear::io::{self, ReadOptions};
use candle_linear::{Event, Observer};
use serde_json::json;
use tempfile::TempDir;

const REVISION: &str = "0b2714987fa478483af9968de7c934580d0bb9a2";
const SPLIT_FILES: [&str; 2] =
    ["plain_text/train-00000-of-00001.parquet", "plain_text/test-00000-of-00001.parquet"];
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
    /// This status, and no body.
    Status(u16),
    /// The whole file, whatever range was asked for.
    IgnoreRange,
}

#[derive(Default)]
struct State {
    /// The files of every repository.
    files: BTreeMap<String, Vec<u8>>,
    /// Where requests for files are sent on to.
    redirect: Option<String>,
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
    fn serving(splits: [Vec<u8>; 2], faults: &[Fault]) -> Self {
        Self::with_files(SPLIT_FILES.map(str::to_owned).into_iter().zip(splits).collect(), faults)
    }

    fn with_files(files: BTreeMap<String, Vec<u8>>, faults: &[Fault]) -> Self {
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

    /// What a new process prints on reading `cifar10`, or the `SOURCE` or `MODEL_FILE` among the variables.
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
    let path = request.split(' ').nth(1).unwrap().replace("%20", " ");
    let mut reply = |head: &str, body: &str| {
        write!(stream, "HTTP/1.1 {head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
    };
    if state.down {
        return reply("503 Unavailable", "");
    }
    if path.starts_with("/api/") && path.ends_with("/revision/main") {
        let files: Vec<_> = state.files.keys().map(|name| json!({"rfilename": name})).collect();
        return reply("200 OK", &json!({"sha": REVISION, "siblings": files}).to_string());
    }
    if let Some(elsewhere) = &state.redirect {
        let next =
            path.strip_prefix("/moved").map_or(format!("/moved{path}"), |path| format!("{elsewhere}{path}"));
        return reply(&format!("302 Found\r\nLocation: {next}"), "");
    }
    let name = path.split_once(&format!("/resolve/{REVISION}/")).map_or("", |(_, name)| name);
    let Some(file) = state.files.get(name).cloned() else { return reply("404 Not Found", "") };
    let fault = state.faults.pop();
    let range = request.lines().find_map(|line| line.strip_prefix("range: bytes=")).unwrap();
    let mut first: usize = range.strip_suffix('-').unwrap().parse().unwrap();
    match fault {
        Some(Fault::Status(status)) => return reply(&format!("{status} Refused"), ""),
        Some(Fault::IgnoreRange) => {
            first = 0;
            write!(stream, "HTTP/1.1 200 OK\r\n")?;
        }
        _ => {
            write!(stream, "HTTP/1.1 206 Partial Content\r\n")?;
            write!(stream, "Content-Range: bytes {first}-{}/{}\r\n", file.len() - 1, file.len())?;
        }
    }
    let mut body = file[first..].to_vec();
    write!(stream, "Connection: close\r\n")?;
    if !matches!(fault, Some(Fault::CutOffQuietly)) {
        write!(stream, "Content-Length: {}\r\n", body.len())?;
    }
    drop(state);
    match fault {
        Some(Fault::Garbage) => body.fill(b'?'),
        Some(Fault::CutOff | Fault::CutOffQuietly | Fault::Stall) => body.truncate(body.len() / 2),
        _ => {}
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
            Event::Warning(text) => println!("warning: {text}"),
            _ => {}
        };
        if let Ok(file) = std::env::var("MODEL_FILE") {
            let path = io::fetch_model_file("owner/model", "main", &file, &report);
            return println!("{:?}", path.map(|path| std::fs::read_to_string(path).unwrap()));
        }
        let source = std::env::var("SOURCE").unwrap_or("cifar10".to_owned());
        println!("{}", digest(Path::new(&source), &report));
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
    let half = hub.state.lock().unwrap().files[SPLIT_FILES[0]].len() / 2;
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
    assert_eq!(hub.requests().len(), 2, "one request for each split");
}

#[test]
fn the_token_does_not_follow_a_redirect_to_another_host_or_port() {
    for host in ["127.0.0.1", "localhost"] {
        let ((hub, expected), (storage, _)) = (Hub::small(&[]), Hub::small(&[Fault::CutOff]));
        hub.state.lock().unwrap().redirect = Some(storage.endpoint.replace("127.0.0.1", host));
        std::fs::write(hub.home.path().join("token"), "made-up\n").unwrap();
        assert_says(&hub.read(&[]), &[&expected]);
        let with_token =
            |hub: &Hub| hub.requests().iter().map(|text| text.contains("made-up")).collect::<Vec<_>>();
        // The Hub first redirects to itself.
        assert_eq!((with_token(&hub), with_token(&storage)), (vec![true; 6], vec![false; 3]));
    }
}

#[test]
fn a_busy_hub_is_asked_again_after_growing_waits_but_a_refusal_is_final() {
    let (hub, expected) = Hub::small(&[Fault::Status(429), Fault::Status(502)]);
    let started = std::time::Instant::now();
    assert_says(&hub.read(&[]), &[&expected]);
    assert!(started.elapsed().as_secs_f64() >= 1.5);
    let (hub, _) = Hub::small(&[Fault::Status(401)]);
    assert_says(&hub.read(&[]), &["refused", "401", "HF_TOKEN"]);
    assert_eq!(hub.requests().len(), 1);
}

#[test]
fn a_download_that_cannot_be_resumed_starts_again() {
    for fault in [Fault::IgnoreRange, Fault::Status(416)] {
        let (hub, expected) = Hub::small(&[fault, Fault::CutOff]);
        assert_says(&hub.read(&[]), &[&expected]);
    }
}

#[test]
fn a_data_set_is_read_with_its_splits_and_then_from_the_cache() {
    let (local, source) = (TempDir::new().unwrap(), ("SOURCE", "hf://datasets/owner/name/small set"));
    let mut files = BTreeMap::from([("large/train.parquet".to_owned(), Vec::new())]);
    for (name, labels) in [("train-2", [1, 0]), ("train-10", [0, 2]), ("test-0", [2, 1]), ("extra", [0, 0])] {
        let bytes = hub_layout::parquet(&labels, 32, None);
        std::fs::write(local.path().join(format!("{name}.parquet")), &bytes).unwrap();
        files.insert(format!("small set/{name}.parquet"), bytes);
    }
    let (hub, expected) = (Hub::with_files(files, &[]), digest(local.path(), &|_| {}));
    assert_says(&hub.read(&[source]), &["digest", &expected, "extra.parquet"]);
    assert_eq!(hub.requests().len(), 4, "the listing, and the files of the two splits");
    assert_says(
        &hub.read(&[("SOURCE", "hf://datasets/owner/name")]),
        &["subsets", "\"large\", \"small set\""],
    );
    assert_says(&hub.read(&[("SOURCE", "hf://datasets/owner/name/none")]), &["no Parquet files"]);
    assert_says(&hub.read(&[("SOURCE", "hf://datasets/owner")]), &["OWNER/NAME"]);

    hub.state.lock().unwrap().down = true;
    assert_says(&hub.read(&[source]), &[&expected, "using the cached commit"]);
    assert_says(&hub.read(&[source, ("HF_HUB_OFFLINE", "1")]), &[&expected]);
    let snapshot = hub.home.path().join("hub/datasets--owner--name/snapshots").join(REVISION);
    std::fs::remove_file(snapshot.join("small set/train-10.parquet")).unwrap();
    assert_says(&hub.read(&[source, ("HF_HUB_OFFLINE", "1")]), &["refused", "HF_HUB_OFFLINE"]);
}

#[test]
fn a_listed_name_cannot_lead_out_of_the_cache() {
    let hub = Hub::with_files([("../../train.parquet".to_owned(), vec![0])].into(), &[]);
    assert_says(&hub.read(&[("SOURCE", "hf://datasets/owner/name")]), &["refused", "not a valid name"]);
}

#[test]
fn a_models_file_goes_where_the_cache_variables_say() {
    let hub = Hub::with_files([("config.json".to_owned(), b"contents".to_vec())].into(), &[]);
    for (variable, cache) in [("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub"), ("HF_HUB_CACHE", "")]
    {
        let folder = TempDir::new().unwrap();
        let home = if variable == "HF_HUB_CACHE" { hub.home.path().to_str().unwrap() } else { "" };
        let variables =
            [("MODEL_FILE", "config.json"), ("HF_HOME", home), (variable, folder.path().to_str().unwrap())];
        assert_says(&hub.read(&variables), &["Ok(\"contents\")"]);
        let model = folder.path().join(cache).join("models--owner--model");
        assert_eq!(std::fs::read_to_string(model.join("refs/main")).unwrap(), REVISION);
        assert!(model.join("snapshots").join(REVISION).join("config.json").is_file());
    }
    assert_says(&hub.read(&[("MODEL_FILE", "absent")]), &["Err", "owner/model", "404"]);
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
