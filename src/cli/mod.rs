//! The command line.

mod account_options;
mod accounts;
mod agent;
mod background;
mod backup;
mod browser;
mod card;
mod changes;
mod client;
mod cloudtrail;
mod common;
mod compare;
mod confine;
mod coverage;
mod decide;
mod detach;
mod doctor;
mod endpoints;
mod grant;
mod iam;
mod keyboard;
mod last_start;
mod lease;
mod log;
mod metadata;
mod profiles;
mod propose;
mod proxies;
mod replay;
mod report;
mod review;
mod routes;
mod rules;
mod run;
mod serve;
mod settings;
mod source;
mod spool;
mod store;
mod suggest;
mod tail;
mod token;
mod trial;
mod undo;
mod users;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::store::Folder;
use client::Client;
use common::{block_on, complain, say};

/// A gateway that pretends to be AWS, and signs only the calls that a rule or a person authorized.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    /// The folder with the gateway's keys, store and log [default: ~/.local/state/countersign, or on macOS under ~/Library/Application Support]
    #[arg(long, global = true, env = "COUNTERSIGN_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve(Box<serve::Serve>),
    /// Run a command so that its AWS calls go through the gateway, with your real credentials hidden from it. Starts a gateway if none is running
    Run(run::Run),
    /// End the gateway that `run` started
    Shutdown,
    /// Print the AWS_* variables for an agent in a container or on another host
    Env(agent::Env),
    /// As an agent, get AWS as MCP tools on standard input and output. Needs the AWS_* variables that `env` prints
    Mcp,
    /// As an agent, ask for one approval of a whole Terraform plan or list of calls. Exits with 1 if it is not approved
    Propose(propose::Propose),
    /// As an agent, get a real, short-lived token for an EKS cluster or an RDS database, or a URL for an object in S3
    Token(token::Token),
    #[command(flatten)]
    Backup(backup::Backup),
    #[command(flatten)]
    Decide(decide::Decide),
    /// Decide held calls in this terminal as they arrive
    Review(accounts::Filter),
    /// List what agents have created, changed and deleted, who allowed it, what it costs, and whether it can be undone
    Changes(changes::Changes),
    /// Put back what agents changed. In a terminal, it shows the steps and asks first. Otherwise it prints an id for `approve`
    Undo(undo::Undo),
    #[command(flatten)]
    Grant(grant::Grant),
    #[command(flatten)]
    Users(users::Users),
    /// List the AWS accounts that the gateway serves, its identity in each, and whether that is real AWS or an emulator
    Accounts(accounts::List),
    /// Watch, export or verify the log
    #[command(subcommand)]
    Log(log::Log),
    /// Print a link that signs you in to the web console. It works once
    Console,
    /// Show how often, and how fast, holds are approved, by rule and by approver
    Report(report::Report),
    /// Work on the rules that permit, hold or forbid calls
    #[command(subcommand)]
    Rules(rules::Rules),
    /// Move the gateway's data to PostgreSQL, add a replica, or recover from damage
    #[command(subcommand)]
    Store(store::Store),
    /// Show how much the gateway knows about each AWS operation, and where that knowledge comes from
    Coverage(coverage::Coverage),
    /// List the ways to reach AWS from here without the gateway, or test the gateway's lookups. Exits with 1 if it finds a fault
    Doctor(doctor::Doctor),
    /// Print a CloudFormation template for the gateway's role, or a policy for its lookups
    Iam(iam::Iam),
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell that will load the script
        shell: clap_complete::Shell,
    },
    /// What `run` starts inside its sandbox
    #[command(name = confine::ENTER, hide = true)]
    Enter { program: OsString, arguments: Vec<OsString> },
    /// What `run` starts there first, to see that nothing secret can be read
    #[command(name = confine::PROBE, hide = true)]
    Probe { files: Vec<PathBuf> },
    /// What `run` starts a gateway or a browser with
    #[command(name = detach::DETACH, hide = true)]
    Detach { program: OsString, arguments: Vec<OsString> },
}

pub fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(code) => code,
        // Whoever was reading the output has seen enough. This is the status that SIGPIPE would give.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::from(141)
        }
        Err(error) => {
            complain(&error);
            ExitCode::FAILURE
        }
    }
}

impl Cli {
    fn run(self) -> Result<ExitCode> {
        let default = || dirs::state_dir().or_else(dirs::data_local_dir).map(|base| base.join("countersign"));
        let folder = || -> Result<Folder> {
            let path = self.state.clone().or_else(default).context("there is no home folder: give --state DIR")?;
            Ok(Folder::at(std::path::absolute(path)?))
        };
        let client = || Client::new(&folder()?);
        let done = |()| ExitCode::SUCCESS;
        match self.command {
            Command::Serve(serve) => serve.run(&folder()?).map(done),
            Command::Run(run) => run.run(client()?),
            Command::Shutdown => background::shut_down(&client()?).map(done),
            Command::Env(env) => block_on(env.run(&client()?)).map(done),
            Command::Mcp => block_on(crate::mcp::serve()).map(done),
            Command::Propose(propose) => block_on(propose.run()).map(done),
            Command::Token(token) => block_on(token.run()).map(done),
            Command::Backup(backup) => block_on(backup.run(&client()?)).map(done),
            Command::Decide(decide) => block_on(decide.run(&client()?)).map(done),
            Command::Review(filter) => block_on(review::run(&client()?, &filter)).map(done),
            Command::Changes(changes) => block_on(changes.run(&client()?)).map(done),
            Command::Undo(undo) => block_on(undo.run(&client()?)).map(done),
            Command::Grant(grant) => block_on(grant.run(&client()?)).map(done),
            Command::Users(users) => block_on(users.run(&client()?)).map(done),
            Command::Console => block_on(browser::sign_in_link(&client()?)).and_then(say).map(done),
            Command::Accounts(accounts) => block_on(accounts.run(&client()?)).map(done),
            Command::Report(report) => block_on(report.run(source::LogSource::new(&folder()?)?)).map(done),
            Command::Log(log) => block_on(log.run(folder)),
            Command::Rules(rules) => block_on(rules.run(folder)),
            Command::Store(store) => store.run(client()?).map(done),
            Command::Coverage(coverage) => coverage.run().map(done),
            Command::Doctor(doctor) => block_on(doctor.run(folder().ok())),
            Command::Iam(iam) => iam.run().map(done),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "countersign", &mut script);
                Ok(io::stdout().write_all(&script).map(done)?)
            }
            Command::Enter { program, arguments } => Ok(confine::enter(&program, &arguments)),
            Command::Probe { files } => say(confine::probe(&files)).map(done),
            Command::Detach { program, arguments } => match detach::become_detached(&program, &arguments)? {},
        }
    }
}
