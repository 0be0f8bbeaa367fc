//! The long form of the fault drills, for `make soak`. `docs/faults.md` explains its table.

use std::net::Ipv4Addr;

use anyhow::Result;
use clap::Parser;
use codeindex_e2e::{
    cluster::{Cluster, Namespace},
    drill::{self, Fault, OnCluster, Origin, Processes},
};

/// Drills local processes, which needs root for a small disk, or the test bed if run by `e2e/cluster-test.sh --`.
#[derive(Parser)]
struct Flags {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many local processes to kill in all.
    #[arg(long, default_value_t = 200)]
    kills: usize,
    /// How often to bring about each other fault.
    #[arg(long, default_value_t = 5)]
    each: usize,
    /// How many more repositories the local processes mirror.
    #[arg(long, default_value_t = 0)]
    idle: usize,
    /// Leave out all other faults.
    #[arg(long, value_name = "FAULT", num_args = 1..)]
    only: Vec<Fault>,
}

fn main() -> Result<()> {
    let Flags { seed, kills, each, idle, only } = Flags::parse();
    let chosen =
        |faults: Vec<Fault>| Vec::from_iter(faults.into_iter().filter(|it| only.is_empty() || only.contains(it)));
    let Some(cluster) = Cluster::from_env()? else {
        let others = [&Fault::OF_HOST[..], &Fault::OF_VOLUME, &[Fault::FillDisk]].concat().repeat(each);
        let faults = chosen(Fault::KILLS.into_iter().cycle().take(kills).chain(others).collect());
        let (origin, site) = Origin::start(Ipv4Addr::LOCALHOST.into())?;
        origin.add_idle(idle)?;
        let stage = Processes::start(site, faults.contains(&Fault::FillDisk))?;
        println!("{}", drill::run(&stage, &origin, &faults, seed)?);
        return Ok(());
    };
    cluster.install(&[])?;
    // The kubelet waits ever longer to restart a container, so each fault that costs a restart gets an index of its own.
    let alone = [Fault::KillServer, Fault::KillZoekt, Fault::WedgeZoekt, Fault::RestoreVolume, Fault::LoseVolume]
        .map(|it| (1, vec![it]));
    for (replicas, faults) in [(2, Fault::OF_CLUSTER.repeat(each))].into_iter().chain(alone) {
        let faults = chosen(faults);
        if !faults.is_empty() {
            let (namespace, (origin, site)) = (Namespace::create(&cluster)?, Origin::start(cluster.host_ip)?);
            let stage = OnCluster::start(&namespace, site, replicas)?;
            println!("{}", drill::run(&stage, &origin, &faults, seed)?);
        }
    }
    Ok(())
}
