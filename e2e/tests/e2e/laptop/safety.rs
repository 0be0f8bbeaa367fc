//! A folder is only ever read, and what is made of it stays with its user.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
    process::Command,
};

use anyhow::Result;
use codeindex_e2e::{
    laptop::{Agent, Laptop},
    local::Site,
    programs::{codeindex, output},
};
use serde_json::json;

use super::{assert_exit, wait_for_text};

/// Changes if anything under `path` is written, touched, made or removed.
fn stamps(path: &Path) -> Vec<String> {
    let metadata = path.symlink_metadata().unwrap();
    let inner = metadata.is_dir().then(|| fs::read_dir(path).unwrap()).into_iter().flatten();
    let own = format!("{path:?} {} {}", metadata.ctime(), metadata.ctime_nsec());
    [own].into_iter().chain(inner.flat_map(|entry| stamps(&entry.unwrap().path()))).collect()
}

#[test]
fn nothing_in_a_folder_is_run_or_written() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("download")?;
    repo.commit(&[("a.c", "int committed;"), (".gitattributes", "* filter=x diff=x")])?;
    let (script, witness) = (repo.path.join("script"), laptop.home.join("ran"));
    repo.write("script", format!("#!/bin/sh\necho >>{}\n", witness.display()))?;
    fs::set_permissions(&script, Permissions::from_mode(0o755))?;
    let script = script.display();
    let included = format!(
        "[core]\nfsmonitor = {script}\nalternateRefsCommand = {script}\npager = {script}\n[filter \"x\"]\n\
         clean = {script}\n[diff \"x\"]\ntextconv = {script}\n[uploadpack]\npackObjectsHook = {script}\n"
    );
    repo.write(".git/included", included)?;
    repo.git(["config", "include.path", "included"])?;
    fs::create_dir(repo.path.join(".git/hooks"))?;
    for hook in ["post-index-change", "reference-transaction", "pre-commit"] {
        symlink(repo.path.join("script"), repo.path.join(".git/hooks").join(hook))?;
    }
    repo.write(".ctags.d/own.ctags", format!("-o {}\n", witness.display()))?;
    repo.write("a.c", "int edited;")?;

    let before = stamps(&repo.path);
    let mut command = laptop.command(&["stdio"]);
    command.current_dir(&repo.path);
    let mut agent = Agent::start(command)?;
    assert!(agent.call("find_symbol", json!({"name": "edited"}))?.contains("a.c"));
    assert!(agent.call("git_diff", json!({"repo": "download", "base": "HEAD~1"}))?.contains("-int committed"));
    agent.call("git_blame", json!({"repo": "download", "path": "a.c"}))?;
    drop(agent);
    laptop.wait_until_nothing_runs()?;
    assert_eq!((stamps(&repo.path), witness.exists()), (before, false));
    repo.git(["status"])?;
    assert!(witness.exists(), "git itself would not have run it");
    Ok(())
}

