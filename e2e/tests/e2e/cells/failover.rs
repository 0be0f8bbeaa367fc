//! Losing cells.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    cells::{Cells, place},
    local::{self, TOKEN, files_in},
    programs::eventually,
};
use serde_json::json;

use super::{hellos, settled, site_owned_by};

#[test]
fn with_two_replicas_no_call_elsewhere_notices_that_one_is_killed_or_hangs() -> Result<()> {
    let (site, repos) = site_owned_by(&[2], &[&[0], &[1], &[1]])?;
    let mut cells = settled(Cells::start(site, 2, 2)?)?;
    let (http, url) = (cells.at(place("0-0")).http.clone(), cells.at(place("0-0")).url());
    let calls = [
        ("search_code", json!({"query": "hello"})),
        ("search_semantic", json!({"query": "hello"})),
        ("git_log", json!({})),
        ("read_file", json!({"repo": "r1", "path": "main.rs"})),
    ];
    let call = |(tool, arguments): &(&str, serde_json::Value)| local::call(&http, &url, TOKEN, tool, arguments.clone());
    let expected: Vec<_> = calls.iter().map(call).collect::<Result<_>>()?;
    assert_eq!(files_in(&expected[0].text), hellos(&repos));

    let (done, answered) = (AtomicBool::new(false), AtomicUsize::new(0));
    thread::scope(|threads| {
        let callers = calls.iter().zip(&expected).map(|(asked, expected)| {
            threads.spawn(|| {
                while !done.load(SeqCst) {
                    assert_eq!(call(asked).unwrap(), *expected);
                    answered.fetch_add(1, SeqCst);
                }
            })
        });
        let callers: Vec<_> = callers.collect();
        let let_calls_pass = || {
            let wanted = answered.load(SeqCst) + 40;
            let is_over = || answered.load(SeqCst) >= wanted || callers.iter().any(|caller| caller.is_finished());
            eventually(|| is_over().then_some(()).ok_or_else(|| anyhow::anyhow!("calls have stopped")))
        };
        let mut disturb = || {
            let_calls_pass()?;
            cells.freeze(place("1-0"))?;
            let_calls_pass()?;
            // A call that was on it has to notice by itself.
            let heard = answered.load(SeqCst);
            eventually(|| {
                ensure!(answered.load(SeqCst) > heard + 200);
                Ok(())
            })?;
            cells.kill(place("1-0"))?;
            let_calls_pass()?;
            cells.launch(place("1-0"))?;
            cells.at(place("1-0")).wait_ready()?;
            cells.kill(place("1-1"))?;
            let_calls_pass()
        };
        let outcome = disturb();
        done.store(true, SeqCst);
        outcome
    })
}

#[test]
fn a_replica_that_lost_its_volume_answers_from_the_other() -> Result<()> {
    let (site, repos) = site_owned_by(&[1], &[&[0]])?;
    let mut cells = Cells::start(site, 1, 2)?;
    cells.kill(place("0-1"))?;
    std::fs::remove_dir_all(cells.volume(place("0-1")).root())?;
    cells.site.spec["suspend"] = json!(true);
    cells.site.save()?;
    cells.launch(place("0-1"))?;
    assert_eq!(cells.at(place("0-1")).files("hello")?, hellos(&repos));

    cells.kill(place("0-0"))?;
    let answer = cells.at(place("0-1")).call("search_code", json!({"query": "hello"}))?;
    assert!(answer.contains("Note: Partial: 1 of the index's 1 partitions is still being indexed"), "{answer}");
    Ok(())
}

#[test]
fn a_partition_that_is_down_is_said_to_be_whatever_it_holds() -> Result<()> {
    const NOTICE: &str =
        "Note: Partial: 1 of the index's 2 partitions is not answering, so repositories may be missing.";
    let (mut site, repos) = site_owned_by(&[2], &[&[0], &[1]])?;
    site.token("few", "the-token-that-sees-only-the-first", &["**/r0"]);
    let mut cells = settled(Cells::start(site, 2, 1)?)?;
    let (here, there) = (format!("git/{}", repos[0].0), format!("git/{}", repos[1].0));

    for hangs in [true, false] {
        if hangs {
            cells.freeze(place("1-0"))?
        } else {
            cells.kill(place("1-0"))?
        }
        let up = cells.at(place("0-0"));
        for (tool, arguments) in [
            ("search_code", json!({"query": "hello"})),
            ("search_semantic", json!({"query": "hello"})),
            ("find_symbol", json!({"name": "hello"})),
            ("git_log", json!({})),
            ("list_repos", json!({})),
            ("read_file", json!({"repo": there, "path": "main.rs"})),
        ] {
            let answer = up.call_as(TOKEN, tool, arguments.clone())?;
            assert!(answer.text.contains(NOTICE) && answer.text.contains(&here), "{tool}: {}", answer.text);
            assert_eq!(answer, up.call_as("the-token-that-sees-only-the-first", tool, arguments)?);
        }
        assert!(!up.call("read_file", json!({"repo": here, "path": "main.rs"}))?.contains("Partial"));

        if hangs {
            cells.thaw(place("1-0"))?
        } else {
            cells.launch(place("1-0"))?
        }
        eventually(|| {
            let answer = cells.at(place("0-0")).call("search_code", json!({"query": "hello"}))?;
            ensure!(files_in(&answer) == hellos(&repos) && !answer.contains("Partial"), "{answer}");
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_caller_who_hangs_up_ends_what_was_asked_of_other_cells() -> Result<()> {
    let mut cells = Cells::start(site_owned_by(&[2], &[&[0]])?.0, 2, 1)?;
    let address = |cell| cells.at(place(cell)).base.trim_start_matches("http://").to_owned();
    let (front, other) = (address("0-0"), address("1-0"));
    cells.kill(place("1-0"))?;
    // In its place is one that shows that it lives, and works for ever.
    let (listener, (asked, questions)) = (TcpListener::bind(other)?, std::sync::mpsc::channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok).map(BufReader::new) {
            if stream.fill_buf().is_ok_and(|start| start.starts_with(b"POST /peer/call")) {
                let _ = asked.send(stream);
            } else {
                let _ =
                    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
            }
        }
    });

    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_repos"}}).to_string();
    let mut caller = std::net::TcpStream::connect(&front)?;
    write!(
        caller,
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\nContent-Length: {}\r\n\r\n{call}",
        call.len()
    )?;
    let mut question = questions.recv_timeout(Duration::from_secs(120))?;
    drop(caller);
    // Left to itself, the cell would wait 45 s.
    question.get_ref().set_read_timeout(Some(Duration::from_secs(40)))?;
    question.read_to_end(&mut Vec::new())?;
    Ok(())
}
