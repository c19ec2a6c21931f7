//! The views of the whole: agents and their grants, the chart of decisions, and the report.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::Query;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::visit::{Frame, View, Visit};
use crate::action::grant::Given;
use crate::clock::later;
use crate::console::Console;
use crate::console::chart::DecisionKind;
use crate::console::report::{StampReport, StampRow};
use crate::console::suggestions::{self, Period};
use crate::rules::Suggestions;

#[derive(Deserialize)]
pub struct Window {
    hours: Option<u16>,
}

#[derive(Template)]
#[template(path = "agents.html")]
struct Agents {
    frame: Frame,
    agents: BTreeMap<String, AgentSummary>,
    grants: Vec<Given>,
}

#[derive(Default)]
struct AgentSummary {
    keys: usize,
    holds: usize,
    stopped: bool,
}

#[derive(Template)]
#[template(path = "chart.html")]
struct Chart {
    frame: Frame,
    hours: u16,
    series: [Series; 4],
}

/// Reads outnumber all else many times over, so each kind of decision has a scale of its own.
struct Series {
    tone: &'static str,
    title: &'static str,
    bars: Vec<(Timestamp, u64)>,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Stamps {
    frame: Frame,
    hours: u16,
    report: StampReport,
    suggestions: Suggestions,
}

const BARS: i64 = 60;

pub async fn agents(visit: Visit) -> View {
    let build = |console: &Console, frame: Frame| {
        let mut agents = BTreeMap::<String, AgentSummary>::new();
        frame.access.keys()?.into_iter().for_each(|key| agents.entry(key.agent).or_default().keys += 1);
        console.open.lock().holds.values().for_each(|kind| agents.entry(kind.agent.clone()).or_default().holds += 1);
        frame.access.stops()?.agents.into_iter().for_each(|agent| agents.entry(agent).or_default().stopped = true);
        Ok(Agents { agents, grants: frame.access.grants()?, frame })
    };
    visit.view("agents", build).await
}

pub async fn chart(visit: Visit, Query(window): Query<Window>) -> View {
    let hours = window.hours.unwrap_or(1).clamp(1, 24);
    let build = move |console: &Console, frame: Frame| {
        let (mut tally, now) = (console.tally.lock(), frame.access.now());
        tally.catch_up(&frame.access.log(), now)?;
        let series = [
            (DecisionKind::Permitted, "read", "Permitted by a rule"),
            (DecisionKind::Held, "held", "Held for a person"),
            (DecisionKind::Approved, "approved", "Approved or granted"),
            (DecisionKind::Refused, "blocked", "Denied, rejected or expired"),
        ];
        let series =
            series.map(|(kind, tone, title)| Series { tone, title, bars: tally.series(kind, now, BARS, hours.into()) });
        Ok(Chart { frame, hours, series })
    };
    visit.view("activity", build).await
}

pub async fn report(visit: Visit, Query(window): Query<Window>) -> View {
    let hours = window.hours.unwrap_or(7 * 24);
    let build = move |_: &_, frame: Frame| {
        let since = later(frame.access.now(), -SignedDuration::from_hours(hours.into()));
        let suggestions = suggestions::of(&frame.access, Period { agent: None, since: Some(since) })?;
        Ok(Stamps { report: StampReport::since(&frame.access.log(), since)?, suggestions, hours, frame })
    };
    visit.view("report", build).await
}

impl Series {
    fn total(&self) -> u64 {
        self.bars.iter().map(|(_, count)| count).sum()
    }

    fn peak(&self) -> u64 {
        self.bars.iter().map(|(_, count)| *count).max().unwrap_or(0)
    }

    /// Out of 100. A bar that is not empty is tall enough to see.
    fn height(&self, count: &u64) -> u64 {
        (count * 96).div_ceil(self.peak().max(1)) + 4 * u64::from(*count > 0)
    }
}
