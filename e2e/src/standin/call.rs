//! One request to a stand-in, and the pieces that answers are made of.

use std::collections::BTreeMap;
use std::ops::Range;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{FOREIGN_URL, World};

/// An answer; `Err` only so that `?` can refuse early.
pub(super) type Handled = Result<Reply, Reply>;

#[derive(Clone, Debug)]
pub(super) struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn json(body: Value) -> Self {
        Self::text(200, body.to_string()).with("content-type", "application/json")
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(json!({"message": message})).status(status)
    }

    pub fn not_found() -> Self {
        Self::error(404, "Not Found")
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let headers = self.headers.iter().filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok()));
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, headers.collect::<HeaderMap>(), self.body).into_response()
    }
}

pub(super) enum Credential {
    Absent,
    Bearer(String),
    Basic(String, String),
}

pub(super) struct Call {
    pub method: Method,
    /// Below the host's URL, still encoded.
    pub path: String,
    pub segments: Vec<String>,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn route(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.parameter(name)?.parse().ok()
    }

    pub fn credential(&self) -> Credential {
        match self.header("authorization").and_then(|value| value.split_once(' ')) {
            Some(("Basic", pair)) => {
                let pair = String::from_utf8(BASE64_STANDARD.decode(pair).unwrap_or_default()).unwrap_or_default();
                let (username, password) = pair.split_once(':').unwrap_or_default();
                Credential::Basic(username.into(), password.into())
            }
            Some((_, token)) => Credential::Bearer(token.into()),
            None => Credential::Absent,
        }
    }

    /// This request's URL as the host believes it to be, with one parameter changed.
    pub fn link_with(&self, name: &str, value: usize) -> String {
        let mut query = self.query.clone();
        query.insert(name.into(), value.to_string());
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        format!("{FOREIGN_URL}{}?{query}", self.path)
    }
}

/// A host's way of paging.
pub(super) struct Paging {
    pub size_parameter: &'static str,
    pub default_size: usize,
    pub max_size: usize,
    pub total_header: Option<&'static str>,
}

pub(super) struct Page {
    pub items: Value,
    pub has_more: bool,
    pub total: usize,
    /// Counted from 1.
    pub number: usize,
    pub size: usize,
}

impl Paging {
    pub fn size(&self, world: &World, call: &Call) -> usize {
        let asked = call.number(self.size_parameter).unwrap_or(self.default_size);
        asked.min(world.faults.page_size.unwrap_or(self.max_size)).max(1)
    }

    /// The positions of the rows that [`Self::linked`] will keep.
    pub fn window(&self, world: &World, call: &Call) -> Range<usize> {
        let (size, number) = (self.size(world, call), call.number("page").unwrap_or(1).max(1));
        (number - 1) * size..number * size
    }

    /// Cuts a page out of `rows` and only then drops the `None`s, so that pages come short or empty.
    pub fn page(&self, world: &World, call: &Call, number: usize, rows: Vec<Option<Value>>) -> Result<Page, Reply> {
        if world.faults.failing_page == Some(number) {
            return Err(Reply::error(500, "the database is unwell"));
        }
        let (size, total) = (self.size(world, call), rows.len());
        let items = rows.into_iter().skip(number.saturating_sub(1) * size).take(size).flatten().collect();
        Ok(Page { items, has_more: number * size < total, total, number, size })
    }

    /// A page chosen by `page`, whose successor is in the `Link` header.
    pub fn linked(&self, world: &World, call: &Call, rows: Vec<Option<Value>>, wrap: fn(Value) -> Value) -> Handled {
        let page = self.page(world, call, call.number("page").unwrap_or(1), rows)?;
        let link = |relation, number| format!(r#"<{}>; rel="{relation}""#, call.link_with("page", number));
        let mut links = vec![link("first", 1)];
        if page.has_more {
            links.extend([link("next", page.number + 1), link("last", page.total.div_ceil(page.size))]);
        }
        let reply = Reply::json(wrap(page.items)).with("link", links.join(", "));
        Ok(self.total_header.into_iter().fold(reply, |reply, name| reply.with(name, page.total)))
    }
}
