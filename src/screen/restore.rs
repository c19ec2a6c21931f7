//! Turns markers in a request back into secrets, so that a read-modify-write keeps what the agent never saw.
//!
//! Nothing is remembered. The resource is read and screened afresh, and a marker is restored only if that gives the
//! same marker in the same place.

use std::collections::HashMap;

use super::answer::Screen;
use super::hiding::Markers;
use super::marker::holds_marker;
use super::members::{self, Extent};
use super::written::Viewer;
use crate::catalog::{Path, RoundTrip, Shape};
use crate::recipes::{ReadError, Reader};
use crate::value::Value;
use crate::wire::{Call, Params};

/// Stands in for AWS's message when it refuses a restored call. Lambda, for one, quotes the variables it was sent.
pub const WITHHELD: &str = "AWS's message is withheld, because it may quote a secret that Countersign restored";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RestoreError {
    #[error(
        "`{0}` holds a marker for a screened secret, which AWS would take for the secret itself. \
         A marker can only go back, whole, to the field and resource that it came from"
    )]
    Misplaced(String),
    #[error(
        "a marker in `{0}` is not for the secret that this resource now holds there. \
         Read the resource again, and leave each marker under its own name"
    )]
    Stale(String),
    #[error("the resource could not be read to restore its secrets: {0}")]
    Unread(ReadError),
}

impl Screen {
    /// The call's parameters with secrets in place of markers, or `None` if it holds no marker.
    pub async fn restore(
        &self,
        reader: &impl Reader,
        account: &str,
        call: &Call,
    ) -> Result<Option<Params>, RestoreError> {
        if marked_member(&call.params).is_none() {
            return Ok(None);
        }
        let mut params = call.params.clone();
        for trip in &call.op.model.round_trips {
            if trip.path.values(&params).into_iter().any(is_marked) {
                self.restore_trip(reader, account, call, trip, &mut params).await?;
            }
        }
        match marked_member(&params) {
            Some(name) => Err(RestoreError::Misplaced(name.chars().take(120).flat_map(char::escape_debug).collect())),
            None => Ok(Some(params)),
        }
    }

    async fn restore_trip(
        &self,
        reader: &impl Reader,
        account: &str,
        call: &Call,
        trip: &RoundTrip,
        params: &mut Params,
    ) -> Result<(), RestoreError> {
        let stale = || RestoreError::Stale(trip.path.to_string());
        let read = fresh_read(call, trip).ok_or_else(stale)?;
        let current = reader.read(read.op, &read.region, read.params.clone()).await.map_err(|error| match error {
            // No such resource: the marker came from another one.
            ReadError::Aws(error) if matches!(error.status, 400 | 404) && !error.code.contains("Throttl") => stale(),
            error => RestoreError::Unread(error),
        })?;
        let mut screened = current.clone();
        let markers = Markers::new(&self.key, Viewer { agent: "", account }, &read, None);
        members::screen(read.op, &mut screened, &self.patterns, &markers, Extent::All);

        let places = self.places(&trip.found_at, &screened).into_iter();
        let secrets: HashMap<_, _> =
            places.map(|(labels, value)| (labels, value.to_string())).zip(trip.found_at.values(&current)).collect();
        let restore = |(labels, value): (Vec<&str>, &Value)| {
            if is_marked(value) { secrets.get(&(labels, value.to_string())).copied() } else { Some(value) }.cloned()
        };
        let restored: Option<Vec<Value>> = self.places(&trip.path, params).into_iter().map(restore).collect();
        let mut restored = restored.ok_or_else(stale)?.into_iter();
        trip.path.visit_mut(params, |value| *value = restored.next().unwrap_or_default());
        Ok(())
    }

    /// The values of [`Path::values`], each with the map keys and item names that its wildcards stand for.
    fn places<'a>(&self, path: &Path, params: &'a Params) -> Vec<(Vec<&'a str>, &'a Value)> {
        let mut steps = path.steps();
        let first = steps.next().and_then(|name| params.get(name));
        steps.fold(Vec::from_iter(first.map(|value| (Vec::new(), value))), |places, step| {
            let deeper = |(labels, value): (Vec<&'a str>, &'a Value)| {
                let children = self.children(value, step).into_iter();
                children.map(move |(label, child)| (labels.iter().copied().chain(label).collect(), child))
            };
            places.into_iter().flat_map(deeper).collect()
        })
    }

    fn children<'a>(&self, value: &'a Value, step: &str) -> Vec<(Option<&'a str>, &'a Value)> {
        let label = |item: &'a Value| members::label(item.as_object()?, &self.patterns);
        match (value, step) {
            (Value::Object(map), "*") => map.iter().map(|(key, child)| (Some(key.as_str()), child)).collect(),
            (Value::Array(items), "*") => items.iter().map(|item| (label(item), item)).collect(),
            (Value::Array(items), _) => {
                Vec::from_iter(step.parse().ok().and_then(|at: usize| Some((None, items.get(at)?))))
            }
            _ => Vec::from_iter(value.get(step).map(|child| (None, child))),
        }
    }
}

fn fresh_read(call: &Call, trip: &RoundTrip) -> Option<Call> {
    let op = call.op.service.operation(&trip.read)?;
    let argument = |(name, path): (&String, &Path)| {
        let value = path.first(&call.params).filter(|value| !is_marked(value))?.clone();
        let member = op.input().iter().find(|member| member.name == *name)?;
        let takes_list = matches!(op.service.shape(member.shape), Shape::List(_));
        Some((name.clone(), if takes_list { vec![value].into() } else { value }))
    };
    let params = trip.arguments.iter().map(argument).collect::<Option<_>>()?;
    Some(Call { op, region: call.region.clone(), params, unknown: Vec::new(), payload: None })
}

fn marked_member(params: &Params) -> Option<&str> {
    params.iter().find(|(name, value)| holds_marker(name) || is_marked(value)).map(|(name, _)| name.as_str())
}

fn is_marked(value: &Value) -> bool {
    match value {
        Value::String(text) => holds_marker(text),
        Value::Array(items) => items.iter().any(is_marked),
        Value::Object(map) => marked_member(map).is_some(),
        _ => false,
    }
}
