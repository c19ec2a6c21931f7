//! An account in words, for the terminal and the web console. Whoever draws the text passes it through `text::visible`.

use crate::upstream::KnownAccount;

/// All but its name, and what is wrong with it.
pub fn particulars(KnownAccount { account, id, alias, principal, .. }: &KnownAccount) -> Vec<String> {
    let id = id.as_deref().unwrap_or("id not known");
    let parts = [
        Some(alias.as_ref().map_or_else(|| id.into(), |alias| format!("{id} ({alias})"))),
        principal.as_ref().map(|principal| format!("as {principal}")),
        Some(
            account.upstream.as_ref().map_or("real AWS".into(), |url| format!("an emulator or other server at {url}")),
        ),
        account.production.then(|| "PRODUCTION".into()),
        account.agents.as_ref().map(|agents| format!("only for {}", agents.join(" and "))),
    ];
    parts.into_iter().flatten().collect()
}
