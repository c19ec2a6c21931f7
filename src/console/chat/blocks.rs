//! A card as a Slack message. Every word is `plain_text`, in which Slack obeys no markup and pings nobody.

use serde_json::{Value, json};

use super::delivery::News;
use crate::action::Card;
use crate::console::caption;
use crate::console::sections::{self, Section};
use crate::text::{clipped, visible};

pub const APPROVE: &str = "approve";
pub const BACKUP: &str = "backup";
pub const REJECT: &str = "reject";
/// The id of the input block for a typed name, and of its element.
pub const CONFIRM: &str = "confirm";

/// Slack takes 3,000 characters in a section and 50 blocks in a message, and refuses a long message outright.
/// This budget keeps well inside all three, however it counts a character.
const SECTION_BYTES: usize = 2900;
const MESSAGE_BYTES: usize = 10_000;
/// Of 150 characters.
const HEADER_BYTES: usize = 120;

/// A message is not updated when a request stops waiting.
const WAITING: &str = "The agent was waiting when this was sent. If it has stopped, it must repeat the call.";
const GONE: &str = "The agent was not waiting when this was sent. It must repeat the call after an approval.";
const UNDO: &str = "Once it is approved, the gateway carries it out. Its card in the console shows each result.";

pub fn message(news: &News) -> Value {
    let card = &news.card;
    let title = format!(
        "{}: {}",
        caption::in_account(&card.operation, &card.account_name),
        news.ending.as_ref().map_or("held", caption::label)
    );
    let mut blocks = vec![json!({ "type": "header", "text": plain(&clipped(&title, HEADER_BYTES)) })];
    let whole = whole(card);
    let too_long = format!("This card from {} is too long for Slack. Read and approve it in the console.", card.agent);
    let start = || [vec![too_long], lead(card)].concat();
    blocks.extend(whole.clone().unwrap_or_else(start).iter().flat_map(|text| sections(text)));
    let mut buttons =
        vec![json!({ "type": "button", "action_id": "open", "text": plain("Open in console"), "url": news.url })];
    if let Some(line) = &news.ending {
        blocks.extend(
            sections(&visible(&format!("Settled: {} {}", caption::label(line), caption::remark(line))))
                .into_iter()
                .take(1),
        );
    } else {
        buttons.insert(0, button(card, REJECT, "Reject", "danger"));
        if whole.is_some() {
            blocks.extend(card.confirm.as_ref().map(|_| confirmation()));
            if card.offers_backup {
                buttons.insert(0, button(card, BACKUP, "Back up, then approve", "primary"));
            }
            buttons.insert(0, button(card, APPROVE, "Approve", "primary"));
        }
    }
    blocks.push(json!({ "type": "actions", "elements": buttons }));
    // `text` is for notifications, and is markup. The title has only the catalog's and the settings' words.
    json!({ "text": title, "blocks": blocks, "unfurl_links": false, "unfurl_media": false })
}

/// A reply to the one who pressed a button.
pub fn aside(text: &str) -> Value {
    json!({ "text": "That had no effect.", "blocks": sections(&visible(text)).first().as_slice() })
}

/// The card's paragraphs, if all of them fit.
fn whole(card: &Card) -> Option<Vec<String>> {
    let mut paragraphs = vec![visible(&card.summary).into_owned()];
    paragraphs.extend(sections::sections(card).iter().map(paragraph));
    paragraphs.extend(standing(card).map(str::to_owned));
    paragraphs.extend(card.expires.map(|time| format!("Action {} expires at {time:.0}.", card.id)));
    paragraphs.extend(card.confirm.as_ref().map(|name| format!("To approve, type: {}", visible(name))));
    fitting(paragraphs)
}

fn standing(card: &Card) -> Option<&'static str> {
    match card.waiting {
        _ if card.is_undo() => Some(UNDO),
        _ if !card.state.is_pending() => None,
        true => Some(WAITING),
        false => Some(GONE),
    }
}

/// Before and after, if all of that fits.
fn lead(card: &Card) -> Vec<String> {
    fitting(sections::comparison(card).iter().map(paragraph).collect()).unwrap_or_default()
}

fn fitting(paragraphs: Vec<String>) -> Option<Vec<String>> {
    Some(paragraphs).filter(|paragraphs| paragraphs.iter().map(String::len).sum::<usize>() <= MESSAGE_BYTES)
}

fn paragraph(section: &Section) -> String {
    let rows = section.rows.iter().map(|row| format!("\n{}", visible(&row.to_string())));
    section.label.to_uppercase() + &rows.collect::<String>()
}

fn sections(mut text: &str) -> Vec<Value> {
    let mut sections = Vec::new();
    while !text.is_empty() {
        let (part, rest) = text.split_at(text.floor_char_boundary(SECTION_BYTES));
        sections.push(json!({ "type": "section", "text": plain(part) }));
        text = rest;
    }
    sections
}

fn confirmation() -> Value {
    let element = json!({ "type": "plain_text_input", "action_id": CONFIRM });
    json!({ "type": "input", "block_id": CONFIRM, "label": plain("Confirm the name"), "element": element })
}

fn button(card: &Card, action: &str, label: &str, style: &str) -> Value {
    let value = format!("{}:{}", card.id, card.digest);
    json!({ "type": "button", "action_id": action, "text": plain(label), "style": style, "value": value })
}

fn plain(text: &str) -> Value {
    json!({ "type": "plain_text", "text": text, "emoji": false })
}
