//! The reads that an inspection makes. An error names AWS's code, never its message, which may quote a parameter.
//!
//! They need `cloudformation:DescribeStacks`, `ListStackResources`, `GetTemplate`, `DescribeChangeSet` and
//! `GetResource`, and `s3:GetObject` on templates.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::json::{list, text};
use super::resolve::Site;
use super::url::s3_object;
use crate::facts::Unlisted;
use crate::recipes::{self, ReadError, Reader};
use crate::value::{Value, json};
use crate::wire::Params;

const MAX_PAGES: usize = 50;

/// Why a stack or a change set could not be read, and whether another try may work.
pub struct Unread(pub String, pub Unlisted);

pub struct StackReader<'a, R> {
    pub reader: &'a R,
    pub site: Site<'a>,
}

/// A stack as it is now.
pub struct Deployed {
    pub name: String,
    /// Empty if it has none.
    pub role: String,
    pub template: Result<String, String>,
    pub parameters: Vec<Value>,
    /// By logical id.
    pub members: BTreeMap<String, StackResource>,
}

pub struct StackResource {
    pub kind: String,
    pub physical_id: String,
}

impl StackResource {
    /// With its logical id.
    pub fn listed(summary: &Value) -> (String, Self) {
        let [id, kind, physical_id] =
            ["LogicalResourceId", "ResourceType", "PhysicalResourceId"].map(|key| text(summary, key).to_owned());
        (id, Self { kind, physical_id })
    }
}

pub struct ChangeSet {
    pub stack_id: String,
    pub stack_name: String,
    pub template: Result<String, String>,
    pub parameters: Vec<Value>,
    /// Each a `ResourceChange`.
    pub changes: Vec<Value>,
}

impl<R: Reader> StackReader<'_, R> {
    /// `None` if there is no such stack, or it has only a change set so far.
    pub async fn deployed(&self, stack: &str) -> Result<Option<Deployed>, Unread> {
        let described = match self.read("cloudformation:DescribeStacks", json!({ "StackName": stack })).await {
            Err(ReadError::Aws(error)) if error.code == "ValidationError" => return Ok(None),
            answer => answer.map_err(|error| unread("cloudformation:DescribeStacks", &error))?,
        };
        let stack = list(&described, "Stacks")
            .first()
            .ok_or(Unread("DescribeStacks listed nothing".into(), Unlisted::Failed))?;
        if matches!(text(stack, "StackStatus"), "REVIEW_IN_PROGRESS" | "DELETE_COMPLETE") {
            return Ok(None);
        }
        let which = json!({ "StackName": text(stack, "StackId") });
        let pages = self.pages("cloudformation:ListStackResources", which.clone()).await?;
        let listed = pages.iter().flat_map(|page| list(page, "StackResourceSummaries"));
        let members = listed.filter(|it| text(it, "ResourceStatus") != "DELETE_COMPLETE").map(StackResource::listed);
        Ok(Some(Deployed {
            name: text(stack, "StackName").to_owned(),
            role: text(stack, "RoleARN").to_owned(),
            members: members.collect(),
            template: self.processed_template(which).await,
            parameters: list(stack, "Parameters").to_vec(),
        }))
    }

    pub async fn change_set(&self, name: &str, stack: Option<&str>) -> Result<ChangeSet, Unread> {
        let which = json!({ "ChangeSetName": name, "StackName": stack });
        let pages = self.pages("cloudformation:DescribeChangeSet", which).await?;
        let first = pages.first().filter(|page| text(page, "Status") == "CREATE_COMPLETE");
        let first = {
            let has_failed = pages.first().is_some_and(|page| text(page, "Status") == "FAILED");
            let unlisted = if has_failed { Unlisted::Unknowable } else { Unlisted::Failed };
            first.ok_or(Unread("the change set is not complete".into(), unlisted))?
        };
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

    /// The URL itself is never fetched: it only names an object to ask S3 for. Without a `versionId`, that can change
    /// before CloudFormation reads it.
    pub async fn at_url(&self, url: &str) -> Result<String, String> {
        let object = s3_object(url, self.site.region).ok_or("its URL is not that of an object in S3")?;
        let answer = self.ask("s3:GetObject", object).await?;
        let body = BASE64_STANDARD.decode(text(&answer, "Body")).ok();
        body.and_then(|body| String::from_utf8(body).ok()).ok_or_else(|| "it is not UTF-8 text".into())
    }

    pub async fn ask(&self, operation: &str, params: Value) -> Result<Value, String> {
        self.read(operation, params).await.map_err(|error| unread(operation, &error).0)
    }

    /// With macros expanded.
    async fn processed_template(&self, which: Value) -> Result<String, String> {
        let answer = self.ask("cloudformation:GetTemplate", with(which, "TemplateStage", "Processed")).await?;
        Ok(text(&answer, "TemplateBody").to_owned())
    }

    pub async fn pages(&self, operation: &str, mut params: Value) -> Result<Vec<Value>, Unread> {
        let mut pages = Vec::new();
        while pages.len() < MAX_PAGES {
            let page = self.read(operation, params.clone()).await.map_err(|error| unread(operation, &error))?;
            let next = text(&page, "NextToken").to_owned();
            pages.push(page);
            if next.is_empty() {
                return Ok(pages);
            }
            params = with(params, "NextToken", &next);
        }
        Err(Unread(format!("{operation} has too many pages"), Unlisted::Unknowable))
    }

    async fn read(&self, operation: &str, params: Value) -> Result<Value, ReadError> {
        recipes::ask(self.reader, operation, self.site.region, params).await
    }
}

fn with(params: Value, key: &str, value: &str) -> Value {
    let mut params: Params = if let Value::Object(params) = params { params } else { Params::new() };
    params.insert(key.to_owned(), value.into());
    params.into()
}

fn unread(operation: &str, error: &ReadError) -> Unread {
    let unlisted = if error.may_pass() { Unlisted::Failed } else { Unlisted::Unknowable };
    Unread(format!("{operation} failed: {}", error.code()), unlisted)
}
