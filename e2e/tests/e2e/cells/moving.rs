//! Changing the number of partitions, through the steps that the operator takes.

use anyhow::{Result, ensure};
use codeindex_crds::Topology;
use codeindex_e2e::{
    cells::{Cells, place},
    local::files_in,
    programs::eventually,
};
use codeindex_volume::Catalog;
use serde_json::json;

use super::{hellos, site_owned_by};

#[test]
fn every_answer_has_each_repository_once_while_partitions_are_raised_and_lowered() -> Result<()> {
    let (site, repos) = site_owned_by(&[3], &[&[0], &[1], &[2], &[2]])?;
    let mut cells = Cells::start(site, 1, 1)?;
    let assert_whole = |cells: &Cells| {
        for (place, up) in cells.running() {
            let found = up.call("search_code", json!({"query": "hello"})).unwrap();
            assert!(found.starts_with("4 files match in 4 repos."), "{place}: {found}");
            assert_eq!(files_in(&found), hellos(&repos), "{place}");
            assert!(up.call("list_repos", json!({})).unwrap().starts_with("4 repos."), "{place}");
            assert!(up.call("git_log", json!({})).unwrap().starts_with("4 commits in 4 repos."), "{place}");
        }
    };
    // Every cell answers rightly all the while that one of them takes to hear of a step.
    let tell = |cells: &Cells, place, topology: &Topology| {
        let rereads = || cells.at(place).log().matches("reread the manifest").count();
        let before = rereads();
        cells.tell(place, topology)?;
        eventually(|| {
            assert_whole(cells);
            ensure!(rereads() > before);
            Ok(())
        })
    };
    let step = |cells: &mut Cells, serving, held: &[u32]| {
        let topology = Topology { held: held.iter().copied().collect(), ..Topology::new(serving, 1) };
        cells.running().try_for_each(|(place, _)| tell(cells, place, &topology))?;
        cells.set_topology(topology)?;
        cells.wait_until_filled()?;
        assert_whole(cells);
        anyhow::Ok(())
    };

    step(&mut cells, 1, &[1, 3])?;
    step(&mut cells, 3, &[1, 3])?;
    step(&mut cells, 3, &[3])?;
    eventually(|| {
        assert_whole(&cells);
        let catalog = Catalog::load(&cells.volume(place("0-0")))?.unwrap();
        ensure!(catalog.repos.values().filter(|repo| repo.hidden.is_none()).count() == 1);
        Ok(())
    })?;

    step(&mut cells, 3, &[1, 3])?;
    step(&mut cells, 1, &[1, 3])?;
    step(&mut cells, 1, &[1])?;
    cells.kill(place("2-0"))?;
    assert_whole(&cells);
    Ok(())
}
