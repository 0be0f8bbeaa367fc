//! Real code to index, as bare repositories of one commit on `main`. Each is prepared once, in a cache folder that
//! `CODEINDEX_CORPORA` moves. Treat them as read-only.

use std::{
    env, fs,
    io::{BufWriter, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{
    programs::{output, tool},
    repo::git,
};

const LINUX: &str = "linux-source-6.1";
const JDK: &str = "openjdk-17-source";

/// Repositories in one folder.
#[derive(Clone, Debug)]
pub struct Corpus {
    pub folder: PathBuf,
    /// Each is `<folder>/<name>.git`, and is served as `<source>/<name>`.
    pub names: Vec<String>,
}

impl Corpus {
    pub fn repository(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.git"))
    }

    pub fn repositories(&self) -> Vec<PathBuf> {
        self.names.iter().map(|name| self.repository(name)).collect()
    }

    /// The `git` of a source that mirrors them all.
    pub fn source(&self) -> Value {
        let repos: Vec<_> = self.names.iter().map(|name| format!("{name}.git")).collect();
        serde_json::json!({"url": format!("file://{}", self.folder.display()), "repos": repos})
    }

    fn new() -> Result<Self> {
        let default = || Some(dirs::cache_dir()?.join("codeindex-corpora"));
        let folder = env::var_os("CODEINDEX_CORPORA").map(PathBuf::from).or_else(default).context("no cache folder")?;
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, names: Vec::new() })
    }

    /// Adds a repository of the folder that `files` gives, which may use a scratch folder for it.
    fn add(&mut self, name: String, files: impl FnOnce(&Path) -> Result<PathBuf>) -> Result<()> {
        let place = self.repository(&name);
        if !place.exists() {
            let scratch = tempfile::tempdir_in(&self.folder)?;
            let staged = scratch.path().join("staged.git");
            import(&files(scratch.path())?, &staged).with_context(|| format!("cannot prepare {name}"))?;
            // Another run may have got there first.
            fs::rename(staged, &place).or_else(|error| if place.exists() { Ok(()) } else { Err(error) })?;
        }
        self.names.push(name);
        Ok(())
    }
}

/// Each crate in `Cargo.lock`, named `<crate>-<version>`.
pub fn crates() -> Result<Corpus> {
    let mut corpus = Corpus::new()?;
    for (name, version, folder) in crate_sources()? {
        corpus.add(format!("{name}-{}", version.replace('+', "-")), |_| Ok(folder))?;
    }
    Ok(corpus)
}

/// The Go toolchain's `src`.
pub fn go() -> Result<Corpus> {
    let mut corpus = Corpus::new()?;
    corpus.add(go_env("GOVERSION")?.replace(|c: char| !c.is_alphanumeric(), "-"), |_| go_source())?;
    Ok(corpus)
}

/// Debian's Linux 6.1. Needs apt, with its package lists.
pub fn linux() -> Result<Corpus> {
    from_debian(LINUX, &format!("tar -xf usr/src/{LINUX}.tar.xz"))
}

/// Debian's JDK 17 class library. It is for judging, so tune on the others.
pub fn jdk() -> Result<Corpus> {
    from_debian(JDK, &format!("unzip -q usr/lib/jvm/openjdk-17/lib/src.zip -d {JDK}"))
}

/// `unpack` turns the package's files into a folder of the package's name.
fn from_debian(package: &str, unpack: &str) -> Result<Corpus> {
    let mut corpus = Corpus::new()?;
    corpus.add(package.into(), |scratch| {
        let script = format!("apt-get download {package} && dpkg-deb --extract {package}_*.deb . && {unpack}");
        output(Command::new("sh").args(["-c", &script]).current_dir(scratch))?;
        Ok(scratch.join(package))
    })?;
    Ok(corpus)
}

/// The name, version and folder of each crate in `Cargo.lock`, in that order.
pub fn crate_sources() -> Result<Vec<(String, String, PathBuf)>> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["metadata", "--locked", "--format-version=1"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let metadata: Value = serde_json::from_str(&output(&mut cargo)?)?;
    let packages = metadata["packages"].as_array().context("cargo lists no packages")?;
    let source = |package: &Value| {
        let folder = Path::new(package["manifest_path"].as_str()?).parent()?;
        Some((package["name"].as_str()?.into(), package["version"].as_str()?.into(), folder.into()))
    };
    let mut sources: Vec<_> =
        packages.iter().filter(|package| !package["source"].is_null()).filter_map(source).collect();
    sources.sort();
    Ok(sources)
}

pub fn go_source() -> Result<PathBuf> {
    Ok(Path::new(&go_env("GOROOT")?).join("src"))
}

fn go_env(name: &str) -> Result<String> {
    output(Command::new(tool("go")?).args(["env", name]))
}

/// Makes `repository` a bare repository of the files under `folder`, packed as a clone's would be.
pub fn import(folder: &Path, repository: &Path) -> Result<()> {
    output(git().args(["init", "--quiet", "--bare", "--template=", "--initial-branch=main"]).arg(repository))?;
    let mut import = git();
    import.current_dir(repository).args(["-c", "pack.compression=1", "-c", "fastimport.unpackLimit=0"]);
    let mut import = import.args(["fast-import", "--quiet", "--depth=0"]).stdin(Stdio::piped()).spawn()?;
    let mut stream = BufWriter::new(import.stdin.take().context("no input")?);
    writeln!(stream, "commit refs/heads/main\ncommitter Test <test@example.test> 1700000000 +0000\ndata 6\nImport")?;
    write_folder(&mut stream, folder, Path::new(""))?;
    drop(stream.into_inner()?);
    ensure!(import.wait()?.success(), "git fast-import failed");
    Ok(())
}

fn write_folder(stream: &mut impl Write, root: &Path, folder: &Path) -> Result<()> {
    let mut entries = fs::read_dir(root.join(folder))?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| entry.file_name() != ".git") {
        let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
        if kind.is_dir() {
            write_folder(stream, root, &path)?;
            continue;
        }
        let (mode, content) = match kind.is_symlink() {
            true => ("120000", fs::read_link(entry.path())?.into_os_string().into_vec()),
            false => ("100644", fs::read(entry.path())?),
        };
        let quoted: String = path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
        writeln!(stream, "M {mode} inline \"{quoted}\"\ndata {}", content.len())?;
        stream.write_all(&content)?;
    }
    Ok(())
}
