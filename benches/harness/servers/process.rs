//! A server under test, on a free loopback port with a folder of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::time::ClockId;
use nix::unistd::Pid;
use tempfile::TempDir;

use super::client::{Client, TIMEOUT};
use crate::contenders::folder_on_disk;

#[derive(Clone, Copy, PartialEq)]
pub enum Log {
    Off,
    EverySecond,
    Always,
}

pub struct Server {
    pub name: &'static str,
    pub port: u16,
    command: Command,
    child: Child,
    dir: TempDir,
}

impl Server {
    pub fn start(name: &'static str, program: &Path, core: Option<usize>, log: Log) -> Result<Self> {
        let dir = folder_on_disk();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut command = Command::new(if core.is_some() { Path::new("taskset") } else { program });
        if let Some(core) = core {
            command.args(["--cpu-list", &core.to_string()]).arg(program);
            if name == "zstore" {
                command.args(["--threads", "1"]);
            }
        }
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--dir"]).arg(dir.path());
        command.args(match log {
            Log::Off => &["--appendonly", "no"][..],
            Log::EverySecond => &["--appendonly", "yes", "--appendfsync", "everysec"],
            Log::Always => &["--appendonly", "yes", "--appendfsync", "always"],
        });
        let output = File::create(dir.path().join("output"))?;
        command.stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let mut server = Self { name, port, command, child, dir };
        server.wait_until_ready()?;
        Ok(server)
    }

    /// Kills the server, and returns how long it takes to come back with its data.
    pub fn restart(&mut self) -> Result<Duration> {
        self.child.kill()?;
        self.child.wait()?;
        let start = Instant::now();
        self.child = self.command.spawn()?;
        self.wait_until_ready()?;
        Ok(start.elapsed())
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let start = Instant::now();
        // While it loads, a server refuses either the connection or the command.
        while self.connect().and_then(|mut client| client.call("DBSIZE")).is_err() {
            if let Some(status) = self.child.try_wait()? {
                let log = fs::read(self.dir.path().join("output"))?;
                bail!("{} ended ({status}):\n{}", self.name, String::from_utf8_lossy(&log));
            }
            ensure!(start.elapsed() < TIMEOUT, "{} did not answer in {TIMEOUT:?}", self.name);
            sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// Waits for any rewrite of its log, which would otherwise run in another server's turn.
    pub fn finish_rewrite(&self) -> Result<()> {
        let (mut client, start) = (self.connect()?, Instant::now());
        loop {
            let info = client.call("INFO persistence")?;
            if info.contains("aof_rewrite_in_progress:0") && info.contains("aof_rewrite_scheduled:0") {
                ensure!(info.contains("aof_last_bgrewrite_status:ok"), "{} failed to rewrite its log", self.name);
                return Ok(());
            }
            ensure!(start.elapsed() < TIMEOUT, "{} did not rewrite its log in {TIMEOUT:?}", self.name);
            sleep(Duration::from_millis(10));
        }
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.name, self.port)
    }

    /// User and system time, of all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(ClockId::pid_cpu_clock_id(Pid::from_raw(self.child.id() as i32))?.now()?.into())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Fails only if it has already ended.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