#[test]
fn no_link_leads_a_read_outside() -> Result<()> {
    let laptop = Laptop::new()?;
    let secret = laptop.repo("secret")?;
    secret.write("key.txt", "classified")?;
    let head = secret.commit_all("Classified subject")?;
    let repo = laptop.repo("code/app")?;
    repo.write("a.txt", "needle")?;
    repo.write(".gitmodules", "[submodule \"a\"]\npath = folder\n[submodule \"b\"]\npath = ../../secret\n")?;
    laptop.write("rules", "a.txt")?;
    symlink(secret.path.join("key.txt"), repo.path.join("file"))?;
    symlink(&secret.path, repo.path.join("folder"))?;
    symlink(laptop.home.join("rules"), repo.path.join(".gitignore"))?;
    output(Command::new("mkfifo").arg(repo.path.join("pipe")))?;
    laptop.write("code/linked/a.txt", "needle")?;
    symlink(secret.path.join(".git"), laptop.home.join("code/linked/.git"))?;
    laptop.write("code/pointing/a.txt", "needle")?;
    laptop.write("code/pointing/.git", "gitdir: ../../secret/.git\n")?;
    laptop.write("code/objects/a.txt", "needle")?;
    laptop.write("code/objects/.git/HEAD", &head)?;
    symlink(secret.path.join(".git/objects"), laptop.home.join("code/objects/.git/objects"))?;

    let mut agent = laptop.agent(&["code"])?;
    let names = ["app", "linked", "objects", "pointing"];
    assert_eq!(agent.files("needle or classified")?, names.map(|name| format!("local/code/{name} a.txt")));
    assert!(agent.call("read_file", json!({"repo": "app", "path": "file"}))?.contains("not followed"));
    assert!(agent.try_call("read_file", json!({"repo": "app", "path": "folder/key.txt"}))?.is_error);
    for name in names {
        let log = agent.call("git_log", json!({"repo": name}))?;
        assert!(!log.contains("Classified"), "{log}");
    }
    Ok(())
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_works() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("notes/open.txt", "needle")?;
    laptop.write("notes/closed.txt", "needle")?;
    laptop.write("notes/film.bin", vec![0; 2 << 20])?;
    let closed = laptop.home.join("notes/closed.txt");
    fs::set_permissions(&closed, Permissions::from_mode(0o000))?;
    let mut command = laptop.command(&[]);
    if fs::read(&closed).is_ok() {
        command = laptop.shell("setpriv");
        command.arg("--bounding-set=-dac_override,-dac_read_search").arg(codeindex());
    }
    command.args(["stdio", "notes", "later"]);
    let mut agent = Agent::start(command)?;
    let answer = agent.call("search_code", json!({"query": "needle"}))?;
    assert!(answer.contains("open.txt") && answer.contains("cannot be read"), "{answer}");
    let details = agent.call("list_repos", json!({"query": "local/notes"}))?;
    assert!(
        details.contains("closed.txt: Permission denied") && details.contains("film.bin: it is binary"),
        "{details}"
    );
    wait_for_text("closed.txt: Permission denied", || Ok(agent.log()))?;
    assert!(agent.log().contains("there is no folder"));

    fs::set_permissions(&closed, Permissions::from_mode(0o600))?;
    laptop.write("later/a.txt", "needle")?;
    agent.wait_for_files("needle", &["local/later a.txt", "local/notes closed.txt", "local/notes open.txt"])?;
    assert_exit(&laptop.run(&["stdio", "nowhere"])?, 2, "there is no folder");
    Ok(())
}

#[test]
fn the_dot_files_of_home_are_left_out_from_above_it_too() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("homes/ann/.ssh/id", "needle")?;
    laptop.write("homes/ann/notes.txt", "needle")?;
    let mut search = laptop.command(&["search", "-C", "homes", "needle"]);
    let found = codeindex_e2e::programs::output(search.env("HOME", laptop.home.join("homes/ann")))?;
    assert_eq!(codeindex_e2e::local::files_in(&found), ["local/homes ann/notes.txt"]);
    Ok(())
}

#[test]
fn other_users_have_no_way_in() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("notes/a.txt", "needle")?;
    let mut agent = laptop.agent(&["notes"])?;
    agent.files("needle")?;
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!(mode(laptop.volumes()[0].root()), 0o700);
    let processes = laptop.processes();
    let zoekt = &processes.iter().find(|(_, arguments)| arguments.contains("codeindex-zoekt")).unwrap().1;
    assert_eq!(mode(Path::new(zoekt.split_whitespace().last().unwrap()).parent().unwrap()), 0o700);

    let tcp = fs::read_to_string("/proc/net/tcp")? + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    let ports: Vec<_> =
        tcp.lines().filter_map(|line| Some(format!("socket:[{}]", line.split_whitespace().nth(9)?))).collect();
    for (id, arguments) in &processes {
        let open = fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten();
        let mut open = open.filter_map(|file| fs::read_link(file.path()).ok());
        assert!(!open.any(|file| ports.contains(&file.display().to_string())), "{arguments} has a port");
    }
    Ok(())
}

#[test]
fn a_manifest_cannot_name_a_folder() -> Result<()> {
    let mut site = Site::new()?;
    let folders = json!({"roots": [{"name": "a", "path": site.folder.path(), "ignore": []}]});
    site.spec["sources"][0] = json!({"name": "local", "folders": folders});
    assert_exit(&site.try_sync(&[])?, 2, "unknown field");
    Ok(())
}
