//! With no pass due for an hour and nobody pushing, the server itself gets its volume mended.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    process::Command,
};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    drill::SmallDisk,
    local::{Site, Up},
    programs::{eventually, output},
    standin::HOOK_SECRET,
};
use serde_json::json;

use super::{can_mount, entries, hosted, pass, record};

const BOTH: [&str; 2] = ["gh/acme/api a.txt", "gh/acme/web a.txt"];

fn copy(from: &Path, to: &Path) -> Result<()> {
    output(Command::new("cp").arg("-a").arg(from).arg(to)).map(drop)
}

fn wait_for_new_build(site: &Site, up: &Up, old: &codeindex_volume::Repo) -> Result<()> {
    eventually(|| {
        let index = record(site, &old.path)?.index.clone();
        ensure!(index.is_some() && index != old.index, "it has not been rebuilt");
        Ok(())
    })?;
    up.wait_for_files("needle", &BOTH)
}

fn wait_for_notice(up: &Up, words: &str) -> Result<String> {
    eventually(|| {
        let told = up.call("search_code", json!({"query": "needle"}))?;
        ensure!(told.contains(words), "{told}");
        Ok(told)
    })
}

#[test]
fn a_shard_that_keeps_its_size_is_rebuilt_whether_written_to_or_rotten() -> Result<()> {
    let (_host, site) = hosted(&["acme/api", "acme/web"])?;
    let spoil = |path| {
        let repo = record(&site, path)?;
        let shard = File::options().write(true).open(site.volume().shard(repo.index.as_ref().unwrap().base.id, 0))?;
        let before = shard.metadata()?;
        // Where the table of contents is said to be.
        shard.write_all_at(&[0xff; 8], before.len() - 8)?;
        anyhow::Ok((repo, shard, before.modified()?))
    };
    let up = site.up()?;
    wait_for_new_build(&site, &up, &spoil("acme/api")?.0)?;
    drop(up);

    // Only Zoekt's refusal to load it gives this one away.
    let (repo, shard, written_at) = spoil("acme/web")?;
    shard.set_modified(written_at)?;
    wait_for_new_build(&site, &site.start()?, &repo)
}

#[test]
fn a_damaged_catalog_and_a_lost_volume_are_made_again_with_new_numbers() -> Result<()> {
    let (_host, site) = hosted(&["acme/api", "acme/web"])?;
    let (up, volume) = (site.up()?, site.volume());
    let damage_catalog = || Ok(fs::write(volume.catalog_path(), "{")?);
    let lose_volume = || anyhow::Ok(fs::rename(volume.root(), site.folder.path().join("lost"))?);
    for fault in [&damage_catalog as &dyn Fn() -> Result<()>, &lose_volume] {
        let before = record(&site, "acme/api")?;
        // A run that is still at work would publish its own catalog.
        let idle = eventually(|| Ok(volume.lock()?))?;
        fault()?;
        drop(idle);
        wait_for_new_build(&site, &up, &before)?;
        assert_ne!(record(&site, "acme/api")?.number, before.number);
    }
    Ok(())
}

#[test]
fn an_old_copy_of_the_volume_brings_back_no_revoked_repository() -> Result<()> {
    let (host, mut site) = hosted(&["acme/api", "acme/web"])?;
    let (volume, backup) = (site.volume(), site.folder.path().join("backup"));
    site.sync()?;
    copy(volume.root(), &backup)?;
    let mut up = site.up()?;
    host.world().repo("acme/web").readers.clear();
    pass(&mut site)?;
    up.wait_for_files("needle", &BOTH[..1])?;

    for while_stopped in [false, true] {
        host.world().faults.down = true;
        if while_stopped {
            drop(up);
            fs::remove_dir_all(volume.root())?;
            copy(&backup, volume.root())?;
            up = site.start()?;
        } else {
            let _idle = eventually(|| Ok(volume.lock()?))?;
            copy(&backup.join("catalog.json"), &volume.tmp())?;
            fs::rename(volume.tmp().join("catalog.json"), volume.catalog_path())?;
        }
        let told = wait_for_notice(&up, "after its volume was restored")?;
        assert!(!told.contains("acme/"), "{told}");
        host.world().faults.down = false;
        up.wait_for_files("needle", &BOTH[..1])?;
    }
    Ok(())
}

#[test]
fn a_full_disk_is_said_and_holds_back_neither_a_revocation_nor_its_clean_up() -> Result<()> {
    if !can_mount()? {
        return Ok(());
    }
    let (host, site) = hosted(&["acme/web"])?;
    let api = host.repo("acme/api")?;
    api.commit(&[("a.txt", "needle\n")])?;
    let volume = site.volume();
    let _disk = SmallDisk::mount(volume.root(), "4m")?;
    site.sync()?;
    assert!(fs::write(volume.root().join("ballast"), vec![1; 8 << 20]).is_err());
    let up = site.up()?;
    let hook = format!("{}/hooks/gh", up.base);
    api.commit(&[("b.txt", "needle\n")])?;
    assert_eq!(host.deliver_push(&hook, HOOK_SECRET, "acme/api")?, 202);
    wait_for_notice(&up, "gh/acme/api: its last sync failed")?;
    wait_for_notice(&up, "has no room to be indexed in")?;
    assert!(record(&site, "acme/api")?.error.as_ref().unwrap().contains("no room on the volume to fetch it"));
    eventually(|| {
        ensure!(up.log().contains("of the volume's 4 MiB are free"), "{}", up.log());
        Ok(())
    })?;

    host.world().repo("acme/web").readers.clear();
    assert_eq!(host.deliver_listing_change(&hook, HOOK_SECRET)?, 202);
    eventually(|| {
        ensure!(
            entries(volume.mirrors())?.len() == 1 && !up.files("needle")?.contains(&BOTH[1].into()),
            "it is still there"
        );
        Ok(())
    })?;

    fs::remove_file(volume.root().join("ballast"))?;
    up.wait_for_files("needle", &["gh/acme/api a.txt", "gh/acme/api b.txt"])
}
