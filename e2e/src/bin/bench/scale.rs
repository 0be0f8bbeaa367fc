//! The same measurements over 1,000 and 10,000 small repositories, with default settings.
//!
//! `CODEINDEX_SCALE_VOLUMES` names a folder that keeps the volumes, so that later runs skip the first sync.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use codeindex_crds::HostKind;
use codeindex_e2e::{
    corpus,
    local::{Site, TOKEN, Up},
    process::Process,
    programs::{eventually, output},
    repo::Repo,
    standin::{HOOK_SECRET, StandIn},
    table::{Table, quantile, timed},
};
use serde_json::{Value, json};

const SIZES: [usize; 2] = [1_000, 10_000];
/// Distinct repositories. Each team has one of each kind.
const KINDS: usize = 10;
const FEW: &str = "the-token-of-a-caller-who-sees-one-team";
const FEW_CRATES: &str = "the-token-of-a-caller-who-sees-the-crates";
/// Repositories of a usual size, among the tiny ones.
const CRATES: [&str; 10] =
    ["anyhow", "base64", "bytes", "globset", "http", "memchr", "semver", "serde_json", "thiserror", "url"];
const PUSHED: &str = "acme/pushed";
const ROUNDS: usize = 7;
const CALLS_PER_ROUND: usize = 11;
const PUSHES: usize = 15;

/// How much a figure may grow with ten times the repositories. The first leaves a fifth for noise.
const LINEAR: f64 = 12.0;
const FLAT: f64 = 2.0;

#[derive(Default)]
struct Figures(Vec<Figure>);

struct Figure {
    what: String,
    value: f64,
    unit: &'static str,
    may_grow: f64,
}

impl Figures {
    fn add(&mut self, what: impl Into<String>, value: f64, unit: &'static str, may_grow: f64) {
        self.0.push(Figure { what: what.into(), value, unit, may_grow });
    }

    fn time(&mut self, what: impl Into<String>, time: Duration, may_grow: f64) {
        self.add(what, time.as_secs_f64() * 1000.0, "ms", may_grow);
    }
}

pub fn run(table: &mut Table) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = env::var_os("CODEINDEX_SCALE_VOLUMES").map_or(scratch.path().into(), PathBuf::from);
    let [small, large] = SIZES.map(|size| measure(&folder.join(size.to_string()), size));
    let (small, large) = (small?.0, large?.0);
    for Figure { what, value, unit, may_grow } in large {
        let Some(before) = small.iter().find(|figure| figure.what == what).map(|figure| figure.value) else { continue };
        let [from, to] =
            [before, value].map(|value| format!("{value:.*}", if value < 100.0 && !unit.is_empty() { 2 } else { 0 }));
        let ours = format!("{from} → {to} {unit}").trim_end().to_owned() + &format!(" ({:.1}×)", value / before);
        table.row(&what, ours, "", &format!("at most {may_grow}×"), value <= before * may_grow);
    }
    Ok(())
}

