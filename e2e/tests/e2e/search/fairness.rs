//! A caller's costly searches cost nobody else an answer, and end when their caller has gone.

use std::{
    io::Write,
    net::TcpStream,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    costly::{self, NEIGHBOUR, TIME_LIMIT},
    local::{TOKEN, Up},
    process::Process,
    programs::eventually,
};
use serde_json::json;

/// Starts the costly search. Dropping the connection hangs up.
fn start_costly(up: &Up) -> Result<TcpStream> {
    let call = json!({"name": "search_code", "arguments": costly::search()});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).to_string();
    let address = up.base.trim_start_matches("http://");
    let mut connection = TcpStream::connect(address)?;
    write!(
        connection,
        "POST /mcp HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )?;
    connection.set_nonblocking(true)?;
    Ok(connection)
}

/// Waits until whether the process has work is as wanted.
fn wait_until_busy(process: Process, wanted: bool) -> Result<()> {
    eventually(|| {
        let before = process.cpu_time();
        thread::sleep(Duration::from_millis(500));
        let used = process.cpu_time() - before;
        ensure!(if wanted { used >= Duration::from_millis(20) } else { used.is_zero() }, "it used {used:?}");
        Ok(())
    })
}

/// Only a round that ends before the searches would have anyway shows something, so a slow one is tried again.
#[test]
fn costly_searches_keep_nobody_else_waiting_and_stop_in_zoekt_when_their_caller_hangs_up() -> Result<()> {
    let site = costly::site()?;
    let up = site.up()?;
    let zoekt = Process(up.pid()).zoekt()?;
    eventually(|| {
        let began = Instant::now();
        let calls = (0..16).map(|_| start_costly(&up)).collect::<Result<Vec<_>>>()?;
        wait_until_busy(zoekt, true)?;
        let answer = up.call_as(NEIGHBOUR, "search_code", json!({"query": "needle"}))?.text;
        ensure!(answer.contains("git/plain"), "{answer}");
        ensure!(calls.iter().all(|call| call.peek(&mut [0]).is_err()), "the neighbour was answered after them");

        drop(calls);
        wait_until_busy(zoekt, false)?;
        ensure!(began.elapsed() < TIME_LIMIT, "Zoekt went on until the time limit");
        Ok(())
    })
}
