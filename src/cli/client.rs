//! An operator's connection to the running gateway.

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::{Method, Request, Response, Uri, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{profiles, routes};
use crate::http_client::{Connector, RequestError, Route};
use crate::store::{Addresses, Folder};
use crate::tls::Trust;

#[derive(Clone)]
pub struct Client {
    pub folder: Folder,
}

/// No gateway answers at the address that the state folder, or `COUNTERSIGN_CONSOLE`, gives.
#[derive(Debug, thiserror::Error)]
#[error("no gateway is running for {0}; start one with `countersign serve`")]
pub struct NotRunning(String);

impl Client {
    /// Operator commands are not for agents, and a shell that holds an agent's key is probably an agent's.
    pub fn new(folder: &Folder) -> Result<Self> {
        if routes::has_agent_key() {
            bail!("this command is for operators, and AWS_ACCESS_KEY_ID here is an agent key");
        }
        if routes::variable("AWS_SHARED_CREDENTIALS_FILE").is_some_and(|path| profiles::is_own(path.as_ref())) {
            bail!("this command is for operators, and AWS_SHARED_CREDENTIALS_FILE here has an agent's keys");
        }
        Ok(Self { folder: folder.clone() })
    }

    /// Only the state folder has these, wherever `COUNTERSIGN_CONSOLE` points.
    pub fn addresses(&self) -> Result<Addresses, NotRunning> {
        self.folder.addresses().ok_or_else(|| self.folder_has_none())
    }

    /// The console's address, and the CA to trust there.
    pub fn console(&self) -> Result<(String, Option<std::path::PathBuf>), NotRunning> {
        match std::env::var("COUNTERSIGN_CONSOLE") {
            Ok(console) => Ok((console, std::env::var_os("COUNTERSIGN_CA").map(Into::into))),
            Err(_) => self.addresses().map(|addresses| (addresses.console, addresses.ca_bundle)),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse(self.request(Method::GET, path, Vec::new()).await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        parse(self.request(Method::POST, path, serde_json::to_vec(body)?).await?)
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse(self.request(Method::DELETE, path, Vec::new()).await?)
    }

    /// `path` is under `/api`. Any answer but a success is an error.
    pub async fn request(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Response<Bytes>> {
        let (head, body) = self.send(method, path, body).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }

    /// As [`Self::request`], for an answer that is read as it comes.
    pub async fn stream(&self, method: Method, path: &str) -> Result<Response<Incoming>> {
        self.send(method, path, Vec::new()).await
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Response<Incoming>> {
        let (console, ca) = self.console()?;
        let console: Uri = console.parse().context("the console's address is not a URL")?;
        let host = console.authority().context("the console's address has no host")?;
        let token = std::env::var("COUNTERSIGN_TOKEN").or_else(|_| self.folder.operator_token())?;
        let request = Request::builder()
            .method(method)
            .uri(format!("{}://{host}/api{path}", console.scheme_str().unwrap_or("http")))
            .header(header::AUTHORIZATION, format!("Bearer {token}"))
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.into())?;
        let response = match Connector::new(&Trust::only(ca), Route::Private)?.send(request).await {
            Err(error) if error.found_no_server() => return Err(self.not_running().into()),
            Err(RequestError::Unanswered(error)) => return Err(error.into()),
            response => response?,
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.into_body().collect().await?.to_bytes();
        let error = serde_json::from_slice::<serde_json::Value>(&body).ok();
        let error = error.and_then(|error| Some(error.get("error")?.as_str()?.to_owned()));
        Err(anyhow!("{} ({status})", error.unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned())))
    }

    fn not_running(&self) -> NotRunning {
        std::env::var("COUNTERSIGN_CONSOLE").map_or_else(|_| self.folder_has_none(), NotRunning)
    }

    fn folder_has_none(&self) -> NotRunning {
        NotRunning(format!("the state folder {}", self.folder.path().display()))
    }
}

fn parse<T: DeserializeOwned>(response: Response<Bytes>) -> Result<T> {
    serde_json::from_slice(response.body()).context("the gateway's answer is not understood; is it another version?")
}
