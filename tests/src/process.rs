//! A child process that can be killed, frozen and started again, and that ends with its owner.

use std::{
    fs,
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::NamedTempFile;

use crate::until;

pub struct Process {
    command: Mutex<Command>,
    child: Mutex<Child>,
    /// Both of its outputs, over all its lives.
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self { command: command.into(), child: child.into(), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(self.log.path()).unwrap())
    }

    pub async fn logs(&self, text: &str) {
        until(&format!("the log has {text:?}"), async || self.log().contains(text)).await;
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

    pub async fn exit(&self) -> ExitStatus {
        until("the process has ended", async || self.status().is_some()).await;
        self.status().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        if self.status().is_none() {
            send(self.pid(), signal);
        }
    }

    /// With its children: PostgreSQL has one for each connection.
    fn signal_family(&self, signal: Signal) {
        if self.status().is_none() {
            // Stopped, it cannot start a child that would be missed.
            self.signal(Signal::STOP);
            im_load::family(self.pid()).into_iter().rev().for_each(|pid| send(pid, signal));
        }
    }

    pub fn freeze(&self) {
        self.signal_family(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal_family(Signal::CONT);
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.signal_family(Signal::KILL);
        self.child.lock().wait().unwrap();
    }

    /// Does nothing while it runs.
    pub fn start_again(&self) {
        if self.status().is_some() {
            *self.child.lock() = self.command.lock().spawn().unwrap();
        }
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(12).collect();
            eprintln!("--- the end of the log of {:?}", self.command.lock().get_program());
            last.iter().rev().for_each(|line| eprintln!("{line:.300}"));
        }
    }
}

fn send(pid: u32, signal: Signal) {
    // A child may have ended by itself.
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// Below the range of outgoing connections, and never the same twice, so that it stays free
/// until its server has started, and while that is restarted.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(rand::random::<u16>().into()));
    loop {
        let port = 20_000 + (NEXT.fetch_add(1, Relaxed) % 12_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

pub async fn listening(port: u16) {
    let connects = async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok();
    until(&format!("port {port} is open"), connects).await;
}

/// One of the workspace's programs, from the same build as the caller.
pub fn program(name: &str) -> PathBuf {
    let caller = std::env::current_exe().unwrap();
    let found = caller.ancestors().skip(1).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built: use tests/run"))
}

/// Runs a command to its end. Gives its standard output, or if it failed, both of its outputs.
pub async fn output(command: Command) -> Result<String, String> {
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(String::from_utf8_lossy_owned);
    if output.status.success() { Ok(out) } else { Err(out + &errors) }
}

/// A command from a line whose words hold no spaces.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// Moves this thread. Children inherit it, so servers are started on one core, and the load then runs on the other.
pub async fn move_to_core(core: u8) {
    output(command(&format!("taskset -p -c {core} {}", std::process::id()))).await.unwrap();
}
