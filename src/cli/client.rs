//! An operator's connection to the running gateway.

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::{Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::routes;
use crate::store::{Addresses, Folder};
use crate::tls;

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
        let (console, ca) = self.console()?;
        let console: Uri = console.parse().context("the console's address is not a URL")?;
        let (is_tls, host) = (console.scheme_str() == Some("https"), console.host().unwrap_or_default());
        let host = host.trim_matches(['[', ']']);
        let port = console.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
        let stream = TcpStream::connect((host, port)).await.map_err(|_| self.not_running())?;

        let token = std::env::var("COUNTERSIGN_TOKEN").or_else(|_| self.folder.operator_token())?;
        let request = Request::builder()
            .method(method)
            .uri(format!("/api{path}"))
            .header(header::HOST, console.authority().map_or(host, http::uri::Authority::as_str))
            .header(header::AUTHORIZATION, format!("Bearer {token}"))
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::from(body))?;
        let response = if is_tls {
            exchange(tls::connector(ca.as_deref())?.connect(host.to_owned().try_into()?, stream).await?, request)
                .await?
        } else {
            anyhow::ensure!(stream.peer_addr()?.ip().is_loopback(), "a token goes beyond loopback only over https");
            exchange(stream, request).await?
        };
        if response.status().is_success() {
            return Ok(response);
        }
        let error = serde_json::from_slice::<serde_json::Value>(response.body()).ok();
        let error = error.and_then(|error| Some(error.get("error")?.as_str()?.to_owned()));
        let error = error.unwrap_or_else(|| String::from_utf8_lossy(response.body()).into_owned());
        Err(anyhow!("{error} ({})", response.status()))
    }

    fn not_running(&self) -> NotRunning {
        std::env::var("COUNTERSIGN_CONSOLE").map_or_else(|_| self.folder_has_none(), NotRunning)
    }

    fn folder_has_none(&self) -> NotRunning {
        NotRunning(format!("the state folder {}", self.folder.path().display()))
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Result<Response<Bytes>, hyper::Error> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
}

fn parse<T: DeserializeOwned>(response: Response<Bytes>) -> Result<T> {
    serde_json::from_slice(response.body()).context("the gateway's answer is not understood; is it another version?")
}
