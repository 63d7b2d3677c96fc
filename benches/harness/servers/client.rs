//! A RESP2 load client. It finds the ends of replies without building them,
//! which keeps it cheaper than the servers that it drives.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub const TIMEOUT: Duration = Duration::from_secs(120);
const BUFFER: usize = 256 * 1024;

/// Appends a command whose arguments are separated by spaces.
pub fn encode(command: &str, out: &mut Vec<u8>) {
    encode_words(&command.split_whitespace().collect::<Vec<_>>(), out);
}

fn encode_words(words: &[&str], out: &mut Vec<u8>) {
    out.extend(format!("*{}\r\n", words.len()).bytes());
    words.iter().for_each(|argument| encode_argument(argument, out));
}

pub fn encode_argument(argument: &str, out: &mut Vec<u8>) {
    write!(out, "${}\r\n{argument}\r\n", argument.len()).expect("a vector grows");
}

pub struct Client {
    server: &'static str,
    stream: TcpStream,
    buffer: Vec<u8>,
    /// Bytes at the buffer's start: a header line that has not all arrived.
    carried: usize,
    /// Bytes still to come of the current bulk string.
    skip: usize,
    /// Values still to come, the elements of opened arrays included.
    awaited: usize,
    /// Bulk strings received so far.
    pub strings: u64,
}

impl Client {
    pub fn connect(server: &'static str, port: u16) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        Ok(Self { server, stream, buffer: vec![0; BUFFER], carried: 0, skip: 0, awaited: 0, strings: 0 })
    }

    pub fn send(&mut self, requests: &[u8], commands: usize) -> Result<()> {
        self.awaited += commands;
        self.stream.write_all(requests).with_context(|| format!("cannot write to {}", self.server))
    }

    pub fn send_one(&mut self, command: &str) -> Result<()> {
        let mut request = Vec::new();
        encode(command, &mut request);
        self.send(&request, 1)
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited + self.skip > 0
    }

    /// Reads every reply that is due.
    pub fn finish(&mut self) -> Result<()> {
        while self.is_waiting() {
            self.receive()?;
        }
        Ok(())
    }

    /// Returns the reply as it was on the wire.
    pub fn call(&mut self, command: &str) -> Result<String> {
        self.send_one(command)?;
        self.reply(command)
    }

    /// Returns the name by which EVALSHA knows the Lua script.
    pub fn load_lua(&mut self, lua: &str) -> Result<String> {
        let mut request = Vec::new();
        encode_words(&["SCRIPT", "LOAD", lua], &mut request);
        self.send(&request, 1)?;
        Ok(self.reply("SCRIPT LOAD")?.lines().nth(1).context("SCRIPT LOAD gave no name")?.into())
    }

    fn reply(&mut self, command: &str) -> Result<String> {
        let mut reply = Vec::new();
        while self.is_waiting() {
            let read = self.read()?;
            reply.extend_from_slice(&self.buffer[self.carried..][..read]);
            self.parse(read).with_context(|| command.to_string())?;
        }
        Ok(String::from_utf8_lossy(&reply).into_owned())
    }

    /// Takes in what has arrived, if anything has.
    pub fn poll(&mut self) -> Result<()> {
        self.stream.set_nonblocking(true)?;
        let ready = self.stream.peek(&mut [0]);
        self.stream.set_nonblocking(false)?;
        if ready.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) { Ok(()) } else { self.receive() }
    }

    fn receive(&mut self) -> Result<()> {
        let read = self.read()?;
        self.parse(read)
    }

    fn read(&mut self) -> Result<usize> {
        let read = self.stream.read(&mut self.buffer[self.carried..]);
        let read = read.with_context(|| format!("no reply from {}", self.server))?;
        ensure!(read > 0, "{} closed the connection", self.server);
        Ok(read)
    }

    /// An error or a nil fails the run, since the server would be timed doing less than it should.
    fn parse(&mut self, read: usize) -> Result<()> {
        let data = &self.buffer[..self.carried + read];
        let mut at = self.skip;
        while let Some(len) = data.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == b'\n')) {
            let line = &data[at..at + len];
            let size = |digits: &[u8]| digits.iter().fold(0, |size, digit| size * 10 + usize::from(digit - b'0'));
            at += len + 1;
            self.awaited -= 1;
            match line {
                [b'+' | b':', ..] => {}
                [b'$' | b'*', b'-', ..] => bail!("{} answered nil", self.server),
                [b'*', digits @ .., b'\r'] => self.awaited += size(digits),
                [b'$', digits @ .., b'\r'] => {
                    at += size(digits) + 2;
                    self.strings += 1;
                }
                _ => bail!("{} answered {}", self.server, line.trim_ascii_end().escape_ascii()),
            }
        }
        let end = data.len();
        (self.skip, self.carried) = (at.saturating_sub(end), end.saturating_sub(at));
        self.buffer.copy_within(end - self.carried..end, 0);
        Ok(())
    }
}
