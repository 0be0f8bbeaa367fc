//! The short form of the fault drills: each fault once. `make soak` runs the long form.

use std::net::Ipv4Addr;

use anyhow::Result;
use codeindex_e2e::drill::{self, Fault, Origin, Processes};

fn heals_from(faults: &[Fault]) -> Result<()> {
    let (origin, site) = Origin::start(Ipv4Addr::LOCALHOST.into())?;
    let stage = Processes::start(site, faults.contains(&Fault::FillDisk))?;
    drill::run(&stage, &origin, faults, 1).map(drop)
}

#[test]
fn it_heals_from_kills_and_a_failing_host() -> Result<()> {
    heals_from(&[&Fault::KILLS[..], &Fault::OF_HOST].concat())
}

#[test]
fn it_heals_from_damage_to_its_volume() -> Result<()> {
    let full_disk = crate::sync::can_mount()?.then_some(Fault::FillDisk);
    heals_from(&Vec::from_iter(Fault::OF_VOLUME.into_iter().chain(full_disk)))
}
