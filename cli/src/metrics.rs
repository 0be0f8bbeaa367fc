//! Serves `/metrics`, on a port of its own: it needs no token, so it must not share the one that agents reach.

use std::{collections::HashMap, net::SocketAddr};

use anyhow::{Context, Result};
use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use codeindex_crds::Manifest;
use prometheus::{IntGauge, Opts, Registry, TEXT_FORMAT, TextEncoder};
use tokio::{net::TcpListener, task::spawn_blocking};

#[derive(clap::Args)]
#[group(id = "metrics_flags")]
pub struct Flags {
    /// Serve Prometheus metrics at http://ADDR/metrics. They name no repository, and need no token.
    #[arg(long, value_name = "ADDR")]
    metrics: Option<SocketAddr>,
}

impl Flags {
    pub async fn for_operator(&self) -> Result<Registry> {
        self.start("operator", None).await
    }

    pub async fn for_server(&self, Manifest { index, cell, .. }: &Manifest) -> Result<Registry> {
        let names = [("namespace", &index.metadata.namespace), ("index", &index.metadata.name)];
        let labels = names.into_iter().filter_map(|(label, name)| Some((label.to_owned(), name.clone()?)));
        let place = [("partition", cell.place.partition), ("replica", cell.place.replica)];
        let place = place.map(|(label, number)| (label.to_owned(), number.to_string()));
        self.start("server", Some(labels.chain(place).collect())).await
    }

    /// Whatever is registered later is served until the process ends.
    async fn start(&self, component: &str, labels: Option<HashMap<String, String>>) -> Result<Registry> {
        let registry = Registry::new_custom(Some("codeindex".into()), labels)?;
        let about = Opts::new("build_info", "Always 1.").const_label("component", component);
        let build = IntGauge::with_opts(about.const_label("version", env!("CARGO_PKG_VERSION")))?;
        build.set(1);
        registry.register(Box::new(build))?;
        let Some(address) = self.metrics else { return Ok(registry) };

        let listener =
            TcpListener::bind(address).await.with_context(|| format!("cannot serve metrics on {address}"))?;
        tracing::info!(url = format!("http://{}/metrics", listener.local_addr()?), "serving metrics");
        let scraped = registry.clone();
        let scrape = get(async move || {
            let text = spawn_blocking(move || TextEncoder.encode_to_string(&scraped.gather()).ok()).await;
            let text = text.ok().flatten().ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
            Ok::<_, StatusCode>(([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
        });
        tokio::spawn(axum::serve(listener, Router::new().route("/metrics", scrape)).into_future());
        Ok(registry)
    }
}
