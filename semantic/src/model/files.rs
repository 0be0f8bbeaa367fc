//! A model's folder on the volume. The server cannot write there and may have no network, so a sync fills it.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    time::Duration,
};

use codeindex_crds::{Embeddings, Hub, Secrets};
use model2vec_rs::model::StaticModel;
use reqwest::Client;

use super::{Access, ModelError};

/// The small ones first, so that a wrong name fails early.
const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const DIMENSIONS: &str = "dimensions";
/// A model is held in memory, by each Job and each server.
const MAX_FILE_BYTES: u64 = 1 << 30;
const SILENCE: Duration = Duration::from_secs(60);

pub(super) async fn install(
    spec: &Embeddings,
    secrets: &Secrets,
    folder: &Path,
    root: &Path,
) -> Result<(), ModelError> {
    if spec.endpoint.is_some() {
        return fs::create_dir_all(folder).map_err(ModelError::file(folder));
    }
    if FILES.iter().all(|name| folder.join(name).exists()) {
        return Ok(());
    }
    // A folder takes its name only when its model loads. What a killed run left here is written over.
    let staged = folder.with_extension("partial");
    fs::create_dir_all(&staged).map_err(ModelError::file(&staged))?;
    for name in FILES {
        let to = staged.join(name);
        let mut file = File::create(&to).map_err(ModelError::file(&to))?;
        if let Some(hub) = &spec.hub {
            download(hub, spec.revision.as_deref(), name, &Access::new(spec, secrets), (&mut file, &to)).await?;
        } else {
            let from = root.join(spec.folder.as_deref().unwrap_or_default()).join(name);
            File::open(&from)
                .and_then(|mut from| std::io::copy(&mut from, &mut file))
                .map_err(ModelError::file(&from))?;
        }
        file.sync_data().map_err(ModelError::file(&to))?;
    }
    load(&staged)?;
    let _ = fs::remove_dir_all(folder);
    fs::rename(&staged, folder).map_err(ModelError::file(folder))
}

/// A hub redirects to its storage. The client drops the key when the host changes.
async fn download(
    hub: &Hub,
    revision: Option<&str>,
    name: &str,
    access: &Access,
    (file, path): (&mut File, &Path),
) -> Result<(), ModelError> {
    let revision = revision.unwrap_or("main").replace('/', "%2F");
    let url = format!("{}/{}/resolve/{revision}/{name}", hub.url.as_str().trim_end_matches('/'), hub.model);
    let client = access.client(Client::builder().read_timeout(SILENCE), &url)?;
    let (mut response, mut size) = (access.send(client.get(&url), &url).await?, 0);
    while let Some(bytes) = response.chunk().await.map_err(ModelError::unreachable(&url))? {
        size += bytes.len() as u64;
        if size > MAX_FILE_BYTES {
            return Err(ModelError::NotStatic(format!("{name} is over 1 GiB")));
        }
        file.write_all(&bytes).map_err(ModelError::file(path))?;
    }
    Ok(())
}

pub(super) fn load(folder: &Path) -> Result<StaticModel, ModelError> {
    let [config, tokenizer, weights] =
        FILES.map(|name| folder.join(name)).map(|path| fs::read(&path).map_err(ModelError::file(&path)));
    StaticModel::from_bytes(tokenizer?, weights?, config?, Some(true))
        .map_err(|error| ModelError::NotStatic(format!("{error:#}")))
}

pub(super) fn dimensions(folder: &Path) -> Option<usize> {
    fs::read_to_string(folder.join(DIMENSIONS)).ok()?.strip_suffix('\n')?.parse().ok()
}

pub(super) fn record_dimensions(folder: &Path, dimensions: usize) -> Result<(), ModelError> {
    let path = folder.join(DIMENSIONS);
    fs::write(&path, format!("{dimensions}\n")).map_err(ModelError::file(&path))
}
