//! A real Prometheus, and what the chart has for one.

use std::{
    fs::{self, File},
    net::TcpListener,
    process::{Child, Command},
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    cluster::{RELEASE, project},
    programs::{eventually, output, tool},
};

/// The objects that the chart adds with all of `monitoring` on. `values` are `key=value`.
pub fn monitoring_objects(values: &[&str]) -> Result<Vec<Value>> {
    let mut helm = Command::new(tool("helm")?);
    helm.args(["template", RELEASE, "--namespace", RELEASE, "--show-only", "templates/monitoring.yaml"]);
    helm.args(["serviceMonitor", "rules", "dashboard"].map(|part| format!("--set=monitoring.{part}.enabled=true")));
    helm.args(values.iter().map(|value| format!("--set={value}"))).arg(project().join("charts/codeindex"));
    Ok(serde_saphyr::from_multiple(&output(&mut helm)?)?)
}

pub struct Prometheus {
    child: Child,
    http: Client,
    base: String,
    _folder: TempDir,
}

impl Prometheus {
    /// Scrapes and evaluates every second.
    pub fn start(scrape_configs: Vec<Value>, rules: &Value) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let pace = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
        let config = json!({"global": pace, "rule_files": ["rules.yml"], "scrape_configs": scrape_configs});
        fs::write(folder.path().join("prometheus.yml"), config.to_string())?;
        fs::write(folder.path().join("rules.yml"), rules.to_string())?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let log = folder.path().join("log");
        let mut command = Command::new(tool("prometheus")?);
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={address}"),
        ]);
        let child = command.current_dir(&folder).stderr(File::create(&log)?).spawn()?;
        let (http, base) = (Client::builder().no_proxy().build()?, format!("http://{address}/api/v1"));
        let prometheus = Self { child, http, base, _folder: folder };
        eventually(|| prometheus.query("1")).with_context(|| fs::read_to_string(log).unwrap_or_default())?;
        Ok(prometheus)
    }

    /// The `data` of an answer of its API.
    pub fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        let mut answer: Value = self.http.get(format!("{}/{path}", self.base)).query(parameters).send()?.json()?;
        ensure!(answer["status"] == "success", "{parameters:?}: {answer}");
        Ok(answer["data"].take())
    }

    /// The values that an expression has now, without those that are not numbers.
    pub fn query(&self, expression: &str) -> Result<Vec<f64>> {
        let data = self.get("query", &[("query", expression)])?;
        let values =
            data["result"].as_array().into_iter().flatten().filter_map(|it| it["value"][1].as_str()?.parse().ok());
        Ok(values.filter(|value: &f64| value.is_finite()).collect())
    }

    pub fn wait_for_data(&self, expression: &str) -> Result<Vec<f64>> {
        eventually(|| {
            Some(self.query(expression)?)
                .filter(|values| !values.is_empty())
                .with_context(|| format!("no data for {expression}"))
        })
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
