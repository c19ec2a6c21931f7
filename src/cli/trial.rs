//! `countersign doctor --recipes`: tries the recipes on the user's own account.
//!
//! It reads from this process and not from a running gateway, which would keep every service's model in its memory.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::{StreamExt, stream};

use super::card::BOLD;
use super::client::Client;
use super::common::{say, say_json, services};
use super::routes::variable;
use crate::catalog::{self, Op};
use crate::gateway::ShownAccount;
use crate::recipes::{ReadError, Reader, Trial, TrialResult, try_service};
use crate::text::{counted, visible};
use crate::upstream::{Account, Identity, Settings, Upstream, UpstreamReader};
use crate::wire::Params;

#[derive(Args)]
pub struct Options {
    /// With --recipes, try only these services, such as s3 or ec2 [default: all]
    #[arg(value_name = "SERVICE", requires = "recipes")]
    services: Vec<String>,
    /// The account to try [default: the running gateway's first, or your usual credentials]
    #[arg(long, value_name = "NAME", requires = "recipes")]
    profile: Option<String>,
    /// The region to look in [default: AWS_REGION, the profile's, or us-east-1]
    #[arg(long, requires = "recipes")]
    region: Option<String>,
    /// Read as a session of this role [default: the running gateway's]
    #[arg(long, value_name = "ARN", requires = "recipes")]
    role: Option<String>,
    /// Send the reads to this URL in place of AWS [default: the running gateway's upstream, or AWS_ENDPOINT_URL]
    #[arg(long, value_name = "URL", requires = "recipes")]
    upstream: Option<String>,
    /// How much of each of AWS's request quotas the reads may use [default: 33]
    #[arg(long, value_name = "PERCENT", requires = "recipes")]
    lookup_share: Option<NonZeroU32>,
    /// Print JSON
    #[arg(long, requires = "recipes")]
    json: bool,
}

/// One call's reader gives up after a few failures. Here, each service that the region lacks is one.
struct EachRead<'a>(&'a Identity);

impl Reader for EachRead<'_> {
    async fn read(&self, op: Op, region: &str, params: Params) -> Result<Params, ReadError> {
        UpstreamReader::new(self.0, None).read(op, region, params).await
    }
}

const SERVICES_AT_ONCE: usize = 16;
/// What CloudTrail shows as the name of the role's session.
const SESSION: &str = "countersign-doctor";

/// In the order of the report.
const HEADINGS: [(TrialResult, &str); 7] = [
    (TrialResult::Works, "work"),
    (TrialResult::Misreads, "misread the answer"),
    (TrialResult::LacksPermission, "lack a permission"),
    (TrialResult::Unanswered, "were throttled or had no answer"),
    (TrialResult::Unavailable, "are not available to this account here, or out of reach"),
    (TrialResult::NoResources, "have no resources to try"),
    (TrialResult::NoListing, "cannot be listed"),
];

/// Fails unless each type that has resources to try was read in full, and rightly.
pub async fn run(options: Options, gateway: Option<Client>) -> Result<ExitCode> {
    let services = services(&options.services)?;
    let (account, ca_bundle) = account(gateway, options.profile).await?;
    let (role, upstream) = (options.role.or(account.role), options.upstream.or(account.upstream));
    let account = Account { role, upstream, ..account };
    // A source of credentials says there why it failed.
    tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(tracing::Level::ERROR).with_target(false).init();
    let settings = Settings { account, ca_bundle, lookup_share: options.lookup_share, ..Settings::default() };
    let upstream = Upstream::new(settings).await?;
    let place = upstream.account().upstream.clone().unwrap_or_else(|| "AWS".into());
    let region = options.region.as_deref().unwrap_or(upstream.region());
    ensure!(catalog::partition(region).is_some(), "{region} is not a region");
    let identity = upstream.identity(SESSION).await?;
    writeln!(io::stderr(), "Reading {region} at {} as {}", visible(&place), visible(identity.principal()))?;

    let reader = EachRead(&identity);
    let tries = stream::iter(&services).map(|service| try_service(&reader, service, region, identity.account()));
    let mut tries = tries.buffer_unordered(SERVICES_AT_ONCE).enumerate();
    let mut trials = Vec::new();
    while let Some((before, of_service)) = tries.next().await {
        trials.extend(of_service);
        show_progress(before + 1, services.len(), trials.len())?;
    }
    trials.sort_by_key(|trial| trial.kind);
    if options.json { say_json(&trials) } else { print(&trials) }?;

    let was_answered = |trial: &Trial| !matches!(trial.result, TrialResult::Unavailable | TrialResult::NoListing);
    ensure!(trials.iter().any(was_answered), "no type could be listed, so nothing was tried");
    Ok(if trials.iter().any(|trial| trial.result < TrialResult::Works) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// As the running gateway has it, if one does, with the authorities that it trusts.
async fn account(gateway: Option<Client>, profile: Option<String>) -> Result<(Account, Option<PathBuf>)> {
    let Some((client, addresses)) = gateway.and_then(|it| it.addresses().ok().map(|addresses| (it, addresses))) else {
        return Ok((Account { profile, upstream: variable("AWS_ENDPOINT_URL"), ..Account::default() }, None));
    };
    let mut served = client.get::<Vec<ShownAccount>>("/accounts").await?.into_iter().map(|it| it.known.account);
    let account = served.find(|it| profile.as_ref().is_none_or(|profile| it.names().any(|name| name == profile)));
    Ok((account.context("the gateway that is running serves no such profile")?, addresses.upstream_ca))
}

/// One line that is rewritten on a terminal, and elsewhere a line for each tenth.
fn show_progress(done: usize, services: usize, types: usize) -> io::Result<()> {
    let mut err = io::stderr().lock();
    let line = format!("{done} of {}, {}", counted(services, "service"), counted(types, "type"));
    if err.is_terminal() {
        write!(err, "\r{line}{}", if done == services { "\n" } else { "" })
    } else if done == services || done.is_multiple_of(services.div_ceil(10)) {
        writeln!(err, "{line}")
    } else {
        Ok(())
    }
}

fn print(trials: &[Trial]) -> Result<()> {
    for (result, heading) in HEADINGS {
        let group: Vec<_> = trials.iter().filter(|trial| trial.result == result).collect();
        if !group.is_empty() {
            say(format_args!("{BOLD}Types that {heading}: {}{BOLD:#}", group.len()))?;
        }
        for trial in group.iter().filter(|_| result <= TrialResult::Works) {
            let needs = trial.permissions.iter().map(|action| format!("needs {action}"));
            let details: Vec<_> = needs.chain(trial.problems.iter().cloned()).collect();
            let details = if details.is_empty() { format!("{} tried", trial.tried) } else { details.join("; ") };
            say(format_args!("  {:<44} {details}", trial.kind))?;
        }
        if result == TrialResult::Unavailable && !group.is_empty() {
            let services: BTreeSet<_> = group.iter().filter_map(|trial| trial.kind.split(':').next()).collect();
            say(format_args!("  in {}", Vec::from_iter(services).join(", ")))?;
        }
    }
    Ok(())
}
