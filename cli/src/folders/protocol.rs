//! What passes over an instance's socket: a line of JSON that asks, and lines of JSON in reply.

use std::io;

use codeindex_mcp_server::tools::Answer;
use codeindex_volume::Progress;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Keeps the instance running until the connection closes. The replies are its warnings.
    Stay,
    /// Closing the connection cancels it.
    Call { tool: String, arguments: Map<String, Value>, patient: bool },
    /// Asks an instance in the background to make way for `up`.
    Yield,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Accepted,
    Warning(String),
    Progress(Progress),
    /// `None` if there is no such tool.
    Answer(Option<Answer>),
}

pub struct Receiver(Lines<BufReader<OwnedReadHalf>>);
pub struct Sender(OwnedWriteHalf);

pub fn split(stream: UnixStream) -> (Receiver, Sender) {
    let (reading, writing) = stream.into_split();
    (Receiver(BufReader::new(reading).lines()), Sender(writing))
}

impl Receiver {
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(serde_json::from_str(&self.0.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?)?)
    }

    pub async fn closed(&mut self) {
        while let Ok(Some(_)) = self.0.next_line().await {}
    }
}

impl Sender {
    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.0.write_all(line.as_bytes()).await
    }
}
