//! The list of changes for a pull request or a ticket.
//!
//! Whatever an agent or AWS wrote is in a code span, where it is no link, tag or mention. There are no tables, since
//! renderers disagree on a `|` in a cell's code.

use super::changes::{self, Entry, Group};
use crate::text::visible;
use crate::undo::listing::Listing;

pub fn changes(listing: &Listing) -> String {
    let mut lines = vec![format!("## Changes in AWS since {}", listing.since.strftime("%Y-%m-%d %H:%M UTC"))];
    lines.push(format!("\n**{}**", changes::headline(listing)));
    lines.extend(changes::total(listing).map(|total| format!("\n{total}")));
    for Group { kind, entries } in changes::groups(listing) {
        lines.push(format!("\n### {}\n", kind.title()));
        lines.extend((!kind.remark().is_empty()).then(|| format!("{}\n", kind.remark())));
        entries.iter().for_each(|it| entry(it, &mut lines));
    }
    lines.extend(listing.notes.iter().map(|note| format!("\n_{note}_")));
    lines.join("\n") + "\n"
}

fn entry(entry: &Entry, lines: &mut Vec<String>) {
    let cost = entry.cost.as_ref().map(|cost| format!(": {cost}")).unwrap_or_default();
    lines.push(format!("- **{}**{cost}", code(&entry.title)));
    lines.extend(entry.rows.iter().chain([&entry.by]).map(|row| format!("  - {}", code(row))));
    let ids = Vec::from_iter(entry.few_actions().iter().map(|id| id.as_str())).join(" ");
    let Some(undo) = &entry.undo else { return lines.push(format!("  - first in action {}", code(&ids))) };
    let lost = if undo.lost.is_empty() { String::new() } else { format!(" ({})", code(&undo.lost.join("; "))) };
    let how = match entry.can_be_undone() {
        _ if ids.is_empty() => String::new(),
        true => format!(": {}", code(&format!("countersign undo {ids}"))),
        false => format!(": {}", code(&ids)),
    };
    lines.push(format!("  - {}{lost}{how}", undo.extent.words()));
}

/// Between more backticks than it has in a row.
fn code(text: &str) -> String {
    let text = visible(text);
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_ends_its_span_or_its_line() {
        assert_eq!(super::code("@all <b>"), "`@all <b>`");
        assert_eq!(super::code("`a`` [b](c)\n# d`"), r"``` `a`` [b](c)\n# d` ```");
    }
}
