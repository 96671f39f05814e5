//! Longline in one process, and its command line.

mod bench;
mod chat;
mod data;
mod describe;
mod dev;
mod server;
mod talk;

use std::{process::ExitCode, time::Duration};

use clap::{Parser, Subcommand};
use im_business::Role;
use im_proto::UserId;
use im_runtime::{Arguments, Config, config::Source};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// A messaging server for chat and devices that does not lose messages
#[derive(Parser)]
#[command(name = "longline", version)]
struct Cli {
    #[command(flatten)]
    arguments: Arguments,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a server on this machine, with nothing to set up
    Dev,
    /// Run a server in one process
    Serve,
    #[command(flatten)]
    Tool(Tool),
}

#[derive(Subcommand)]
enum Tool {
    /// Print a token for a user, signed with auth.secret
    Token {
        user: UserId,
        /// How long it works, such as 15m or 7d
        #[arg(long, default_value = "24h", value_parser = humantime_serde::re::humantime::parse_duration)]
        ttl: Duration,
    },
    /// Send a message, and print its ack as JSON
    Send(talk::Send),
    /// Print a user's unread events, and then live ones
    Tail(talk::Tail),
    /// Chat in the terminal
    Chat(talk::Login),
    /// Put load on a server, and check that every message arrives
    #[command(subcommand)]
    Bench(bench::Mode),
    /// Copy the embedded database and its attachments, also while the server runs
    Backup(data::Backup),
    /// Copy the embedded database to PostgreSQL, with the server stopped
    Migrate(data::Migrate),
}

fn main() -> ExitCode {
    let Cli { arguments, command } = Cli::parse();
    let source = Source::new(arguments.config);
    let outcome = match command {
        Command::Dev => dev::prepare(source).map(|source| server::run(source, Role::Dev)),
        Command::Serve => Ok(server::run(source, Role::Embedded)),
        Command::Tool(tool) => use_tool(tool, &source).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("longline: {error:#}");
        ExitCode::FAILURE
    })
}

#[tokio::main]
async fn use_tool(tool: Tool, source: &Source) -> anyhow::Result<()> {
    let config: Config = dev::borrow_secrets(source.load()?)?;
    match tool {
        Tool::Token { user, ttl } => im_auth::sign(&config.auth, &user, ttl).map(|token| println!("{token}")),
        Tool::Send(send) => send.run(&config).await,
        Tool::Tail(tail) => tail.run(&config).await,
        Tool::Chat(login) => chat::run(login.options(&config)?).await,
        Tool::Bench(mode) => mode.run(&config).await,
        Tool::Backup(backup) => backup.run(&config).await,
        Tool::Migrate(migrate) => migrate.run(&config).await,
    }
}
