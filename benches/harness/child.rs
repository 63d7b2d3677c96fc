//! Runs part of a mode in a fresh process, which prints a line of JSON for each result.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Starts this program again, with its own arguments and then `extra`.
pub fn run<T: DeserializeOwned>(extra: &[&str], mut receive: impl FnMut(T)) -> Result<()> {
    let mut child =
        Command::new(env::current_exe()?).args(env::args_os().skip(1)).args(extra).stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(child.stdout.take().expect("stdout is piped")).lines() {
        receive(serde_json::from_str(&line?)?);
    }
    let status = child.wait()?;
    ensure!(status.success(), "its process ended with {status}");
    Ok(())
}

pub fn report(result: &impl Serialize) -> Result<()> {
    println!("{}", serde_json::to_string(result)?);
    Ok(())
}