fn measure(folder: &Path, size: usize) -> Result<Figures> {
    let (host, mut site, mut figures) = (StandIn::start(HostKind::Gitea)?, Site::new()?, Figures::default());
    let kinds =
        (0..KINDS).map(|kind| repository(&folder.join(format!("kind-{kind}")), kind)).collect::<Result<Vec<_>>>()?;
    for number in 0..size - 1 - CRATES.len() {
        host.world().host(&format!("team-{}/service-{}", number / KINDS, number % KINDS), &kinds[number % KINDS]);
    }
    let sources = corpus::crate_sources()?;
    for name in CRATES {
        let (.., files) = sources.iter().find(|(known, ..)| known == name).context("a crate has left Cargo.lock")?;
        host.world().host(&format!("crates/{name}"), &copy_of(files, &folder.join(name))?);
    }
    let pushed = repository(&folder.join("pushed"), KINDS)?;
    host.world().host(PUSHED, &pushed);
    host.world().freeze();
    host.install(&mut site, "git");
    site.token("few", FEW, &["git/team-0/**"]);
    site.token("crates", FEW_CRATES, &["git/crates/**"]);
    fs::create_dir_all(folder.join("data"))?;
    symlink(folder.join("data"), site.volume().root())?;

    match site.catalog().ok().and_then(|catalog| catalog.repos.into_values().next()) {
        Some(kept) => {
            let (volume, moved) =
                (site.volume(), serde_json::to_string(&site.catalog()?)?.replace(&kept.origin, &host.url()));
            serde_json::from_str::<codeindex_volume::Catalog>(&moved)?.publish(&volume, &volume.lock()?)?;
        }
        None => sync(&mut figures, "First sync, semantic layer included", &site)?,
    }
    sync(&mut figures, "Unchanged pass", &site)?;

    let began = Instant::now();
    let up = site.start()?;
    eventually(|| Ok(up.http.get(format!("{}/healthz", up.base)).send()?.error_for_status()?))?;
    figures.time("Start until every index is served", began.elapsed(), LINEAR);
    // The pass that `up` starts with would take cores from what is timed.
    wait_for_runs(&up, 1)?;
    let listed = up.call("list_repos", json!({}))?.replace(',', "");
    ensure!(listed.starts_with(&format!("{size} repos")), "{listed}");

    tools(&mut figures, &up)?;
    footprint(&mut figures, &up)?;
    pushes(&mut figures, &up, &host, &pushed)?;
    Ok(figures)
}

fn repository(path: &Path, kind: usize) -> Result<Repo> {
    if path.exists() {
        return Ok(Repo { path: path.into() });
    }
    let repo = Repo::create(path)?;
    let function =
        |name: &str| format!("/// Retries the payment.\npub fn {name}_{kind}(card: &Card) {{\n    retry(card);\n}}\n");
    repo.commit(&[
        ("README.md", format!("# Service {kind}\n\nTakes payments.\n")),
        ("src/lib.rs", function("charge")),
    ])?;
    let main = format!("fn main() {{\n    charge_{kind}(&Card::new());\n}}\n");
    repo.commit(&[("src/main.rs", main), ("src/lib.rs", function("charge") + &function("refund"))])?;
    Ok(repo)
}

fn copy_of(files: &Path, path: &Path) -> Result<Repo> {
    if path.exists() {
        return Ok(Repo { path: path.into() });
    }
    let repo = Repo::create(path)?;
    output(Command::new("cp").arg("-R").arg(files.join(".")).arg(path))?;
    repo.commit_all("Import")?;
    Ok(repo)
}

