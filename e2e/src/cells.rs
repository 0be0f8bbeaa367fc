//! An index of several cells without a cluster: each is a `codeindex up` with a volume of its own.

use std::{
    collections::BTreeMap,
    fs,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use codeindex_crds::{Cell, Manifest, Place, Topology};
use codeindex_volume::{Catalog, Volume};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    issuer::Issuer,
    local::{Site, Up},
    programs::{codeindex, eventually},
};

/// Dropping it stops every cell.
pub struct Cells {
    running: BTreeMap<Place, Up>,
    /// After an edit, [`Site::save`] it, and every cell rereads it. Its own volume is free for an index of one cell.
    pub site: Site,
    pub topology: Topology,
    /// Signs the cells' tokens, as a cluster would.
    cluster: Issuer,
    /// Each cell has a loopback address of its own in this net, so that it finds its port free when it starts again.
    net: [u8; 2],
    port: TcpListener,
}

/// From `<partition>-<replica>`.
pub fn place(name: &str) -> Place {
    name.parse().expect("a scenario names its cells rightly")
}

impl Cells {
    /// Starts every cell, and waits until each is ready.
    pub fn start(site: Site, partitions: u32, replicas: u32) -> Result<Self> {
        site.save()?;
        let mut cells = Self {
            running: BTreeMap::new(),
            site,
            topology: Topology::new(partitions, replicas),
            cluster: Issuer::start()?,
            net: [rand::random_range(1..255), rand::random()],
            port: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
        };
        let mut keys = cells.cluster.keys()?;
        keys["issuer"] = json!(cells.cluster.url);
        fs::write(cells.site.folder.path().join("cluster-keys.json"), keys.to_string())?;
        cells.set_topology(cells.topology.clone())?;
        Ok(cells)
    }

    /// Tells every cell, starts those that are new and waits until they are ready. None is stopped.
    pub fn set_topology(&mut self, topology: Topology) -> Result<()> {
        self.topology = topology;
        let new: Vec<_> = self.topology.places().filter(|place| !self.folder(*place).exists()).collect();
        self.running.keys().try_for_each(|place| self.tell(*place, &self.topology))?;
        new.iter().try_for_each(|place| self.launch(*place))?;
        new.iter().try_for_each(|place| self.at(*place).wait_ready())
    }

    /// Tells one cell of a topology, as when the others have yet to hear of it.
    pub fn tell(&self, place: Place, topology: &Topology) -> Result<()> {
        let addresses = topology.places().map(|place| (place, self.address(place))).collect();
        let mut cell = json!(Cell { place, topology: topology.clone(), addresses, ..Cell::default() });
        (cell["apiVersion"], cell["kind"]) = (json!("codeindex.dev/v1alpha1"), json!(Cell::KIND));
        let folder = self.folder(place);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("cell.new"), cell.to_string())?;
        Ok(fs::rename(folder.join("cell.new"), folder.join("cell.json"))?)
    }

    /// Starts a cell that is not running, and waits only until it listens.
    pub fn launch(&mut self, place: Place) -> Result<()> {
        self.tell(place, &self.topology)?;
        let folder = self.folder(place);
        fs::write(folder.join("token"), self.token_of(place, json!({}))?)?;
        let mut command = Command::new(codeindex());
        command.args(["up", "--listen", &self.address(place), "-f"]).arg(self.site.manifest_path());
        command.arg(folder.join("cell.json")).arg("--data").arg(self.volume(place).root());
        command.arg("--peer-token").arg(folder.join("token"));
        command.arg("--cluster-keys").arg(self.site.folder.path().join("cluster-keys.json")).stdin(Stdio::null());
        self.running.insert(place, Up::spawn(command, folder.join("up.log"))?);
        Ok(())
    }

    /// Without warning.
    pub fn kill(&mut self, place: Place) -> Result<()> {
        self.signal(place, Signal::KILL)?;
        self.running.remove(&place);
        Ok(())
    }

    /// Its server keeps its connections open, and answers nothing until it is thawed.
    pub fn freeze(&self, place: Place) -> Result<()> {
        self.signal(place, Signal::STOP)
    }

    pub fn thaw(&self, place: Place) -> Result<()> {
        self.signal(place, Signal::CONT)
    }

    pub fn at(&self, place: Place) -> &Up {
        &self.running[&place]
    }

    pub fn running(&self) -> impl Iterator<Item = (Place, &Up)> {
        self.running.iter().map(|(place, up)| (*place, up))
    }

    pub fn volume(&self, place: Place) -> Volume {
        Volume::at(self.folder(place).join("data"))
    }

    /// Waits until every running cell has finished a pass for all the counts of partitions in force, and serves it.
    pub fn wait_until_filled(&self) -> Result<()> {
        self.running().filter(|(place, _)| self.topology.has(*place)).try_for_each(|(place, up)| {
            eventually(|| {
                let pass = Catalog::load(&self.volume(place))?.and_then(|catalog| catalog.pass).context("no pass")?;
                ensure!(pass.held.is_superset(&self.topology.held), "{place} has had a pass for {:?}", pass.held);
                Ok(())
            })?;
            up.wait_ready()
        })
    }

    /// What the cluster would give the cell, with `changes` laid over its claims.
    pub fn token_of(&self, place: Place, changes: Value) -> Result<String> {
        let index = Manifest::load(&[self.site.manifest_path()])?.index;
        let (namespace, name) =
            (index.metadata.namespace.as_deref().unwrap_or_default(), index.metadata.name.as_deref());
        let subject = format!("system:serviceaccount:{namespace}:{}", place.name(name.unwrap_or_default()));
        let mut claims = json!({"sub": subject, "aud": index.peer_audience(), "exp": u32::MAX});
        changes.as_object().into_iter().flatten().for_each(|(claim, value)| claims[claim] = value.clone());
        self.cluster.token(claims)
    }

    fn address(&self, Place { partition, replica }: Place) -> String {
        let port = self.port.local_addr().map_or(0, |address| address.port());
        format!("127.{}.{}.{}:{port}", self.net[0], self.net[1], 1 + partition * 5 + replica)
    }

    fn folder(&self, place: Place) -> PathBuf {
        self.site.folder.path().join(format!("cell-{place}"))
    }

    fn signal(&self, place: Place, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_raw(self.at(place).pid().try_into()?).context("no process")?, signal)?)
    }
}

impl Drop for Cells {
    /// All stop side by side, and a frozen one could not stop at all.
    fn drop(&mut self) {
        for (place, signal) in self.running.keys().flat_map(|place| [(*place, Signal::CONT), (*place, Signal::TERM)]) {
            let _ = self.signal(place, signal);
        }
    }
}
