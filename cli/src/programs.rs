//! The programs that codeindex runs. Each is looked for beside this program, where the archive from `make dist` has
//! them, then on `PATH`, then where `codeindex setup` puts it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use codeindex_indexer::Programs;
use codeindex_search::files::Outliner;
use codeindex_syntax::outline::Workers;

/// `make` and the Dockerfile run the same script, so the versions are pinned in one place.
const INSTALLER: &str = include_str!("../../scripts/tools.sh");
/// What the script builds `codeindex-zoekt` from.
const ZOEKT_SOCKET: [(&str, &str); 3] = [
    ("main.go", include_str!("../../zoekt/socket/main.go")),
    ("go.mod", include_str!("../../zoekt/socket/go.mod")),
    ("go.sum", include_str!("../../zoekt/socket/go.sum")),
];

pub fn for_sync() -> Result<Programs> {
    Ok(Programs { git: git()?, ctags: ctags()?, parsers: parsers()?.into() })
}

pub fn outliner() -> Result<Outliner> {
    Ok(Outliner::new(parsers()?, ctags().ok()))
}

/// This program is its own parsing worker.
fn parsers() -> Result<Workers> {
    Ok(Workers::new(itself()?, "outline-worker"))
}

pub fn itself() -> Result<PathBuf> {
    // Unlike the program's path, this link outlasts an upgrade of the file.
    let running = Path::new("/proc/self/exe");
    Ok(if running.exists() { running.into() } else { env::current_exe()? })
}

pub fn zoekt() -> Result<PathBuf> {
    // `zoekt-webserver` is no substitute: every user of the machine could search its port.
    find("codeindex-zoekt").context("codeindex-zoekt is not on PATH; `codeindex setup` installs it")
}

fn git() -> Result<PathBuf> {
    find("git").context("git is not on PATH; install version 2.32 or later with your package manager")
}

fn ctags() -> Result<PathBuf> {
    // Three different programs are called `ctags`.
    let is_universal = |path: &PathBuf| {
        Command::new(path).arg("--version").output().is_ok_and(|output| output.stdout.starts_with(b"Universal Ctags"))
    };
    find("universal-ctags")
        .or_else(|| find("ctags-universal"))
        .or_else(|| find("ctags").filter(is_universal))
        .context("universal-ctags is not on PATH; `codeindex setup` or your package manager installs it")
}

fn find(name: &str) -> Option<PathBuf> {
    let beside = || which::which(env::current_exe().ok()?.canonicalize().ok()?.with_file_name(name)).ok();
    let installed = || which::which(tools_folder()?.join("bin").join(name)).ok();
    std::path::absolute(beside().or_else(|| which::which(name).ok()).or_else(installed)?).ok()
}

fn tools_folder() -> Option<PathBuf> {
    env::var_os("CODEINDEX_TOOLS").map(PathBuf::from).or_else(|| Some(dirs::data_local_dir()?.join("codeindex/tools")))
}

pub fn setup() -> Result<()> {
    let folder = tools_folder().context("there is no home folder; set CODEINDEX_TOOLS")?;
    for (tool, locate) in [("zoekt_socket", zoekt as fn() -> _), ("ctags", ctags)] {
        if locate().is_err() {
            install(tool, &folder)?;
        }
        println!("{}", locate()?.display());
    }
    println!("{}", git()?.display());
    Ok(())
}

fn install(tool: &str, folder: &Path) -> Result<()> {
    let source = tempfile::tempdir()?;
    ZOEKT_SOCKET.iter().try_for_each(|(name, text)| fs::write(source.path().join(name), text))?;
    let mut installer = Command::new("bash");
    installer.env("ZOEKT_SOCKET_SOURCE", source.path());
    let status = installer.args(["-c", INSTALLER, "setup", tool]).env("CODEINDEX_TOOLS", folder).status();
    ensure!(status.context("cannot run bash")?.success(), "cannot install {tool}");
    Ok(())
}
