//! Every operation, as botocore's clients send it now and as earlier releases do.
//!
//! `scripts/setup operations earlier vectors` has botocore build the requests, and `--nocapture` prints the counts.
//! Clients send no signature for some operations, which are read and yet cannot pass through the gateway.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Sent, corpus, op, request, resent, unbase64, with_sorted_query, without_checksums};
use crate::catalog;
use crate::value::Value;
use crate::wire::request::encode::encode_in;
use crate::wire::request::unsupported::undecodable;
use crate::wire::{Decoded, Params, alias_of, unsupported};

#[derive(Deserialize)]
struct Sample {
    id: String,
    signing_name: String,
    method: String,
    uri: String,
    headers: BTreeMap<String, String>,
    body: String,
    params: Params,
}

#[test]
fn every_operation_is_recovered_or_is_refused_and_listed() {
    let cases: Vec<Sample> = ["operations/operations", "earlier/earlier"].into_iter().flat_map(corpus).collect();
    let (mut faults, mut refused) = (Vec::new(), BTreeMap::new());
    for case in &cases {
        match case.sent().try_decode() {
            Ok(decoded) => faults.extend(case.check(&decoded).err().map(|fault| format!("{}: {fault}", case.id))),
            Err(refusal) => drop(refused.insert(case.id.as_str(), refusal)),
        }
    }
    let all: Vec<_> = catalog::names().flat_map(|name| catalog::service(name).unwrap().ops()).collect();
    for op in &all {
        match (refused.get(op.id()), undecodable(*op)) {
            (Some(refusal), None) => faults.push(format!("{} is refused and not listed: {refusal}", op.id())),
            (None, Some(_)) => faults.push(format!("{} is listed and not refused", op.id())),
            _ => {}
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
    let covered: BTreeSet<_> = cases.iter().map(|case| case.id.as_str()).collect();
    assert_eq!(covered, all.iter().map(|op| op.id()).collect());
    assert!(refused.len() * 200 <= all.len(), "under 99.5%: {} of {} are refused", refused.len(), all.len());
    println!(
        "{} requests for {} operations: {} are aliases, {} are refused, {} in all cannot pass",
        cases.len(),
        all.len(),
        all.iter().filter_map(|op| alias_of(*op)).count(),
        refused.len(),
        all.iter().filter_map(|op| unsupported(*op)).count(),
    );
}

impl Sample {
    fn sent(&self) -> Sent {
        let sent = request(&self.signing_name, &format!("{} {}", self.method, self.uri)).body(unbase64(&self.body));
        self.headers.iter().fold(sent, |sent, (name, value)| sent.header(name, value))
    }

    /// What was sent, what goes upstream, and what the encoder makes of the parameters must all be one call.
    fn check(&self, Decoded { call, protocol, outgoing }: &Decoded) -> Result<(), String> {
        let meant = op(&self.id);
        let alias = alias_of(meant);
        if call.op != alias.unwrap_or(meant) {
            return Err(format!("read as {:?}", call.op));
        }
        // An alias's model may name members otherwise, or have some that the other lacks.
        let unchecked = |params: &Params| without_checksums(params.clone()).into();
        let same = match alias {
            Some(_) => leaves(&unchecked(&call.params)) == leaves(&unchecked(&self.params)),
            None => call.params == self.params && call.unknown.is_empty(),
        };
        if !same {
            return Err(format!("misread {:?}", differing(&call.params, &self.params)));
        }
        let encoded = encode_in(meant, *protocol, &self.params).map_err(|refusal| format!("not encoded: {refusal}"))?;
        for (name, outgoing) in [("upstream", outgoing), ("encoded", &encoded)] {
            let again = resent(&self.signing_name, outgoing).try_decode().map_err(|it| format!("{name}: {it}"))?;
            let sorted = |params: &Params| with_sorted_query(call.op, without_checksums(params.clone()));
            let keys = differing(&sorted(&call.params), &sorted(&again.call.params));
            if again.call.op != call.op || !keys.is_empty() {
                return Err(format!("{name} is {:?}, and differs in {keys:?}", again.call.op));
            }
        }
        Ok(())
    }
}

fn differing(a: &Params, b: &Params) -> BTreeSet<String> {
    a.keys().chain(b.keys()).filter(|key| a.get(key) != b.get(key)).cloned().collect()
}

/// Every scalar, as text, in sorted order.
fn leaves(value: &Value) -> Vec<String> {
    let mut all: Vec<_> = match value {
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(map) => map.values().flat_map(leaves).collect(),
        Value::String(text) => vec![text.clone()],
        scalar => vec![scalar.to_string()],
    };
    all.sort();
    all
}
