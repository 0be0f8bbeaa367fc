//! Repositories made to hurt: each is indexed or refused within bounded memory, and the rest go on.

use std::{
    env,
    io::{BufRead, BufReader, BufWriter, Write},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use codeindex_crds::HostKind;
use codeindex_e2e::{
    local::{Site, TOKEN, Up},
    process::Process,
    repo::{Repo, git},
    standin::StandIn,
};
use gix::{
    odb::pack::data::{Version, entry::Header, header},
    zlib::{Compression, stream::deflate},
};
use serde_json::{Value, json};

/// Of a sync or a server, with all that it starts. The default limit of a Job is four times this.
const MEMORY_CAP: u64 = 1 << 30;

/// `make soak` makes it a million.
fn many_files() -> usize {
    env::var("CODEINDEX_MANY_FILES").map_or(5000, |files| files.parse().unwrap())
}

/// Commits `depth` nested trees over `text`, each naming the one below it once for each of `names`.
fn commit_nested(repo: &Repo, text: &str, names: &[&str], depth: usize) -> Result<()> {
    repo.commit(&[("file", text)])?;
    let mut tree = repo.git(["rev-parse", "HEAD^{tree}"])?;
    let mut command = git();
    command.current_dir(&repo.path).args(["mktree", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut mktree = command.spawn()?;
    let (mut input, mut made) = (mktree.stdin.take().unwrap(), BufReader::new(mktree.stdout.take().unwrap()).lines());
    for _ in 0..depth {
        let entries: String = names.iter().map(|name| format!("040000 tree {tree}\t{name}\n")).collect();
        input.write_all(format!("{entries}\n").as_bytes())?;
        tree = made.next().context("no tree")??;
    }
    drop(input);
    ensure!(mktree.wait()?.success());
    repo.git(["update-ref", "HEAD", &repo.git(["commit-tree", "-m", "Nest", &tree])?]).map(drop)
}

/// Commits `many_files` different files, a thousand to a folder.
fn commit_many(repo: &Repo) -> Result<()> {
    let mut import = git().current_dir(&repo.path).args(["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn()?;
    let mut stream = BufWriter::new(import.stdin.take().unwrap());
    writeln!(stream, "commit refs/heads/main\ncommitter Test <test@example.test> 1700000000 +0000\ndata 4\nMany")?;
    for number in 0..many_files() {
        writeln!(
            stream,
            "M 100644 inline {}/{number}.py\ndata <<END\ndef item_{number}_of_many(): pass\nEND",
            number / 1000
        )?;
    }
    drop(stream.into_inner()?);
    ensure!(import.wait()?.success());
    Ok(())
}

/// Commits one folder that has `many_files` names for one file.
fn commit_flat(repo: &Repo) -> Result<()> {
    repo.commit(&[("file", "flat text\n")])?;
    let blob = repo.git(["rev-parse", "HEAD:file"])?;
    repo.write("list", (0..many_files()).map(|number| format!("100644 blob {blob}\t{number}\n")).collect::<String>())?;
    let tree =
        git().current_dir(&repo.path).arg("mktree").stdin(std::fs::File::open(repo.path.join("list"))?).output()?;
    let commit = repo.git(["commit-tree", "-m", "Flat", str::from_utf8(&tree.stdout)?.trim()])?;
    repo.git(["update-ref", "HEAD", &commit]).map(drop)
}

/// A pack of one small blob and a chain of deltas, each of which comes to `size` bytes.
fn expanding_pack(deltas: u32, size: u64) -> Result<Vec<u8>> {
    const PIECE: u64 = 1 << 16;
    /// The instruction to copy the first `PIECE` bytes of the base.
    const COPY: u8 = 0x80;
    let mut pack = header::encode(Version::V2, deltas + 1).to_vec();
    let add = |pack: &mut Vec<u8>, header: Header, bytes: &[u8]| {
        header.write_to(bytes.len() as u64, pack)?;
        let mut packed = deflate::Write::new(pack, Compression::BEST_SPEED);
        packed.write_all(bytes).and_then(|()| packed.flush())
    };
    let padded = |size: u64| (0..7).map(move |at| (size >> (7 * at)) as u8 & 0x7f | if at < 6 { 0x80 } else { 0 });
    let (mut base_at, mut base_size) = (pack.len(), PIECE);
    add(&mut pack, Header::Blob, &[b'x'; PIECE as usize])?;
    for number in 0..deltas {
        let mut delta: Vec<u8> = padded(base_size).chain(padded(size + 4)).collect();
        delta.extend(std::iter::repeat_n(COPY, (size / PIECE) as usize).chain([4]).chain(number.to_le_bytes()));
        let base_distance = (pack.len() - base_at) as u64;
        (base_at, base_size) = (pack.len(), size + 4);
        add(&mut pack, Header::OfsDelta { base_distance }, &delta)?;
    }
    let mut hasher = gix::hash::hasher(gix::hash::Kind::Sha1);
    hasher.update(&pack);
    pack.extend(hasher.try_finalize()?.as_slice());
    Ok(pack)
}

/// A host with one harmless repository.
fn host() -> Result<(StandIn, Site)> {
    let (host, mut site) = (StandIn::start(HostKind::Gitea)?, Site::new()?);
    host.install(&mut site, "git");
    host.repo("acme/plain")?.commit(&[("lib.rs", "fn harmless() {}\n")])?;
    Ok((host, site))
}

/// Does `work`, and requires that the process and its children stay within the cap meanwhile.
fn within_the_cap<T: Send>(what: &str, process: Process, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let (work, began, mut peak) = (scope.spawn(work), Instant::now(), 0);
        while !work.is_finished() {
            peak = peak.max(process.family_memory());
            thread::sleep(Duration::from_millis(20));
        }
        println!("{what}: {:.1?}, {} MiB", began.elapsed(), peak >> 20);
        ensure!(peak < MEMORY_CAP, "{what} took {} MiB", peak >> 20);
        work.join().unwrap()
    })
}

/// Syncs, and gives a function for a repository's error.
fn sync(site: &Site) -> Result<impl Fn(&str) -> String + use<>> {
    let mut run = site.command("sync")?.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let status = within_the_cap("the sync", Process(run.id()), || Ok(run.wait()?))?;
    ensure!(matches!(status.code(), Some(0 | 1)), "the sync ended with {status}");
    let repos = site.catalog()?.repos;
    Ok(move |path: &str| repos.values().find(|repo| repo.path == path).unwrap().error.clone().unwrap_or_default())
}

/// An answer or a refusal, which must be short and no breakdown.
fn ask(up: &Up, tool: &str, arguments: Value) -> String {
    let what = format!("{tool} {arguments:.100}", arguments = arguments.to_string());
    let text = within_the_cap(&what, Process(up.pid()), || up.call_as(TOKEN, tool, arguments)).unwrap().text;
    assert!(text.len() <= 8000 && !text.contains("server's log"), "{what}: {text}");
    text
}

fn use_every_tool(up: &Up, repo: &str, path: &str, word: &str) {
    for (tool, mut arguments) in [
        ("search_code", json!({"query": word})),
        ("search_semantic", json!({"query": word})),
        ("find_symbol", json!({"name": word})),
        ("find_references", json!({"name": word})),
        ("list_files", json!({})),
        ("list_files", json!({"depth": 20_000})),
        ("list_files", json!({"path": "**/*"})),
        ("read_file", json!({"path": path})),
        ("read_file", json!({"path": "missing"})),
        ("file_symbols", json!({"path": path})),
        ("git_log", json!({"mode": "full"})),
        ("git_diff", json!({})),
        ("git_blame", json!({"path": path})),
    ] {
        arguments["repo"] = json!(repo);
        ask(up, tool, arguments);
    }
    assert_eq!(up.files("harmless").unwrap(), ["git/acme/plain lib.rs"]);
}

#[test]
fn what_unpacks_enormously_is_refused_and_leaves_nothing() -> Result<()> {
    let (host, site) = host()?;
    commit_nested(&host.repo("acme/folders")?, "text", &["a", "b"], 40)?;
    commit_nested(&host.repo("acme/names")?, "text", &[&"a".repeat(250), &"b".repeat(250)], 18)?;
    commit_nested(&host.repo("acme/copies")?, &"some text\n".repeat(100_000), &["a", "b"], 12)?;
    for (path, deltas, size) in [("acme/delta", 1, 5 << 30), ("acme/chain", 4000, 32 << 20)] {
        host.repo(path)?.commit(&[("file", "text")])?;
        host.world().faults.packs.insert(path.into(), expanding_pack(deltas, size)?);
    }

    let error_of = sync(&site)?;
    for (path, cause) in [
        ("acme/folders", "more than 4000000 files and folders"),
        ("acme/names", "512 MiB of their names"),
        ("acme/copies", "its files unpack to more than 1 GiB"),
        ("acme/chain", "unpacks to more than 4 GiB"),
    ] {
        assert!(error_of(path).contains(cause), "{path}: {}", error_of(path));
    }
    // On a busy machine the pack may be measured before git has asked for the memory.
    let delta = error_of("acme/delta");
    assert!(delta.contains("MiB of memory that it may have") || delta.contains("unpacks to more"), "{delta}");
    assert_eq!(super::list(&site.volume().shards()).len(), 1);
    assert!(super::list(&site.volume().tmp()).iter().all(|left| left.is_file()));
    assert_eq!(site.up()?.files("harmless")?, ["git/acme/plain lib.rs"]);
    Ok(())
}

#[test]
fn a_tree_nested_ten_thousand_deep_and_huge_files_are_served_as_far_as_they_can_be() -> Result<()> {
    let (host, site) = host()?;
    commit_nested(&host.repo("acme/deep")?, "needle\n", &["d"], 10_000)?;
    let huge = host.repo("acme/huge")?;
    huge.commit(&[("zeros", vec![0; 80 << 20]), ("lines", vec![b'\n'; 8 << 20])])?;
    huge.commit(&[("lines", "a\n".repeat(4 << 20))])?;

    let error_of = sync(&site)?;
    let up = site.up()?;
    // Git refuses such a tree itself from version 2.43.
    if !error_of("acme/deep").contains("tree depth") {
        assert!(
            ask(&up, "search_code", json!({"query": "needle"})).contains("git/acme/deep"),
            "{}",
            error_of("acme/deep")
        );
        use_every_tool(&up, "deep", &format!("{}file", "d/".repeat(4000)), "needle");
    }
    use_every_tool(&up, "huge", "zeros", "zeros");
    assert!(ask(&up, "read_file", json!({"repo": "huge", "path": "zeros"})).contains("too large to show"));
    assert!(ask(&up, "git_diff", json!({"repo": "huge"})).contains("not compared"));
    assert!(ask(&up, "git_blame", json!({"repo": "huge", "path": "lines"})).contains("too many to blame"));
    Ok(())
}

#[test]
fn very_many_files_are_indexed_and_served() -> Result<()> {
    let (host, site) = host()?;
    commit_many(&host.repo("acme/many")?)?;
    commit_flat(&host.repo("acme/flat")?)?;

    let error_of = sync(&site)?;
    assert_eq!([error_of("acme/many"), error_of("acme/flat")], ["", ""]);
    let (up, last) = (site.up()?, many_files() - 1);
    let (path, name) = (format!("{}/{last}.py", last / 1000), format!("item_{last}_of_many"));
    for (tool, arguments) in [("find_symbol", json!({"name": name})), ("search_semantic", json!({"query": name}))] {
        let answer = ask(&up, tool, arguments);
        assert!(answer.contains(&path), "{answer}");
    }
    assert!(ask(&up, "read_file", json!({"repo": "flat", "path": last.to_string()})).contains("flat text"));
    use_every_tool(&up, "many", &path, "pass");
    use_every_tool(&up, "flat", &last.to_string(), "text");
    Ok(())
}
