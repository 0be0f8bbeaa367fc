//! A delivery whose signature was right, as each host's parser reads it.

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{
    delivery::{Delivery, Event, Refusal},
    event,
};

const EVENT_HEADERS: [&str; 3] = ["x-github-event", "x-forgejo-event", "x-event-key"];

/// The input is an event's name and, from the next line, the body.
pub fn check_webhook(input: &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let name = HeaderValue::from_bytes(parts.next().unwrap_or_default()).ok().filter(|name| !name.is_empty());
    let with_name = |header| Some((HeaderName::from_static(header), name.clone()?));
    let headers: HeaderMap = EVENT_HEADERS.into_iter().filter_map(with_name).collect();
    let delivery = Delivery { headers: &headers, path_secret: None, body: parts.next().unwrap_or_default() };
    let parsers = [
        event::github,
        event::gitea,
        event::gitlab,
        event::gerrit,
        event::bitbucket_cloud,
        event::bitbucket_data_center,
        |delivery: &Delivery| event::git(delivery, |path| Some(path)),
    ];
    for parse in parsers {
        match parse(&delivery) {
            // These go into the inbox, the log and URLs.
            Ok(Event::Push { id, path }) => {
                for text in [&id, &path] {
                    assert!((1..=1024).contains(&text.len()) && !text.contains(char::is_control), "{text:?}");
                }
                assert!(!format!("/{path}/").contains("/../") && !path.starts_with('/'), "{path:?}");
            }
            Ok(Event::Listing | Event::Ignored) => {}
            Err(Refusal::Malformed(why)) => assert!(why.len() < 2000 && !why.contains(char::is_control), "{why:?}"),
            Err(other) => panic!("a parser refused with {other:?}"),
        }
    }
}
