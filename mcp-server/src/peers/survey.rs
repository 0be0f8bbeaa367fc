//! `codeindex status` and `explain` for a whole index. Only another cell may ask, as no caller's grants narrow them.

use std::{collections::BTreeMap, sync::Arc};

use codeindex_crds::Place;
use futures::future::join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::task::spawn_blocking;

use super::wire::{SURVEY_PATH, Setback};
use crate::{
    Server,
    explain::{Explanation, Question},
    status::{Part, Query, Status, merge},
};

/// It and its reply are JSON, since the status leaves out fields that are empty.
#[derive(Serialize, Deserialize)]
pub enum Survey {
    Status { query: Query, partitions: u32 },
    Explain(Question),
}

pub async fn status(server: &Arc<Server>, query: Query) -> Option<Status> {
    let topology = server.state().manifest.cell.topology.clone();
    let survey = Survey::Status { query: query.clone(), partitions: topology.serving };
    let parts = ask_all::<Part>(server, topology.places(), &survey).await;
    let parts = parts.into_iter().map(|(place, part)| (place, part.map_err(|why| why.to_string())));
    merge(&parts.collect(), topology.serving, &query)
}

pub async fn explain(server: &Arc<Server>, question: Question) -> Result<Explanation, String> {
    let topology = server.state().manifest.cell.topology.clone();
    let places = (0..topology.serving).flat_map(|partition| topology.replicas_of(partition));
    let mut unheard = (0..topology.serving).collect_vec();
    let mut all = Vec::new();
    for (place, reply) in ask_all::<Explanation>(server, places, &Survey::Explain(question)).await {
        match reply {
            Ok(explanation) => {
                unheard.retain(|partition| *partition != place.partition);
                all.push(explanation);
            }
            Err(Setback::Invalid(why)) => return Err(why),
            Err(_) => {}
        }
    }
    let best = Explanation::best(all)?;
    match unheard.first() {
        Some(partition) if !best.is_known() => {
            Err(format!("it may be in partition {partition}, which does not answer"))
        }
        _ => Ok(best),
    }
}

async fn ask_all<T: DeserializeOwned>(
    server: &Arc<Server>,
    places: impl Iterator<Item = Place>,
    survey: &Survey,
) -> BTreeMap<Place, Result<T, Setback>> {
    let (manifest, body) = (&server.state().manifest.clone(), &to_json(survey));
    let asked = places.map(|place| async move {
        let reply = if place == manifest.cell.place {
            reply(server, body).await
        } else {
            server.peers.link(manifest, place).post(SURVEY_PATH, None, body.clone()).await
        };
        (place, reply.and_then(|reply| from_json(&reply)))
    });
    join_all(asked.collect_vec()).await.into_iter().collect()
}

pub async fn reply(server: &Server, survey: &[u8]) -> Result<Vec<u8>, Setback> {
    let (state, volume) = (server.state(), server.volume.clone());
    match from_json(survey)? {
        Survey::Status { query, partitions } => {
            let part = spawn_blocking(move || to_json(&Part::new(&state, &volume, &query, partitions))).await;
            part.map_err(|panic| Setback::Failed(panic.to_string()))
        }
        Survey::Explain(question) => {
            question.answer(&state).await.map(|it| to_json(&it)).map_err(|error| Setback::Invalid(error.to_string()))
        }
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}

fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Setback> {
    serde_json::from_slice(bytes).map_err(|error| Setback::Failed(format!("not a cell's message: {error}")))
}
