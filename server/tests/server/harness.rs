//! Starts servers, and talks to them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

use crate::parser_laws::encode;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(5));
    }
}

pub fn program() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_zstore-server"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ZSTORE_")) {
        command.env_remove(name);
    }
    command
}

pub struct Server {
    child: Child,
    log: NamedTempFile,
    dir: Option<TempDir>,
}

impl Server {
    /// A server in a folder of its own that does not save.
    pub fn start(flags: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let mut server = Self::start_in(dir.path(), &[&["--save", ""], flags].concat());
        server.dir = Some(dir);
        server
    }

    pub fn start_in(dir: &Path, flags: &[&str]) -> Self {
        Self::spawn(program().arg("--dir").arg(dir).args(flags))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.args(["--port", "0"]).stderr(File::create(&log).unwrap()).spawn().unwrap();
        Self { child, log, dir: None }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits until the server is ready, and returns where it listens.
    pub fn addresses(&self) -> Vec<String> {
        let addresses = || {
            let log = self.log();
            let (list, _) = log.split_once("ready to accept connections on ")?.1.split_once(" threads=")?;
            Some(list.split(" and ").map(str::to_owned).collect())
        };
        wait_until("the server is ready", || addresses().is_some());
        addresses().unwrap()
    }

    pub fn connect(&self) -> Client {
        Self::connect_to(&self.addresses()[0])
    }

    pub fn connect_to(address: &str) -> Client {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Client(BufReader::new(stream))
    }

    /// A size that the system keeps, such as `VmRSS`, in bytes.
    #[cfg(target_os = "linux")]
    pub fn memory(&self, field: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once(&format!("{field}:")).unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap()
            << 10
    }

    /// Root is exempt from the limit on threads, so this leaves no room for another thread's stack instead.
    #[cfg(target_os = "linux")]
    pub fn start_unable_to_add_threads(dir: &Path) -> Self {
        const STACK: usize = 1 << 30;
        let server = Self::spawn(program().arg("--dir").arg(dir).env("RUST_MIN_STACK", STACK.to_string()));
        server.addresses();
        let limits = Some(((server.memory("VmSize") + STACK / 2) as u64, rlimit::INFINITY));
        rlimit::prlimit(server.child.id() as i32, rlimit::Resource::AS, limits, None).unwrap();
        server
    }

    /// Mounts a tmpfs of `size` on `dir`, for this server alone, and returns the way into it from outside.
    #[cfg(target_os = "linux")]
    pub fn start_on_small_filesystem(dir: &Path, size: &str) -> Option<(Self, std::path::PathBuf)> {
        let mounted = || {
            let mut command = Command::new("unshare");
            let script = format!(r#"mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@""#);
            command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            command.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(dir);
            command
        };
        mounted().arg("true").status().ok().filter(ExitStatus::success)?;
        let server = Self::spawn(mounted().arg(program().get_program()).arg("--dir").arg(dir));
        let inside = format!("/proc/{}/root{}", server.child.id(), dir.display());
        Some((server, inside.into()))
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        wait_until("the server exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn assert_fails_with(mut self, cause: &str) {
        assert!(!self.exit_status().success());
        assert!(self.log().contains(cause), "{}", self.log());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub fn send_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream().write_all(bytes.as_ref()).unwrap();
    }

    /// Sends requests, which `;` separates, in one write.
    pub fn send(&mut self, requests: &str) {
        let encoded = requests.split(';').flat_map(|request| encode(&request.split_whitespace().collect::<Vec<_>>()));
        self.send_bytes(encoded.collect::<Vec<_>>());
    }

    /// The replies to `requests`, separated alike.
    pub fn ask(&mut self, requests: &str) -> String {
        self.send(requests);
        requests.split(';').map(|_| self.reply()).collect::<Vec<_>>().join("; ")
    }

    pub fn ask_bytes(&mut self, request: &[&[u8]]) -> String {
        self.send_bytes(encode(request));
        self.reply()
    }

    /// Runs lines of the form `requests => replies`.
    #[track_caller]
    pub fn expect(&mut self, script: &str) {
        for line in script.lines().filter(|line| !line.trim().is_empty()) {
            let (requests, replies) = line.split_once(" => ").unwrap();
            assert_eq!(self.ask(requests), replies, "{}", requests.trim());
        }
    }

    fn line(&mut self) -> String {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).unwrap();
        String::from_utf8_lossy(line.strip_suffix(b"\r\n").expect("the connection closed")).into_owned()
    }

    fn body(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).unwrap();
        assert_eq!(self.line(), "");
        bytes
    }

    pub fn bulk(&mut self) -> Vec<u8> {
        let len = self.line().strip_prefix('$').unwrap().parse().unwrap();
        self.body(len)
    }

    /// The next reply: a string bare, a collection in brackets, and anything else as on the wire.
    pub fn reply(&mut self) -> String {
        let line = self.line();
        let (len, brackets) = match (&line[..1], line[1..].parse::<usize>()) {
            ("$" | "=", Ok(len)) => return String::from_utf8_lossy(&self.body(len)).into_owned(),
            ("*" | "~", Ok(len)) => (len, ['[', ']']),
            ("%", Ok(len)) => (len * 2, ['{', '}']),
            _ => return line,
        };
        let items: Vec<_> = (0..len).map(|_| self.reply()).collect();
        format!("{}{}{}", brackets[0], items.join(" "), brackets[1])
    }

    pub fn has_reply(&mut self) -> bool {
        self.stream().set_nonblocking(true).unwrap();
        let has_reply = self.0.fill_buf().is_ok();
        self.stream().set_nonblocking(false).unwrap();
        has_reply
    }

    /// Waits for the next byte, and tells whether the end came instead.
    pub fn is_closed(&mut self) -> bool {
        self.0.fill_buf().map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, <[u8]>::is_empty)
    }

    pub fn info(&mut self, field: &str) -> String {
        let info = self.ask("INFO all");
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap().to_owned()
    }

    pub fn number(&mut self, field: &str) -> usize {
        self.info(field).parse().unwrap()
    }

    #[track_caller]
    pub fn await_info(&mut self, field: &str, value: impl ToString) {
        wait_until(field, || self.info(field) == value.to_string());
    }

    /// Adds the members `m0`, `m1` and so on, each with its number as its score.
    pub fn fill(&mut self, key: &str, len: usize) {
        let pairs: String = (0..len).map(|index| format!(" {index} m{index}")).collect();
        assert_eq!(self.ask(&format!("ZADD {key}{pairs}")), format!(":{len}"));
    }
}