fn sync(figures: &mut Figures, what: &str, site: &Site) -> Result<()> {
    let (began, cpu_before) = (Instant::now(), Process::this().children_cpu_time());
    let mut run = site.command("sync")?.stderr(fs::File::create(site.folder.path().join("sync.log"))?).spawn()?;
    let (process, mut peak) = (Process(run.id()), 0);
    while run.try_wait()?.is_none() {
        peak = peak.max(process.own_memory());
        thread::sleep(Duration::from_millis(10));
    }
    ensure!(run.wait()?.success(), "{}", fs::read_to_string(site.folder.path().join("sync.log"))?);
    figures.add(what, began.elapsed().as_secs_f64(), "s", LINEAR);
    figures.add(format!("{what}: CPU"), (Process::this().children_cpu_time() - cpu_before).as_secs_f64(), "s", LINEAR);
    figures.add(format!("{what}: peak memory"), mebibytes(peak), "MiB", LINEAR);
    Ok(())
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

fn wait_for_runs(up: &Up, runs: usize) -> Result<()> {
    eventually(|| {
        ensure!(up.log().matches(" checked, ").count() >= runs, "a run is under way");
        Ok(())
    })
}

fn calls() -> Vec<(&'static str, Value)> {
    let file = json!({"repo": "git/team-0/service-3", "path": "src/lib.rs"});
    let repo = json!({"repo": file["repo"]});
    vec![
        ("search_code", json!({"query": "refund_3"})),
        ("search_semantic", json!({"query": "retry a payment"})),
        ("find_symbol", json!({"name": "charge_3"})),
        ("find_references", json!({"name": "charge_3"})),
        ("list_repos", json!({})),
        ("read_file", file.clone()),
        ("file_symbols", file.clone()),
        ("git_blame", file),
        ("list_files", repo.clone()),
        ("git_log", repo.clone()),
        ("git_diff", repo),
    ]
}

/// Each matches in one crate only, which makes it the cheapest real search, and so the hardest to keep within bounds.
fn searches_of_crates() -> Vec<(&'static str, Value)> {
    let name = json!({"name": "VersionReq"});
    vec![("search_code", json!({"query": "VersionReq"})), ("find_symbol", name.clone()), ("find_references", name)]
}

/// In rounds, so that a moment's other work on the machine falls on no one figure.
fn tools(figures: &mut Figures, up: &Up) -> Result<()> {
    let callers = [(FEW, "10", calls()), (FEW_CRATES, "10 crates", searches_of_crates()), (TOKEN, "all", calls())];
    let cases =
        callers.iter().flat_map(|(token, sees, calls)| calls.iter().map(move |call| (*token, sees, call, Vec::new())));
    let mut cases: Vec<_> = cases.collect();
    for _ in 0..ROUNDS {
        for (token, _, (tool, arguments), times) in &mut cases {
            for _ in 0..CALLS_PER_ROUND {
                let (time, answer) = timed(|| up.call_as(token, tool, arguments.clone()))?;
                ensure!(!answer.is_error && answer.text.contains("git/"), "{tool}: {}", answer.text);
                times.push(time);
            }
        }
    }
    for (token, sees, (tool, arguments), times) in cases {
        let may_grow = if token != TOKEN || arguments.get("repo").is_some() { FLAT } else { LINEAR };
        figures.time(format!("`{tool}`, seeing {sees}"), quantile(&times, 0.5), may_grow);
    }
    Ok(())
}

fn footprint(figures: &mut Figures, up: &Up) -> Result<()> {
    let server = Process(up.pid());
    for (name, process) in [("Server", server), ("Zoekt", server.zoekt()?)] {
        figures.add(format!("{name} after those calls: memory"), mebibytes(process.own_memory()), "MiB", LINEAR);
        figures.add(format!("{name}: open files"), process.open_files() as f64, "", FLAT);
        figures.add(format!("{name}: mappings"), process.mappings() as f64, "", LINEAR);
    }
    Ok(())
}

/// Each meets an idle server, so it pays for the start of a run.
fn pushes(figures: &mut Figures, up: &Up, host: &StandIn, repo: &Repo) -> Result<()> {
    let (mut hooked, mut refreshed) = (Vec::new(), Vec::new());
    for number in 0..PUSHES {
        let word = format!("pushed_{:x}", rand::random::<u64>());
        repo.commit(&[("news.txt", &word)])?;
        host.world().freeze();
        let began = Instant::now();
        host.deliver_push(&format!("{}/hooks/git", up.base), HOOK_SECRET, PUSHED)?;
        eventually(|| {
            let answer = up.call("search_code", json!({"query": word, "repo": format!("git/{PUSHED}")}))?;
            ensure!(answer.contains("news.txt"), "{answer}");
            Ok(())
        })?;
        hooked.push(began.elapsed());
        let began = Instant::now();
        up.call_as(FEW, "refresh_repo", json!({"repo": "git/team-0/service-3"}))?;
        refreshed.push(began.elapsed());
        wait_for_runs(up, number + 2)?;
    }
    figures.time("Webhook to searchable", quantile(&hooked, 0.5), FLAT);
    figures.time("`refresh_repo` right after it, seeing 10", quantile(&refreshed, 0.5), FLAT);
    Ok(())
}
