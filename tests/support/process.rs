//! Running a test again, in a child process.

use std::process::Command;
use std::{env, thread};

use super::threads::watchdog;

const IS_CHILD: &str = "ZSTORE_TEST_CHILD";

pub fn is_child() -> bool {
    env::var_os(IS_CHILD).is_some()
}

/// The command that runs the calling test alone. `wrapper` is a program to run it with, and its arguments.
pub fn this_test(wrapper: &[&str]) -> Command {
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    let mut words = wrapper.iter().map(Into::into).chain([env::current_exe().unwrap()]);
    let mut child = Command::new(words.next().unwrap());
    child.args(words).args(["--exact", &name, "--nocapture", "--include-ignored"]).env(IS_CHILD, "1");
    child
}

/// Runs the calling test again in a process of its own, where `test` may count, limit or abort anything.
pub fn in_own_process(test: fn()) {
    in_wrapped_process(&[], test);
}

pub fn in_wrapped_process(wrapper: &[&str], test: fn()) {
    const PASSED: &str = "the child ran to its end";
    if is_child() {
        watchdog(test);
        return println!("{PASSED}");
    }
    let output = this_test(wrapper).output().unwrap();
    let passed = output.status.success() && String::from_utf8_lossy(&output.stdout).contains(PASSED);
    assert!(passed, "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}
