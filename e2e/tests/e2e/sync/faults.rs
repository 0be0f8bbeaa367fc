use std::{fs, os::unix::fs::PermissionsExt, process::Command, thread, time::Instant};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    local::Site,
    programs::{eventually, output},
    repo::Repo,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{assert_exit, entries, pass, record};

fn site_of(names: &[&str]) -> Result<(Site, Vec<Repo>)> {
    let mut site = Site::new()?;
    let repos = names.iter().map(|name| site.repo(name)).collect::<Result<Vec<_>>>()?;
    for repo in &repos {
        repo.commit(&[("a.py", "def needle(): pass\n")])?;
    }
    Ok((site, repos))
}

#[test]
fn killed_again_and_again_it_heals_and_leaves_nothing_behind() -> Result<()> {
    let (site, repos) = site_of(&["a", "b", "c"])?;
    let start = Instant::now();
    site.sync()?;
    let whole_run = start.elapsed();
    fs::remove_dir_all(site.volume().root())?;

    let mut random = StdRng::seed_from_u64(12);
    for round in 0..25 {
        repos[round % 3].commit(&[("round.txt", format!("round_{round}_here\n"))])?;
        let mut run = site.command("sync")?.stderr(std::process::Stdio::null()).spawn()?;
        thread::sleep(whole_run.mul_f64(random.random_range(0.2..1.1)));
        run.kill()?;
        run.wait()?;
    }
    site.sync()?;
    site.sync()?;

    assert_eq!(entries(site.volume().tmp())?, [site.volume().tmp().join("gitconfig")]);
    assert_eq!(entries(site.volume().mirrors())?.len(), 3);
    let up = site.up()?;
    assert_eq!(up.files("round_2[234]_here")?, ["git/a round.txt", "git/b round.txt", "git/c round.txt"]);
    assert_eq!(up.files("needle")?.len(), 3);
    Ok(())
}

#[test]
fn damage_is_noticed_and_mended() -> Result<()> {
    let (site, repos) = site_of(&["unpinned", "deleted", "truncated", "corrupt", "lost"])?;
    site.sync()?;
    let volume = site.volume();
    let shard = |name| anyhow::Ok(volume.shard(record(&site, name)?.index.as_ref().unwrap().base.id, 0));
    fs::remove_file(shard("deleted")?)?;
    fs::File::options().write(true).open(shard("truncated")?)?.set_len(100)?;
    fs::remove_dir_all(volume.mirror(record(&site, "lost")?.number))?;
    // As a power cut leaves it. Git would refuse every later fetch.
    fs::write(&entries(volume.mirror(record(&site, "unpinned")?.number).join("refs/pins"))?[0], "")?;
    repos[0].commit(&[("b.py", "pushed = True\n")])?;
    let packs = entries(volume.mirror(record(&site, "corrupt")?.number).join("objects/pack"))?;
    let pack = packs.iter().find(|file| file.extension().unwrap() == "pack").unwrap();
    let mut bytes = fs::read(pack)?;
    let last_object = bytes.len() - 30;
    bytes[last_object] ^= 0xff;
    fs::set_permissions(pack, fs::Permissions::from_mode(0o644))?;
    fs::write(pack, bytes)?;

    site.sync()?;
    let up = site.up()?;
    assert_eq!(up.files("needle")?.len(), 5);
    for repo in ["git/corrupt", "git/lost"] {
        assert!(up.call("read_file", json!({"repo": repo, "path": "a.py"}))?.contains("def needle"));
    }
    Ok(())
}

#[test]
fn a_damaged_catalog_is_rebuilt_from_the_host() -> Result<()> {
    let (site, _) = site_of(&["app"])?;
    site.sync()?;
    fs::write(site.volume().catalog_path(), "{\"format\": 1, \"rep")?;
    site.sync()?;
    assert_eq!(site.up()?.files("needle")?, ["git/app a.py"]);
    assert_eq!(site.catalog()?.retired.len() + 1, entries(site.volume().shards())?.len());
    Ok(())
}

#[test]
fn a_stray_shard_is_never_served() -> Result<()> {
    let (stranger, repos) = site_of(&["w", "x", "y", "z"])?;
    repos.iter().try_for_each(|repo| repo.commit(&[("stray.txt", "needle")]).map(drop))?;
    stranger.sync()?;
    let (mut site, _) = site_of(&["app"])?;
    let up = site.up()?;
    for shard in entries(stranger.volume().shards())? {
        fs::copy(&shard, site.volume().shards().join(shard.file_name().unwrap()))?;
    }
    for _ in 0..20 {
        assert_eq!(up.files("needle")?, ["git/app a.py"]);
    }
    pass(&mut site)?;
    assert_eq!(entries(site.volume().shards())?.len(), 1);
    Ok(())
}

#[test]
fn a_second_writer_is_refused() -> Result<()> {
    let (site, _) = site_of(&["app"])?;
    site.sync()?;
    let _first = site.volume().lock()?;
    assert_exit(&site.try_sync(&[])?, 4, "another sync is writing");
    Ok(())
}

#[test]
fn a_repository_that_kills_runs_goes_last() -> Result<()> {
    let (site, _) = site_of(&["a-deadly", "b", "c"])?;
    let git = codeindex_e2e::programs::tool("git")?;
    let script = format!("case \"$*\" in fetch*a-deadly*) kill -9 $PPID; exit 1;; esac\nexec {} \"$@\"", git.display());
    let path = path_with(&site, "git", &script)?;

    // A run may die before it has published its first listing.
    eventually(|| {
        assert_eq!(site.command("sync")?.env("PATH", &path).output()?.status.code(), None);
        ensure!(site.catalog()?.pass.is_some(), "no pass has been recorded");
        Ok(())
    })?;
    assert!(record(&site, "b")?.index.is_some() && record(&site, "c")?.index.is_some());
    assert!(record(&site, "a-deadly")?.error.as_ref().unwrap().contains("runs died"));
    Ok(())
}

#[test]
fn no_git_or_ctags_outlives_a_run_that_is_killed() -> Result<()> {
    for name in ["git", "universal-ctags"] {
        let (site, _) = site_of(&["app"])?;
        let noted = site.folder.path().join("pid");
        // It hangs in a child of its own, as git does in its transport.
        let path = path_with(&site, name, &format!("sleep 600 & echo $! >{}; wait", noted.display()))?;
        let mut run = site.command("sync")?.env("PATH", path).stderr(std::process::Stdio::null()).spawn()?;
        let pid = eventually(|| Ok(fs::read_to_string(&noted)?.trim().parse::<u32>()?));
        run.kill()?;
        run.wait()?;
        let command_line = format!("/proc/{}/cmdline", pid?);
        eventually(|| {
            ensure!(fs::read(&command_line).unwrap_or_default().is_empty(), "{name} is still running");
            Ok(())
        })?;
    }
    Ok(())
}

/// A `PATH` on which the program `name` is this shell script.
fn path_with(site: &Site, name: &str, script: &str) -> Result<String> {
    let programs = site.folder.path().join("programs");
    // Written by another process: a file that this one has open for writing cannot be run.
    fs::create_dir(&programs)?;
    fs::write(programs.join("script.txt"), format!("#!/bin/sh\n{script}\n"))?;
    output(Command::new("install").arg(programs.join("script.txt")).arg(programs.join(name)))?;
    Ok(format!("{}:{}", programs.display(), std::env::var("PATH")?))
}
