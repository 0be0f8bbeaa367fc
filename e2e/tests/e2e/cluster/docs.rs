//! The manual's `kubectl` commands, typed into a shell one after another, from the first index on.

use std::fs;

use anyhow::Context;
use codeindex_e2e::{
    cluster::{Org, project},
    docs::commands,
};

use super::{NAME, scenario};

#[test]
fn every_kubectl_command_works_as_typed() {
    scenario(|namespace| {
        let org = Org::create(namespace)?;
        org.repo("api")?;
        let example = tempfile::NamedTempFile::new()?;
        let manifest = fs::read_to_string(project().join("examples/gitea.yaml"))?;
        fs::write(&example, manifest.replace("https://git.acme.example", &org.gitea.url()))?;

        let commands = commands("kubectl", "install.md")?;
        assert!(commands.len() > 10);
        for command in commands {
            let typed = command
                .replace("<a token that can read the code>", &org.reader_token)
                .replace("examples/gitea.yaml", &example.path().to_string_lossy())
                .replace("git/payments/api", &org.served("api"))
                .replace("--timeout=1h", "--timeout=180s")
                .replace("--timeout=6h", "--timeout=300s");
            // These run until they are stopped, or name a caller of an issuer that this index does not have.
            let ending = match () {
                () if typed.contains("--watch") || typed.contains("port-forward") => 124,
                () if typed.contains("--as sub=") => 2,
                () => 0,
            };
            let done = namespace.shell(&typed, if ending == 124 { 3 } else { 400 })?;
            let code = done.status.code().context("killed")?;
            assert_eq!(code, ending, "{command}: {}", String::from_utf8_lossy(&done.stderr));
        }
        assert_eq!(namespace.get(&format!("codeindex/{NAME}"))?["status"]["repositories"]["searchable"], 1);
        Ok(())
    });
}
