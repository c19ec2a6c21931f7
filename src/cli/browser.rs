//! Signing the operator in to the web console.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::Result;

use super::client::Client;
use super::detach::detached;
use super::routes::variable;

/// In the state folder, which agents cannot read.
const PAGE: &str = "sign-in.html";

pub async fn sign_in_link(client: &Client) -> Result<String> {
    let path: String = client.post("/sign-in-links", &()).await?;
    Ok(client.console()?.0.trim_end_matches('/').to_owned() + &path)
}

/// Says whether there is a browser to try. It is given a page that leads on to the link, since other processes can
/// read a command line.
pub async fn open_console(client: &Client) -> Result<bool> {
    let Some(opener) = opener() else { return Ok(false) };
    let mut words = opener.split_whitespace().filter(|word| *word != "%s");
    let Some(program) = words.next() else { return Ok(false) };
    let Ok(link) = askama::filters::escape(sign_in_link(client).await?, askama::filters::Html);
    let page = client.folder.path().join(PAGE);
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&page)?;
    writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Sign in</a>"#)?;
    detached(program)?.args(words).arg(page).current_dir("/").spawn()?;
    Ok(true)
}

/// Without a display, `xdg-open` would look for a browser that takes over a terminal.
fn opener() -> Option<String> {
    if let Some(chosen) = variable("BROWSER") {
        return chosen.split(':').next().map(str::to_owned);
    }
    match cfg!(target_os = "macos") {
        true => variable("SSH_CONNECTION").is_none().then(|| "/usr/bin/open".into()),
        false => variable("DISPLAY").or_else(|| variable("WAYLAND_DISPLAY")).map(|_| "xdg-open".into()),
    }
}
