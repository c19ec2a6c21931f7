//! The reads that an inspection makes. An error names AWS's code, never its message, which may quote a parameter.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::resolve::Site;
use crate::catalog;
use crate::facts::{self, ReadError, Reader};
use crate::wire::Params;

const MAX_PAGES: usize = 50;

pub struct Source<'a, R> {
    pub reader: &'a R,
    pub site: Site<'a>,
}

/// A stack as it is now.
pub struct Deployed {
    pub name: String,
    pub template: Result<String, String>,
    pub parameters: Vec<Value>,
    /// By logical id.
    pub members: BTreeMap<String, Member>,
}

pub struct Member {
    pub kind: String,
    pub physical_id: String,
}

pub struct ChangeSet {
    pub stack_id: String,
    pub stack_name: String,
    pub template: Result<String, String>,
    pub parameters: Vec<Value>,
    /// Each a `ResourceChange`.
    pub changes: Vec<Value>,
}

impl<R: Reader> Source<'_, R> {
    /// `None` if there is no such stack, or it has only a change set so far.
    pub async fn deployed(&self, stack: &str) -> Result<Option<Deployed>, String> {
        let described = match self.read("cloudformation:DescribeStacks", json!({ "StackName": stack })).await {
            Err(ReadError::Aws(error)) if error.code == "ValidationError" => return Ok(None),
            answer => answer.map_err(|error| failed("DescribeStacks", &error))?,
        };
        let stack = list(&described, "Stacks").first().ok_or("DescribeStacks listed nothing")?;
        if matches!(text(stack, "StackStatus"), "REVIEW_IN_PROGRESS" | "DELETE_COMPLETE") {
            return Ok(None);
        }
        let which = json!({ "StackName": text(stack, "StackId") });
        let pages = self.pages("cloudformation:ListStackResources", which.clone()).await?;
        let listed = pages.iter().flat_map(|page| list(page, "StackResourceSummaries"));
        let members = listed.filter(|it| text(it, "ResourceStatus") != "DELETE_COMPLETE").map(|it| {
            let [id, kind, physical_id] =
                ["LogicalResourceId", "ResourceType", "PhysicalResourceId"].map(|key| text(it, key).to_owned());
            (id, Member { kind, physical_id })
        });
        Ok(Some(Deployed {
            name: text(stack, "StackName").to_owned(),
            members: members.collect(),
            template: self.processed_template(which).await,
            parameters: list(stack, "Parameters").to_vec(),
        }))
    }

    pub async fn change_set(&self, name: &str, stack: Option<&str>) -> Result<ChangeSet, String> {
        let which = json!({ "ChangeSetName": name, "StackName": stack });
        let pages = self.pages("cloudformation:DescribeChangeSet", which).await?;
        let first = pages.first().filter(|page| text(page, "Status") == "CREATE_COMPLETE");
        let first = first.ok_or("the change set is not complete")?;
        let changes = pages.iter().flat_map(|page| list(page, "Changes")).filter_map(|it| it.get("ResourceChange"));
        let which = json!({ "ChangeSetName": text(first, "ChangeSetId"), "StackName": text(first, "StackId") });
        Ok(ChangeSet {
            stack_id: text(first, "StackId").to_owned(),
            stack_name: text(first, "StackName").to_owned(),
            changes: changes.cloned().collect(),
            template: self.processed_template(which).await,
            parameters: list(first, "Parameters").to_vec(),
        })
    }

    /// The URL itself is never fetched: it only names an object to ask S3 for.
    pub async fn at_url(&self, url: &str) -> Result<String, String> {
        let object = s3_object(url, self.site.region).ok_or("its URL is not that of an object in S3")?;
        let answer = self.ask("s3:GetObject", object).await?;
        let body = BASE64_STANDARD.decode(text(&answer, "Body")).ok();
        body.and_then(|body| String::from_utf8(body).ok()).ok_or_else(|| "it is not UTF-8 text".into())
    }

    pub async fn ask(&self, operation: &str, params: Value) -> Result<Value, String> {
        self.read(operation, params).await.map_err(|error| failed(operation, &error))
    }

    /// With macros expanded.
    async fn processed_template(&self, which: Value) -> Result<String, String> {
        let answer = self.ask("cloudformation:GetTemplate", with(which, "TemplateStage", "Processed")).await?;
        Ok(text(&answer, "TemplateBody").to_owned())
    }

    async fn pages(&self, operation: &str, mut params: Value) -> Result<Vec<Value>, String> {
        let mut pages = Vec::new();
        while pages.len() < MAX_PAGES {
            let page = self.ask(operation, params.clone()).await?;
            let next = text(&page, "NextToken").to_owned();
            pages.push(page);
            if next.is_empty() {
                return Ok(pages);
            }
            params = with(params, "NextToken", &next);
        }
        Err(format!("{operation} has too many pages"))
    }

    async fn read(&self, operation: &str, params: Value) -> Result<Value, ReadError> {
        facts::ask(self.reader, operation, self.site.region, params).await
    }
}

pub fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value.get(key).and_then(Value::as_str).unwrap_or_default()
}

pub fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// GetObject's parameters for a URL in either of S3's styles. A URL that could name two objects names none.
pub fn s3_object(url: &str, region: &str) -> Option<Value> {
    let uri: Uri = url.parse().ok().filter(|_| url.is_ascii() && !url.contains(['#', '+', '\\']))?;
    let host = uri.authority().filter(|_| uri.scheme_str() == Some("https"))?.as_str();
    let host = host.strip_suffix(catalog::partition(region)?.dns_suffix.as_str())?.strip_suffix('.')?;
    let is_region = |label: &str| label.ends_with(|last: char| last.is_ascii_digit()) && label.matches('-').count() > 1;
    let labels: Vec<_> = host.split('.').collect();
    let bucket = match labels.as_slice() {
        [bucket @ .., "s3"] => bucket,
        [bucket @ .., "s3", last] | [bucket @ .., "s3", "dualstack", last] if is_region(last) => bucket,
        [bucket @ .., last] if last.strip_prefix("s3-").is_some_and(is_region) && !last.contains("website") => bucket,
        _ => return None,
    };
    let path = uri.path().strip_prefix('/')?;
    let (bucket, key) = match bucket {
        [] => path.split_once('/').map(|(bucket, key)| (bucket.to_owned(), key))?,
        labels => (labels.join("."), path),
    };
    let key = percent_decode_str(key).decode_utf8().ok()?;
    let is_name = bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    if !is_name || key.split('/').any(|step| matches!(step, "" | "." | "..")) {
        return None;
    }
    let version = match uri.query() {
        Some(query) => Some(query.strip_prefix("versionId=").filter(|id| !id.contains(['&', '%']))?),
        None => None,
    };
    Some(json!({ "Bucket": bucket, "Key": key, "VersionId": version }))
}

fn with(params: Value, key: &str, value: &str) -> Value {
    let mut params: Params = if let Value::Object(params) = params { params } else { Params::new() };
    params.insert(key.to_owned(), value.into());
    params.into()
}

fn failed(operation: &str, error: &ReadError) -> String {
    format!("{operation} failed: {}", error.code())
}
