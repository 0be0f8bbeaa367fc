//! The manual's manifests, commands and links. `cluster::docs` runs the commands that need a cluster.

use std::{fs, os::unix::fs::symlink, process::Command};

use anyhow::{Context, Result, bail, ensure};
use codeindex_crds::Manifest;
use codeindex_e2e::{
    cluster::project,
    docs::{blocks, commands, pages},
    laptop::Laptop,
    local::Site,
    programs::{codeindex, output, tool},
    zoekt::Webserver,
};
use regex::Regex;
use serde_json::{Value, json};

/// Puts a fragment in its place in the README's CodeIndex, which must then be valid.
fn check_in_index(place: &str, fragment: Value) -> Result<()> {
    let readme = fs::read_to_string(project().join("README.md"))?;
    let mut index: Value = serde_saphyr::from_str(blocks(&readme, "yaml").next().context("no manifest")?)?;
    index["spec"]["access"]["tokens"] = json!([{"name": "ci", "secretRef": {"name": "ci-token"}}]);
    match (index.pointer_mut(place).context("no such place")?, fragment) {
        (Value::Object(fields), Value::Object(more)) => fields.extend(more),
        (old, new) => *old = new,
    }
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, index.to_string())?;
    let problems = Manifest::load(&[file.path().into()])?.index.problems();
    ensure!(problems.is_empty(), "{problems:?}");
    Ok(())
}

/// Gives a block to the program that a reader would give it to.
fn check_yaml(block: &str) -> Result<()> {
    let (fragment, laptop): (Value, _) = (serde_saphyr::from_str(block)?, Laptop::new()?);
    let shows = |command: &mut Command, wanted: &str| {
        let said = output(command)?;
        ensure!(said.contains(wanted), "no {wanted:?} in {said}");
        Ok(())
    };
    match block.split(':').next().unwrap_or_default() {
        "apiVersion" => check_in_index("", fragment),
        "spec" => check_in_index("/spec", fragment["spec"].clone()),
        "sources" | "server" => check_in_index("/spec", fragment),
        "- name" => check_in_index("/spec/sources", fragment),
        "{name" => check_in_index("/spec/access/issuers/0", fragment),
        "permissions" => check_in_index(
            "/spec/sources",
            json!([{"name": "git", "gitlab": {}, "permissions": fragment["permissions"]}]),
        ),
        "monitoring" => {
            laptop.write("values.yaml", block)?;
            let mut helm = laptop.shell(tool("helm")?);
            shows(
                helm.args(["template", "-f", "values.yaml"]).arg(project().join("charts/codeindex")),
                "PrometheusRule",
            )
        }
        "resources" => {
            laptop.write("kustomization.yaml", block)?;
            symlink(project(), laptop.home.join("codeindex"))?;
            shows(laptop.shell(tool("kubectl")?).arg("kustomize"), "image: registry.example/codeindex:")
        }
        "version" => {
            laptop.write(".config/codeindex/folders.yaml", block)?;
            shows(&mut laptop.command(&["list"]), "work/api")
        }
        "volumes" => {
            // The API server judges that example.
            let pod: Value = serde_saphyr::from_str(&fs::read_to_string(project().join("examples/agent-pod.yaml"))?)?;
            ensure!(pod["spec"]["volumes"] == fragment["volumes"], "it differs from examples/agent-pod.yaml");
            Ok(())
        }
        key => bail!("nothing checks a block that starts with {key:?}"),
    }
}

#[test]
fn every_yaml_block_is_accepted() -> Result<()> {
    let mut checked = 0;
    for (path, page) in pages("README.md")? {
        for block in blocks(&page, "yaml") {
            check_yaml(block).with_context(|| format!("{}:\n{block}", path.display()))?;
            checked += 1;
        }
    }
    assert!(checked > 20);
    Ok(())
}

#[test]
fn every_local_command_works_as_typed() -> Result<()> {
    let (laptop, mut site) = (Laptop::new()?, Site::new()?);
    let code = "pub struct Charge;\n/// May retry.\npub fn charge() {}\npub fn next_sync() {}\n";
    laptop.repo("work/api")?.commit(&[("src/pay.rs", code), ("pay.go", "package pay // retry\n")])?;
    symlink(laptop.home.join("work/api"), laptop.home.join("DIR"))?;
    site.repo("payments/api")?.commit(&[("src/pay.rs", code)])?;
    site.sync()?;
    symlink(site.manifest_path(), laptop.home.join("index.yaml"))?;
    symlink(site.volume().root(), laptop.home.join("data"))?;
    let zoekt = Webserver::start(&site.volume().shards())?;

    let commands = commands("codeindex", "local.md")?;
    assert!(commands.len() > 10);
    for command in commands {
        let command = command.replace("http://zoekt.example.com:6070", &zoekt.url);
        let script = format!("codeindex() {{ \"$BINARY\" \"$@\"; }}; {command}");
        output(laptop.shell("bash").env("BINARY", codeindex()).args(["-c", &script]))?;
    }
    Ok(())
}

#[test]
fn every_link_leads_somewhere() -> Result<()> {
    let (link, dropped) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)")?, Regex::new(r"[^\w -]")?);
    let anchor = |heading: &str| dropped.replace_all(heading, "").trim().replace(' ', "-").to_lowercase();
    let mut checked = 0;
    for (path, page) in pages("README.md")? {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            if let Some(wanted) = found.get(2) {
                let text = fs::read_to_string(&target)?;
                let mut anchors = text.lines().filter(|line| line.starts_with('#')).map(anchor);
                assert!(anchors.any(|anchor| anchor == wanted.as_str()), "{}: {}", path.display(), &found[0]);
            }
            checked += 1;
        }
    }
    assert!(checked > 50);
    Ok(())
}

#[test]
fn every_invariant_names_a_test_that_exists() -> Result<()> {
    let page = fs::read_to_string(project().join("docs/architecture.md"))?;
    let tests = output(
        Command::new("grep").args(["-rhoE", r"fn \w{20,}\(", "--include=*.rs", "--exclude-dir=target"]).arg(project()),
    )?;
    let rows: Vec<_> =
        page.split("## Invariants").skip(1).flat_map(str::lines).filter(|it| it.ends_with("` |")).collect();
    assert!(rows.len() >= 20);
    for names in rows.iter().filter_map(|row| row.rsplit('|').nth(1)) {
        for name in names.split(',').map(|name| name.trim_matches([' ', '`'])) {
            assert!(tests.contains(&format!("fn {name}(")), "no test is named {name}");
        }
    }
    Ok(())
}
