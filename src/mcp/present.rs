//! What a model reads: one line of our own, and then everyone else's words as data.

use serde_json::{Value, json};

use super::client::Reply;
use super::propose::Standing;
use crate::text::visible;

/// About 12,000 tokens.
pub const MAX_BYTES: usize = 48 << 10;

pub fn reply(reply: &Reply) -> String {
    let (word, advice) = match reply.own_code() {
        None if reply.results.is_ok() => ("OK", "AWS answered."),
        None if reply.is_from_aws => ("FAILED", "AWS answered with an error."),
        // Such as a load balancer's 502, after the gateway died with the call out.
        _ if reply.action.is_none() => ("UNKNOWN", "This error is not the gateway's. It may have taken effect."),
        Some("CountersignHeld") => ("HELD", "Nothing was sent. Tell your user this id, then use wait_for_hold."),
        Some("CountersignDenied") => ("DENIED", "Do not try another way: tell your user."),
        Some("CountersignStopped") => ("STOPPED", "Stop your work and tell your user."),
        Some("CountersignUnknown") => ("UNKNOWN", "It may have taken effect. Check with a read."),
        Some("CountersignAlreadyDone") => ("ALREADY_DONE", "It was not sent again. Read the resource for the result."),
        Some("CountersignUnavailable") => ("UNAVAILABLE", "Nothing was changed. Try again."),
        _ => ("REFUSED", "Nothing was sent."),
    };
    let data = match &reply.results {
        Ok(results) => json!(results),
        Err(error) => json!({ "status": error.status, "code": error.code, "message": error.message }),
    };
    let id = reply.action.map(|id| format!(" {id}")).unwrap_or_default();
    format!("{word}{id}: {advice}\n{}", wrapped(&data, reply.is_partial))
}

pub fn standing(standing: &Standing) -> String {
    match standing {
        Standing::Held(id) => {
            format!("HELD {id}: A person must review the plan. Tell your user this id, then use wait_for_hold.")
        }
        Standing::Approved(id) => format!("APPROVED {id}: Make the plan's calls now, exactly as they are planned."),
        Standing::Unneeded => "OK: No step of the plan needs an approval.".into(),
    }
}

/// It may quote the tool's arguments.
pub fn mistake(error: &anyhow::Error) -> String {
    format!("ERROR: {}", visible(&format!("{error:#}").chars().take(2000).collect::<String>()))
}

/// One line of JSON with no angle bracket and nothing invisible in it, so that it cannot end its wrapper.
/// That marks it as data, and does not make a model immune to it.
fn wrapped(data: &Value, mut is_partial: bool) -> String {
    let mut line = String::new();
    for letter in data.to_string().chars() {
        if line.len() >= MAX_BYTES {
            is_partial = true;
            break;
        }
        // Outside its strings JSON has none of these, so the escapes keep its meaning.
        if matches!(letter, '<' | '>') || visible(letter.encode_utf8(&mut [0; 4])).len() != letter.len_utf8() {
            line.extend(letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            line.push(letter);
        }
    }
    let cut = if is_partial { "\nThis is only the start. Ask for less: a filter, a page size or a range." } else { "" };
    format!("<untrusted-data>\n{line}\n</untrusted-data>{cut}")
}
